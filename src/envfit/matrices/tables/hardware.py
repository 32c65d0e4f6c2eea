"""GPU architectures, CUDA toolkits and NVIDIA's libraries."""

from typing import NamedTuple

from packaging.version import Version

from envfit.matrices import fields as f
from envfit.matrices.schema import Table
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
    "architecture",
    Architecture,
    {
        "capability": f.capability,
        "name": f.text,
        "first_cuda": f.version,
        "last_cuda": f.version,
        "first_branch": f.number,
        "last_branch": f.number,
        "jetson": f.flag,
        "generic_from": f.version,
        "same_as": f.capability,
        "wsl": f.flag,
        "examples": f.text,
        "source": f.text,
        "unverified": f.texts,
    },
    key=("capability",),
    files=("architectures.toml",),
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


TOOLKIT = Table(
    "toolkit",
    Toolkit,
    {
        "version": f.version,
        "ptx": f.version,
        "linux_driver": f.driver,
        "windows_driver": f.driver,
        "linux_floor": f.driver,
        "windows_floor": f.driver,
        "source": f.text,
        "unverified": f.texts,
    },
    key=("version",),
    files=("toolkits.toml",),
)


class Library(NamedTuple):
    """What a library serves from `version` up to the next row of its name and CUDA major."""

    name: str
    cuda: int
    version: Version
    targets: tuple[Target, ...]
    source: str
    package: str | None = None
    jit: bool = False
    evidence: str = "published"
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
    {
        "name": f.one_of("cuBLAS", "cuDNN"),
        "cuda": f.number,
        "version": f.version,
        "targets": f.targets,
        "package": f.name,
        "jit": f.flag,
        "evidence": f.one_of("published", "measured"),
        "file": f.text,
        "sha256": f.text,
        "remark": f.text,
        "source": f.text,
        "unverified": f.texts,
    },
    key=("name", "cuda", "version"),
    files=("libraries.toml", "libraries-measured.toml"),
)
