"""What mends a hypothesis: a change to the person's own environment first, a new one after it."""

from collections.abc import Callable, Iterator

from envfit.doctor.fixes import extension, framework, fresh, libraries, packages, toolchain
from envfit.doctor.problem import Hypothesis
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
    "module": packages.for_module,
}
_MOST = 5


def fixes(hypothesis: Hypothesis) -> tuple[Fix, ...]:
    problem, suspect = hypothesis.problem, hypothesis.suspect
    if problem.cause == "not-environment":
        return problem.fixes
    settings = [fix for fix in problem.fixes if fix.command]
    advice = [fix for fix in problem.fixes if not fix.command]
    own = [*packages.pinned(hypothesis), *settings]
    # Only `envfit install` changes the stack of an environment of envfit's, which it has a record
    # of.
    is_ours = bool(suspect.facts.examined and suspect.facts.examined.ours)
    if not is_ours or problem.mend in ("shadowing", "module"):
        own += _MENDS[problem.mend](hypothesis) if problem.mend else ()
    hiding, new, machine = fresh.offers(hypothesis)
    own += (*hiding, *(() if is_ours else framework.replaced(hypothesis)))
    if problem.cause == "driver-too-old":  # another build is a smaller step than a new driver
        # With neither the release nor the GPU known, no other build is sure to serve.
        knows_driver = (suspect.facts.driver or suspect.facts.ceiling) and (
            suspect.is_known or suspect.facts.gpus
        )
        ordered = [*own, *new, *(machine or advice)] if knows_driver else [*advice, *own, *new]
    else:
        ordered = [*own, *advice, *new[: max(_MOST - len(own) - len(machine), 1)], *machine]
    return tuple({fix.command or fix.summary: fix for fix in ordered}.values())
