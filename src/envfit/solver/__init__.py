"""From a request and machines to plans. Pure: no process, file or network."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from envfit.matrices import Matrix
from envfit.model.machine import Machine
from envfit.model.plan import Solution
from envfit.model.request import Request
from envfit.solver.single import solve_one

if TYPE_CHECKING:
    from envfit.solver.groups import Earlier


def solve(
    request: Request,
    machines: Sequence[Machine],
    matrix: Matrix,
    *,
    explain: bool = False,
    earlier: "Earlier | None" = None,
) -> Solution:
    if not request.has_extras:
        return _solve(request, machines, matrix, explain, earlier)

    from envfit.solver.projects import answer

    settled = answer.settled(request, machines, matrix)
    solution = _solve(settled, machines, matrix, explain, earlier)
    return answer.explained(solution, settled, machines, matrix)


def _solve(
    request: Request,
    machines: Sequence[Machine],
    matrix: Matrix,
    explain: bool,
    earlier: "Earlier | None",
) -> Solution:
    if len(machines) == 1 and earlier is None:
        return solve_one(request, machines[0], matrix, explain=explain)

    from envfit.solver.fleet import solve_fleet

    return solve_fleet(request, machines, matrix, explain=explain, earlier=earlier)
