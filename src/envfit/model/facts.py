"""What a report, or an installed environment, says about a stack."""

from dataclasses import dataclass, field, replace
from typing import Generic, Literal, NamedTuple, TypeVar

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.model.machine import Gpu, Json, Machine
from envfit.model.platforms import Platform
from envfit.model.project import Project
from envfit.model.versions import Capability, Driver, Pin, Target

T = TypeVar("T")


class Evidence(NamedTuple):
    """Where something was read."""

    place: str
    text: str
    # The few words of `text` that matter, when the rest may name a person or a host.
    words: str = ""

    def __str__(self) -> str:
        return f"{self.place}: {self.text}"


@dataclass(frozen=True)
class Fact(Generic[T]):
    value: T
    evidence: Evidence
    # False when it was inferred, or when the source also says something else.
    firm: bool = True


@dataclass(frozen=True)
class Install:
    """One framework, as far as it is known."""

    framework: str
    # Without a patch number it stands for every patch.
    version: Fact[Version] | None = None
    # What paths and the wording of errors give away about the release.
    ranges: tuple[Fact[SpecifierSet], ...] = ()
    # The distribution that provides it: `tensorflow-gpu`, `cupy-cuda11x`.
    package: Fact[str] | None = None
    # Where it is pinned or listed by its plain name, which may not be how it was installed.
    pinned: Evidence | None = None
    # The CUDA that it was built with, which may be a major alone.
    cuda: Fact[Version] | None = None
    targets: Fact[tuple[Target, ...]] | None = None
    cpu_only: Fact[bool] | None = None
    # `rocm` or `xpu`, where it is a build for another vendor's GPUs than NVIDIA's.
    runtime: Fact[str] | None = None
    # Built from source or a nightly, so that the matrices may not describe it.
    custom: bool = False


class Installer(NamedTuple):
    """What the person installs packages with."""

    # `uv-project` has a pyproject.toml, to which uv returns the environment at each run.
    # `envfit` is for an environment that follows a lock.
    tool: Literal["pip", "uv", "uv-project", "envfit"] = "pip"
    has_conda: bool = False
    # The packages that conda installed: each with conda's name for it, and its channel if known.
    from_conda: tuple[tuple[str, str, str], ...] = ()
    # The environment's interpreter, where it may not be the one on PATH.
    python: str = ""


class Failure(NamedTuple):
    """What an error itself names."""

    # The package whose compiled part does not load, or does not build; by its module, if unknown.
    extension: Fact[str] | None = None
    # Whether that is an index's name for it; or else its source's folder or address, if known.
    is_published: bool = False
    source: str = ""
    building: bool = False
    # The installed packages' modules that the traceback passes through, the innermost last.
    frames: tuple[str, ...] = ()
    # A module that is not there, or the module and the name that it lacks: `timm.layers`.
    absent_name: Fact[str] | None = None
    # A library's file, or for one of NVIDIA's its name and number: `cublas.11`.
    absent_file: Fact[str] | None = None
    # What it says that packages must be.
    limits: tuple[Fact[Pin], ...] = ()
    nvcc: Fact[Version] | None = None
    # The GPU that nvcc does not know, and the last GCC that it accepts.
    target: Capability | None = None
    last_gcc: int | None = None


class Library(NamedTuple):
    """One copy of one of NVIDIA's libraries, in an environment or loaded into its process."""

    # Up to its major version: `libcudnn.so.9`.
    soname: str
    path: str
    inside: bool
    loaded: bool


class Distribution(NamedTuple):
    """An installed package."""

    name: str
    version: Version
    # What it needs on this Python, with no extra.
    requires: tuple[Pin, ...] = ()
    # The CUDA that its binaries were built with, at the least.
    cuda: Version | None = None
    # The others that wrote different contents to one of its libraries' paths.
    overlaps: tuple[str, ...] = ()

    @property
    def evidence(self) -> Evidence:
        return Evidence("installed", f"{self.name} {self.version}")


class Misfit(NamedTuple):
    """A package other than a framework, whose kernels cannot run on one of the GPUs."""

    package: Distribution
    # None if it does not even load.
    gpu: Gpu | None
    cause: str
    reason: str
    # True for cuDNN and cuBLAS, which the framework calls; False for an extension.
    under_framework: bool


@dataclass(frozen=True)
class Examined:
    """What only an installed environment can tell."""

    prefix: str
    # Whether envfit built it, and then whether as a CPU environment.
    ours: bool = False
    meant_for_cpu: bool = False
    # Whether its packages are still those that envfit installed.
    untouched: bool = False
    # Whether it is envfit's, and not where a plain `envfit install` builds.
    elsewhere: bool = False
    # What envfit was asked for beside the frameworks.
    packages: tuple[str, ...] = ()
    project: Project | None = None
    libraries: tuple[Library, ...] = ()
    distributions: tuple[Distribution, ...] = ()
    misfits: tuple[Misfit, ...] = ()
    # Relative to the prefix, as in a fault's `library_dirs`.
    site: str = ""
    # Where its Python looks for libraries, and the names of the variables that it sees.
    library_path: tuple[str, ...] = ()
    variables: frozenset[str] = frozenset()
    # How importing a framework ended, if it failed.
    failure: Evidence | None = None


@dataclass(frozen=True)
class Facts:
    # The one that the trouble is most likely about comes first.
    installs: tuple[Install, ...] = ()
    packages: tuple[tuple[str, Fact[Version]], ...] = ()
    # Whether those are all that is installed, as in a `pip list`.
    is_listed: bool = False
    # The packages of an environment in which the same thing is said to work.
    good_packages: tuple[tuple[str, Fact[Version]], ...] = ()
    installer: Installer = field(default_factory=Installer)
    failure: Failure = field(default_factory=Failure)
    python: Fact[Version] | None = None
    # The toolkit and cuDNN on the machine, which a framework need not be using.
    toolkit: Fact[Version] | None = None
    cudnn: Fact[Version] | None = None
    gpus: tuple[Fact[Gpu], ...] = ()
    # AMD's, Intel's and Apple's.
    others: tuple[Fact[Gpu], ...] = ()
    # A GPU on which the same thing is said to work, and words that say that there is none here.
    good_gpu: Fact[Gpu] | None = None
    no_gpu: Evidence | None = None
    driver: Fact[Driver] | None = None
    # The version of the driver's library, where a log gives it beside the kernel module's.
    libcuda: Fact[Driver] | None = None
    ceiling: Fact[Version] | None = None
    platform: Fact[Platform] | None = None
    # The number of the device that an error names.
    failed_device: Fact[int] | None = None
    # The ids of the signatures that matched.
    symptoms: tuple[Fact[str], ...] = ()
    # The machine itself, when it was probed and not read about.
    host: Machine | None = None
    examined: Examined | None = None
    # The ids of the signatures that count only beside others, and do here.
    circumstances: tuple[Fact[str], ...] = ()

    def package(self, name: str) -> Fact[Version] | None:
        return next((fact for known, fact in self.packages if known == name), None)

    def on(self, host: Machine) -> "Facts":
        """These facts, with what was probed in place of what was read about the machine."""

        def seen(value: T, text: str) -> Fact[T]:
            return Fact(value, Evidence("this host", text))

        driver, ceiling = host.driver, host.cuda_ceiling
        return replace(
            self,
            host=host,
            gpus=tuple(seen(gpu, gpu.name) for gpu in host.gpus),
            others=tuple(seen(gpu, gpu.name) for gpu in host.main_gpus if gpu.arch),
            no_gpu=None if host.main_gpus else Evidence("this host", "no NVIDIA GPU"),
            driver=seen(driver, f"driver {driver}") if driver else None,
            libcuda=None,
            ceiling=seen(ceiling, f"CUDA up to {ceiling}") if ceiling else None,
            platform=seen(host.platform, host.platform),
        )

    def to_json(self) -> Json:
        main = self.installs[0] if self.installs else Install("")
        return {
            "framework": main.framework or None,
            "version": _text(main.version),
            "cuda": _text(main.cuda),
            "toolkit": _text(self.toolkit),
            "cudnn": _text(self.cudnn),
            "python": _text(self.python),
            "platform": _text(self.platform),
            "driver": _text(self.driver),
            "cuda_ceiling": _text(self.ceiling),
            "gpus": [
                {key: gpu.value.to_json()[key] for key in ("name", "capability", "candidates")}
                for gpu in self.gpus
            ],
            "others": [
                {key: gpu.value.to_json()[key] for key in ("name", "vendor", "arch")}
                for gpu in self.others
            ],
        }


def _text(fact: Fact[T] | None) -> str | None:
    return None if fact is None else str(fact.value)
