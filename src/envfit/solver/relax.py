"""How closely a project can be followed: its hints while they cost nothing, then its pins."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.fit import Fit
from envfit.matrices import Matrix
from envfit.model.machine import Machine
from envfit.model.request import Request
from envfit.model.requirement import Requirement
from envfit.model.versions import minor, simplified, specifier
from envfit.solver.candidates import YEAR, effort, is_sound, tier
from envfit.solver.carry import costs
from envfit.solver.choice import choose
from envfit.solver.demands import CUDA_HINT, PYTHON_HINT, day_of, demands_of
from envfit.solver.history import era_of, lines_by_distance, releases

# With several frameworks, the combinations of releases that are tried.
_TRIES = 400


def _stacks(request: Request, machines: Sequence[Machine], matrix: Matrix) -> list[Fit]:
    """One for each machine, or none unless all have one."""
    found = (choose(request, machine, matrix) for machine in machines)
    stacks = [stack for stack in itertools.takewhile(bool, found) if stack]
    return stacks if len(stacks) == len(machines) else []


def hinted(request: Request, machines: Sequence[Machine], matrix: Matrix) -> Request:
    """The request with as many hints as leave every machine a stack that is no worse."""
    request = _of_its_day(request, machines, matrix)
    demands = demands_of(request, matrix)
    hints = [
        api.id
        for api in demands.uses
        if api.package
        and not any(
            p.name == api.package and p.versions.is_disjoint(api.versions)
            for p in (*demands.packages.get(api.package, []), *request.learnt)
        )
    ]
    hints += [PYTHON_HINT] if demands.python else []
    hints += [CUDA_HINT] if demands.cuda else []
    request = replace(request, hints=())
    plain = _stacks(request, machines, matrix) if hints else []
    for hint in hints if plain else ():
        further = replace(request, hints=(*request.hints, hint))
        stacks = _stacks(further, machines, matrix)
        if stacks and all(map(_is_no_worse, stacks, plain)):
            request = further
    return request


def _is_no_worse(stack: Fit, other: Fit) -> bool:
    keeps_cards = len(stack.host.cards) >= len(other.host.cards)
    return (
        tier(*stack.parts) <= tier(*other.parts)
        and keeps_cards
        and stack.compilers_know >= other.compilers_know
        and effort(stack.parts).unequipped <= effort(other.parts).unequipped
    )


def _of_its_day(request: Request, machines: Sequence[Machine], matrix: Matrix) -> Request:
    """With each framework as near to a project's day as the machines allow."""
    day = day_of(request)
    if day is None or request.project is None:
        return request
    request = replace(request, hints=())
    near = _near(day, request, machines, matrix)
    # What needs a much later release of one framework needs the others of that time.
    stacks = _stacks(near, machines, matrix) if len(request.frameworks) > 1 else []
    latest = max((build.released for stack in stacks for build in stack.artifacts), default=day)
    return _near(latest, request, machines, matrix) if (latest - day).days > YEAR else near


def _near(day: date, request: Request, machines: Sequence[Machine], matrix: Matrix) -> Request:
    for wanted in request.frameworks:
        flag = dict(request.implied).get(wanted, wanted)
        newest = [] if flag and flag.versions else _stacks(request, machines, matrix)
        for last in _from(day, wanted, matrix) if newest else ():
            capped = wanted._replace(versions=simplified(wanted.versions & specifier(f"<={last}")))
            frameworks = tuple(capped if one == wanted else one for one in request.frameworks)
            tried = replace(
                request, frameworks=frameworks, implied=(*request.implied, (capped, flag))
            )
            stacks = _stacks(tried, machines, matrix)
            if stacks and all(map(_serves_as_well, stacks, newest)):
                request = tried
                break
    return request


def _from(day: date, wanted: Requirement, matrix: Matrix) -> list[str]:
    """The last release that was out on a day, then the last of each later series, in order."""
    known = {v: out for v, out in releases(wanted.name, matrix).items() if v in wanted.versions}
    then = [version for version, out in known.items() if out <= day][:1]
    later = {_series(version): version for version in reversed(known) if known[version] > day}
    return [version.public for version in (*then, *later.values())] if later else []


def _serves_as_well(stack: Fit, newest: Fit) -> bool:
    return (
        tier(*stack.parts) <= tier(*newest.parts)
        and is_sound(stack) >= is_sound(newest)
        and len(stack.host.cards) >= len(newest.host.cards)
        and effort(stack.parts).unequipped <= effort(newest.parts).unequipped
    )


def loosely(request: Request, machines: Sequence[Machine], matrix: Matrix) -> Request:
    """The request as it is if it fits; else with `relax`, within the releases that it asks for."""
    return _fitted(request, machines, matrix, move=False) or request


def relaxed(request: Request, machines: Sequence[Machine], matrix: Matrix) -> Request | None:
    """The request if it fits; else the smallest change to the project's pins that does."""
    return _fitted(request, machines, matrix, move=True)


def _fitted(
    request: Request, machines: Sequence[Machine], matrix: Matrix, *, move: bool
) -> Request | None:
    strict = replace(request, relax=False, hints=())
    if _stacks(strict, machines, matrix):
        return hinted(strict, machines, matrix)
    loose = replace(strict, relax=True)
    if not (move or _stacks(loose, machines, matrix)):
        return None
    loose = _of_its_day(loose, machines, matrix)
    options = [_options(wanted, loose, machines, matrix, move=move) for wanted in loose.frameworks]
    combinations = sorted(itertools.product(*options), key=_distance)[:_TRIES]
    for _, equally_far in itertools.groupby(combinations, key=_distance):
        fits = {}
        for combination in equally_far:
            tried = replace(loose, frameworks=tuple(option.wanted for option in combination))
            if stacks := _stacks(tried, machines, matrix):
                fits[combination] = _cost(stacks)
        if fits:
            best = min(fits, key=fits.__getitem__)
            if day_of(loose) and any(option.steps for option in best):
                # Once one has moved, the day can choose the others.
                pairs = zip(loose.frameworks, best, strict=True)
                best = tuple(new if new.steps else _Option(old, 0) for old, new in pairs)
            return hinted(_with(loose, best), machines, matrix)
    return None if move else hinted(loose, machines, matrix)


class _Option(NamedTuple):
    wanted: Requirement
    # 0 within what was asked for; then 1 for the nearest release outside it, and so on.
    steps: int


def _distance(combination: Sequence[_Option]) -> tuple[int, int]:
    return sum(bool(o.steps) for o in combination), sum(o.steps for o in combination)


def _cost(stacks: Sequence[Fit]) -> tuple[int, tuple[int, ...]]:
    least = (min(costs(stack).values()) for stack in stacks)
    return max(tier(*stack.parts) for stack in stacks), max(least)


def _with(request: Request, combination: Sequence[_Option]) -> Request:
    """A framework that was only narrowed is still asked for by the same flags."""
    flags = dict(request.implied)
    pairs = zip(request.frameworks, combination, strict=True)
    narrowed = [(new.wanted, flags.get(old, old)) for old, new in pairs if not new.steps]
    frameworks = tuple(option.wanted for option in combination)
    return replace(request, frameworks=frameworks, implied=(*request.implied, *narrowed))


def _options(
    wanted: Requirement,
    request: Request,
    machines: Sequence[Machine],
    matrix: Matrix,
    *,
    move: bool,
) -> list[_Option]:
    """Its minor releases that fit by themselves: those asked for, newest first; then others."""

    def stacks(one: Requirement) -> list[Fit]:
        return _stacks(replace(request, frameworks=(one,)), machines, matrix)

    asked = dict.fromkeys(_series(v) for v in releases(wanted.name, matrix) if v in wanted.versions)
    inside = (wanted._replace(versions=_within(line, wanted.versions)) for line in asked)
    options = [_Option(one, 0) for one in inside if stacks(one)]
    flag = dict(request.implied).get(wanted)
    if not move or (flag and flag.versions):
        return options
    outside = _equipped_first(_further(wanted, request, matrix), stacks)
    # With no other framework to agree with, the nearest settles it.
    count = None if len(request.frameworks) > 1 else int(not options)
    return options + [_Option(one, n) for n, one in enumerate(itertools.islice(outside, count), 1)]


def _equipped_first(
    lines: Iterable[Requirement], stacks: Callable[[Requirement], list[Fit]]
) -> Iterator[Requirement]:
    """The sound ones. A release that must move anyway moves on to where envfit can compile."""
    unequipped = []
    for line in lines:
        if (found := stacks(line)) and all(map(is_sound, found)):
            if any(effort(stack.parts).unequipped for stack in found):
                unequipped.append(line)
            else:
                yield line
    yield from unequipped


def _further(wanted: Requirement, request: Request, matrix: Matrix) -> Iterator[Requirement]:
    """Nearest first, and never past an API that the code has now: a fork comes before a new era."""
    kin = matrix.family(wanted.name)
    code = SpecifierSet()
    for api in demands_of(request, matrix).uses:
        if api.framework == kin and not api.versions.is_disjoint(wanted.versions):
            code &= api.versions
    era = era_of(wanted, matrix)
    lines = [_within(line, code) for line in lines_by_distance(wanted, matrix, _series)]
    same_era = [versions for versions in lines if era and versions.is_subset(era.versions)]
    variant = "cpu" if wanted.variant == "cpu" else ""
    yield from (Requirement(wanted.name, versions, variant) for versions in same_era)
    yield from (
        Requirement(name, SpecifierSet(), variant) for name in (era.substitutes if era else ())
    )
    yield from (Requirement(wanted.name, v, variant) for v in lines if v not in same_era)


def _series(release: Version) -> str:
    """The releases that differ only by fixes. Before 1.0, a third number may break the API."""
    return minor(release) if release.major else f"{minor(release)}.{release.micro}"


def _within(line: str, versions: SpecifierSet) -> SpecifierSet:
    return simplified(SpecifierSet(f"=={line}.*") & versions)
