"""Packages that are compiled against a framework: their wheels, their sources, and the tools."""

from datetime import date
from typing import Annotated, Literal, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.matrices.schema import Table
from envfit.model.fields import Name, PackageLine, PinLine, Pythons, Targets, like
from envfit.model.platforms import Platform
from envfit.model.stack import Variables

_ANY = SpecifierSet()
_FILES = ("frameworks/{framework}/compiled.toml", "frameworks/{framework}/compiled-measured.toml")
_Module = Annotated[str, like(r"[A-Za-z_][\w.]*", "flash_attn")]


class Compiled(NamedTuple):
    """docs/maintainers/matrices.md describes each key."""

    framework: Name
    name: Name
    source: str
    modules: tuple[_Module, ...] = ()
    # The modules of its kernels, where they lie outside its own folder.
    binaries: tuple[_Module, ...] = ()
    aliases: tuple[Name, ...] = ()
    repository: Annotated[str, like(r"git\+https://\S+", "git+https://host/repo.git")] = ""
    tag: str = ""
    # The releases that the other rows speak for, and those that its bare name means.
    versions: SpecifierSet = _ANY
    default: SpecifierSet = _ANY
    released: tuple[tuple[Version, date], ...] = ()
    # The package that had its module and its kernels before `versions`.
    earlier: Name = ""
    cpu: bool = False
    # Beside CUDA, those on whose GPUs it computes. If None, only its CPU kernels work there.
    runtimes: tuple[Name, ...] | None = None
    # Whether a release works only with the other packages of its time, though it caps few.
    dates: bool = False
    at_run_time: Literal["", "compiler", "nvcc"] = ""
    # How its source is built.
    variables: Variables = ()
    retarget: bool = False
    packed: bool = False
    minutes: int = 0
    gigabytes: int = 0
    # How its wheels are measured.
    measured: tuple[Platform, ...] = ()
    gpus: SpecifierSet = _ANY
    kernels_in: tuple[Name, ...] = ()
    nearest_cuda: SpecifierSet | None = None
    unverified: tuple[str, ...] = ()


COMPILED = Table("compiled", Compiled, key=("name",), files=_FILES)


class Form(NamedTuple):
    """One way to get some releases of a compiled package, beside some builds of its framework."""

    package: Name
    versions: SpecifierSet
    against: SpecifierSet
    cuda: SpecifierSet
    platform: Platform
    source: str
    python: Pythons = ()
    glibc: Version | None = None
    # A wheel's kernels, or all that a source can compile. Empty: a source can compile for any GPU.
    targets: Targets = ()
    ptx: Version | None = None
    gpus: SpecifierSet = _ANY
    # Where a wheel that PyPI lacks is: a file, or a page of files, under an index.
    index: Name | None = None  # type: ignore[assignment]
    path: str = ""
    third_party: str = ""
    file: str = ""
    sha256: str = ""
    unverified: tuple[str, ...] = ()


def _forms(name: str) -> Table[Form]:
    key = ("package", "versions", "against", "cuda", "platform")
    plurals = {"packages": "package", "platforms": "platform", "cudas": "cuda"}
    return Table(name, Form, key=key, files=_FILES, plurals=plurals)


WHEEL, SDIST = _forms("wheel"), _forms("sdist")


class Conflict(NamedTuple):
    """Beside some releases of a framework, only `works` of a package do. Its metadata is silent."""

    framework: Name
    id: Name
    package: Name
    works: SpecifierSet
    summary: str
    source: str
    beside: SpecifierSet = _ANY
    python: SpecifierSet = _ANY
    gpus: SpecifierSet | None = None
    # Where no release works: the edit that makes one do so.
    patch: str = ""
    unverified: tuple[str, ...] = ()


CONFLICT = Table(
    "conflict",
    Conflict,
    key=("id", "package"),
    files=("frameworks/{framework}/conflicts.toml",),
    plurals={"packages": "package"},
)


class Abi(NamedTuple):
    """Linux builds that use C++'s ABI from before C++11, which makers put in their files' names."""

    framework: Name
    versions: SpecifierSet
    source: str
    variants: tuple[Name, ...] = ()
    platforms: tuple[Platform, ...] = ()


OLD_ABI = Table("old-abi", Abi, key=("framework", "versions"), files=_FILES)


class Toolchain(NamedTuple):
    """The conda-forge packages that compile for some CUDA releases on one platform."""

    cuda: SpecifierSet
    platform: Platform
    compiler: tuple[PackageLine, ...]
    source: str
    # Empty where conda-forge has no nvcc. `{cuda}` and `{major}` are the framework's.
    nvcc: tuple[PackageLine, ...] = ()
    # Headers that a framework includes, for a build that does not bring them as NVIDIA's wheels.
    headers: tuple[PackageLine, ...] = ()


TOOLCHAIN = Table("toolchain", Toolchain, key=("cuda", "platform"), files=("toolchains.toml",))


class Msvc(NamedTuple):
    """The last toolset of Visual Studio that some CUDA releases' nvcc accepts."""

    cuda: SpecifierSet
    toolset: str
    title: str
    source: str


MSVC = Table("msvc", Msvc, key=("cuda",), files=("toolchains.toml",))


class Tools(NamedTuple):
    """Build tools: those that every extension gets, and older ones that old sources need."""

    id: Name
    requires: tuple[PinLine, ...]
    source: str
    # What a build prints when it needs these.
    sign: str = ""
    # Or a project from before this day, whose packages import them as they run.
    before: date | None = None
    # Or else every source that is built in an environment: beside these releases, if it says.
    framework: Name = ""
    beside: SpecifierSet = _ANY


TOOLS = Table("tools", Tools, key=("id",), files=("toolchains.toml",))


class Rename(NamedTuple):
    """A spelling that old sources use, and its equal. It is tried on a copy, after a failure."""

    id: Name
    sign: str
    pattern: str
    replacement: str
    summary: str
    source: str


RENAME = Table("rename", Rename, key=("id",), files=("toolchains.toml",))


class Compiles(NamedTuple):
    """Functions and modules that compile kernels when a program runs."""

    needs: Literal["compiler", "nvcc"]
    names: tuple[_Module, ...]
    source: str


COMPILES = Table("compiles", Compiles, key=("needs",), files=("toolchains.toml",))
