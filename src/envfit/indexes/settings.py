"""How to reach the indexes: mirrors, proxy and certificates, and where downloads are kept."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from platformdirs import user_cache_path

from envfit.credentials import redact
from envfit.errors import InputError, UndecidedError, did_you_mean
from envfit.files import write_text
from envfit.indexes import preferences
from envfit.indexes.preferences import CHANNEL, Preferences
from envfit.model.indexes import FurtherIndex, is_under

if TYPE_CHECKING:
    import requests

PYPI = "pypi"
PACK = "ENVFIT_PACK"
WITHOUT = "--without-index"
# Seconds for which an index may be silent. uv has the same limit.
PATIENCE = 30


def pypi_url() -> str:
    """Its client takes a third of a second to import, and most installs do without it."""
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return PYPI_SIMPLE_ENDPOINT


def digest(text: str) -> str:
    """A file name that stands for `text`."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def digest_of(value: object) -> str:
    """Of a value's JSON, which unlike its `repr` outlives a change to envfit's classes."""
    return digest(json.dumps(value, sort_keys=True, default=str))


@dataclass(frozen=True)
class Settings:
    cache: Path
    # By the index's name. Both fields may hold credentials.
    mirrors: Mapping[str, str] = field(default_factory=dict, repr=False)
    user: Preferences = field(default=Preferences(), repr=False)
    offline: bool = False
    # The further indexes that the user's settings know, and the names of those set aside.
    further: tuple[FurtherIndex, ...] = ()
    without: tuple[str, ...] = ()
    # The addresses of the frameworks' own indexes, which serve only what a plan chose.
    own_indexes: tuple[str, ...] = field(default=(), repr=False)
    # The cache that was named, if it can only be read. `cache` then lies over it.
    read_only: Path | None = None
    # The files of an unpacked `envfit pack`, which take the place of every index.
    pack: Path | None = None

    @staticmethod
    def load(
        mirrors: Iterable[str] = (),
        *,
        indexes: Mapping[str, str] | None = None,
        without: Iterable[str] = (),
        offline: bool = False,
        cache: str | Path | None = None,
    ) -> "Settings":
        """The user's settings, under `NAME=URL` mirrors of PyPI, conda-forge or `indexes`.

        Those are the frameworks' own, each with its address.
        """
        user, own = preferences.read(), list((indexes or {}).values())
        found = {PYPI: "" if is_under(user.pypi, own) else user.pypi, CHANNEL: user.channel}
        known = None if indexes is None else {*found, *indexes}
        found |= (_mirror(text, None) for text in os.environ.get("ENVFIT_MIRROR", "").split())
        found |= (_mirror(text, known) for text in mirrors)
        default, read_only = user_cache_path("envfit", appauthor=False), None
        if pack := os.environ.get(PACK):
            found[CHANNEL], cache = str(Path(pack, "conda")), cache or Path(pack, "cache")
        if cache := cache or os.environ.get("ENVFIT_CACHE_DIR"):
            cache = Path(cache).expanduser().absolute()
            if not all(
                os.access(one, os.W_OK) for one in (cache, *cache.glob("*")) if one.is_dir()
            ):
                read_only, cache = cache, default / "over" / digest(str(cache))[:12]
            user = user._replace(uv_cache=str(cache / "uv"))
        return Settings(
            Path(cache or default),
            {name: _address(name, url) for name, url in found.items() if url},
            user,
            offline,
            user.indexes,
            tuple(name.strip().lower() for name in without),
            (*own, *(url for name, url in found.items() if name not in (PYPI, CHANNEL))),
            read_only,
            Path(pack) if pack else None,
        )

    def address(self, name: str, default: str) -> str:
        """Where to ask the index `name`, with no slash at the end."""
        return self.mirrors.get(name, default).rstrip("/")

    def unreachable(self, name: str, detail: str = "", to_trust: str = "") -> UndecidedError:
        """The error for an index that gave no answer. `to_trust` is for a client's own way."""
        if self.offline:
            return UndecidedError(
                f"The cache lacks something from the index '{name}'.",
                detail=redact(detail),
                hint="Run the same command once without --offline.",
                cause="not-cached",
            )
        if status := re.search(r"\b(401 Unauthorized|403 Forbidden|40[13] Client Error)", detail):
            return self.refusing(name, f"refuses the request ({status[1][:3]})", detail)
        advice = (
            (to_trust or "Set SSL_CERT_FILE to your network's certificate bundle")
            if "certificate" in detail.lower()
            else "Check the network and the proxy"
        )
        return UndecidedError(
            f"Cannot reach {self._described(name)}.",
            detail=redact(detail),
            hint=f"{advice}, or {self._way_round(name)}",
            cause="index-unreachable",
        )

    def refusing(self, name: str, what: str, detail: str = "") -> UndecidedError:
        """The error for an index that wants a login."""
        stem = preferences.login_variables(name)
        where = f", in {stem}_USERNAME and {stem}_PASSWORD" if self._origin(name) else ""
        return UndecidedError(
            f"T{self._described(name)[1:]} {what}.",
            detail=redact(detail),
            hint=f"Put its login in ~/.netrc{where} or in a keyring, or {self._way_round(name)}",
            cause="index-refused",
        )

    def _described(self, name: str) -> str:
        place = f" at {redact(self.mirrors[name])}" if name in self.mirrors else ""
        origin = self._origin(name)
        return f"the index '{name}'{place}{origin and f' (set by {origin})'}"

    def _origin(self, name: str) -> str:
        """Where it was set, if it is a further index that is in use."""
        asked = (name, self.mirrors.get(name))
        return next((i.origin for i in self.further if (i.name, i.address) == asked), "")

    def _way_round(self, name: str) -> str:
        if self._origin(name):
            return f"ignore it with {WITHOUT} {name}"
        return f"name a mirror with --mirror {name}=URL"

    def variables(self) -> dict[str, str]:
        """The environment of a child process that uses the network."""
        user, variables = self.user, dict(os.environ)
        for name, value in (("http", user.http_proxy), ("https", user.https_proxy)):
            if value:
                url = value if "://" in value else f"http://{value}"
                variables[f"{name}_proxy"] = variables[f"{name.upper()}_PROXY"] = url
        chosen = {
            "NO_PROXY": user.no_proxy,
            "SSL_CERT_FILE": self._bundle,
            "SSL_CLIENT_CERT": user.client_certificate,
        }
        return variables | {name: value for name, value in chosen.items() if value}

    def session(self, retries: int = 3) -> "requests.Session":
        """A client with the proxy, the certificates and each mirror's login, which retries."""
        import requests
        from requests.adapters import HTTPAdapter, Retry

        variables, user = self.variables(), self.user
        proxies = {s: url for s in ("http", "https") if (url := variables.get(f"{s}_proxy"))}
        logins = {
            (url.scheme, url.hostname, url.port): (
                unquote(url.username),
                unquote(url.password or ""),
            )
            for url in map(urlsplit, self.mirrors.values())
            if url.username is not None
        }
        trust = self._bundle or True

        class Adapter(HTTPAdapter):
            """Decides for each request, so that a redirect never carries a login elsewhere."""

            def send(self, request, **options):  # type: ignore[no-untyped-def, override]
                url = urlsplit(request.url)
                if login := logins.get((url.scheme, url.hostname, url.port)):
                    request.prepare_auth(login)
                insecure = {url.hostname, f"{url.hostname}:{url.port}"} & {*user.insecure_hosts}
                direct = requests.utils.should_bypass_proxies(request.url, user.no_proxy or None)
                options["verify"] = False if insecure else trust
                options["proxies"] = {} if direct else proxies or options.get("proxies")
                options["timeout"] = options.get("timeout") or PATIENCE
                return super().send(request, **options)

        session = requests.Session()
        session.cert = user.client_certificate or None
        retry = Retry(retries, backoff_factor=0.2, status_forcelist=(429, 500, 502, 503, 504))
        for scheme in ("http://", "https://"):
            session.mount(scheme, Adapter(max_retries=retry))
        return session

    @cached_property
    def _bundle(self) -> str:
        """One file of all the authorities that the user named, and the public ones.

        A bundle named for one tool may hold only the authority of that tool's mirror.
        """
        if not self.user.certificates:
            return ""
        import certifi

        parts = []
        for name in (*self.user.certificates, certifi.where()):
            path = Path(name).expanduser()
            try:
                files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
                parts += [file.read_text("ascii", "ignore") for file in files]
            except OSError as error:
                raise InputError(
                    f"Cannot read the certificates in {name}: {error.strerror}.",
                    hint="A variable, or pip's or conda's settings, names that file.",
                ) from error
        pattern = r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----"
        text = "\n".join(dict.fromkeys(re.findall(pattern, "\n".join(parts)))) + "\n"
        bundle = self.cache / "certificates" / f"{digest(text)}.pem"
        if not bundle.exists():
            bundle.parent.mkdir(parents=True, exist_ok=True)
            write_text(bundle, text)
        return str(bundle)


def _mirror(text: str, known: set[str] | None) -> tuple[str, str]:
    name, _, url = text.partition("=")
    name = name.strip().lower()
    if not re.fullmatch(r"[\w.-]+", name) or not url.strip():
        raise InputError(
            f"The mirror {redact(text)!r} is not of the form NAME=URL.",
            hint=f"For example: --mirror {PYPI}=https://mirror.example/simple",
        )
    if known is not None and name not in known:
        raise InputError(f"There is no index named {name!r}.", hint=did_you_mean(name, known))
    return name, url


def _address(name: str, text: str) -> str:
    """A mirror as a URL. It may be given as a folder."""
    text = text.strip()
    if "://" not in text and Path(text).expanduser().is_dir():
        return Path(text).expanduser().absolute().as_uri()
    try:
        url = urlsplit(text)
        web = url.scheme in ("http", "https") and url.hostname and url.port != 0
        if (web or url.scheme == "file") and not re.search(r"\s", text):
            return text.rstrip("/")
    except ValueError:
        pass
    raise InputError(
        f"The mirror of '{name}' is neither an http, https or file address nor a folder.",
        hint=f"Correct it in the settings of pip, uv or conda, or with --mirror {name}=URL",
    )
