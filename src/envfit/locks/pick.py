"""Which of a lock's stacks a machine gets: the solver's own choice, among those alone."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from packaging.version import Version

from envfit.explain.catalogue import TEMPLATES
from envfit.explain.sentences import sentences
from envfit.explain.solution import Rejection, rejection
from envfit.fit import Fit, host_of, insists
from envfit.indexes.records import Resolution
from envfit.locks.facts import stack_of
from envfit.locks.lock import Lock, LockedStack
from envfit.matrices import Matrix
from envfit.model.machine import VENDORS, Machine
from envfit.model.plan import Plan
from envfit.model.request import Request
from envfit.model.requirement import Requirement
from envfit.model.stack import VENDOR_RUNTIMES
from envfit.model.versions import specifier
from envfit.solver import notes
from envfit.solver.assemble import on_host
from envfit.solver.candidates import YEAR, Tier, days_behind, tier
from envfit.solver.choice import choose
from envfit.solver.refusal import refusal
from envfit.workspace import LOCK


class Picked(NamedTuple):
    """A stack of a lock, with the plan that it is on one machine."""

    plan: Plan
    resolution: Resolution
    name: str
    # Whether the CPU was asked for, or is the machine's own choice.
    cpu: bool = False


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
        _Option(stack, request, fit)
        for stack, request in _candidates(lock, machine, terms)
        if (fit := choose(request, machine, matrix, stack_of(stack.plan, matrix)))
    ]
    if not fits:
        return _on_the_cpu(lock, machine, terms, matrix, twins)
    listed = [one for one in fits if any(name in twins for name in one.stack.plan.machines)]
    stack, request, fit = _best(listed or fits)
    warnings = sentences(notes.warnings(fit, request, stack.plan.python), matrix)
    warnings += () if listed else _unlisted(stack, fit, lock)
    return Picked(
        replace(on_host(stack.plan, fit), warnings=tuple(warnings)), stack.resolution, stack.name
    )


def _on_the_cpu(
    lock: Lock, machine: Machine, terms: Request, matrix: Matrix, twins: Collection[str]
) -> Picked | None:
    """For a GPU that the lock has no stack for, where its vendor's rules do not insist on one."""
    host = host_of(machine, matrix)
    if not host.cards or insists(host) or terms.require_gpu or terms.cpu:
        return None
    # A stack that was made for a card must not give way because the card cannot be opened.
    theirs = (s.plan for s in lock.stacks if VENDOR_RUNTIMES.get(s.plan.runtime) == host.vendor)
    if not host.cards[0].gpu.integrated and any(set(plan.machines) & {*twins} for plan in theirs):
        return None
    found = pick(lock, machine.without_gpus(), terms, matrix, twins)
    if found is None:
        return None
    idle = f"Nothing in {LOCK} runs on the {host.cards[0].gpu.name}, so it stays idle."
    idle += "" if twins else " To look for a build that does, run 'envfit lock --add'."
    rest = (text for text in found.plan.warnings if text != TEMPLATES["warning.no-gpu"])
    return found._replace(plan=replace(found.plan, warnings=(idle, *rest), idle=(idle,)))


class _Option(NamedTuple):
    stack: LockedStack
    request: Request
    fit: Fit


def _candidates(
    lock: Lock, machine: Machine, terms: Request
) -> Iterator[tuple[LockedStack, Request]]:
    """The stacks of the machine's platform and kind, each with the request that asks for it."""
    without_gpu = {name for m in lock.inputs.machines if not m.gpus for name in m.names}
    vendors = [gpu.vendor for gpu in machine.main_gpus] or ["nvidia"]
    for stack in lock.stacks:
        plan = stack.plan
        if machine.lacks_gpu and not terms.cpu:
            # A team may have asked for a GPU build on a machine that has none.
            suits = not plan.uses_gpu or not without_gpu.isdisjoint(plan.machines)
        else:
            suits = plan.uses_gpu != terms.cpu
            suits &= VENDOR_RUNTIMES.get(plan.runtime, vendors[0]) in vendors
        if suits and all(build.built_for(machine.platform) for build in plan.builds):
            wanted = (
                Requirement(b.name, specifier(f"=={b.version}"), b.variant) for b in plan.builds
            )
            yield stack, replace(terms, frameworks=tuple(wanted))


def _best(options: list[_Option]) -> _Option:
    """As for one machine: the newest, or within a year of it the one that serves most cards."""

    def merit(fit: Fit) -> tuple[tuple[Version, ...], bool, bool]:
        return fit.versions, fit.compilers_know, all(part.inside_ceiling for part in fit.parts)

    first = min((one.fit.host.vendor for one in options), key=VENDORS.index)
    options = [one for one in options if one.fit.host.vendor == first]
    newest = max((one.fit for one in options), key=lambda fit: (-tier(*fit.parts), merit(fit)))
    near = (
        one
        for one in options
        if tier(*one.fit.parts) <= tier(*newest.parts) and days_behind(one.fit, newest) <= YEAR
    )
    return max(near, key=lambda one: (len(one.fit.host.cards), merit(one.fit)))


def _unlisted(stack: LockedStack, fit: Fit, lock: Lock) -> Iterator[str]:
    better = "To look for a better match, run 'envfit lock --add'."
    if tier(*fit.parts) > Tier.REPACKAGED:
        yield f"This machine is not in the lock, and {stack.name} is a last resort for it. {better}"
    elif tuple(build.version for build in lock.stacks[0].plan.builds) != fit.versions:
        yield f"This machine is not in the lock, and gets an older release than others. {better}"


def misfits(lock: Lock, machine: Machine, terms: Request, matrix: Matrix) -> list[Rejection]:
    """Why each stack that comes into question does not fit, under that stack's name."""
    found = []
    for stack, request in _candidates(lock, machine, terms):
        why = rejection(refusal(request, machine, matrix, stack_of(stack.plan, matrix)), matrix)
        found.append(Rejection(why.cause, f"{stack.name}:", why.reasons or (why.headline,)))
    return found
