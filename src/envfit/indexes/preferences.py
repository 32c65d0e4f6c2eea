"""What the user has told pip, uv and conda about the network. None reads the others' files."""

import configparser
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from platformdirs import site_config_path, user_config_path

from envfit import workspace
from envfit.errors import InputError
from envfit.files import MB, read_text
from envfit.model.indexes import FurtherIndex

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
    indexes: tuple[FurtherIndex, ...] = ()
    # The origins of those that are pip's, which merges its indexes.
    merging: tuple[str, ...] = ()
    # Files of constraints and single ones, each with where it was set.
    constraint_files: tuple[tuple[str, str], ...] = ()
    constraints: tuple[tuple[str, str], ...] = ()


def read() -> Preferences:
    """All sources as one: variables come before files, and uv before pip before conda."""
    sources = [
        _variables(),
        _pip(_prefixed("PIP_", "-"), lambda key: f"PIP_{key.upper().replace('-', '_')}"),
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


def _files(
    paths: Iterable[Path], parse: Callable[[str, Path], Preferences]
) -> Iterator[Preferences]:
    for path in paths:
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises in a folder closed to us)
            try:
                yield parse(read_text(path, MB).replace("\N{NO-BREAK SPACE}", " "), path)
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
                    hint="envfit reads it for indexes, a proxy and certificates. Correct it.",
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
        pypi=with_login(name, url) if named else _first("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
        http_proxy=_first("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"),
        https_proxy=_first("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"),
        no_proxy=_first("no_proxy", "NO_PROXY"),
        certificates=tuple(filter(None, map(os.environ.get, bundles))),
        client_certificate=_first("SSL_CLIENT_CERT"),
        system_certificates=_first("UV_SYSTEM_CERTS", "UV_NATIVE_TLS").lower() in _YES,
        insecure_hosts=tuple(_first("UV_INSECURE_HOST").split()),
        keyring=_first("UV_KEYRING_PROVIDER"),
        uv_cache=_first("UV_CACHE_DIR"),
        indexes=(
            *(_index(word, "UV_INDEX") for word in _first("UV_INDEX").split()),
            *(_index(word, "UV_EXTRA_INDEX_URL") for word in _first("UV_EXTRA_INDEX_URL").split()),
            *_unnamed(re.findall(r"[^,\s]+", _first("UV_FIND_LINKS")), "UV_FIND_LINKS", flat=True),
        ),
        constraint_files=tuple((name, "UV_CONSTRAINT") for name in _first("UV_CONSTRAINT").split()),
    )


def _index(text: str, origin: str) -> FurtherIndex:
    """`URL` or `NAME=URL`."""
    if named := re.fullmatch(r"([\w.-]+)=(.+)", text):
        return FurtherIndex(named[1].lower(), _placed(named[2], Path()), origin)
    return _unnamed([text], origin)[0]


def _unnamed(
    addresses: Iterable[str], origin: str, beside: Path = Path(), *, flat: bool = False
) -> list[FurtherIndex]:
    return [FurtherIndex.unnamed(_placed(one, beside), origin, flat=flat) for one in addresses]


def _placed(address: str, beside: Path) -> str:
    return (
        address if "://" in address else (beside / Path(address).expanduser()).absolute().as_uri()
    )


def login_variables(name: str, tool: str = "UV_INDEX") -> str:
    """What the variables that hold an index's login begin with."""
    return f"{tool}_" + "".join(c if c.isalnum() else "_" for c in name).upper()


def with_login(name: str, url: str) -> str:
    """The address of a named index, with the login that uv's or Poetry's variables hold."""
    stems = [login_variables(name), login_variables(name, "POETRY_HTTP_BASIC")]
    parts = (_first(*(f"{stem}_{key}" for stem in stems)) for key in ("USERNAME", "PASSWORD"))
    login = ":".join(quote(part, safe="") for part in parts)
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


def _uv_file(text: str, path: Path) -> Preferences:
    import tomli

    table = tomli.loads(text)
    is_project = path.name == "pyproject.toml"
    table = table.get("tool", {}).get("uv", {} if is_project else table)
    table |= table.get("pip", {})
    defaults = [row for row in table.get("index", ()) if row.get("default")]
    indexes = [
        replace(
            _unnamed([row["url"]], str(path), path.parent, flat=row.get("format") == "flat")[0],
            **({"name": row["name"].lower()} if "name" in row else {}),
            role="explicit" if row.get("explicit") else "outranks",
        )
        for row in table.get("index", ())
        if not row.get("default")
    ]
    indexes += _unnamed(table.get("extra-index-url", ()), str(path), path.parent)
    indexes += _unnamed(table.get("find-links", ()), str(path), path.parent, flat=True)
    # A project's own are read with the project.
    limits = () if is_project else table.get("constraint-dependencies", ())
    return Preferences(
        indexes=tuple(indexes),
        constraints=tuple((str(line), str(path)) for line in limits),
        pypi=with_login(defaults[0].get("name", ""), defaults[0]["url"])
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


def _pip_file(text: str, path: Path) -> Preferences:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    sections = [parser[name] for name in ("global", "install") if name in parser]
    values = (item for section in sections for item in section.items())
    options = {key.replace("_", "-"): value.strip("'\"") for key, value in values}
    return _pip(options, lambda key: str(path))


def _pip(values: Mapping[str, str], origin: Callable[[str], str]) -> Preferences:
    indexes = [
        index
        for key in ("extra-index-url", "find-links")
        for index in _unnamed(values.get(key, "").split(), origin(key), flat=key == "find-links")
    ]
    files = values.get("constraint", "").split()
    return Preferences(
        indexes=tuple(indexes),
        merging=tuple(index.origin for index in indexes),
        constraint_files=tuple((name, origin("constraint")) for name in files),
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


def _conda_file(text: str, _path: Path) -> Preferences:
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
