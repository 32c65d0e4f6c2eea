"""From a request and machines to an answer. A bare framework is a project of one line."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from envfit.matrices import Matrix
from envfit.model.machine import Machine
from envfit.model.request import Request
from envfit.solver import alternatives, code
from envfit.solver.answer import Answer, Offer
from envfit.solver.changes import Case
from envfit.solver.demands import demands_of
from envfit.solver.fleet.kinds import collapse
from envfit.solver.frameworks import with_frameworks
from envfit.solver.relax import hinted, relaxed
from envfit.solver.single import for_machine

if TYPE_CHECKING:
    from envfit.solver.fleet.groups import Earlier

_NOT_THE_PROJECT = ("driver-broken", "no-gpu", "unknown-gpu", "ambiguous-gpu")


def search(
    request: Request,
    machines: Sequence[Machine],
    matrix: Matrix,
    *,
    explain: bool = False,
    earlier: "Earlier | None" = None,
) -> Answer:
    machines = [machine.without_gpus() if machine.cpu else machine for machine in machines]
    kinds = collapse(machines)
    request = _settled(request, [kind.machine for kind in kinds], matrix)
    if len(machines) == 1 and earlier is None:
        answer = for_machine(Case(request, machines[0], matrix), explain=explain)
    else:
        from envfit.solver.fleet.search import for_fleet

        answer = for_fleet(request, kinds, matrix, explain=explain, earlier=earlier)
    return _for_project(answer, machines, matrix) if request.project else answer


def _settled(request: Request, machines: Sequence[Machine], matrix: Matrix) -> Request:
    """With its frameworks, and with as much of its project as can be followed."""
    request = with_frameworks(request, {machine.platform for machine in machines}, matrix)
    if not request.relax:
        return hinted(request, machines, matrix)
    # One set of changes for all; a machine that no change helps is refused, and holds back none.
    helped = [m for m in machines if len(machines) == 1 or relaxed(request, [m], matrix)]
    return (helped and relaxed(request, helped, matrix)) or request


def _for_project(answer: Answer, machines: Sequence[Machine], matrix: Matrix) -> Answer:
    """With what the project has to do with a refusal and with each offer."""
    request = answer.request
    obstacles = tuple(code.in_the_way(request, matrix))
    refusals = tuple(
        one if one.cause in _NOT_THE_PROJECT else one._replace(because=one.because + obstacles)
        for one in answer.refusals
    )
    case, offers = Case(request, machines[0], matrix), answer.offers
    stuck = refusals and len(machines) == 1
    if stuck and not request.relax:
        offers = alternatives.with_relax(offers, case)
    offers = tuple(_bearable(offers, case))
    if stuck and not offers:
        offers = tuple(_bearable(alternatives.relaxed_on_cpu(case), case))
    return answer._replace(refusals=refusals, offers=offers)


def _bearable(offers: Iterable[Offer], case: Case) -> Iterator[Offer]:
    """Each with the code that it breaks; none that needs a rewrite."""
    demands = demands_of(case.request, case.matrix)
    for offer in offers:
        broken = [
            api
            for api in code.broken_by(offer.plan, demands, case.matrix)
            # What the project's own pins already break is not this offer's doing.
            if any(
                w.name == api.framework and not w.versions.is_disjoint(api.versions)
                for w in case.request.frameworks
            )
        ]
        if not any(api.rewrite for api in broken):
            yield offer._replace(breaks=tuple(demands.uses[api] for api in broken))
