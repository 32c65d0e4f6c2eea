"""What it takes to fit a whole project: APIs, companions, and packages in general."""

from datetime import date
from typing import Annotated, Literal, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.matrices.schema import Row, Table
from envfit.model.fields import Name, PackageLine, PinLine, Words, like, words
from envfit.model.platforms import Platform

_dotted = like(r"[A-Za-z_][\w.]*", "tensorflow.contrib")
_Dotted = Annotated[str, _dotted]


def _dotted_words(lines: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(_dotted, words(lines)))


_ANY = SpecifierSet()


class Api(NamedTuple):
    """Names that only some releases of a framework, or of another package, have."""

    id: Name
    under: tuple[_Dotted, ...]
    names: Annotated[tuple[str, ...], _dotted_words]
    versions: SpecifierSet
    advice: str
    source: str
    framework: Name = ""
    package: Name = ""
    # Whether no compatibility layer helps, so that the code must be rewritten.
    rewrite: bool = False
    unverified: tuple[str, ...] = ()

    @property
    def watched(self) -> list[str]:
        return [f"{module}.{name}" for module in self.under for name in self.names]


def _check_api(row: Row) -> None:
    if not row.keys() & {"framework", "package"}:
        raise ValueError("it needs the key 'framework' or 'package'")


API = Table(
    "api",
    Api,
    key=("id",),
    files=("packages.toml", "frameworks/{framework}/apis.toml"),
    check=_check_api,
)


class Elsewhere(NamedTuple):
    """Wheels of a companion that are not where its row says. An empty condition always holds."""

    versions: SpecifierSet
    source: str
    platforms: tuple[Platform, ...] = ()
    variants: tuple[Name, ...] = ()
    python: SpecifierSet = SpecifierSet()
    # What installs them beside a build from an index; or that there are none.
    pip: PackageLine = ""
    pages: tuple[str, ...] = ()
    absent: bool = False
    unverified: tuple[str, ...] = ()


def _installed_or_absent(row: Elsewhere) -> Elsewhere:
    if row.absent == bool(row.pip):
        raise ValueError("each needs either 'pip' or 'absent = true'")
    return row


class Companion(NamedTuple):
    """A package whose releases each go with certain releases of a framework."""

    framework: Name
    name: Name
    # Its own range, then the framework's. Of several that match, the last is taken.
    pairs: tuple[tuple[SpecifierSet, SpecifierSet], ...]
    source: str
    # Whether it also works with other frameworks, so that it does not call for its own.
    independent: bool = False
    # Whether the framework's own install command names it; or the framework requires it itself.
    usual: bool = False
    brought: bool = False
    # Its releases that are built for each of the framework's variants, and kept on its index.
    built: SpecifierSet | None = None
    # Whether those carry the variant in their version, as the framework's builds do.
    labelled: bool = True
    # Where it has wheels, and for which of its releases; everywhere if empty.
    platforms: tuple[tuple[Platform, SpecifierSet], ...] = ()
    # Its releases that do not install beside a framework's substitute, by the substitute's name.
    not_with: tuple[tuple[Name, SpecifierSet], ...] = ()
    # Of several that match, the last is taken.
    exceptions: tuple[Annotated[Elsewhere, _installed_or_absent], ...] = ()
    unverified: tuple[str, ...] = ()


COMPANION = Table(
    "companion",
    Companion,
    key=("framework", "name"),
    files=("frameworks/{framework}/companions.toml",),
)


def _requirement(text: str) -> str:
    from packaging.requirements import Requirement

    Requirement(text)
    return text


def _marker(text: str) -> str:
    _requirement(f"x; {text}")
    return text


class Needs(NamedTuple):
    """What a release asks of other packages: its wheel's own requirements."""

    framework: Name
    version: Version
    requires: tuple[Annotated[str, _requirement], ...]
    source: str
    unverified: tuple[str, ...] = ()


NEEDS = Table(
    "needs",
    Needs,
    key=("framework", "version"),
    files=("frameworks/{framework}/needs.toml",),
    plurals={"versions": "version"},
)


class Package(NamedTuple):
    """A package on PyPI that projects often name."""

    name: Name
    source: str
    # What code imports, and what conda calls it, where either differs from `name`.
    modules: tuple[_Dotted, ...] = ()
    conda: tuple[str, ...] = ()
    # Names that files give it by mistake, or that no longer install.
    replaces: tuple[Name, ...] = ()
    # The only place where it installs, as an environment marker.
    marker: Annotated[str, _marker] = ""
    # For each Python, its releases that have a wheel.
    wheels: tuple[tuple[Version, SpecifierSet], ...] = ()
    # The framework that it would bring in, unfitted.
    brings: Name = ""
    # The frameworks that need it, without a limit in their `[[needs]]`.
    needed_by: tuple[Name, ...] = ()
    # Popular packages whose later releases need a later one of it, and so must go back with it.
    dependents: Words = ()
    # Whether it comes at its newest, whatever was proven and whatever the day.
    current: bool = False
    # Whether other packages are compiled against it, so that it must be of their time.
    abi: bool = False
    # Its releases that need no `library` from conda-forge; and what it needs without saying so.
    self_contained: SpecifierSet = _ANY
    library: str = ""
    needs: tuple[Name, ...] = ()
    # For some of its releases, a limit on another package that their metadata lacks.
    limits: tuple[tuple[SpecifierSet, PinLine], ...] = ()
    note: str = ""
    # Other packages that provide its modules.
    rivals: tuple[Name, ...] = ()
    # Whether its pins help to date a project; and the framework whose inner parts it relies on.
    dates: bool = False
    follows: Name = ""


PACKAGE = Table(
    "package",
    Package,
    key=("name",),
    files=("packages.toml", "wheels.toml"),
    plurals={"names": "name"},
)


class Group(NamedTuple):
    """Packages that are all treated in one way. `names` may have wildcards."""

    id: Name
    role: Literal["wheel", "bound", "toolkit", "stack", "runtime", "program", "host", "gpu"]
    names: Annotated[tuple[str, ...], words]
    source: str


GROUP = Table("group", Group, key=("id",), files=("packages.toml",))


class Releases(NamedTuple):
    """When each of a package's minor releases first came out."""

    name: Name
    days: tuple[tuple[Version, date], ...]


RELEASES = Table("releases", Releases, key=("name",), files=("releases.toml",))
