"""What the user asks for, whether by flags, in a project, in `envfit.toml` or in a lock."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from packaging.specifiers import SpecifierSet

from envfit.model.indexes import FurtherIndex
from envfit.model.project import Project
from envfit.model.requirement import Requirement

SWITCHES = ("relax", "strict_driver", "all_gpus", "allow_jit", "cpu", "require_gpu", "toolchain")


@dataclass(frozen=True)
class Request:
    """Requirements, and the terms on which to fit them."""

    # By their names in the matrices.
    frameworks: tuple[Requirement, ...]
    python: SpecifierSet | None = None
    packages: tuple[Requirement, ...] = ()
    project: Project | None = None
    indexes: tuple[FurtherIndex, ...] = ()
    relax: bool = False
    as_of: date | Literal["today"] | None = None
    strict_driver: bool = False
    all_gpus: bool = False
    allow_jit: bool = False
    cpu: bool = False
    require_gpu: bool = False
    # Whether the environment gets nvcc and a compiler, whatever else is in it.
    toolchain: bool = False
    # Packages to leave out.
    without: tuple[str, ...] = ()
    # Indices into the machine's GPUs.
    hide_gpus: tuple[int, ...] = ()
    # Set by the solver. Each framework that follows from all of the above, with what was typed for
    # it, if anything; and which of the project's mere hints are being followed.
    implied: tuple[tuple[Requirement, Requirement | None], ...] = ()
    hints: tuple[str, ...] = ()
    # What resolving an earlier plan taught: limits on Python, on frameworks and on packages.
    learnt: tuple[Requirement, ...] = ()

    @property
    def names_build(self) -> bool:
        """Whether a GPU build was asked for by its variant."""
        return any(wanted.variant not in ("", "cpu") for wanted in self.frameworks)

    @property
    def names_gpu(self) -> bool:
        """Whether a GPU was asked for in so many words."""
        return self.require_gpu or self.all_gpus or self.names_build

    @property
    def wants_gpu(self) -> bool:
        return not self.cpu and any(wanted.variant != "cpu" for wanted in self.frameworks)
