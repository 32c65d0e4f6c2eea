"""Other tools' locks: uv's, Poetry's, Pipenv's, pixi's, conda-lock's, and the standard's."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import unquote

import tomli
import yaml
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.files import MB
from envfit.matrices.names import Names
from envfit.model.requirement import Place, Requirement
from envfit.model.versions import canonical_name
from envfit.projects.files import conda
from envfit.projects.files.declared import Declared, broken, marker_of, shown

SIZE_LIMIT = 20 * MB
PACKAGE_LIMIT = 20_000
_CONDA_FILE = re.compile(r"([^/]*)/[^/]+/([^/]+)-([^-/]+)-([^-/]+?)\.(?:conda|tar\.bz2)$")
_OPTIONAL = re.compile(r"\b(extras|dependency_groups)\b")
_NAMED = re.compile(
    r"""^(?:name = "|-? {1,2}name: | {8}")([\w.-]+)|^- conda: \S*/([^/\s]+)-[^-/]+-[^-/]+$""",
    re.MULTILINE,
)


class Entry(NamedTuple):
    name: str
    version: str
    marker: str = ""
    # Of a conda package: its build string and its platform.
    build: str = ""
    platform: str = ""
    # Of one from a repository: its address, with the commit. Or the address of its one file.
    git: str = ""
    archive: str = ""
    # Its index or its channel, and the names of its files, where the lock tells.
    home: str = ""
    files: tuple[str, ...] = ()
    # The category or the environment that it belongs to, if not to the default.
    group: str = ""


def kind_of(file: str) -> str:
    """Empty if it is no lock."""
    return next((kind for kind, way in _FORMATS.items() if re.fullmatch(way[0], _base(file))), "")


def is_lock(file: str) -> bool:
    return bool(kind_of(file))


def parse(text: str, file: str) -> Any:
    if marker := re.search(r"(?m)^<{7} ", text):
        place = Place(file, text.count("\n", 0, marker.start()) + 1)
        raise broken(place, "it has a merge conflict", "Resolve that, or lock again with its tool.")
    try:
        return _FORMATS[kind_of(file)][1](text)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else getattr(error, "lineno", 1)
        raise broken(Place(file, line), "this lock is damaged or cut short") from error


@contextmanager
def laid_out(file: str) -> Iterator[None]:
    """Around code that takes a parsed lock to be as its tool writes it."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError, StopIteration) as error:
        raise broken(Place(file, 1), "this lock is not laid out as its tool writes it") from error


def entries_of(document: Any, file: str) -> list[Entry]:
    """All but the project's own folders."""
    with laid_out(file):
        found = list(_FORMATS[kind_of(file)][2](document))
    if len(found) > PACKAGE_LIMIT:
        raise broken(Place(file, 1), f"it is over the limit of {PACKAGE_LIMIT:,} packages")
    return found


def file_name(address: str) -> str:
    return unquote(re.split(r"[/\\]", re.split("[?#]", address)[0])[-1])


def _base(file: str) -> str:
    return file.rpartition("/")[2].lower()


def read(text: str, file: str, names: Names) -> Declared:
    """Of several platforms' conda packages, Linux's."""
    lines, declared = lines_of(text), Declared()
    found = [
        one._replace(home="", files=(), marker="" if "extra " in str(one.marker) else one.marker)
        for one in entries_of(parse(text, file), file)
        if not (one.group or one.archive or _OPTIONAL.search(str(one.marker)))
    ]
    platforms = [one.platform for one in found if one.platform]
    platform = "linux-64" if "linux-64" in platforms else next(iter(platforms), "")
    # Poetry's older locks do not say which of two releases is for which Python.
    kinds = Counter((e.name, e.marker, e.platform) for e in dict.fromkeys(found))
    found = [e for e in found if kinds[e.name, e.marker, e.platform] == 1]
    specs = []
    for one in dict.fromkeys(
        e._replace(platform="") for e in found if e.platform in ("", platform)
    ):
        name = canonical_name(str(one.name))
        place = Place(file, lines.get(name, 1))
        if not re.fullmatch(r"[a-z0-9_-]+", name):
            raise broken(place, f"{shown(name)!r} is not a package's name")
        if one.build:
            specs.append((place, f"{one.name}={one.version}={one.build}"))
        elif one.git:
            declared.require(f"{name} @ {one.git}", place, marker=one.marker)
        else:
            declared.dependencies.append(_pinned(name, one, place))
    conda.add_specs(declared, specs, names, exported=True)
    declared.dependencies = [line._replace(basis="lock") for line in declared.dependencies]
    return declared


def _pinned(name: str, one: Entry, place: Place) -> Requirement:
    try:
        version = Version(str(one.version))
    except ValueError as error:
        raise broken(place, f"{shown(str(one.version))!r} is not a version") from error
    return Requirement(
        name,
        SpecifierSet(f"=={version.public}"),
        version.local or "",
        place,
        f"{name}=={version}",
        marker=marker_of(place, one.marker),
    )


def lines_of(text: str) -> dict[str, int]:
    """Where each package's entry starts: parsers forget."""
    found: dict[str, int] = {}
    line, position = 1, 0
    for match in _NAMED.finditer(text):
        line, position = line + text.count("\n", position, match.start()), match.start()
        found.setdefault(canonical_name(match[1] or match[2]), line)
    return found


def _git(url: str, commit: str, folder: str = "") -> str:
    return f"git+{url.removeprefix('git+')}@{commit}" + (folder and f"#subdirectory={folder}")


def _uv(document: Any) -> Iterator[Entry]:
    for one in document.get("package", ()) if document["version"] else ():
        source = one["source"]
        forks = " or ".join(f"({marker})" for marker in one.get("resolution-markers", ()))
        if "registry" in source:
            yield Entry(one["name"], one["version"], forks)
        elif "git" in source:
            url, _, rest = source["git"].replace("#", "?#").partition("?")
            folder = "".join(re.findall(r"subdirectory=([^&#?]+)", rest))
            yield Entry(
                one["name"], one["version"], forks, git=_git(url, rest.rpartition("#")[2], folder)
            )


def _poetry(document: Any) -> Iterator[Entry]:
    for one in document["package"]:
        source, markers = one.get("source", {}), one.get("markers", "")
        marker = markers.get("main", "") if isinstance(markers, dict) else markers
        files = tuple(file["file"] for file in one.get("files", ()))
        entry = Entry(one["name"], one["version"], marker, files=files)
        if source.get("type") == "git":
            commit = source.get("resolved_reference") or source["reference"]
            yield entry._replace(git=_git(source["url"], commit, source.get("subdirectory", "")))
        elif source.get("type") in (None, "legacy"):
            yield entry._replace(home=source.get("url", ""))
        elif source["type"] in ("url", "file"):
            yield entry._replace(archive=source["url"])


def _pipenv(document: Any) -> Iterator[Entry]:
    indexes = {one["name"]: one["url"] for one in document.get("_meta", {}).get("sources", ())}
    for name, one in document["default"].items():
        entry = Entry(name, one.get("version", "").lstrip("="), one.get("markers", ""))
        if "git" in one:
            yield entry._replace(git=_git(one["git"], one["ref"], one.get("subdirectory", "")))
        elif entry.version:
            yield entry._replace(
                home=indexes.get(one.get("index"), next(iter(indexes.values()), ""))
            )


def _pylock(document: Any) -> Iterator[Entry]:
    for one in document["packages"]:
        files = [*one.get("wheels", ()), *(one[k] for k in ("sdist", "archive") if k in one)]
        places = [str(file.get("url") or file["path"]) for file in files]
        names = tuple(map(file_name, places))
        entry = Entry(one["name"], one.get("version", ""), one.get("marker", ""), files=names)
        if vcs := one.get("vcs"):
            yield entry._replace(
                git=_git(vcs["url"], vcs["commit-id"], vcs.get("subdirectory", ""))
            )
        elif "archive" in one:
            yield entry._replace(archive=places[0])
        elif "directory" not in one:
            yield entry._replace(home=one.get("index") or _home("".join(places[:1])))


def _home(address: str) -> str:
    """A file's folder, without the parts that an index makes of its hash or its name."""
    return re.sub(r"(/[0-9a-f]{2}/[0-9a-f]{2}/.*|(/packages/.*)?/[^/]*)$", "", address, count=1)


def conda_file(url: str, platform: str) -> Entry:
    channel, name, version, build = _CONDA_FILE.findall(url)[0]
    return Entry(name, version, build=build, platform=platform, home=channel)


def _wheel(one: Any, address: str, platform: str) -> Entry:
    files = (file_name(address),)
    return Entry(one["name"], one["version"], platform=platform, home=_home(address), files=files)


def _pixi(document: Any) -> Iterator[Entry]:
    wheels = {one["pypi"]: one for one in document["packages"] if "pypi" in one}
    wheels |= {one["url"]: one for one in document["packages"] if one.get("kind") == "pypi"}
    subdirs = {one["name"]: one.get("subdir", one["name"]) for one in document.get("platforms", ())}
    for name, environment in document["environments"].items():
        group = "" if name == "default" else name
        for platform, packages in environment["packages"].items():
            subdir = subdirs.get(platform, platform)
            for one in packages:
                if _CONDA_FILE.search(one.get("conda", "")):
                    yield conda_file(one["conda"], subdir)._replace(group=group)
                elif file_name(one.get("pypi", "")).endswith((".whl", ".tar.gz", ".zip")):
                    yield _wheel(wheels[one["pypi"]], one["pypi"], subdir)._replace(group=group)


def _conda_lock(document: Any) -> Iterator[Entry]:
    for one in document["package"]:
        group = "" if one.get("category", "main") == "main" else one["category"]
        if one["manager"] == "conda":
            yield conda_file(one["url"], one["platform"])._replace(group=group)
        elif "source" not in one:
            yield _wheel(one, one.get("url", ""), one["platform"])._replace(group=group)


def _yaml(text: str) -> Any:
    """With every value as text: `3.10` is no number."""
    return yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))


_FORMATS: dict[str, tuple[str, Callable[[str], Any], Callable[[Any], Iterator[Entry]]]] = {
    "uv": (r"uv\.lock", tomli.loads, _uv),
    "poetry": (r"poetry\.lock", tomli.loads, _poetry),
    "pipenv": (r"pipfile\.lock", json.loads, _pipenv),
    "pylock": (r"pylock(\.[^.]+)?\.toml", tomli.loads, _pylock),
    "pixi": (r"pixi\.lock", _yaml, _pixi),
    "conda-lock": (r"(.*\.)?conda-lock\.ya?ml", _yaml, _conda_lock),
}
