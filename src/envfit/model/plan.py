"""A stack, with all that it takes to build it."""

from dataclasses import dataclass, field
from datetime import date
from typing import Literal, NamedTuple

from packaging.version import Version

from envfit.model.indexes import FurtherIndex
from envfit.model.machine import Gpu, Json
from envfit.model.platforms import Platform
from envfit.model.project import Change, LeftOut, MissingImport
from envfit.model.reason import Reason
from envfit.model.stack import UNVERSIONED, Artifact, Pins, Stack, Variables
from envfit.model.versions import Capability, Driver, Releases, minor, specifier

Support = Literal["native", "jit", "none"]
# Stands for the environment's folder in a plan's variables.
PREFIX = "$PREFIX"


class GpuFit(NamedTuple):
    gpu: Gpu
    support: Support
    hidden: bool = False

    def to_json(self) -> Json:
        return {
            "name": self.gpu.name,
            "capability": self.gpu.capability and str(self.gpu.capability),
            "vendor": self.gpu.vendor,
            "arch": self.gpu.arch or None,
            "support": self.support,
            "hidden": self.hidden,
        }


class Index(NamedTuple):
    """An index other than PyPI. Only its `pages` are read, so it serves no other package."""

    name: str
    url: str
    # Relative to `url`. A plan's `pip` may also hold `NAME @ URL` lines under `url`.
    pages: tuple[str, ...] = ()

    @property
    def links(self) -> tuple[str, ...]:
        return tuple(f"{self.url}/{page}" for page in self.pages)


class Proven(NamedTuple):
    """How new the frameworks' own dependencies may be, unless another package needs more."""

    # Those with which the releases were seen to work.
    versions: Releases = ()
    # Of those, the ones that any build has on the plan's Python, so that a file can list them.
    portable: Releases = ()
    # Where no trial was of this very stack: the day as of which the frameworks' `requirements`
    # resolve, which settles the rest, but for those in `exempt`.
    day: date | None = None
    requirements: tuple[str, ...] = ()
    exempt: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    """One environment, for one or more machines."""

    machines: tuple[str, ...]
    platform: Platform
    python: Version
    builds: tuple[Artifact, ...]
    pip: tuple[str, ...]
    cuda: Version | None = None
    cudnn: Version | None = None
    # conda-forge packages other than Python.
    conda: tuple[str, ...] = ()
    # The packages that are compiled against a framework, and the GPUs that a build is for.
    compiled: tuple[Artifact, ...] = ()
    capabilities: tuple[Capability, ...] = ()
    # The packages that are carried as they were asked for, and that only a resolver can judge.
    unresolved: tuple[str, ...] = ()
    missing_imports: tuple[MissingImport, ...] = ()
    # Requirements that take the place of whatever else is asked of their packages.
    overrides: tuple[str, ...] = ()
    indexes: tuple[Index, ...] = ()
    # Those of the flags and the project, in order of rank.
    further: tuple[FurtherIndex, ...] = ()
    # Limits on packages that are installed only if something needs them.
    constraints: tuple[str, ...] = ()
    # The day as of which unpinned packages resolve, apart from those in `as_of_exempt`.
    as_of: date | None = None
    as_of_exempt: tuple[str, ...] = ()
    # Whether envfit chose that day, so that an installer may take a later one if it must.
    as_of_default: bool = False
    # None where the newest releases were asked for.
    proven: Proven | None = None
    # Other names of the frameworks. Installed for some package, one would overwrite the build.
    excluded: tuple[str, ...] = ()
    # The project's pins that were moved, and its lines that are not carried.
    changes: tuple[Change, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    env: Variables = ()
    # Folders, relative to the environment, whose libraries the loader would not find by itself.
    library_dirs: tuple[str, ...] = ()
    gpus: tuple[GpuFit, ...] = ()
    min_driver: Driver | None = None
    glibc: Version | None = None
    # What the solver has to say of it. `explain` words the rest: "PyTorch 2.7.1 on CUDA 11.8".
    notes: tuple[Reason, ...] = field(default=(), compare=False, repr=False)
    title: str = ""
    reasons: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # Those of the warnings that say which GPU it leaves idle, and so belong in its first line.
    idle: tuple[str, ...] = ()
    # The warnings, in a few lines; None if they are few as they are.
    brief: tuple[str, ...] | None = None

    @property
    def stack(self) -> Stack:
        return Stack(self.builds, specifier(f"=={self.python}.*"), Pins(compiled=self.compiled))

    @property
    def uses_gpu(self) -> bool:
        return any(build.uses_gpu for build in self.builds)

    @property
    def runtime(self) -> str | None:
        return next(filter(None, (build.runtime for build in self.builds)), None)

    @property
    def from_conda(self) -> bool:
        return any(build.from_conda for build in self.builds)

    @property
    def macos(self) -> Version | None:
        return max((build.macos for build in self.builds if build.macos), default=None)

    def to_json(self) -> Json:
        proven = self.proven or Proven()
        return {
            "machines": list(self.machines),
            "platform": self.platform,
            "python": str(self.python),
            "cuda": self.cuda and minor(self.cuda),
            "cudnn": self.cudnn and minor(self.cudnn),
            "frameworks": [
                {
                    "name": build.name,
                    "version": build.version.public,
                    "variant": build.variant,
                    "evidence": build.evidence,
                    "trial": build.trial,
                }
                for build in self.builds
            ],
            "runtime": self.runtime,
            "macos": self.macos and str(self.macos),
            "compiled": [
                {
                    "name": one.name,
                    "version": None if one.version == UNVERSIONED else str(one.version),
                    "source": one.origin,
                }
                for one in self.compiled
            ],
            "unresolved": list(self.unresolved),
            "missing_imports": [one.to_json() for one in self.missing_imports],
            "overrides": list(self.overrides),
            "conda": list(self.conda),
            "pip": list(self.pip),
            "find_links": [link for index in self.indexes for link in index.links],
            "indexes": [index.to_json() for index in self.further],
            "constraints": list(self.constraints),
            "as_of": self.as_of and self.as_of.isoformat(),
            "as_of_exempt": list(self.as_of_exempt),
            "proven": {name: str(version) for name, version in proven.versions},
            "proven_as_of": proven.day and proven.day.isoformat(),
            "excluded": list(self.excluded),
            "changes": [change.to_json() for change in self.changes],
            "left_out": [line.to_json() for line in self.left_out],
            "env": dict(self.env),
            "library_dirs": list(self.library_dirs),
            "gpus": [fit.to_json() for fit in self.gpus],
            "min_driver": self.min_driver and str(self.min_driver),
            "reasons": list(self.reasons),
            "warnings": list(self.warnings),
        }


_OF_THE_HOST = (
    "CUDA_DEVICE_ORDER",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HSA_OVERRIDE_GFX_VERSION",
)


def of_the_host(plan: Plan) -> Variables:
    """Those of a plan's variables that are about its cards, and so hold for one kind of machine."""
    return tuple((name, value) for name, value in plan.env if name in _OF_THE_HOST)


def of_the_stack(plan: Plan) -> Variables:
    return tuple((name, value) for name, value in plan.env if name not in _OF_THE_HOST)
