"""What in an address is secret. Every message, file and JSON goes by `redact` alone."""

import re

HIDDEN = "***"
# Not compiled here: most commands show no address, and every command imports this.
_ADDRESS = r"(?i)(?P<scheme>[a-z][a-z0-9+.-]{0,20}://)(?P<rest>[^\s`'\"<>]+)"
# A password may hold an unescaped slash, and a repository's revision follows an @ too.
_LOGIN = r"[^/]*@|[^/@]*:(?!\d+/)[^@]*@"
_PROXY_LOGIN = r"(?<![^\s=('\"`])[\w.%+-]{1,200}:(?!//)[^\s@]{1,500}@(?=[\w-]+[.:]\w)"
_QUERY = r"\?(?!(?:raw|download)=\w*(?:$|[#)]))[^#)]+"
_CONDA_TOKEN = r"(?<=/)t/[\w-]{20,}/"
# A folder that nobody would type: long, and of digits and both cases; or, above an index, of any.
_PATH_TOKEN = (
    r"(?a)(?<=/)(?:(?=[\w-]*[a-z])(?=[\w-]*[A-Z])(?=[\w-]*\d)(?=[\w-]*[^\W_]{12})[\w-]+(?=/)"
    r"|(?=[a-z]*\d)[a-z\d]{20,}(?=(?:/[^/]+)*/(?:simple|pypi|python)\b))"
)
# Their paths are names of people and of projects.
_FORGES = ("github.com/", "gitlab.com/", "bitbucket.org/", "huggingface.co/")


def redact(text: str) -> str:
    """`text` without the logins, proxies' passwords and tokens that its addresses hold."""
    if "://" in text:
        text = re.sub(_ADDRESS, _public, text)
    return re.sub(_PROXY_LOGIN, "", text) if "@" in text else text


def _public(address: re.Match[str]) -> str:
    scheme, rest = address["scheme"].lower(), address["rest"]
    if scheme == "file://":
        return address[0]
    login = re.match(_LOGIN, rest) if "@" in rest else None
    # ssh's login is only a name.
    if login and not (scheme.endswith("ssh://") and ":" not in login[0]):
        rest = rest[login.end() :]
    rest = re.sub(_QUERY, "", rest) if "?" in rest else rest
    rest = re.sub(_CONDA_TOKEN, "", rest) if "/t/" in rest else rest
    has_long_folder = any(len(folder) >= 12 for folder in rest.split("/")[1:])
    if has_long_folder and not (scheme.startswith("git+") or rest.startswith(_FORGES)):
        rest = re.sub(_PATH_TOKEN, HIDDEN, rest)
    return address["scheme"] + rest
