"""What `check` judges: artifacts, and what must go with them."""

from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.model.fields import (
    Name,
    PackageLine,
    PinLine,
    Pythons,
    ReleaseList,
    Targets,
    VariableName,
    Words,
)
from envfit.model.machine import Vendor
from envfit.model.platforms import Platform, wheel_platform
from envfit.model.requirement import Requirement
from envfit.model.versions import Pin

Variables = tuple[tuple[VariableName, str], ...]
# Each runs on one vendor's GPUs. A variant's name starts with its runtime's.
VENDOR_RUNTIMES: dict[str | None, Vendor] = {
    "cuda": "nvidia",
    "rocm": "amd",
    "xpu": "intel",
    "metal": "apple",
}
# The version of a source that states its own only when it is built.
UNVERSIONED = Version("0")
_ANY = SpecifierSet()


class Fault(NamedTuple):
    """A `[[fault]]` row."""

    framework: Name
    id: Name
    effect: Literal["remedy", "warn", "avoid", "jit", "refuse"]
    cause: Name
    summary: str
    source: str
    versions: SpecifierSet = _ANY
    python: SpecifierSet = _ANY
    cuda: SpecifierSet | None = None
    gpus: SpecifierSet | None = None
    glibc: SpecifierSet | None = None
    platforms: tuple[Platform, ...] = ()
    variants: tuple[Name, ...] = ()
    pip: tuple[PinLine, ...] = ()
    conda: tuple[PackageLine, ...] = ()
    library_dirs: tuple[str, ...] = ()
    env: Variables = ()
    unverified: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class Artifact:
    """One build of anything: a framework, cuDNN, an extension. An empty part is unknown.

    A `[[build]]` row is one; docs/maintainers/matrices.md describes each key.
    """

    name: Name
    version: Version
    variant: Name
    platform: Platform
    released: date = date.min
    python: Pythons = ()
    glibc: Version | None = None
    cuda: Version | None = None
    cudnn: Version | None = None
    # Empty in a CUDA build that compiles all its kernels at run time.
    targets: Targets = ()
    ptx: Version | None = None
    requires: tuple[Pin, ...] = ()
    # What the kernels of another vendor's build are for, and the first macOS that runs them.
    archs: Words = ()
    macos: Version | None = None

    # A lock or a binary states these itself. Where they are None, the matrices tell.
    title: str | None = None
    libraries: tuple["Artifact", ...] | None = None
    faults: tuple[Fault, ...] | None = None

    # Of a package that is compiled against a framework: whether it is taken as a wheel, or built.
    origin: Literal["wheel", "build"] | None = None

    # How it is installed.
    pip: tuple[PackageLine, ...] = ()
    conda: tuple[PackageLine, ...] = ()
    index: Name | None = None
    pages: tuple[str, ...] = ()
    library_dirs: tuple[str, ...] = ()
    env: Variables = ()
    official: bool = True
    # Who makes it, if not the framework's makers. It is then taken only where theirs do not serve.
    packager: str = ""
    note: str = ""

    # How all this is known.
    source: str = ""
    evidence: Literal["published", "measured"] = "published"
    unverified: tuple[str, ...] = ()
    file: str = ""
    sha256: str = ""
    declared: Targets = ()
    needs: tuple[str, ...] = ()
    remark: str = ""
    trial: Literal["passed", "failed", "not-testable"] | None = None
    trial_date: date | None = None
    trial_note: str = ""
    trial_python: Version | None = None
    proven: ReleaseList = ()
    proven_libraries: ReleaseList = ()

    def __repr__(self) -> str:
        return f"<Artifact {self.name} {self.version} {self.variant} {self.platform}>"

    @property
    def uses_gpu(self) -> bool:
        return self.variant != "cpu"

    @property
    def runtime(self) -> str | None:
        """None on the CPU. One that is no vendor's, such as DirectML, goes by its variant."""
        if self.cuda or not self.uses_gpu:
            return "cuda" if self.cuda else None
        return next(
            (name for name in VENDOR_RUNTIMES if self.variant.startswith(str(name))), self.variant
        )

    @property
    def from_conda(self) -> bool:
        """Whether conda installs the framework itself. `pip` then says what that stands for."""
        return self.variant.startswith("conda")

    def built_for(self, platform: Platform) -> bool:
        return self.platform in (platform, wheel_platform(platform))


class Pins(NamedTuple):
    """What a project and its user ask of the artifacts and of the packages beside them."""

    python: tuple[Requirement, ...] = ()
    # Each after the name of its artifact. They hold only where their markers do.
    artifacts: tuple[tuple[str, Requirement], ...] = ()
    packages: tuple[Requirement, ...] = ()
    # The limits that the project's code sets, and the CUDA that it was written for.
    code: tuple[Pin, ...] = ()
    cuda: SpecifierSet | None = None
    # The addresses of the indexes that the user named, and the day that the project is from.
    indexes: tuple[str, ...] = ()
    day: date | None = None
    # Compiled packages that are settled already, as in a lock.
    compiled: tuple[Artifact, ...] = ()
    # What a resolver has found that packages must be.
    learnt: tuple[Pin, ...] = ()
    # Whether the project's code compiles kernels with nvcc as it runs.
    nvcc: bool = False


class Stack(NamedTuple):
    artifacts: tuple[Artifact, ...]
    # The Pythons that will do; any, if None.
    python: SpecifierSet | None = None
    pins: Pins = Pins()
