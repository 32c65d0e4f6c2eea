"""The smallest change of a framework's build after which every machine fits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.checker.identify import Identity, of_conda
from envfit.checker.judge import Contents, Outcome
from envfit.fit import Fit, check
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.matrices.tables.builds import CONDA
from envfit.model.machine import Host
from envfit.model.platforms import Platform, wheel_platform
from envfit.model.request import Request
from envfit.model.requirement import Requirement
from envfit.model.stack import VENDOR_RUNTIMES, Artifact, Pins, Stack
from envfit.model.versions import numbers_in
from envfit.solver.candidates import YEAR, Tier, tier
from envfit.solver.history import newest_first, releases


@dataclass(frozen=True, eq=False)
class Case:
    """Equal machines, and how the target does on them."""

    names: tuple[str, ...]
    outcome: Outcome

    @property
    def host(self) -> Host:
        return self.outcome.host

    @property
    def platform(self) -> Platform:
        return wheel_platform(self.host.machine.platform)


class Move(NamedTuple):
    """A build for some machines of one platform."""

    fit: Fit
    cases: tuple[Case, ...]

    @property
    def build(self) -> Artifact:
        return self.fit.artifacts[0]

    @property
    def names(self) -> list[str]:
        return [name for case in self.cases for name in case.names]


class Proposal(NamedTuple):
    old: Identity
    moves: tuple[Move, ...]
    # The machines that no build serves, and the compiled packages that some must do without.
    unserved: tuple[Case, ...]
    dropped: tuple[str, ...]
    # What goes with the framework: as it was pinned, or by its name alone where it must move.
    packages: tuple[Requirement, ...]


@dataclass
class Adviser:
    """For one framework of a target."""

    old: Identity
    contents: Contents
    cases: Sequence[Case]
    terms: Request
    matrix: Matrix

    def proposal(self) -> Proposal:
        """Compiled packages stay if they can; else they move; else they are left out."""
        names = known_names(self.matrix)
        own = [line for line in self.contents.requirements if self._goes_with(line.name)]
        bare = [Requirement(line.name, written=line.name) for line in own]
        kept = [a if a.name in names.compiled else b for a, b in zip(own, bare, strict=True)]
        tries = [kept, bare, [line for line in bare if line.name not in self._blamed]]
        found = []
        for packages in dict.fromkeys(map(tuple, tries)):
            moves = _Search(self, packages).best()
            unserved = tuple(c for c in self.cases if all(c not in move.cases for move in moves))
            dropped = tuple(
                line.name for line in own if line.name not in (p.name for p in packages)
            )
            found.append(Proposal(self.old, moves, unserved, dropped, packages))
            if not unserved:
                break
        return min(found, key=lambda one: len(one.unserved))

    def _goes_with(self, name: str) -> bool:
        names = known_names(self.matrix)
        row = names.compiled.get(name) or names.companions.get(name)
        return bool(row and row.framework == self.framework)

    @cached_property
    def _blamed(self) -> set[str]:
        reasons = (reason for case in self.cases for reason in case.outcome.reasons)
        return {getattr(r.found, "name", "") for r in reasons if r.rule == "compiled"}

    @property
    def framework(self) -> str:
        return self.matrix.framework(self.old.pin.name).framework

    def builds(self, platform: Platform) -> Sequence[Artifact]:
        """From where the old one came: conda-forge, the maker's channel or images, or an index."""
        pin, build = self.old.pin, self.old.build
        if not pin.is_conda:
            found = newest_first(self.framework, platform, self.matrix)
            return [b for b in found if b.official or pin.build != "image"]
        rows = [row for row in self.matrix.rows(CONDA, self.framework) if row.platform == platform]
        on_cpu = [replace(build, platform=platform, variant="cpu", cuda=None)] if build else []
        return [*(of_conda(row, self.matrix) for row in rows), *on_cpu]


@dataclass
class _Search:
    adviser: Adviser
    packages: tuple[Requirement, ...]

    def best(self) -> tuple[Move, ...]:
        """One release for all if there is one within a year, in as few builds as it takes."""
        cases = [case for case in self.adviser.cases if self._nearest(case)]
        best: tuple[tuple[int, int], list[Move]] | None = None
        for version, days in self._versions:
            if days > YEAR:
                break
            # Those that the best so far leaves out are the likeliest to rule this one out too.
            served = {id(case) for move in (best[1] if best else ()) for case in move.cases}
            hardest = sorted(cases, key=lambda case: id(case) in served)
            unserved = (case for case in hardest if not self._serves(version, case))
            if best and sum(1 for _ in islice(unserved, best[0][0] + 1)) > best[0][0]:
                continue
            moves = list(self._cover(version, cases))
            left = len(cases) - sum(len(move.cases) for move in moves)
            cost = left, len(moves) - len({move.cases[0].platform for move in moves})
            best = min(best or (cost, moves), (cost, moves), key=lambda pair: pair[0])
            if cost == (0, 0):
                break
        moves = best[1] if best else []
        while rest := [case for case in cases if all(case not in move.cases for move in moves)]:
            moves += self._cover(self._nearest(rest[0]) or Version("0"), rest)
        return tuple(moves)

    @cached_property
    def _versions(self) -> list[tuple[Version, int]]:
        """The nearest to the old one first, each with the days between them."""
        adviser, old = self.adviser, self.adviser.old.pin.version
        days = releases(adviser.framework, adviser.matrix)
        earlier = [day for version, day in days.items() if old and version.release <= old.release]
        start = max(earlier, default=min(days.values()))
        pairs = ((version, abs((day - start).days)) for version, day in days.items())
        return sorted(pairs, key=lambda pair: (not old or pair[0].public != old.public, pair[1]))

    @cached_property
    def _builds(self) -> dict[tuple[Version, Platform], list[Artifact]]:
        found: dict[tuple[Version, Platform], list[Artifact]] = {}
        for platform in {case.platform for case in self.adviser.cases}:
            for build in self.adviser.builds(platform):
                found.setdefault((build.version, platform), []).append(build)
        return found

    @cached_property
    def _fits(self) -> dict[tuple[int, int], Fit | None]:
        return {}

    def _serves(self, version: Version, case: Case) -> bool:
        return any(self._fit(one, case) for one in self._builds.get((version, case.platform), ()))

    def _nearest(self, case: Case) -> Version | None:
        return next((version for version, _ in self._versions if self._serves(version, case)), None)

    def _cover(self, version: Version, cases: Sequence[Case]) -> Iterator[Move]:
        for platform in dict.fromkeys(case.platform for case in cases):
            rest = [case for case in cases if case.platform == platform]
            while rest:
                options = (self._move(b, rest) for b in self._builds.get((version, platform), ()))
                move = max(filter(None, options), key=_merit, default=None)
                if move is None:
                    break
                yield move
                rest = [case for case in rest if case not in move.cases]

    def _move(self, build: Artifact, cases: Sequence[Case]) -> Move | None:
        fits = [(fit, case) for case in cases if (fit := self._fit(build, case))]
        if not fits:
            return None
        # The one that needs the most beside it speaks for them all.
        strictest = max(
            (fit for fit, _ in fits), key=lambda f: (len(f.parts[0].limits), len(f.host.cards))
        )
        return Move(strictest, tuple(case for _, case in fits))

    def _fit(self, build: Artifact, case: Case) -> Fit | None:
        key = id(build), id(case)
        if key not in self._fits:
            self._fits[key] = self._judged(build, case)
        return self._fits[key]

    def _judged(self, build: Artifact, case: Case) -> Fit | None:
        host, selection = case.host, self.adviser.contents.selection
        vendor = VENDOR_RUNTIMES.get(build.runtime)
        is_kind = vendor == host.vendor if host.cards else build.runtime in ("cuda", None)
        if not is_kind or build.from_conda:
            return None
        pythons = SpecifierSet(f">={selection.pythons[0]},<3.{selection.pythons[-1].minor + 1}")
        stack = Stack((build,), pythons, Pins(packages=self.packages))
        fit = check(stack, host, self.adviser.matrix)
        (part,) = fit.parts
        is_demanding = selection.base and selection.base.demands and self.adviser.old.pin.build
        if not host.cards:  # then a CUDA build computes on the CPU, whatever the driver
            return fit if all(reason.rule == "driver" for reason in part.reasons) else None
        is_sound = tier(part) <= Tier.UNOFFICIAL if build.python else not part.across_majors
        usable = part.fits and is_sound
        strict = is_demanding or self.adviser.terms.strict_driver
        return fit if usable and (part.inside_ceiling or not strict) else None


def _merit(move: Move) -> tuple[object, ...]:
    """It serves the most; it is what they have; it asks least of their drivers' tolerance."""
    build, cuda = move.build, move.build.cuda
    had = (
        one.build for c in move.cases if c.outcome.contents for one in c.outcome.contents.frameworks
    )
    stays = any(old and (old.name, old.variant) == (build.name, build.variant) for old in had)
    ceilings = [case.host.ceiling for case in move.cases if case.host.cards and case.host.ceiling]
    inside = not cuda or all(cuda.release[:2] <= ceiling.release for ceiling in ceilings)
    toolkit = tuple(n if inside else -n for n in cuda.release) if cuda else ()
    as_needed = build.uses_gpu == any(case.host.cards for case in move.cases)
    own = -tier(*move.fit.parts), inside, build.index is None, toolkit or numbers_in(build.variant)
    return len(move.cases), stays, as_needed, *own
