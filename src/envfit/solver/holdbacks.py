"""The machines that keep a fleet from one newer release, and what would free them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from envfit.matrices import Matrix
from envfit.model.plan import Alternative
from envfit.model.request import Request
from envfit.solver.candidates import builds_for, fitting
from envfit.solver.changes import Case
from envfit.solver.choice import choose
from envfit.solver.groups import Group, Prospect, Versions, pinned, within_a_year
from envfit.solver.kinds import Kind, named, names_of
from envfit.solver.other_machines import on_wsl, other_driver
from envfit.solver.refusal import closest, refusal


class Holdbacks(NamedTuple):
    """What is to be said of a group's release."""

    reasons: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    alternatives: tuple[Alternative, ...] = ()


def addressed(alternatives: Iterable[Alternative], kind: Kind) -> Iterator[Alternative]:
    """Alternatives for one machine, as those for all of its kind."""
    for one in alternatives:
        summary = f"On {named(kind.names)}: {one.summary}"
        yield one._replace(summary=summary, plan=replace(one.plan, machines=kind.names))


def waiting(group: Group, request: Request, matrix: Matrix) -> Holdbacks:
    """For the newest group: who keeps it from what some of its machines would take alone."""
    leader = max(group.stacks, key=lambda prospect: prospect.alone.versions)
    goal = leader.alone.versions
    holders = [prospect for prospect in group.stacks if not prospect.stacks(goal)]
    if goal == group.versions or len(group.stacks) == 1:
        return Holdbacks()
    why = _by_text((prospect, _obstacle(prospect, request, goal)) for prospect in holders)
    headline = f"Not {_title(request, goal, matrix)}, so that all share a release and a Python."
    return Holdbacks(reasons=(headline, *why))


def split(group: Group, first: Group, request: Request, matrix: Matrix) -> Holdbacks:
    """For a later group: why its machines are not in the first, and what would let them in."""
    offers = {prospect: _ways_in(prospect, request, first.versions) for prospect in group.stacks}
    why = _by_text(
        (p, " ".join([_obstacle(p, request, first.versions), *(o.summary for o in offers[p][:1])]))
        for p in group.stacks
    )
    headline = (
        f"The machines are split, as no release within a year suits them all. Rather than hold "
        f"the rest back, {named(names_of(p.kind for p in group.stacks))} will have "
        f"{_title(request, group.versions, matrix)} on Python {group.python}, not "
        f"{_title(request, first.versions, matrix)} on Python {first.python}."
    )
    alternatives = tuple(one for p in offers for one in addressed(offers[p], p.kind))
    return Holdbacks(warnings=(headline, *why), alternatives=alternatives)


def _by_text(obstacles: Iterable[tuple[Prospect, str]]) -> list[str]:
    kinds: dict[str, list[Kind]] = {}
    for prospect, text in obstacles:
        kinds.setdefault(text, []).append(prospect.kind)
    return [f"Held back by {named(names_of(same))}. {text}" for text, same in kinds.items()]


def _obstacle(prospect: Prospect, request: Request, goal: Versions) -> str:
    machine, matrix, alone = prospect.kind.machine, prospect.matrix, prospect.alone
    request = pinned(request, goal)
    for wanted in request.frameworks:
        exists = builds_for(wanted, request, machine, matrix)
        if exists and not any(fitting(wanted, request, alone.host, matrix)):
            return closest(wanted, request, alone.host, matrix).refusals[0].text
    stack = choose(request, machine, matrix)
    if stack is None:
        return refusal(request, machine, matrix).headline
    if stack.tier > alone.tier:
        return f"{stack.title} fits there only as a last resort."
    return f"{stack.title} fits there, but not with the Python and the GPUs that it must have."


def _ways_in(prospect: Prospect, request: Request, goal: Versions) -> Sequence[Alternative]:
    """The least driver, or WSL2, for `goal` itself, or else for a release within a year of it."""
    machine, matrix = prospect.kind.machine, prospect.matrix
    request = replace(request, implied=())  # so that the commands name the release
    for wanted in (pinned(request, goal), within_a_year(request, goal, matrix)):
        case = Case(wanted, machine, matrix)
        if case.attempt(wanted):
            break
        offers = [
            *other_driver(case, None, least=True),
            *case.offer("wsl", on_wsl(case, wanted), "In WSL2:", changes_machine=True),
        ]
        if offers:
            return offers
    return ()


def _title(request: Request, versions: Versions, matrix: Matrix) -> str:
    pairs = zip(request.frameworks, versions, strict=True)
    return " and ".join(f"{matrix.frameworks[w.name].title} {version}" for w, version in pairs)
