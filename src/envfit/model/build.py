"""One installable build of one release of a framework."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from packaging.version import Version

from envfit.model.machine import Platform
from envfit.model.versions import Pin, Releases, Target

Variables = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Build:
    """A `[[build]]` row; docs/matrices.md describes each key."""

    framework: str
    version: Version
    variant: str
    platform: Platform
    released: date
    python: tuple[Version, ...]
    pip: tuple[str, ...]
    source: str
    glibc: Version | None = None
    cuda: Version | None = None
    cudnn: Version | None = None
    # Empty in a CUDA build that compiles all its kernels at run time.
    targets: tuple[Target, ...] = ()
    ptx: Version | None = None
    requires: tuple[Pin, ...] = ()
    conda: tuple[str, ...] = ()
    index: str | None = None
    pages: tuple[str, ...] = ()
    library_dirs: tuple[str, ...] = ()
    env: Variables = ()
    official: bool = True
    note: str = ""
    evidence: Literal["published", "measured"] = "published"
    unverified: tuple[str, ...] = ()
    file: str = ""
    sha256: str = ""
    declared: tuple[Target, ...] = ()
    needs: tuple[str, ...] = ()
    remark: str = ""
    trial: Literal["passed", "failed", "not-testable"] | None = None
    trial_date: date | None = None
    trial_note: str = ""
    trial_python: Version | None = None
    proven: Releases = ()
    proven_libraries: Releases = ()

    @property
    def uses_gpu(self) -> bool:
        return self.variant != "cpu"
