"""Other tools' locks: uv's, Poetry's, Pipenv's, pixi's, conda-lock's, and the standard's."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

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
_CONDA_FILE = re.compile(r"([^/]+)/([^/]+)-([^-/]+)-([^-/]+?)\.(?:conda|tar\.bz2)$")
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
    # Of one from a repository: its address, with the commit.
    git: str = ""
    optional: bool = False


def entries(text: str, file: str) -> list[Entry]:
    """Only those that come from an index or a repository."""
    parse, read = next(
        way for pattern, way in _FORMATS.items() if re.fullmatch(pattern, _base(file))
    )
    if marker := re.search(r"(?m)^<{7} ", text):
        place = Place(file, text.count("\n", 0, marker.start()) + 1)
        raise broken(place, "it has a merge conflict", "Resolve that, or lock again with its tool.")
    try:
        found = list(read(parse(text)))
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else getattr(error, "lineno", 1)
        raise broken(Place(file, line), "this lock is damaged or cut short") from error
    except (LookupError, TypeError, AttributeError) as error:
        raise broken(Place(file, 1), "this lock is not laid out as its tool writes it") from error
    if len(found) > PACKAGE_LIMIT:
        raise broken(Place(file, 1), f"it is over the limit of {PACKAGE_LIMIT:,} packages")
    return found


def is_lock(file: str) -> bool:
    return any(re.fullmatch(pattern, _base(file)) for pattern in _FORMATS)


def _base(file: str) -> str:
    return file.rpartition("/")[2].lower()


def read(text: str, file: str, names: Names) -> Declared:
    """Of several platforms' conda packages, Linux's."""
    found, lines, declared = entries(text, file), lines_of(text), Declared()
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
        if one.optional:
            continue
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
        entry = Entry(one["name"], one["version"], "" if "extra" in marker else marker)
        if source.get("type") == "git":
            commit = source.get("resolved_reference") or source["reference"]
            yield entry._replace(git=_git(source["url"], commit, source.get("subdirectory", "")))
        elif source.get("type") in (None, "legacy"):
            yield entry


def _pipenv(document: Any) -> Iterator[Entry]:
    for name, one in document["default"].items():
        entry = Entry(name, one.get("version", "").lstrip("="), one.get("markers", ""))
        if "git" in one:
            yield entry._replace(git=_git(one["git"], one["ref"], one.get("subdirectory", "")))
        elif entry.version:
            yield entry


def _pylock(document: Any) -> Iterator[Entry]:
    for one in document["packages"]:
        marker = one.get("marker", "")
        optional = bool(re.search(r"\b(extras|dependency_groups)\b", marker))
        entry = Entry(one["name"], one.get("version", ""), marker, optional=optional)
        if vcs := one.get("vcs"):
            yield entry._replace(
                git=_git(vcs["url"], vcs["commit-id"], vcs.get("subdirectory", ""))
            )
        elif "wheels" in one or "sdist" in one:
            yield entry


def _conda_file(url: str, platform: str) -> Entry:
    _, name, version, build = _CONDA_FILE.findall(url)[0]
    return Entry(name, version, build=build, platform=platform)


def _pixi(document: Any) -> Iterator[Entry]:
    wheels = {one["pypi"]: one for one in document["packages"] if "pypi" in one}
    wheels |= {one["url"]: one for one in document["packages"] if one.get("kind") == "pypi"}
    environments = document["environments"]
    for platform, packages in (environments.get("default") or {"packages": {}})["packages"].items():
        for one in packages:
            if _CONDA_FILE.search(one.get("conda", "")):
                yield _conda_file(one["conda"], platform)
            elif one.get("pypi", "").endswith((".whl", ".tar.gz", ".zip")):
                wheel = wheels[one["pypi"]]
                yield Entry(wheel["name"], wheel["version"], platform=platform)


def _conda_lock(document: Any) -> Iterator[Entry]:
    for one in document["package"]:
        optional = one.get("category", "main") != "main"
        if one["manager"] == "conda":
            yield _conda_file(one["url"], one["platform"])._replace(optional=optional)
        elif "source" not in one:
            yield Entry(one["name"], one["version"], platform=one["platform"], optional=optional)


def _yaml(text: str) -> Any:
    """With every value as text: `3.10` is no number."""
    return yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))


_FORMATS: dict[str, tuple[Callable[[str], Any], Callable[[Any], Iterator[Entry]]]] = {
    r"uv\.lock": (tomli.loads, _uv),
    r"poetry\.lock": (tomli.loads, _poetry),
    r"pipfile\.lock": (json.loads, _pipenv),
    r"pylock(\.[^.]+)?\.toml": (tomli.loads, _pylock),
    r"pixi\.lock": (_yaml, _pixi),
    r"(.*\.)?conda-lock\.ya?ml": (_yaml, _conda_lock),
}
