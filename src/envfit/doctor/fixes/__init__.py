"""What mends a hypothesis: a change to the person's own environment first, a new one after it."""

from collections.abc import Callable, Iterator

from envfit.doctor.fixes import extension, framework, fresh, libraries, modules, pins, toolchain
from envfit.doctor.meanings import GPU_CAUSES
from envfit.doctor.problem import Force, Hypothesis
from envfit.matrices.names import known_names
from envfit.matrices.tables.signatures import Mend
from envfit.model.diagnosis import Fix

_MENDS: dict[Mend, Callable[[Hypothesis], Iterator[Fix]]] = {
    "extension": extension.replaced,
    "library": libraries.supplied,
    "shadowing": libraries.unshadowed,
    "toolkit": toolchain.toolkit,
    "target": toolchain.target,
    "compiler": toolchain.compiler,
    "isolation": toolchain.unisolated,
    "module": modules.provided,
}
_MOST = 5


def fixes(hypothesis: Hypothesis) -> tuple[Fix, ...]:
    problem, suspect = hypothesis.problem, hypothesis.suspect
    if problem.cause == "not-environment":
        is_sure = hypothesis.confidence != "possible"
        return problem.fixes or (Fix("The environment needs no change."),) * is_sure
    settings = [fix for fix in problem.fixes if fix.command]
    advice = [fix for fix in problem.fixes if not fix.command]
    hiding, new, machine = fresh.offers(hypothesis)
    own = [*pins.as_stated(hypothesis), *settings]
    mend = problem.mend or ("extension" if _stops_in_an_extension(hypothesis) else "")
    if mend and (not suspect.is_ours or mend in ("shadowing", "module")):
        own += _MENDS[mend](hypothesis)
    own += (*hiding, *(() if suspect.is_ours else framework.replaced(hypothesis)))
    facts = suspect.facts
    if problem.cause != "driver-too-old":
        ordered = [*own, *advice, *new[: max(_MOST - len(own) - len(machine), 1)], *machine]
    elif (facts.driver or facts.ceiling) and (suspect.is_known or facts.gpus):
        ordered = [*own, *new, *(machine or advice)]  # a smaller step than a new driver
    else:  # no other build is sure to serve
        ordered = [*advice, *own, *new]
    return tuple(dict.fromkeys(ordered))


def _stops_in_an_extension(hypothesis: Hypothesis) -> bool:
    """With no rule against the framework, the kernels that are missing are those that ran last."""
    problem = hypothesis.problem
    is_open = (
        problem.cause in GPU_CAUSES and problem.force == Force.EXPLAINS and not problem.settled
    )
    compiled = known_names(hypothesis.suspect.matrix).compiled
    return (
        is_open
        and bool(problem.row and problem.row.mend)
        and extension.culprit(hypothesis) in compiled
    )
