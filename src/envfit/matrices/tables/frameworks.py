"""Frameworks, their builds, and the indexes and Pythons that those need."""

from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.matrices import fields as f
from envfit.matrices.schema import Document, Row, Table
from envfit.model.platforms import Platform
from envfit.model.stack import Artifact
from envfit.model.versions import Pin


class About(NamedTuple):
    framework: str
    title: str
    module: str
    source: str
    aliases: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()


ABOUT = Table(
    "about",
    About,
    {
        "framework": f.name,
        "title": f.text,
        "module": f.matching(r"[A-Za-z_]\w*", "tensorflow"),
        "aliases": f.list_of(f.name),
        "packages": f.list_of(f.name),
        "source": f.text,
    },
    key=("framework",),
    files=("frameworks/{framework}/about.toml",),
)


class Era(NamedTuple):
    """Releases that share an API which later ones broke."""

    framework: str
    versions: SpecifierSet
    name: str
    leaving: str
    source: str
    substitutes: tuple[str, ...] = ()


ERA = Table(
    "era",
    Era,
    {
        "framework": f.name,
        "versions": f.specifier,
        "name": f.text,
        "leaving": f.text,
        "substitutes": f.list_of(f.name),
        "source": f.text,
    },
    key=("framework", "versions"),
    files=("frameworks/{framework}/about.toml",),
)


_LAYERS = tuple(f"frameworks/{{framework}}/{n}.toml" for n in ("published", "measured", "tried"))


class Release(NamedTuple):
    """What the builds of one release share."""

    framework: str
    version: Version
    released: date
    python: tuple[Version, ...]
    glibc: Version | None = None
    requires: tuple[Pin, ...] = ()


RELEASE = Table(
    "release",
    Release,
    {
        "framework": f.name,
        "version": f.version,
        "released": f.day,
        "python": f.pythons,
        "glibc": f.version,
        "requires": f.list_of(f.pin),
    },
    key=("framework", "version"),
    files=_LAYERS,
)


class _Builds(Table[Artifact]):
    """Builds, each completed by its `[[release]]`."""

    def read(self, documents: Iterable[Document]) -> tuple[Artifact, ...]:
        documents = list(documents)
        releases = {release[:2]: release for release in RELEASE.read(documents)}
        builds = []
        for row, place in self.merge(documents):
            name = row.pop("framework")
            builds.append(
                self.make(
                    _complete(row, releases.get((name, row["version"]))) | {"name": name}, place
                )
            )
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
    {
        "framework": f.name,
        "version": f.version,
        "variant": f.name,
        "platform": f.platform,
        "released": f.day,
        "python": f.pythons,
        "glibc": f.version,
        "cuda": f.version,
        "cudnn": f.version,
        "targets": f.targets,
        "ptx": f.version,
        "pip": f.packages,
        "requires": f.list_of(f.pin),
        "conda": f.packages,
        "index": f.name,
        "pages": f.texts,
        "library_dirs": f.texts,
        "env": f.variables,
        "official": f.flag,
        "note": f.text,
        "evidence": f.one_of("published", "measured"),
        "unverified": f.texts,
        "file": f.text,
        "sha256": f.text,
        "declared": f.targets,
        "needs": f.texts,
        "remark": f.text,
        "trial": f.one_of("passed", "failed", "not-testable"),
        "trial_date": f.day,
        "trial_note": f.text,
        "trial_python": f.version,
        "proven": f.releases,
        "proven_libraries": f.releases,
        "source": f.text,
    },
    key=("framework", "version", "variant", "platform"),
    files=_LAYERS,
    plurals={"versions": "version", "variants": "variant", "platforms": "platform"},
    check=_check_build,
)


class IndexRow(NamedTuple):
    name: str
    title: str
    url: str
    source: str


INDEX = Table(
    "index",
    IndexRow,
    {
        "name": f.name,
        "title": f.text,
        "url": f.matching(r"https?://[^\s@?#]*[^\s@?#/]", "https://host/path, with no password"),
        "source": f.text,
    },
    key=("name",),
    files=("indexes.toml",),
)


class Python(NamedTuple):
    version: Version
    released: date
    platforms: tuple[Platform, ...]
    source: str


PYTHON = Table(
    "python",
    Python,
    {
        "version": f.version,
        "released": f.day,
        "platforms": f.list_of(f.platform),
        "source": f.text,
    },
    key=("version",),
    files=("pythons.toml",),
)


class Refresh(NamedTuple):
    """A day on which an index was searched for new releases."""

    day: date


REFRESH = Table("refresh", Refresh, {"day": f.day}, key=("day",), files=("refreshed.toml",))
