"""GPU architectures, CUDA toolkits and NVIDIA's libraries."""

from typing import Literal, NamedTuple

from packaging.version import Version

from envfit.matrices.schema import Table
from envfit.model.fields import Name, Targets
from envfit.model.versions import Capability, Driver, Target


class Architecture(NamedTuple):
    capability: Capability
    name: str
    first_cuda: Version
    source: str
    last_cuda: Version | None = None
    first_branch: int | None = None
    last_branch: int | None = None
    jetson: bool = False
    generic_from: Version | None = None
    same_as: Capability | None = None
    wsl: bool = True
    examples: str = ""
    unverified: tuple[str, ...] = ()


ARCHITECTURE = Table(
    "architecture", Architecture, key=("capability",), files=("architectures.toml",)
)


class Toolkit(NamedTuple):
    version: Version
    ptx: Version
    linux_driver: Driver
    windows_driver: Driver
    source: str
    linux_floor: Driver | None = None
    windows_floor: Driver | None = None
    unverified: tuple[str, ...] = ()

    @property
    def branch(self) -> int:
        """The Linux number of the drivers whose ceiling it is."""
        return self.linux_driver.numbers[0]

    def driver(self, windows: bool) -> Driver:
        """The first driver whose ceiling is this toolkit."""
        return self.windows_driver if windows else self.linux_driver

    def floor(self, windows: bool) -> Driver:
        """The first driver that runs it at all, by minor-version compatibility if there is any."""
        return (self.windows_floor if windows else self.linux_floor) or self.driver(windows)


TOOLKIT = Table("toolkit", Toolkit, key=("version",), files=("toolkits.toml",))


class Library(NamedTuple):
    """What a library serves from `version` up to the next row of its name and CUDA major."""

    name: Literal["cuBLAS", "cuDNN"]
    cuda: int
    version: Version
    targets: Targets
    source: str
    package: Name | None = None
    jit: bool = False
    evidence: Literal["published", "measured"] = "published"
    file: str = ""
    sha256: str = ""
    remark: str = ""
    unverified: tuple[str, ...] = ()

    @property
    def served(self) -> tuple[Target, ...]:
        """Its PTX counts only where its maker says that it serves later GPUs."""
        return tuple(target for target in self.targets if self.jit or target.kind == "sm")


LIBRARY = Table(
    "library",
    Library,
    key=("name", "cuda", "version"),
    files=("libraries.toml", "libraries-measured.toml"),
)
