"""Which of a lock's stacks a machine gets: the solver's own choice, among those alone."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from envfit.fit.platforms import built_for
from envfit.indexes.records import Resolution
from envfit.locks.facts import StackMatrix
from envfit.locks.lock import Lock, Stack
from envfit.matrices import Matrix
from envfit.model.machine import Machine
from envfit.model.plan import Plan, Rejection
from envfit.model.request import Request, Wanted
from envfit.solver import stacks
from envfit.solver.assemble import assemble
from envfit.solver.candidates import Tier, lacks_gpu
from envfit.solver.choice import YEAR, choose
from envfit.solver.fleet import hiding
from envfit.solver.groups import Versions
from envfit.solver.refusal import refusal


class Picked(NamedTuple):
    """A stack of a lock, with the plan that it is on one machine."""

    plan: Plan
    resolution: Resolution
    name: str


class _Fit(NamedTuple):
    stack: Stack
    request: Request
    judged: stacks.Stack


def team_terms(lock: Lock, *, cpu: bool) -> Request:
    """The switches that the team set. The CPU, each user must ask for."""
    inputs = lock.inputs
    return Request(
        (),
        cpu=cpu,
        require_gpu=inputs.require_gpu and not cpu,
        all_gpus=inputs.all_gpus,
        strict_driver=inputs.strict_driver,
        allow_jit=inputs.allow_jit,
    )


def pick(
    lock: Lock, machine: Machine, terms: Request, matrix: Matrix, twins: Collection[str] = ()
) -> Picked | None:
    """`terms` holds the switches. `twins` are the listed machines that have the same hardware."""
    fits = [
        _Fit(stack, request, judged)
        for stack, request in _candidates(lock, machine, terms)
        if (judged := choose(request, machine, StackMatrix(stack, matrix)))
    ]
    if not fits:
        return None
    listed = [fit for fit in fits if any(name in twins for name in fit.stack.plan.machines)]
    stack, request, judged = _best(listed or fits)
    own = assemble(judged, request, judged.verdicts[0].matrix)
    plan = replace(
        stack.plan,
        machines=own.machines,
        platform=own.platform,
        env=stack.plan.env + hiding(own),
        gpus=own.gpus,
        min_driver=own.min_driver,
        warnings=own.warnings + tuple([] if listed else _unlisted(stack, judged, lock)),
    )
    return Picked(plan, stack.resolution, stack.name)


def _candidates(lock: Lock, machine: Machine, terms: Request) -> Iterator[tuple[Stack, Request]]:
    """The stacks of the machine's platform and kind, each with the request that asks for it."""
    without_gpu = {name for m in lock.inputs.machines if not m.gpus for name in m.names}
    for stack in lock.stacks:
        plan = stack.plan
        if lacks_gpu(machine) and not terms.cpu:
            # A team may have asked for a GPU build on a machine that has none.
            suits = not plan.uses_gpu or not without_gpu.isdisjoint(plan.machines)
        else:
            suits = plan.uses_gpu != terms.cpu
        if suits and all(built_for(build, machine.platform) for build in plan.builds):
            wanted = (Wanted(b.framework, SpecifierSet(), b.variant) for b in plan.builds)
            yield stack, replace(terms, frameworks=tuple(wanted))


def _best(fits: list[_Fit]) -> _Fit:
    """As for one machine: the newest, or within a year of it the one that serves most cards."""

    def merit(fit: _Fit) -> tuple[Versions, bool, bool]:
        verdicts = fit.judged.verdicts
        known = all(verdict.compilers_know for verdict in verdicts)
        return fit.judged.versions, known, all(verdict.inside_ceiling for verdict in verdicts)

    newest = max(fits, key=lambda fit: (-fit.judged.tier, merit(fit)))
    near = [
        fit
        for fit in fits
        if fit.judged.tier <= newest.judged.tier and fit.judged.days_behind(newest.judged) <= YEAR
    ]
    return max(near, key=lambda fit: (len(fit.judged.host.cards), merit(fit)))


def _unlisted(stack: Stack, judged: stacks.Stack, lock: Lock) -> Iterator[str]:
    first = lock.stacks[0].plan
    better = "'envfit lock --add' may find it a better stack."
    if judged.tier > Tier.SOUND:
        yield f"This machine is not in the lock, and {stack.name} is a last resort for it. {better}"
    elif [b.version for b in first.builds] != list(judged.versions):
        yield f"This machine is not in the lock, and gets an older release than others. {better}"


def misfits(lock: Lock, machine: Machine, terms: Request, matrix: Matrix) -> list[Rejection]:
    """Why each stack that comes into question does not fit, under that stack's name."""
    found = []
    for stack, request in _candidates(lock, machine, terms):
        cause, headline, reasons, _ = refusal(request, machine, StackMatrix(stack, matrix))
        found.append(Rejection(cause, f"{stack.name}:", reasons or (headline,)))
    return found
