"""Frameworks, their builds, and the indexes and Pythons that those need."""

from collections.abc import Iterable
from datetime import date
from functools import cached_property
from typing import Annotated, Any, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.matrices.schema import Document, Row, Table
from envfit.model.fields import Name, Pythons, like
from envfit.model.platforms import Platform
from envfit.model.stack import Artifact, Fault
from envfit.model.versions import Pin


class About(NamedTuple):
    framework: Name
    title: str
    module: Annotated[str, like(r"[A-Za-z_]\w*", "tensorflow")]
    source: str
    aliases: tuple[Name, ...] = ()
    packages: tuple[Name, ...] = ()


ABOUT = Table("about", About, key=("framework",), files=("frameworks/{framework}/about.toml",))


class Era(NamedTuple):
    """Releases that share an API which later ones broke."""

    framework: Name
    versions: SpecifierSet
    name: str
    leaving: str
    source: str
    substitutes: tuple[Name, ...] = ()


ERA = Table("era", Era, key=("framework", "versions"), files=("frameworks/{framework}/about.toml",))


_KINDS = ("published", "vendors", "measured", "tried")
_LAYERS = tuple(f"frameworks/{{framework}}/{n}.toml" for n in _KINDS)


class Release(NamedTuple):
    """What the builds of one release share."""

    framework: Name
    version: Version
    released: date
    python: Pythons
    glibc: Version | None = None
    requires: tuple[Pin, ...] = ()


RELEASE = Table("release", Release, key=("framework", "version"), files=_LAYERS)


class _Builds(Table[Artifact]):
    """Builds, each completed by its `[[release]]`."""

    @cached_property
    def fields(self) -> dict[str, Any]:
        others = ("name", "title", "libraries", "faults", "origin")
        own = {key: kind for key, kind in super().fields.items() if key not in others}
        return own | {"framework": Name}

    def read(self, documents: Iterable[Document]) -> tuple[Artifact, ...]:
        documents = list(documents)
        releases = {release[:2]: release for release in RELEASE.read(documents)}
        builds = []
        for row, place in self.merge(documents):
            name = row.pop("framework")
            row = _complete(row, releases.get((name, row["version"])))
            builds.append(self.make(row | {"name": name}, place))
        return tuple(builds)


def _complete(row: Row, release: Release | None) -> Row:
    if release is None:
        return row
    shared: Row = {"released": release.released, "python": release.python}
    if row["platform"].startswith(("linux", "wsl")):
        shared["glibc"] = release.glibc
    pins = {pin.name: pin for pin in (*release.requires, *row.get("requires", ()))}
    return shared | row | {"requires": tuple(pins.values())}


def _check_build(row: Row) -> None:
    if missing := [key for key in ("released", "python", "pip", "source") if key not in row]:
        raise ValueError(f"it lacks the key '{missing[0]}'")
    if "cuda" in row and "targets" not in row:
        raise ValueError("a row with 'cuda' needs the key 'targets'")
    if "cuda" in row and row["variant"] == "cpu":
        raise ValueError("a 'cpu' variant cannot have the key 'cuda'")
    if "cuda" not in row and row["variant"].startswith("cu"):
        raise ValueError(f"the variant '{row['variant']}' needs the key 'cuda'")
    if row.get("pages") and "index" not in row:
        raise ValueError("a row with 'pages' needs the key 'index'")


BUILD = _Builds(
    "build",
    Artifact,
    key=("framework", "version", "variant", "platform"),
    files=_LAYERS,
    plurals={"versions": "version", "variants": "variant", "platforms": "platform"},
    check=_check_build,
)


class IndexRow(NamedTuple):
    name: Name
    title: str
    url: Annotated[str, like(r"https?://[^\s@?#]*[^\s@?#/]", "https://host/path, with no password")]
    source: str
    # Patterns for the packages whose pages a build lists in case its wheel needs them.
    optional: tuple[str, ...] = ()


INDEX = Table("index", IndexRow, key=("name",), files=("indexes.toml",))


class Python(NamedTuple):
    version: Version
    released: date
    platforms: tuple[Platform, ...]
    source: str


PYTHON = Table("python", Python, key=("version",), files=("pythons.toml",))


class Refresh(NamedTuple):
    """A day on which an index was searched for new releases."""

    day: date


REFRESH = Table("refresh", Refresh, key=("day",), files=("refreshed.toml",))


def _check(row: Row) -> None:
    if row["effect"] == "remedy" and not row.keys() & {"pip", "conda", "library_dirs", "env"}:
        raise ValueError("a remedy needs the key 'pip', 'conda', 'library_dirs' or 'env'")


FAULT = Table(
    "fault",
    Fault,
    key=("framework", "id"),
    files=("frameworks/{framework}/faults.toml",),
    check=_check,
)
