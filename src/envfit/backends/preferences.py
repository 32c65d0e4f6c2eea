"""What the user has told pip, uv and conda about the network. None reads the others' files."""

import configparser
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from platformdirs import site_config_path, user_config_path

from envfit import workspace
from envfit.errors import InputError
from envfit.files import MB, read_text

CHANNEL = "conda-forge"
_YES = ("1", "true", "yes", "on")
_NO = ("0", "false", "no", "off")


class Preferences(NamedTuple):
    """One source's settings; what it doesn't mention is empty."""

    pypi: str = ""
    channel: str = ""
    http_proxy: str = ""
    https_proxy: str = ""
    no_proxy: str = ""
    certificates: tuple[str, ...] = ()
    client_certificate: str = ""
    system_certificates: bool = False
    insecure_hosts: tuple[str, ...] = ()
    insecure_channel: bool = False
    keyring: str = ""
    uv_cache: str = ""


def read() -> Preferences:
    """All sources as one: variables come before files, and uv before pip before conda."""
    sources = [
        _variables(),
        _pip(_prefixed("PIP_", "-")),
        _conda(_prefixed("CONDA_", "_")),
        *_files(_uv_files(), _uv_file),
        *_files(_pip_files(), _pip_file),
        *_files(_conda_files(), _conda_file),
    ]
    merged: list[Any] = [
        tuple(dict.fromkeys(item for value in values for item in value))
        if isinstance(values[0], tuple)
        else next(filter(None, values), values[0])
        for values in zip(*sources, strict=True)
    ]
    return Preferences(*merged)


def _files(paths: Iterable[Path], parse: Callable[[str], Preferences]) -> Iterator[Preferences]:
    for path in paths:
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises in a folder closed to us)
            try:
                yield parse(read_text(path, MB).replace("\N{NO-BREAK SPACE}", " "))
            except (
                ValueError,
                TypeError,
                AttributeError,
                LookupError,
                configparser.Error,
            ) as error:
                # A parser's own message quotes the line, which may hold a password.
                line = re.search(r"\bline:? +(\d+)", str(error))
                raise InputError(
                    f"Cannot understand {f'line {line[1]}' if line else 'a value'} of {path}.",
                    hint="envfit reads it for mirrors, a proxy and certificates. Correct it.",
                ) from None


def _prefixed(prefix: str, separator: str) -> dict[str, str]:
    return {
        name.removeprefix(prefix).lower().replace("_", separator): value
        for name, value in os.environ.items()
        if name.startswith(prefix)
    }


def _first(*names: str) -> str:
    return next(filter(None, map(os.environ.get, names)), "")


def _named(*names: str) -> list[Path]:
    return [Path(os.environ[name]).expanduser() for name in names if os.environ.get(name)]


def _variables() -> Preferences:
    bundles = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
    name, _, url = _first("UV_DEFAULT_INDEX").partition("=")
    named = url and "/" not in name
    return Preferences(
        pypi=_with_login(name, url) if named else _first("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
        http_proxy=_first("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"),
        https_proxy=_first("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"),
        no_proxy=_first("no_proxy", "NO_PROXY"),
        certificates=tuple(filter(None, map(os.environ.get, bundles))),
        client_certificate=_first("SSL_CLIENT_CERT"),
        system_certificates=_first("UV_SYSTEM_CERTS", "UV_NATIVE_TLS").lower() in _YES,
        insecure_hosts=tuple(_first("UV_INSECURE_HOST").split()),
        keyring=_first("UV_KEYRING_PROVIDER"),
        uv_cache=_first("UV_CACHE_DIR"),
    )


def _with_login(name: str, url: str) -> str:
    """The address of one of uv's named indexes, with the login that its variables hold."""
    stem = "UV_INDEX_" + "".join(c if c.isalnum() else "_" for c in name).upper()
    login = ":".join(quote(_first(f"{stem}_{key}"), safe="") for key in ("USERNAME", "PASSWORD"))
    return url if login == ":" or "@" in url else url.replace("://", f"://{login}@", 1)


def _config_folders(tool: str) -> list[Path]:
    home = Path(_first("XDG_CONFIG_HOME") or Path.home() / ".config")
    return [
        user_config_path(tool, appauthor=False, roaming=True),
        home / tool,
        site_config_path(tool, appauthor=False),
    ]


def _uv_files() -> list[Path]:
    if named := _named("UV_CONFIG_FILE"):
        return named
    if _first("UV_NO_CONFIG").lower() in _YES:
        return []
    here = workspace.root().resolve()
    folders = [here, *here.parents, *_config_folders("uv"), Path("/etc/uv")]
    first, *others = (folder / "uv.toml" for folder in folders)
    return [first, here / "pyproject.toml", *others]


def _uv_file(text: str) -> Preferences:
    import tomli

    table = tomli.loads(text)
    table = table.get("tool", {}).get("uv", table)
    table |= table.get("pip", {})
    defaults = [row for row in table.get("index", ()) if row.get("default")]
    return Preferences(
        pypi=_with_login(defaults[0].get("name", ""), defaults[0]["url"])
        if defaults
        else str(table.get("index-url", "")),
        http_proxy=str(table.get("http-proxy", "")),
        https_proxy=str(table.get("https-proxy", "")),
        no_proxy=",".join(table.get("no-proxy", ())),
        system_certificates=bool(table.get("system-certs", table.get("native-tls"))),
        insecure_hosts=tuple(map(str, table.get("allow-insecure-host", ()))),
        keyring=str(table.get("keyring-provider", "")),
        uv_cache=str(table.get("cache-dir", "")),
    )


def _pip_files() -> list[Path]:
    if _first("PIP_CONFIG_FILE") == os.devnull:
        return []
    name, legacy = ("pip.ini", "pip") if sys.platform == "win32" else ("pip.conf", ".pip")
    *user, system = _config_folders("pip")
    active = _named("VIRTUAL_ENV", "CONDA_PREFIX")
    folders = [*active, Path(sys.prefix), *user, Path.home() / legacy, Path("/etc"), system]
    return [*_named("PIP_CONFIG_FILE"), *(folder / name for folder in folders)]


def _pip_file(text: str) -> Preferences:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    sections = [parser[name] for name in ("global", "install") if name in parser]
    values = (item for section in sections for item in section.items())
    return _pip({key.replace("_", "-"): value.strip("'\"") for key, value in values})


def _pip(values: Mapping[str, str]) -> Preferences:
    return Preferences(
        pypi=values.get("index-url", ""),
        http_proxy=values.get("proxy", ""),
        https_proxy=values.get("proxy", ""),
        certificates=(values["cert"],) if values.get("cert") else (),
        client_certificate=values.get("client-cert", ""),
        insecure_hosts=tuple(values.get("trusted-host", "").split()),
        keyring="subprocess" if values.get("keyring-provider") == "subprocess" else "",
    )


def _conda_files() -> list[Path]:
    home = Path.home()
    roots = [path.parent.parent for path in _named("CONDA_EXE")]
    folders = [
        *_named("CONDA_PREFIX"),
        home,
        home / ".conda",
        _config_folders("conda")[1],
        *roots,
        *_named("CONDA_ROOT", "MAMBA_ROOT_PREFIX"),
        Path("C:/ProgramData/conda" if sys.platform == "win32" else "/etc/conda"),
    ]
    found = _named("CONDARC", "MAMBARC")
    for folder in folders:
        found += [folder / name for name in (".condarc", "condarc", ".mambarc")]
        found += sorted(folder.glob("condarc.d/*.y*ml"), reverse=True)
    return found


def _conda_file(text: str) -> Preferences:
    import yaml

    try:
        return _conda(yaml.safe_load(os.path.expandvars(text)) or {})
    except yaml.YAMLError as error:
        raise ValueError(error) from error


def _conda(values: Mapping[str, Any]) -> Preferences:
    def table(key: str) -> Mapping[str, Any]:
        return values[key] if isinstance(values.get(key), dict) else {}

    listed = values.get("channels") or ()
    listed = listed.split(",") if isinstance(listed, str) else listed
    bases = (table("custom_channels").get(CHANNEL), values.get("channel_alias"))
    addresses = [
        *table("mirrored_channels").get(CHANNEL, ()),
        *(url for url in listed if url.rstrip("/").endswith(f"/{CHANNEL}")),
        *(f"{base.rstrip('/')}/{CHANNEL}" for base in bases if base),
    ]
    verify = str(values.get("ssl_verify", ""))
    return Preferences(
        channel=str(addresses[0]) if addresses else "",
        http_proxy=str(table("proxy_servers").get("http") or ""),
        https_proxy=str(table("proxy_servers").get("https") or ""),
        certificates=() if verify.lower() in ("", "none", "truststore", *_YES, *_NO) else (verify,),
        system_certificates=verify == "truststore",
        insecure_channel=verify.lower() in _NO,
    )
