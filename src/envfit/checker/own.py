"""`check` for `envfit.lock`, whose stacks state their own facts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from envfit.checker.report import Judged, report
from envfit.checker.result import Check, Objection, Verdict
from envfit.errors import EnvfitError, InputError
from envfit.explain.solution import request_errors
from envfit.locks.follow import for_machine, staleness
from envfit.locks.lock import Lock, LockedStack
from envfit.locks.pick import misfits, pick
from envfit.locks.text import read_lock
from envfit.matrices import Matrix
from envfit.model.board import Item
from envfit.model.machine import Machine
from envfit.model.request import Request
from envfit.solver.fleet.kinds import collapse


def check_lock(path: Path, fleet: Sequence[Machine], terms: Request, matrix: Matrix) -> Check:
    lock, judged, hints = read_lock(path), [], []

    def verdict_on(machine: Machine) -> tuple[Verdict, str]:
        try:
            plan = for_machine(lock, machine, terms, path.parent, matrix).plan
        except InputError:
            raise
        except EnvfitError as error:
            message = error.detail.partition("\n")[0] or error.message
            fits = None if error.cause in ("unknown-gpu", "ambiguous-gpu") else False
            return Verdict("", fits, (Objection(error.cause, framework, message),)), error.hint
        on_gpu = plan.uses_gpu and bool(machine.main_gpus)
        return Verdict("", True, (), plan.warnings, plan.title, "", on_gpu), ""

    framework = lock.stacks[0].plan.builds[0].name
    for kind in collapse(fleet):
        machine = next(one for one in fleet if one.name == kind.names[0])
        verdict, hint = verdict_on(machine)
        each = [_of_stack(lock, stack, machine, terms, matrix) for stack in lock.stacks]
        own = [one for one in each if one and one.stack != verdict.stack]
        judged.append(Judged(kind, verdict, [*own, verdict] if verdict.stack or not own else own))
        hints.append(hint)
    fixes = [
        Item(f"{text}.", "", command or None)
        for text, _, command in (hint.partition(": ") for hint in dict.fromkeys(hints) if hint)
    ]
    found = report(
        str(path), judged, fleet, fixes, framework, lambda m: verdict_on(m)[0].fits, matrix
    )
    return replace(found, warnings=tuple(staleness(lock, path.parent, matrix)))


def _of_stack(
    lock: Lock, stack: LockedStack, machine: Machine, terms: Request, matrix: Matrix
) -> Verdict | None:
    """None if it is for another platform, or kind of machine."""
    alone = replace(lock, stacks=(stack,))
    with request_errors(matrix):
        if pick(alone, machine, terms, matrix):
            return Verdict("", True, stack=stack.plan.title, uses_gpu=stack.plan.uses_gpu)
        return (
            Verdict("", False, stack=stack.plan.title)
            if misfits(alone, machine, terms, matrix)
            else None
        )
