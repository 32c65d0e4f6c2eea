"""What a resolver's answer teaches about the plan that should be tried next."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from packaging.requirements import Requirement as Pep508
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.errors import EnvfitError, UndecidedError
from envfit.indexes.backend import BuildFailed
from envfit.indexes.packages import Outcome
from envfit.indexes.records import Resolution
from envfit.indexes.routes import Routes
from envfit.indexes.settings import Settings
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.matrices.tables.frameworks import PYTHON
from envfit.model.requirement import LEARNT, Requirement
from envfit.model.versions import canonical_name, package_of

_RANGE = r"(?:[<>=!~]=?[\w.*+]*\w\*?(?:, ?)?)+"
_DEPENDS = re.compile(rf"([\w.-]+)\S* depends? on ([\w.-]+)(?:\{{[^}}]*\}}|\[[^]]*\])?({_RANGE})")
_PYTHON = re.compile(rf"depends? on Python({_RANGE})")


# Much that old sources rely on went with it, so the Pythons between are not worth a try.
_WITHOUT_DISTUTILS = Version("3.12")


class Lesson(NamedTuple):
    limits: tuple[Requirement, ...]
    # A sentence, for the user.
    why: str
    # Whether it moves a pin of the project's, which only --relax may.
    moves: bool = False


def limit(name: str, versions: str, *, constraint: bool = False) -> Requirement:
    clauses = SpecifierSet(re.sub(r"\+[\w.]+|,\s*$", "", versions.strip()))
    return Requirement(
        name, clauses, place=LEARNT, written=name + str(clauses), constraint=constraint
    )


class Lessons:
    """The most promising first. Each is worked out only when those before it were of no use."""

    def __init__(self, outcome: Outcome, settings: Settings, matrix: Matrix) -> None:
        self._outcome, self._plan = outcome, outcome.plan
        self._settings, self._matrix, self._names = settings, matrix, known_names(matrix)

    def __iter__(self) -> Iterator[Lesson]:
        found = self._outcome.found
        if isinstance(found, Resolution):
            yield from self._compiled(found)
            yield from self._wheels([p.name for p in found.pip if p.is_sdist and not p.against])
            for error in self._outcome.held_back:
                yield from self._frameworks(error)
            return
        words = set(map(canonical_name, re.findall(r"[A-Za-z][\w.-]*\w", found.detail)))
        if isinstance(found, BuildFailed):
            words = {package_of(found.source)}
        yield from self._frameworks(found)
        yield from self._wheels(sorted(words & self._limited.keys()))
        yield from self._python(found)
        yield from self._others(found)

    def _compiled(self, found: Resolution) -> Iterator[Lesson]:
        """One that came with another package must be judged too, and may have a wheel."""
        judged = {one.name for one in self._plan.compiled} | set(self._plan.unresolved)
        for one in found.pip:
            if one.against and one.name in self._names.compiled.keys() - judged and not one.url:
                line = limit(one.name, f"=={one.version}")
                yield Lesson((line,), f"Another package needs {one.name} {one.version}.")

    def _frameworks(self, error: EnvfitError) -> Iterator[Lesson]:
        """uv names a package's newest releases last."""
        builds = {package_of(build.pip[0]): build for build in self._plan.builds}
        builds |= {build.name: build for build in self._plan.builds}
        for user, name, versions in reversed(_DEPENDS.findall(" ".join(error.detail.split()))):
            line = limit(builds[name].name if name in builds else name, versions)
            other = name in builds and builds[name].version not in line.versions
            if (other or name in self._names.companions) and user not in builds:
                yield Lesson((line,), f"{user} needs {line.written}.")

    @cached_property
    def _limited(self) -> dict[str, SpecifierSet]:
        """The plan's own lines that keep a package from its newest releases."""
        found: dict[str, SpecifierSet] = {}
        for line in self._plan.pip:
            name = package_of(line)
            if re.search("==|<|~=", line) and "@" not in line and not self._names.is_fitted(name):
                with suppress(ValueError):
                    found[name] = found.get(name, SpecifierSet()) & Pep508(line).specifier
        compiled = {one.name for one in self._plan.compiled}
        return {name: versions for name, versions in found.items() if name not in compiled}

    def _wheels(self, suspects: Sequence[str]) -> Iterator[Lesson]:
        """If one pin has wheels only for other Pythons, so may the rest: all are asked at once."""
        python, limited = self._plan.python, self._limited
        if all(python in self._pythons(n, self._listed(n)) for n in suspects if n in limited):
            return
        with ThreadPoolExecutor(8) as pool:
            listed = dict(zip(limited, pool.map(self._listed, limited), strict=True))
        homes = {name: self._pythons(name, listed[name]) for name in limited}
        stranded = [name for name in limited if python not in homes[name]]
        why = f"Python {python} has no wheel of {', '.join(f'{n}{limited[n]}' for n in stranded)}."
        for other in sorted(
            set.intersection(*homes.values()), key=lambda p: abs(p.minor - python.minor)
        ):
            yield Lesson((limit("python", f"=={other}.*"),), why)
        for other in sorted(
            self._every, key=lambda p: (sum(p not in h for h in homes.values()), p)
        ):
            moved = [self._nearest(n, listed[n], other) for n in limited if other not in homes[n]]
            if all(moved):
                yield Lesson(
                    (limit("python", f"=={other}.*"), *filter(None, moved)), why, moves=True
                )

    @cached_property
    def _every(self) -> list[Version]:
        return [row.version for row in self._matrix.rows(PYTHON)]

    def _pythons(self, name: str, listed: dict[Version, set[Version]]) -> set[Version]:
        """A release with no wheel for any Python is pure as a rule, and is built."""
        own = (pythons for release, pythons in listed.items() if release in self._limited[name])
        return set().union(*own) or set(self._every)

    def _nearest(
        self, name: str, listed: dict[Version, set[Version]], python: Version
    ) -> Requirement | None:
        last = max(release for release in listed if release in self._limited[name])
        later = [release for release in listed if release > last and python in listed[release]]
        return limit(name, f"=={min(later)}", constraint=True) if later else None

    def _listed(self, name: str) -> dict[Version, set[Version]]:
        """The Pythons that each release has a wheel for. A further index's names are its own."""
        from envfit.indexes.index import Index
        from envfit.indexes.lookup import for_platform, serves

        routes, found = Routes.for_plan(self._plan, self._settings), dict[Version, set[Version]]()
        own = [i for i in routes.indexes if i.origin not in self._settings.user.merging]
        with suppress(UndecidedError):
            if (
                self._settings.offline
                or any(
                    name in i.packages or Index(routes.reaching, i.name).wheels(name, flat=i.flat)
                    for i in own
                )
                or routes.default
            ):
                return {}
            for wheel in for_platform(Index(self._settings).wheels(name), self._plan.platform):
                served = {p for p in self._every if any(serves(tag, p) for tag in wheel.tags)}
                if not wheel.version.is_prerelease:
                    found.setdefault(wheel.version, set()).update(served)
        return found

    def _python(self, error: EnvfitError) -> Iterator[Lesson]:
        python = self._plan.python
        for versions in _PYTHON.findall(" ".join(error.detail.split())):
            yield Lesson(
                (limit("python", versions),), f"A package needs Python {versions.strip(', ')}."
            )
        if isinstance(error, BuildFailed):
            why = f"{package_of(error.source) or error.source} does not build on Python {python}."
            for first in dict.fromkeys((min(python, _WITHOUT_DISTUTILS), python)):
                yield Lesson((limit("python", f"<{first}"),), why)

    def _others(self, error: EnvfitError) -> Iterator[Lesson]:
        """A limit from outside the dependency files gives way; and under --relax, a pin."""
        limits = {package_of(line): Pep508(line).specifier for line in self._plan.constraints}
        limits |= self._limited
        for user, name, versions in _DEPENDS.findall(" ".join(error.detail.split())):
            line = limit(name, versions, constraint=True)
            if name in limits and line.versions.is_disjoint(limits[name]):
                yield Lesson((line,), f"{user} needs {line.written}.")
            pins = [part.version for part in self._limited.get(user, ()) if part.operator == "=="]
            if pins and "*" not in pins[0]:
                later = limit(user, f">{pins[0]}", constraint=True)
                yield Lesson((later,), f"{user} {pins[0]} needs {line.written}.", moves=True)
