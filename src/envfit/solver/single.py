"""The whole answer for one machine."""

from collections.abc import Iterator

from envfit.fit import Fit
from envfit.model.reason import Reason
from envfit.solver import alternatives, notes
from envfit.solver.answer import Answer
from envfit.solver.assemble import assemble
from envfit.solver.candidates import builds_for, checked
from envfit.solver.changes import Case
from envfit.solver.choice import choose, is_blocked, wanted_host
from envfit.solver.refusal import refusal


def for_machine(case: Case, *, explain: bool = False) -> Answer:
    request, machine, matrix = case.request, case.machine, case.matrix
    fit = choose(request, machine, matrix)
    passed_over = tuple(_passed_over(case, fit)) if explain else ()
    if fit is None:
        why = refusal(request, machine, matrix)
        return Answer(request, (), (why,), alternatives.instead_of(why, case), passed_over)
    plan = assemble(fit, request, matrix)
    return Answer(request, (plan,), (), alternatives.beside(plan, fit, case), passed_over)


def _passed_over(case: Case, fit: Fit | None) -> Iterator[Reason]:
    """Every build that was asked for, down to the chosen release, and why it was not taken."""
    request, machine, matrix = case.request, case.machine, case.matrix
    host = fit.host if fit else wanted_host(request, machine, matrix)
    if is_blocked(request, host):
        return
    for number, wanted in enumerate(request.frameworks):
        chosen = fit.artifacts[number] if fit else None
        for build in builds_for(wanted, request, host, matrix):
            if chosen and (build is chosen or build.version < chosen.version):
                continue
            part = checked(build, request, host, matrix)
            if not part.fits:
                why = part.reasons[0]
            elif fit:
                why = notes.passed_over(part, fit)
            else:
                continue
            yield Reason("passed.build", why.cause, build, because=(why,), machines=(machine.name,))
