"""The day as of which each package resolves. One that envfit only guessed may be too early."""

import re
from collections.abc import Iterable
from datetime import date, timedelta

from envfit.errors import EnvfitError
from envfit.indexes.backend import BuildFailed
from envfit.model.plan import Plan
from envfit.model.versions import canonical_name, package_of

# Old releases of these cannot build with uv, whatever the date of what they build.
BUILD_TOOLS = ("setuptools", "wheel")
_FIRST_STEP = timedelta(days=91)
_RETRIES = 10


def days_of(plan: Plan) -> list[date | None]:
    """Those to try for the whole plan, in turn."""
    if plan.as_of is None or not plan.as_of_default:
        return [plan.as_of]
    later = (plan.as_of + timedelta(days=365 * years) for years in (1, 2))
    return [plan.as_of, *(day for day in later if day < date.today()), None]


class Cutoff:
    """A plan's day, and later ones for the few packages that cannot be had as of it."""

    def __init__(self, plan: Plan) -> None:
        self._day, self._exempt = plan.as_of, {*plan.as_of_exempt, *BUILD_TOOLS}
        self._retries = _RETRIES if plan.as_of_default else 0
        self.later: dict[str, date] = {}

    @property
    def flags(self) -> list[str]:
        if self._day is None:
            return []
        own = dict.fromkeys(sorted(self._exempt), "false")
        own |= {name: f"{day}T23:59:59Z" for name, day in self.later.items()}
        each = (f"--exclude-newer-package={name}={value}" for name, value in own.items())
        return [f"--exclude-newer={self._day}T23:59:59Z", *each]

    def postpone(self, names: Iterable[str]) -> bool:
        """Each goes twice as far as the last time. False if none can go further."""
        if not (self._day and self._retries):
            return False
        days = {name: self.later.get(name, self._day) for name in {*names} - self._exempt}
        days = {name: day for name, day in days.items() if day < date.today()}
        self.later |= {n: day + max(day - self._day, _FIRST_STEP) for n, day in days.items()}
        return bool(days)

    def gives_way(self, error: EnvfitError) -> bool:
        """Whether the failure names packages whose later releases are now let in."""
        names = re.findall(r"`([\w.-]+)` was filtered by `exclude-newer", error.detail)
        names += [package_of(error.source)] if isinstance(error, BuildFailed) else []
        names += re.findall(r"Wheels are required for `([\w.-]+)`", error.detail)
        moved = self.postpone(map(canonical_name, filter(None, names)))
        self._retries -= moved
        return moved
