"""What every kind of target comes down to."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

from packaging.version import InvalidVersion, Version

from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.matrices.tables.compiled import CONFLICT
from envfit.matrices.tables.frameworks import FAULT
from envfit.model.platforms import SYSTEMS, Platform, applies
from envfit.model.requirement import Place
from envfit.model.versions import package_of, version

# Whose terms a fix is given in.
Tool = Literal["uv", "poetry", "pixi", "conda", "pip", "docker", "image", "environment"]
_VARIANT = re.compile(r"/(cu\d+|cpu|rocm[\d.]+|xpu)(?=[/_-]|$)")


class Pinned(NamedTuple):
    """A package, as an installer would get it."""

    name: str
    # None unless it is held to one release.
    version: Version | None
    place: Place
    extras: tuple[str, ...] = ()
    marker: str = ""
    # The indexes or the file that it may come from, other than PyPI and its mirrors.
    sources: tuple[str, ...] = ()
    # Whether PyPI is asked as well.
    or_pypi: bool = False
    # The names of its wheels, where they are listed; and whether there is a source to build.
    wheels: tuple[str, ...] | None = None
    buildable: bool = False
    # Of a conda package: its channel, if that is known, and its build string.
    channel: str | None = None
    build: str = ""

    @property
    def is_conda(self) -> bool:
        return self.channel is not None

    @property
    def variants(self) -> set[str]:
        """The builds that its label, or else its indexes, stand for: `cu126`."""
        if self.version and self.version.local:
            return {re.sub(r"(?<=^cpu)\..*", "", self.version.local)}
        return {variant for source in self.sources for variant in _VARIANT.findall(source)[-1:]}

    def wheels_for(self, platform: Platform, python: Version | None = None) -> list[str]:
        return [name for name in self.wheels or () if _suits(name, platform, python)]

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name


class Base(NamedTuple):
    """The image under a container."""

    name: str
    place: Place
    # The CUDA that the container toolkit demands of the driver.
    demands: Version | None = None
    known: bool = True


@dataclass(frozen=True, eq=False)
class Selection:
    """All that one install puts on one platform, as far as it bears on the GPU."""

    pythons: tuple[Version, ...]
    packages: tuple[Pinned, ...]
    # What makes the installer take it, if it is not the default: `--extra cu126`.
    choice: str = ""
    base: Base | None = None


@dataclass(frozen=True)
class Target:
    name: str
    tool: Tool
    # Nothing for a platform that it leaves out. One choice has several where Pythons differ.
    select: Callable[[Platform], list[Selection]]
    # The file in which a fix is made.
    manifest: str = ""
    # Whether it runs in a container, which is Linux on any machine.
    contained: bool = False


class Reading(NamedTuple):
    """What a reader needs beside its file."""

    matrix: Matrix
    # Those that may be used, unless the target is stricter.
    pythons: tuple[Version, ...]
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()

    def watches(self, name: str) -> bool:
        return _is_watched(name, self.matrix)

    def selections(
        self,
        packages: Iterable[Pinned],
        platform: Platform,
        choice: str = "",
        base: Base | None = None,
    ) -> list[Selection]:
        """Of packages that are each installed if their marker holds."""
        watched = [one for one in packages if self.watches(one.name)]
        return self.by_python(
            lambda python: (one for one in watched if applies(one.marker, platform, python)),
            choice,
            base,
        )

    def by_python(
        self,
        installed: Callable[[Version], Iterable[Pinned]],
        choice: str = "",
        base: Base | None = None,
    ) -> list[Selection]:
        pythons = defaultdict(list)
        for python in self.pythons:
            pythons[tuple(sorted(set(installed(python)), key=repr))].append(python)
        return [Selection(tuple(own), found, choice, base) for found, own in pythons.items()]

    def within(self, allows: Callable[[Version], bool]) -> Reading:
        return self._replace(pythons=tuple(filter(allows, self.pythons)))


def release(text: object) -> Version | None:
    with suppress(InvalidVersion):
        return version(str(text))
    return None


def is_variant(address: str) -> bool:
    return _VARIANT.search(address) is not None


@cache
def _is_watched(name: str, matrix: Matrix) -> bool:
    names = known_names(matrix)
    name = names.from_conda(name) or name
    return (
        name in _troublesome(matrix)
        or names.is_fitted(name)
        or name in names.compiled
        or names.role(name) in ("stack", "toolkit", "gpu")
    )


@cache
def _troublesome(matrix: Matrix) -> set[str]:
    """The ordinary packages of which some releases are known to break a framework."""
    remedies = {package_of(line) for fault in matrix.rows(FAULT) for line in fault.pip}
    return remedies | {row.package for row in matrix.rows(CONFLICT)}


@cache
def _suits(wheel: str, platform: Platform, python: Version | None) -> bool:
    pythons, abi, platforms = ["", "", *wheel.removesuffix(".whl").split("-")][-3:]
    pattern = f"any|{SYSTEMS[platform].wheel_tags}"
    if not any(re.fullmatch(pattern, tag) for tag in platforms.split(".")):
        return False
    minors = [int(minor) for minor in re.findall(r"cp3(\d+)", pythons)]
    if python is None or not minors:
        return True
    # A wheel for the free-threaded build does not load in the usual one.
    return (
        min(minors) <= python.minor if abi == "abi3" else python.minor in minors and abi[-1:] != "t"
    )
