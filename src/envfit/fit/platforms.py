"""Rule 4: a wheel must exist for the OS, the CPU, glibc and Python."""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.fit.reason import Reason
from envfit.matrices import Matrix
from envfit.matrices.tables.frameworks import PYTHON
from envfit.model.build import Build
from envfit.model.machine import Machine, Platform, wheel_platform

# By this age, other packages have wheels for a Python.
_SETTLED = timedelta(days=183)


def built_for(build: Build, platform: Platform) -> bool:
    return build.platform in (platform, wheel_platform(platform))


def has_glibc(build: Build, machine: Machine) -> Reason | None:
    if not (build.glibc and machine.glibc) or build.glibc <= machine.glibc:
        return None
    text = f"Its wheel needs glibc {build.glibc}, and this machine has {machine.glibc}."
    return Reason("glibc", "unsupported-platform", text)


def pythons_for(build: Build, wanted: SpecifierSet | None, matrix: Matrix) -> tuple[Version, ...]:
    """The Pythons that have a wheel and can be had. One that the user names is theirs to bring."""
    platform = wheel_platform(build.platform)
    available = {row.version for row in matrix.rows(PYTHON) if platform in row.platforms}
    allowed = [python for python in build.python if wanted is None or allows(wanted, python)]
    return tuple([p for p in allowed if p in available] or (allowed if wanted else []))


def allows(wanted: SpecifierSet, python: Version) -> bool:
    """Whether some patch release of a Python is in `wanted`: `>=3.8.1` allows 3.8."""
    return not wanted.is_disjoint(SpecifierSet(f"=={python}.*"))


def no_python(build: Build, wanted: SpecifierSet | None) -> Reason:
    has = f"It has wheels for Python {span(build.python)}"
    if wanted is None:
        return Reason("python", "unsupported-python", f"{has}, which conda-forge lacks here.")
    asked = str(wanted).removeprefix("==").removesuffix(".*")
    return Reason("python", "unsupported-python", f"{has}, not for {asked}.")


def span(pythons: Sequence[Version]) -> str:
    """`3.7 to 3.10`."""
    if len(pythons) > 2 and pythons[-1].minor - pythons[0].minor == len(pythons) - 1:
        return f"{pythons[0]} to {pythons[-1]}"
    return " and ".join(map(str, pythons))


def choose_python(pythons: Iterable[Version], released: date, matrix: Matrix) -> Version:
    """The newest that was six months old on the day of a release; else the oldest."""
    settled = {row.version for row in matrix.rows(PYTHON) if row.released + _SETTLED <= released}
    choices = set(pythons)
    return max(choices & settled, default=min(choices))
