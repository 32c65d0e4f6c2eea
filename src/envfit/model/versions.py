"""Version-like values. Their `parse` raises `ValueError`; the caller says where the text was."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Literal, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

# The matrices repeat a few hundred strings thousands of times.
version = cache(Version)
specifier = cache(SpecifierSet)

# Packages, each at one version.
Releases = tuple[tuple[str, Version], ...]


def minor(release: Version) -> str:
    """`2.5` for 2.5.3."""
    return f"{release.major}.{release.minor}"


def numbers_in(text: str) -> tuple[int, ...]:
    """For sorting `rocm7.14` after `rocm7.2`."""
    return tuple(map(int, re.findall(r"\d+", text)))


class Capability(NamedTuple):
    """A GPU's compute capability."""

    major: int
    minor: int

    @staticmethod
    def parse(text: str) -> "Capability":
        """Read `8.6` or `sm_86`."""
        match = re.fullmatch(r"([1-9]\d?)\.(\d)|sm_?([1-9]\d?)(\d)", text.strip().lower())
        if not match:
            raise ValueError(f"{text!r} is not a compute capability such as 8.6")
        return Capability(int(match[1] or match[3]), int(match[2] or match[4]))

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


class Driver(NamedTuple):
    """An NVIDIA driver version. It keeps its text, since `455.23.04` has a leading zero."""

    numbers: tuple[int, ...]
    text: str

    @staticmethod
    def parse(text: str) -> "Driver":
        text = text.strip()
        if not re.fullmatch(r"[1-9]\d\d(\.\d{1,3}){0,2}", text, re.ASCII):
            raise ValueError(f"{text!r} is not a driver version such as 535.161.08")
        return Driver(tuple(map(int, text.split("."))), text)

    def reaches(self, floor: "Driver") -> bool:
        """Whether this is `floor` or later. A bare branch, `525`, stands for its last driver."""
        return self.numbers >= floor.numbers[: len(self.numbers)]

    def __str__(self) -> str:
        return self.text


class Target(NamedTuple):
    """What a kernel was compiled for: a cubin (`sm_90a`) or PTX (`compute_80`)."""

    kind: Literal["sm", "compute"]
    capability: Capability
    suffix: str = ""

    @staticmethod
    @cache
    def parse(text: str) -> "Target":
        match = re.fullmatch(r"(sm|compute)_([1-9]\d?)(\d)([af]?)", text)
        if not match:
            raise ValueError(f"{text!r} is not a target such as sm_86 or compute_80")
        capability = Capability(int(match[2]), int(match[3]))
        return Target("sm" if match[1] == "sm" else "compute", capability, match[4])

    def __str__(self) -> str:
        return f"{self.kind}_{self.capability.major}{self.capability.minor}{self.suffix}"


def gfx_version(arch: str) -> str:
    """`10.3.0` for gfx1030."""
    return f"{arch[3:-2]}.{int(arch[-2], 16)}.{int(arch[-1], 16)}"


def canonical_name(name: str) -> str:
    """A package's name as indexes compare it. `packaging.utils` is too slow to import here."""
    return re.sub(r"[-_.]+", "-", name).lower()


def package_of(requirement: str) -> str:
    """The canonical name that a requirement starts with."""
    return canonical_name(re.split(r"[^\w.-]", requirement.removeprefix("-e "), maxsplit=1)[0])


class Pin(NamedTuple):
    """A package and the versions of it that are allowed: a requirement with no marker or URL."""

    name: str
    versions: str

    @staticmethod
    @cache
    def parse(text: str) -> "Pin":
        match = re.fullmatch(r"([A-Za-z0-9][\w.-]*)(?:\[[\w,.-]+\])?\s*([<>=!~].*)?", text)
        if not match:
            raise ValueError(f"{text!r} is not a requirement such as numpy<2")
        specifier(match[2] or "")
        return Pin(canonical_name(match[1]), match[2] or "")

    @property
    def specifier(self) -> SpecifierSet:
        return specifier(self.versions)

    def __str__(self) -> str:
        return self.name + self.versions


@cache
def disjoint(versions: str, others: str) -> bool:
    """Whether no version meets both specifiers."""
    return specifier(versions).is_disjoint(specifier(others))


@cache
def allows(wanted: SpecifierSet, python: Version) -> bool:
    """Whether some patch release of a Python is in `wanted`: `>=3.8.1` allows 3.8."""
    return not wanted.is_disjoint(specifier(f"=={python}.*"))


def simplified(versions: SpecifierSet) -> SpecifierSet:
    """The same range, without the clauses that the others imply."""
    clauses = sorted(set(map(str, versions)))
    for clause in list(clauses):
        others = [other for other in clauses if other != clause]
        if others and SpecifierSet(",".join(others)).is_subset(SpecifierSet(clause)):
            clauses = others
    return SpecifierSet(",".join(clauses))


def contradictions(pins: Iterable[Pin], others: Iterable[Pin]) -> Iterator[tuple[Pin, Pin]]:
    """The pairs of limits on one package that no version meets."""
    by_name: dict[str, list[Pin]] = {}
    for other in others:
        by_name.setdefault(other.name, []).append(other)
    for pin in pins:
        for other in by_name.get(pin.name, ()):
            if disjoint(pin.versions, other.versions):
                yield pin, other
