"""The GPU kernels that were found in a package's binaries."""

from collections import Counter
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


def by_age(archs: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(archs), key=lambda arch: (len(arch), arch)))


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
    # AMD's kernels: sets of archs, each with how many offload bundles are for it.
    bundles: tuple[tuple[tuple[str, ...], int], ...] = ()

    @property
    def archs(self) -> tuple[str, ...]:
        """Those that most of its bundles serve. The rest are special kernels for a few GPUs."""
        counts: Counter[str] = Counter()
        for archs, count in self.bundles:
            counts.update(dict.fromkeys(archs, count))
        most = max(counts.values(), default=0)
        return by_age(arch for arch, count in counts.items() if 2 * count > most)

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
            "targets": [*map(str, listed), *by_age(a for archs, _ in self.bundles for a in archs)],
            "embedded_targets": [str(target) for target in self.holds if target not in listed],
            "serves": [*map(str, self.serves), *self.archs],
            "core": self.core,
            "ptx_versions": [str(version) for version in self.ptx_versions],
            "needs": list(self.needs),
            "groups": [group.to_json() for group in self.groups],
            "bundles": [{"targets": list(archs), "count": count} for archs, count in self.bundles],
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
            "symbol": (
                f"{self.file} was built for a different {self.where}: this one lacks {self.what}."
            ),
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

    @property
    def archs(self) -> tuple[str, ...]:
        """What all its main libraries serve of AMD's. One with a fifth of the most bundles is."""
        sizes = [(one.archs, sum(n for _, n in one.bundles)) for one in self.libraries if one.archs]
        most = max((size for _, size in sizes), default=0)
        main = [set(archs) for archs, size in sizes if 5 * size >= most]
        return by_age(set.intersection(*main)) if main else ()

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "version": self.version and str(self.version),
            "targets": [*map(str, self.targets), *self.archs],
            "ptx": self.ptx and str(self.ptx),
            "needs": list(self.needs),
            "requires": list(self.requires),
            "unreadable": list(self.unreadable),
            "unloadable": self.unloadable and str(self.unloadable),
        }
