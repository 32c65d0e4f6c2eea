"""The GPU kernels that were found in a package's binaries."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from packaging.version import Version

from envfit.model.machine import Json
from envfit.model.platforms import Platform
from envfit.model.versions import Target


def in_order(targets: Iterable[Target]) -> tuple[Target, ...]:
    """Cubins, then PTX; each from the oldest GPU to the newest."""
    return tuple(sorted(set(targets), key=lambda target: (target.kind != "sm", target)))


@dataclass(frozen=True)
class Group:
    """A library's fat binaries that were compiled for the same targets."""

    # Empty for kernels that are neither cubins nor PTX, and are linked at run time.
    targets: tuple[Target, ...]
    ptx: Version | None
    count: int
    size: int
    # How many of them lie outside the compiler's sections, where cuobjdump does not look.
    embedded: int = 0

    def to_json(self) -> Json:
        return {
            "targets": [str(target) for target in self.targets],
            "ptx": self.ptx and str(self.ptx),
            "count": self.count,
            "embedded": self.embedded,
            "bytes": self.size,
        }


@dataclass(frozen=True)
class Binary:
    """One library that holds kernels or links to CUDA."""

    # Its path within the package, with forward slashes.
    name: str
    # The commonest first.
    groups: tuple[Group, ...] = ()
    # The CUDA libraries that it links to.
    needs: tuple[str, ...] = ()
    platform: Platform | None = None
    # What its general kernels serve, which is less than all that it `holds`.
    serves: tuple[Target, ...] = ()
    # Whether the package is taken to be of no use on a GPU that this library does not serve.
    core: bool = False

    @property
    def holds(self) -> tuple[Target, ...]:
        return in_order(target for group in self.groups for target in group.targets)

    @property
    def ptx_versions(self) -> tuple[Version, ...]:
        return tuple(sorted({group.ptx for group in self.groups if group.ptx}))

    def to_json(self) -> Json:
        listed = in_order(t for g in self.groups if g.count > g.embedded for t in g.targets)
        return {
            "name": self.name,
            "targets": [str(target) for target in listed],
            "embedded_targets": [str(target) for target in self.holds if target not in listed],
            "serves": [str(target) for target in self.serves],
            "core": self.core,
            "ptx_versions": [str(version) for version in self.ptx_versions],
            "needs": list(self.needs),
            "groups": [group.to_json() for group in self.groups],
        }


class Unloadable(NamedTuple):
    """What keeps an extension from loading in its environment."""

    file: str
    lacks: Literal["library", "version", "symbol"]
    what: str
    # The library that lacks the version, or the framework that lacks the symbol.
    where: str = ""

    @property
    def cause(self) -> str:
        return "missing-library" if self.lacks == "library" else "library-mismatch"

    def __str__(self) -> str:
        return {
            "library": f"{self.file} needs {self.what}, which this environment lacks.",
            "version": f"{self.file} needs {self.what}, and this {self.where} is older.",
            "symbol": f"{self.file} is for another {self.where}: this one lacks {self.what}.",
        }[self.lacks]


@dataclass(frozen=True)
class Package:
    """A wheel, an installed distribution, or loose libraries."""

    name: str
    version: Version | None = None
    libraries: tuple[Binary, ...] = ()
    # Whether it has any native library, with CUDA or without.
    compiled: bool = False
    # What it serves as a whole. Empty when it has no kernels that can be read.
    targets: tuple[Target, ...] = ()
    # The newest version of PTX that a GPU without a cubin needs.
    ptx: Version | None = None
    # The CUDA libraries that it links to and does not bring.
    needs: tuple[str, ...] = ()
    # Its requirements on NVIDIA's wheels, as its metadata words them.
    requires: tuple[str, ...] = ()
    # For each library that could not be read, a sentence that says why.
    unreadable: tuple[str, ...] = ()
    # In an environment: whether it links to a framework, and what keeps it from loading there.
    is_extension: bool = False
    unloadable: Unloadable | None = None

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "version": self.version and str(self.version),
            "targets": [str(target) for target in self.targets],
            "ptx": self.ptx and str(self.ptx),
            "needs": list(self.needs),
            "requires": list(self.requires),
            "unreadable": list(self.unreadable),
            "unloadable": self.unloadable and str(self.unloadable),
        }
