"""AMD's, Intel's and Apple's GPUs, and the ways to a GPU that are no build of envfit's."""

from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.matrices.schema import Table
from envfit.model.fields import Name, Targets, Words
from envfit.model.machine import Vendor


class Arch(NamedTuple):
    """The GPUs that run the same kernels. docs/maintainers/matrices.md describes each key."""

    name: Name
    vendor: Vendor
    generation: str
    # A pattern for its cards' names, in lower case and with no marks.
    names: str
    source: str
    ids: Words = ()
    integrated: bool = False
    # Too small to be worth a GPU build, unless one is asked for.
    spare: bool = False
    # The arch whose kernels it is known to run, when the runtime is told that it is one.
    runs_as: Name = ""
    # The generic target that covers it.
    family: Name = ""
    # The first ROCm that reaches it in WSL2.
    wsl: Version | None = None
    unverified: tuple[str, ...] = ()


ARCH = Table("arch", Arch, key=("name",), files=("archs.toml",))


class Unserved(NamedTuple):
    """Why a framework has no build here for a vendor's GPUs."""

    framework: Name
    vendor: Vendor
    summary: str
    source: str
    versions: SpecifierSet = SpecifierSet()


_ABOUT = ("frameworks/{framework}/about.toml",)
UNSERVED = Table("unserved", Unserved, key=("framework", "vendor"), files=_ABOUT)


class Container(NamedTuple):
    """A vendor's image with a build of a framework that no index has."""

    framework: Name
    image: str
    version: Version
    cuda: Version
    targets: Targets
    source: str
    unverified: tuple[str, ...] = ()


CONTAINER = Table("container", Container, key=("image",), files=_ABOUT)
