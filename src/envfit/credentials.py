"""What in an address is secret. Every message, file and JSON goes by `redact` alone."""

import re

HIDDEN = "***"
_ADDRESS = re.compile(r"(?P<scheme>[a-z][a-z0-9+.-]{0,20}://)(?P<rest>[^\s`'\"<>]+)", re.IGNORECASE)
# A password may hold an unescaped slash, and a repository's revision follows an @ too.
_LOGIN = re.compile(r"[^/]*@|[^/@]*:(?!\d+/)[^@]*@")
_PROXY_LOGIN = re.compile(r"(?<![^\s=('\"`])[\w.%+-]{1,200}:(?!//)[^\s@]{1,500}@(?=[\w-]+[.:]\w)")
_QUERY = re.compile(r"\?(?!(?:raw|download)=\w*(?:$|[#)]))[^#)]+")
_CONDA_TOKEN = re.compile(r"(?<=/)t/[\w-]{20,}/")
# A folder that nobody would type: long, and of digits and both cases; or, above an index, of any.
_PATH_TOKEN = re.compile(
    r"(?<=/)(?:(?=[\w-]*[a-z])(?=[\w-]*[A-Z])(?=[\w-]*\d)(?=[\w-]*[^\W_]{12})[\w-]+(?=/)"
    r"|(?=[a-z]*\d)[a-z\d]{20,}(?=(?:/[^/]+)*/(?:simple|pypi|python)\b))",
    re.ASCII,
)
# Their paths are names of people and of projects.
_FORGES = ("github.com/", "gitlab.com/", "bitbucket.org/", "huggingface.co/")


def redact(text: str) -> str:
    """`text` without the logins, proxies' passwords and tokens that its addresses hold."""
    if "://" in text:
        text = _ADDRESS.sub(_public, text)
    return _PROXY_LOGIN.sub("", text) if "@" in text else text


def _public(address: re.Match[str]) -> str:
    scheme, rest = address["scheme"].lower(), address["rest"]
    if scheme == "file://":
        return address[0]
    login = _LOGIN.match(rest)
    # ssh's login is only a name.
    if login and not (scheme.endswith("ssh://") and ":" not in login[0]):
        rest = rest[login.end() :]
    rest = _CONDA_TOKEN.sub("", _QUERY.sub("", rest))
    if not (scheme.startswith("git+") or rest.startswith(_FORGES)):
        rest = _PATH_TOKEN.sub(HIDDEN, rest)
    return address["scheme"] + rest
