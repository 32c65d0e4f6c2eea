"""The whole answer for one machine."""

from collections.abc import Iterator

from envfit.fit import judge
from envfit.matrices import Matrix
from envfit.model.machine import Machine
from envfit.model.plan import Rejection, Solution
from envfit.model.request import Request
from envfit.solver import alternatives, remarks
from envfit.solver.assemble import assemble
from envfit.solver.candidates import builds_for, terms_of
from envfit.solver.changes import Case
from envfit.solver.choice import choose, is_blocked, wanted_host
from envfit.solver.refusal import refusal
from envfit.solver.stacks import Stack


def solve_one(
    request: Request, machine: Machine, matrix: Matrix, *, explain: bool = False
) -> Solution:
    case = Case(request, machine, matrix)
    stack = choose(request, machine, matrix)
    passed_over = tuple(_passed_over(case, stack)) if explain else ()
    arguments = case.arguments(request, machine)
    if stack is None:
        rejection = refusal(request, machine, matrix)
        offers = alternatives.instead_of(rejection, case)
        return Solution((), (rejection,), offers, passed_over, arguments=arguments)
    plan = assemble(stack, request, matrix)
    offers = alternatives.beside(plan, stack, case)
    return Solution((plan,), (), offers, passed_over, arguments=arguments)


def _passed_over(case: Case, stack: Stack | None) -> Iterator[Rejection]:
    """Every build that was asked for, down to the chosen release, and why it was not taken."""
    request, machine, matrix = case.request, case.machine, case.matrix
    host = stack.host if stack else wanted_host(request, machine, matrix)
    if is_blocked(request, host):
        return
    for number, wanted in enumerate(request.frameworks):
        chosen = stack.verdicts[number].build if stack else None
        for build in builds_for(wanted, request, machine, matrix):
            if chosen and (build is chosen or build.version < chosen.version):
                continue
            verdict = judge(build, host, matrix, terms_of(request))
            if not verdict.fits:
                cause, text = verdict.refusals[0].cause, verdict.refusals[0].text
            elif stack:
                cause, text = "passed-over", remarks.passed_over(verdict, stack)
            else:
                continue
            yield Rejection(cause, f"{verdict.label}:", (text,), (machine.name,))
