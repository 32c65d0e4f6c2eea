"""The machines that keep a fleet from one newer release, and what would free them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging.version import Version

from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.solver.answer import Offer
from envfit.solver.candidates import builds_for, closest, fitting, tier
from envfit.solver.changes import Case, on_wsl, other_driver
from envfit.solver.choice import choose
from envfit.solver.fleet.groups import Group, Prospect, Versions, pinned, within_a_year
from envfit.solver.fleet.kinds import Kind
from envfit.solver.refusal import refusal


class Holdbacks(NamedTuple):
    """What is to be said of a group's release: a headline, then who holds it back."""

    notes: tuple[Reason, ...] = ()
    offers: tuple[Offer, ...] = ()


def addressed(offers: Iterable[Offer], kind: Kind) -> Iterator[Offer]:
    """Offers for one machine, as those for all of its kind."""
    for one in offers:
        yield one._replace(machines=kind.names, plan=replace(one.plan, machines=kind.names))


def waiting(group: Group, request: Request) -> Holdbacks:
    """For the newest group: who keeps it from what some of its machines would take alone."""
    goal = max(prospect.alone.versions for prospect in group.stacks)
    if goal == group.versions or len(group.stacks) == 1:
        return Holdbacks()
    holders = tuple(_holder(p, request, goal) for p in group.stacks if not p.stacks(goal))
    headline = Reason("why.waiting", needed=_releases(request, goal))
    return Holdbacks((headline, Reason("why.holders", because=holders)))


def split(group: Group, first: Group, request: Request) -> Holdbacks:
    """For a later group: why its machines are not in the first, and what would let them in."""
    offers = {prospect: _ways_in(prospect, request, first.versions) for prospect in group.stacks}
    holders = tuple(_holder(p, request, first.versions, offers[p][:1]) for p in group.stacks)
    headline = Reason(
        "warning.split",
        needed=(_releases(request, first.versions), first.python),
        found=(_releases(request, group.versions), group.python),
        because=holders,
    )
    addressed_offers = tuple(one for p in offers for one in addressed(offers[p], p.kind))
    return Holdbacks((headline, Reason("warning.holders", because=holders)), addressed_offers)


def _holder(
    prospect: Prospect, request: Request, goal: Versions, ways: Sequence[Offer] = ()
) -> Reason:
    why = (_obstacle(prospect, request, goal), *(Reason("fleet.offer", found=one) for one in ways))
    return Reason("fleet.holder", because=why, machines=prospect.kind.names)


def _obstacle(prospect: Prospect, request: Request, goal: Versions) -> Reason:
    machine, matrix, alone = prospect.kind.machine, prospect.matrix, prospect.alone
    request = pinned(request, goal)
    for wanted in request.frameworks:
        exists = builds_for(wanted, request, alone.host, matrix)
        if exists and not any(fitting(wanted, request, alone.host, matrix)):
            return closest(wanted, request, alone.host, matrix).reasons[0]
    fit = choose(request, machine, matrix)
    if fit is None:
        return refusal(request, machine, matrix)
    worse = tier(*fit.parts) > tier(*alone.parts)
    return Reason("fleet.last-resort" if worse else "fleet.apart", found=fit)


def _ways_in(prospect: Prospect, request: Request, goal: Versions) -> Sequence[Offer]:
    """The least driver, or WSL2, for `goal` itself, or else for a release within a year of it."""
    machine, matrix = prospect.kind.machine, prospect.matrix
    request = replace(request, implied=())  # so that the commands name the release
    for wanted in (pinned(request, goal), within_a_year(request, goal, matrix)):
        case = Case(wanted, machine, matrix)
        if case.attempt(wanted):
            break
        wsl = case.offer("wsl", on_wsl(case, wanted), Reason("advice.wsl"))
        if offers := [*other_driver(case, None, least=True), *wsl]:
            return offers
    return ()


def _releases(request: Request, versions: Versions) -> list[tuple[str, Version]]:
    return [(w.name, version) for w, version in zip(request.frameworks, versions, strict=True)]
