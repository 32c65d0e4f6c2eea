"""Which kinds of machine share a release and a Python."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.fit import Fit, Part
from envfit.matrices import Matrix
from envfit.model.plan import Plan
from envfit.model.request import Request
from envfit.model.stack import Artifact
from envfit.solver.candidates import YEAR, fitting, tier
from envfit.solver.carry import best_python
from envfit.solver.fleet.kinds import Kind
from envfit.solver.history import releases

# One release of each framework, in the order of the request.
Versions = tuple[Version, ...]


def narrowed(request: Request, limits: Iterable[str]) -> Request:
    """The request, with one more limit on each framework."""
    pairs = zip(request.frameworks, limits, strict=True)
    new = {w: w._replace(versions=w.versions & SpecifierSet(limit)) for w, limit in pairs}
    implied = tuple((new.get(wanted, wanted), flag) for wanted, flag in request.implied)
    return replace(request, frameworks=tuple(new.values()), implied=implied)


def pinned(request: Request, versions: Versions) -> Request:
    return narrowed(request, (f"=={version}" for version in versions))


def within_a_year(request: Request, versions: Versions, matrix: Matrix) -> Request:
    """The request, without the releases that are over a year older than `versions`."""
    limits = []
    for wanted, version in zip(request.frameworks, versions, strict=True):
        days = releases(wanted.name, matrix)
        oldest = min(v for v, day in days.items() if (days[version] - day).days <= YEAR)
        limits.append(f">={oldest.public}")
    return narrowed(request, limits)


@dataclass(frozen=True, eq=False)
class Prospect:
    """A kind of machine, the stack that it would take alone, and those that it would settle for."""

    kind: Kind
    alone: Fit
    request: Request
    matrix: Matrix

    @cached_property
    def options(self) -> list[dict[Version, list[Part]]]:
        """For each framework, the builds of each release that cost no tier and at most a year."""
        request = within_a_year(self.request, self.alone.versions, self.matrix)
        options: list[dict[Version, list[Part]]] = []
        for wanted, own in zip(request.frameworks, self.alone.parts, strict=True):
            options.append({})
            for part in fitting(wanted, request, self.alone.host, self.matrix):
                if tier(part) <= tier(own):
                    options[-1].setdefault(part.artifact.version, []).append(part)
        return options

    def stacks(self, versions: Versions) -> list[Fit]:
        """Best first."""
        builds = (o.get(version, ()) for o, version in zip(self.options, versions, strict=True))
        return [stack for stack in map(Fit, itertools.product(*builds)) if not stack.conflicts]


class Group(NamedTuple):
    """Kinds on one release and one Python, each with the stacks that it can take, best first."""

    versions: Versions
    python: Version
    stacks: dict[Prospect, list[Fit]]


class Earlier(NamedTuple):
    """The choices of an earlier lock, which stand wherever nothing is gained by moving them."""

    plans: tuple[Plan, ...] = ()
    # The frameworks, and perhaps "python", that are to be chosen afresh.
    freed: frozenset[str] = frozenset()

    @property
    def builds(self) -> list[Artifact]:
        return [b for plan in self.plans for b in plan.builds if b.name not in self.freed]

    def versions(self, framework: str) -> set[Version]:
        return {build.version for build in self.builds if build.name == framework}

    def pythons(self, versions: Versions) -> list[Version]:
        """Those of the plans on these releases first."""
        plans = sorted(self.plans, key=lambda p: any(b.version not in versions for b in p.builds))
        return [plan.python for plan in plans if "python" not in self.freed]


def release_groups(prospects: Sequence[Prospect], earlier: Earlier) -> Iterator[Group]:
    """Newest first: the kind that could go furthest waits up to a year for as many as possible."""
    rest = sorted(prospects, key=_precedence, reverse=True)
    while rest:
        group = _largest(rest, earlier)
        stacks = {p: group.stacks[p] for p in prospects if p in group.stacks}
        yield group._replace(stacks=stacks)
        rest = [prospect for prospect in rest if prospect not in stacks]


def _precedence(prospect: Prospect) -> tuple[int, Versions, str]:
    """Ties go by the hardware, so that neither names nor their order change an answer."""
    versions, machine = prospect.alone.versions, prospect.kind.machine
    host = prospect.alone.host
    hardware = machine.platform, host.capabilities, machine.driver, machine.glibc, host.archs
    return _newness(versions, prospect), versions, repr(hardware)


def _newness(versions: Versions, prospect: Prospect) -> int:
    pairs = zip(prospect.request.frameworks, versions, strict=True)
    return sum(releases(w.name, prospect.matrix)[version].toordinal() for w, version in pairs)


def _largest(prospects: Sequence[Prospect], earlier: Earlier) -> Group:
    """The best group that holds the first prospect."""
    leader = prospects[0]
    kept = [earlier.versions(wanted.name) for wanted in leader.request.frameworks]
    takers = [
        {version: {p for p in prospects if version in p.options[number]} for version in option}
        for number, option in enumerate(leader.options)
    ]

    def at_most(versions: Versions) -> int:
        """How many could take these releases if frameworks and Pythons always agreed."""
        return len(set.intersection(*(t[v] for t, v in zip(takers, versions, strict=True))))

    def merit(versions: Versions, size: int) -> tuple[int, int, bool, int, Versions]:
        stays = sum(version in old for version, old in zip(versions, kept, strict=True))
        return size, stays, versions == leader.alone.versions, _newness(versions, leader), versions

    best: Group | None = None
    for hope in sorted((merit(v, at_most(v)) for v in itertools.product(*takers)), reverse=True):
        if best and hope <= merit(best.versions, len(best.stacks)):
            break
        found = _on(hope[-1], prospects, earlier) if leader.stacks(hope[-1]) else None
        if found and (
            not best
            or merit(found.versions, len(found.stacks)) > merit(best.versions, len(best.stacks))
        ):
            best = found
    assert best  # the leader's own stack is among the candidates
    return best


def _on(versions: Versions, prospects: Sequence[Prospect], earlier: Earlier) -> Group:
    """The group on these releases, with the leader's Python that most of the others can have."""
    leader = prospects[0]
    stacks = {prospect: prospect.stacks(versions) for prospect in prospects}
    pythons = {p: {python for stack in stacks[p] for python in stack.pythons} for p in prospects}
    votes = Counter(python for found in pythons.values() for python in found & pythons[leader])
    shared = {python for python, count in votes.items() if count == max(votes.values())}
    # A Python is not worth a lesser build.
    best = shared.intersection(*(found[0].pythons for found in stacks.values() if found))
    usual = best_python(stacks[leader][0], leader.request, leader.matrix)
    nearest = max((p for p in best or shared if p <= usual), default=min(best or shared))
    python = next((python for python in earlier.pythons(versions) if python in shared), nearest)
    members = (prospect for prospect in prospects if python in pythons[prospect])
    return Group(
        versions, python, {p: [s for s in stacks[p] if python in s.pythons] for p in members}
    )
