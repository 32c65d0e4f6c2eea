"""What the user asks for."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Literal

from packaging.specifiers import Specifier, SpecifierSet

from envfit.model.indexes import FurtherIndex
from envfit.model.project import Project

_SWITCHES = ("relax", "strict_driver", "all_gpus", "allow_jit", "cpu", "require_gpu")


@dataclass(frozen=True)
class Wanted:
    """A framework, by its name in the matrices, and the releases of it that will do."""

    name: str
    versions: SpecifierSet
    # A build named outright: `cu118` in `torch==2.7.1+cu118`.
    variant: str | None = None

    def __str__(self) -> str:
        """The text for `--framework` that means this."""
        parts = sorted(map(_as_typed, self.versions))
        return self.name + ",".join(parts) + (f"+{self.variant}" if self.variant else "")


def _as_typed(part: Specifier) -> str:
    """After `--framework`, `==2.2` means any patch, so an exact release is spelled in full."""
    if short := re.fullmatch(r"([=!]=\d+(\.\d+)?)(\.\*)?", str(part)):
        return short[1] if short[3] else short[1] + (".0" if short[2] else ".0.0")
    return str(part)


@dataclass(frozen=True)
class Request:
    frameworks: tuple[Wanted, ...]
    python: SpecifierSet | None = None
    # Other requirements, from `--with`.
    packages: tuple[str, ...] = ()
    project: Project | None = None
    indexes: tuple[FurtherIndex, ...] = ()
    relax: bool = False
    as_of: date | Literal["today"] | None = None
    strict_driver: bool = False
    all_gpus: bool = False
    allow_jit: bool = False
    cpu: bool = False
    require_gpu: bool = False
    # Indices into the machine's GPUs.
    hide_gpus: tuple[int, ...] = ()
    # Set by the solver. Frameworks that follow from the project and the packages, each with the
    # flag, if any, that went into it; and which of the project's mere hints are being followed.
    implied: tuple[tuple[Wanted, Wanted | None], ...] = ()
    hints: tuple[str, ...] = ()

    @property
    def has_extras(self) -> bool:
        """Whether it asks for more than frameworks."""
        return bool(self.project or self.packages or self.as_of or self.indexes)

    def arguments(self) -> tuple[str, ...]:
        """The flags that ask for this."""
        flags = filter(None, (dict(self.implied).get(w, w) for w in self.frameworks))
        words = ["--project", self.project.path] if self.project else []
        words += [word for wanted in flags for word in ("--framework", str(wanted))]
        if self.python is not None:
            words += ["--python", str(self.python).removeprefix("==").removesuffix(".*")]
        words += [word for package in self.packages for word in ("--with", package)]
        words += [word for i in self.indexes for word in ("--index", f"{i.name}={i.url}")]
        words += ["--as-of", str(self.as_of)] if self.as_of else []
        words += [word for number in self.hide_gpus for word in ("--hide-gpu", str(number))]
        words += [f"--{name.replace('_', '-')}" for name in _SWITCHES if getattr(self, name)]
        return tuple(words)
