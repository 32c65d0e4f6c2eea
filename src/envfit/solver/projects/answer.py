"""What comes before and after the core solver, when there is a project."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from envfit.matrices import Matrix
from envfit.model.machine import Machine
from envfit.model.plan import Alternative, Solution
from envfit.model.request import Request
from envfit.solver.changes import Case, Solved
from envfit.solver.choice import choose
from envfit.solver.kinds import collapse
from envfit.solver.projects import code
from envfit.solver.projects.demands import Demands, demands_of
from envfit.solver.projects.frameworks import with_frameworks
from envfit.solver.projects.relax import hinted, relaxed

_CHANGES_SHOWN = 6
_NOT_THE_PROJECT = ("driver-broken", "no-gpu", "unknown-gpu", "ambiguous-gpu")


def settled(request: Request, machines: Sequence[Machine], matrix: Matrix) -> Request:
    """The request that the core solver is to answer."""
    machines = [kind.machine for kind in collapse(machines)]
    request = with_frameworks(request, {machine.platform for machine in machines}, matrix)
    if not request.relax:
        return hinted(request, machines, matrix)
    # One set of changes for all; a machine that no change helps is refused, and holds back none.
    helped = [m for m in machines if len(machines) == 1 or relaxed(request, [m], matrix)]
    return (helped and relaxed(request, helped, matrix)) or request


def explained(
    solution: Solution, request: Request, machines: Sequence[Machine], matrix: Matrix
) -> Solution:
    """The solution, with what the project has to do with a refusal and with each alternative."""
    if request.project is None:
        return solution
    demands = demands_of(request, matrix)
    reasons = tuple(code.in_the_way(request, demands, matrix))
    rejections = tuple(
        one if one.cause in _NOT_THE_PROJECT else one._replace(reasons=one.reasons + reasons)
        for one in solution.rejections
    )
    alternatives = list(solution.alternatives)
    if rejections and len(machines) == 1 and not request.relax:
        alternatives = _with_relax(alternatives, Case(request, machines[0], matrix))
    alternatives = list(_described(alternatives, request, demands, matrix))
    if rejections and len(machines) == 1 and not alternatives:
        last = _relaxed_on_cpu(Case(request, machines[0], matrix))
        alternatives += _described(last, request, demands, matrix)
    return replace(
        solution,
        rejections=rejections,
        alternatives=tuple(alternatives),
        project=request.project,
    )


def _with_relax(alternatives: list[Alternative], case: Case) -> list[Alternative]:
    """`--relax` first, in place of any other way to the same plan."""
    moved = relaxed(case.request, [case.machine], case.matrix)
    stack = moved and choose(moved, case.machine, case.matrix)
    if not (moved and stack):
        return alternatives
    (offer,) = case.offer("relax", Solved(moved, stack))
    same = [
        one
        for one in alternatives
        if one.plan.builds == offer.plan.builds and not one.changes_machine
    ]
    told = next((one.summary for one in same if one.kind in ("same-api", "nearest")), offer.summary)
    arguments = case.arguments(replace(case.request, relax=True), case.machine)
    offer = offer._replace(summary=told, arguments=arguments)
    return [offer, *(one for one in alternatives if one not in same)]


def _relaxed_on_cpu(case: Case) -> list[Alternative]:
    """The last resort, for pins that have no CPU build either."""
    request = replace(case.request, relax=True, cpu=True, require_gpu=False, hide_gpus=())
    moved = relaxed(request, [case.machine], case.matrix)
    offers = case.offer("cpu", case.attempt(moved) if moved else None)
    return [one._replace(arguments=case.arguments(request, case.machine)) for one in offers]


def _described(
    alternatives: Sequence[Alternative], request: Request, demands: Demands, matrix: Matrix
) -> Iterator[Alternative]:
    """Each with the pins that it moves and the code that it breaks; none that needs a rewrite."""
    for one in alternatives:
        broken = [
            api
            for api in code.broken_by(one.plan, demands, matrix)
            # What the project's own pins already break is not this alternative's doing.
            if any(
                w.name == api.framework and not w.versions.is_disjoint(api.versions)
                for w in request.frameworks
            )
        ]
        if any(api.rewrite for api in broken):
            continue
        summary = one.summary
        if broken:
            uses = " and ".join(code.first_use(demands.uses[api]) for api in broken)
            summary = f"Only after you change {uses}: {summary}"
        if moves := list(dict.fromkeys(change.new for change in one.plan.changes)):
            more = f" and {len(moves) - _CHANGES_SHOWN} more" if len(moves) > _CHANGES_SHOWN else ""
            summary += f" It takes {' '.join(moves[:_CHANGES_SHOWN])}{more}."
        yield one._replace(summary=summary)
