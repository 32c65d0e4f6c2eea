"""What it takes to fit a whole project: APIs, companions, and packages in general."""

from typing import Any, Literal, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.matrices import fields as f
from envfit.matrices.schema import Row, Table

_DOTTED = f.matching(r"[A-Za-z_][\w.]*", "tensorflow.contrib")


class Api(NamedTuple):
    """Names that only some releases of a framework, or of another package, have."""

    id: str
    under: tuple[str, ...]
    names: tuple[str, ...]
    versions: SpecifierSet
    advice: str
    source: str
    framework: str = ""
    package: str = ""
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
    {
        "id": f.name,
        "framework": f.name,
        "package": f.name,
        "under": f.list_of(_DOTTED),
        "names": lambda value: tuple(map(_DOTTED, " ".join(f.texts(value)).split())),
        "versions": f.specifier,
        "advice": f.text,
        "rewrite": f.flag,
        "source": f.text,
        "unverified": f.texts,
    },
    key=("id",),
    files=("packages.toml", "frameworks/{framework}/apis.toml"),
    check=_check_api,
)


class Elsewhere(NamedTuple):
    """Wheels of a companion that are not where its row says. An empty condition always holds."""

    versions: SpecifierSet
    source: str
    platforms: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    python: SpecifierSet = SpecifierSet()
    # What installs them beside a build from an index; or that there are none.
    pip: str = ""
    pages: tuple[str, ...] = ()
    absent: bool = False
    unverified: tuple[str, ...] = ()


_ELSEWHERE: dict[str, f.Field[Any]] = {
    "versions": f.specifier,
    "platforms": f.list_of(f.platform),
    "variants": f.list_of(f.name),
    "python": f.specifier,
    "pip": lambda value: f.packages([value])[0],
    "pages": f.texts,
    "absent": f.flag,
    "source": f.text,
    "unverified": f.texts,
}


def _elsewhere(value: Any) -> Elsewhere:
    given = dict(f.table_of(f.one_of(*_ELSEWHERE), lambda item: item)(value))
    if missing := [key for key in ("versions", "source") if key not in given]:
        raise ValueError(f"each needs the key '{missing[0]}'")
    found = Elsewhere(**{key: _ELSEWHERE[key](item) for key, item in given.items()})
    if found.absent == bool(found.pip):
        raise ValueError("each needs either 'pip' or 'absent = true'")
    return found


class Companion(NamedTuple):
    """A package whose releases each go with certain releases of a framework."""

    framework: str
    name: str
    # Its own range, then the framework's. Of several that match, the last is taken.
    pairs: tuple[tuple[SpecifierSet, SpecifierSet], ...]
    source: str
    # Whether it also works with other frameworks, so that it does not call for its own.
    independent: bool = False
    # Its releases that are built for each of the framework's variants, and kept on its index.
    built: SpecifierSet | None = None
    # Whether those carry the variant in their version, as the framework's builds do.
    labelled: bool = True
    # Where it has wheels, and for which of its releases; everywhere if empty.
    platforms: tuple[tuple[str, SpecifierSet], ...] = ()
    # Its releases that do not install beside a framework's substitute, by the substitute's name.
    not_with: tuple[tuple[str, SpecifierSet], ...] = ()
    # Of several that match, the last is taken.
    exceptions: tuple[Elsewhere, ...] = ()
    unverified: tuple[str, ...] = ()


COMPANION = Table(
    "companion",
    Companion,
    {
        "framework": f.name,
        "name": f.name,
        "pairs": f.table_of(f.specifier, f.specifier),
        "independent": f.flag,
        "built": f.specifier,
        "labelled": f.flag,
        "not_with": f.table_of(f.name, f.specifier),
        "platforms": f.table_of(f.platform, f.specifier),
        "exceptions": f.list_of(_elsewhere),
        "source": f.text,
        "unverified": f.texts,
    },
    key=("framework", "name"),
    files=("frameworks/{framework}/companions.toml",),
)


class Needs(NamedTuple):
    """What a release asks of other packages: its wheel's own requirements."""

    framework: str
    version: Version
    requires: tuple[str, ...]
    source: str
    unverified: tuple[str, ...] = ()


def _requirement(value: str) -> str:
    from packaging.requirements import Requirement

    Requirement(f.text(value))
    return value


NEEDS = Table(
    "needs",
    Needs,
    {
        "framework": f.name,
        "version": f.version,
        "requires": f.list_of(_requirement),
        "source": f.text,
        "unverified": f.texts,
    },
    key=("framework", "version"),
    files=("frameworks/{framework}/needs.toml",),
    plurals={"versions": "version"},
)


class Package(NamedTuple):
    """A package on PyPI that projects often name."""

    name: str
    source: str
    # What code imports, and what conda calls it, where either differs from `name`.
    modules: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    # Names that files give it by mistake, or that no longer install.
    replaces: tuple[str, ...] = ()
    # The only place where it installs, as an environment marker.
    marker: str = ""
    # For each Python, its releases that have a wheel.
    wheels: tuple[tuple[Version, SpecifierSet], ...] = ()
    # The framework that it would bring in, unfitted.
    brings: str = ""
    # The frameworks that need it, without a limit in their `[[needs]]`.
    needed_by: tuple[str, ...] = ()
    # Whether it comes at its newest, whatever was proven and whatever the day.
    current: bool = False
    note: str = ""


PACKAGE = Table(
    "package",
    Package,
    {
        "name": f.name,
        "modules": f.list_of(_DOTTED),
        "conda": f.texts,
        "replaces": f.list_of(f.name),
        "marker": lambda value: _requirement(f"x; {f.text(value)}") and value,
        "wheels": f.table_of(f.version, f.specifier),
        "brings": f.name,
        "needed_by": f.list_of(f.name),
        "current": f.flag,
        "note": f.text,
        "source": f.text,
    },
    key=("name",),
    files=("packages.toml", "wheels.toml"),
    plurals={"names": "name"},
)


class Group(NamedTuple):
    """Packages that are all treated in one way. `names` may have wildcards."""

    id: str
    role: Literal["wheel", "bound", "toolkit", "stack", "runtime", "program", "host"]
    names: tuple[str, ...]
    source: str


GROUP = Table(
    "group",
    Group,
    {
        "id": f.name,
        "role": f.one_of("wheel", "bound", "toolkit", "stack", "runtime", "program", "host"),
        "names": lambda value: tuple(" ".join(f.texts(value)).split()),
        "source": f.text,
    },
    key=("id",),
    files=("packages.toml",),
)
