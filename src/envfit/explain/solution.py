"""The solver's answer, in words."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

from envfit.errors import InputError
from envfit.explain.commands import command_line, flags_for
from envfit.explain.names import first_use, named, stack_title
from envfit.explain.sentences import left_out, sentence, sentences, summary
from envfit.matrices import Matrix
from envfit.matrices.tables.frameworks import REFRESH
from envfit.model.machine import Json, Machine
from envfit.model.plan import Plan
from envfit.model.project import Project
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.solver.answer import Answer, Offer, RequestError
from envfit.solver.search import search


class Rejection(NamedTuple):
    """Why something does not fit: a headline, then the reasons."""

    cause: str
    headline: str
    reasons: tuple[str, ...] = ()
    machines: tuple[str, ...] = ()

    @property
    def message(self) -> str:
        return " ".join((self.headline, *self.reasons))

    def to_json(self) -> Json:
        return {"cause": self.cause, "message": self.message, "machines": list(self.machines)}


class Alternative(NamedTuple):
    """A small change that works, with the plan that it was solved to."""

    kind: str
    summary: str
    plan: Plan
    # The flags of `solve` or `install` that give `plan`; None when no flags can.
    arguments: tuple[str, ...] | None
    # Whether the machine must change first: a driver, WSL2.
    changes_machine: bool = False

    def command(self, verb: str = "solve") -> str | None:
        if self.arguments is None:
            return None
        return command_line(("envfit", verb, *self.arguments), self.plan.platform)

    def to_json(self) -> Json:
        return {
            "kind": self.kind,
            "summary": self.summary,
            "command": self.command(),
            "plan": self.plan.to_json(),
        }


@dataclass(frozen=True)
class Solution:
    """One plan per distinct stack, and a rejection for each machine that nothing fits."""

    plans: tuple[Plan, ...] = ()
    rejections: tuple[Rejection, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    # Every build that was passed over, when `explain` was asked for.
    passed_over: tuple[Rejection, ...] = ()
    notes: tuple[str, ...] = ()
    # The flags of `solve` or `install` that ask the same; None when no flags can.
    arguments: tuple[str, ...] | None = None
    project: Project | None = None

    @property
    def fits(self) -> bool:
        return bool(self.plans) and not self.rejections

    @property
    def exit_code(self) -> int:
        """0 if it fits, 3 if only the answer to a question about a GPU is missing, else 1."""
        if self.fits:
            return 0
        return 3 if all(r.cause in ("ambiguous-gpu", "unknown-gpu") for r in self.rejections) else 1

    def to_json(self) -> Json:
        return {
            "schema": 1,
            "plans": [plan.to_json() for plan in self.plans],
            "rejections": [r.to_json() for r in self.rejections + self.passed_over],
            "alternatives": [alternative.to_json() for alternative in self.alternatives],
            "notes": list(self.notes),
            "project": self.project and self.project.to_json(),
        }


_CHANGES_SHOWN = 6
_WARNINGS_SHOWN, _LONG = 4, 400
_STALE_DAYS = 90


@contextmanager
def request_errors(matrix: Matrix) -> Iterator[None]:
    try:
        yield
    except RequestError as error:
        hint = " ".join(sentences(error.reason.because, matrix))
        raise InputError(sentence(error.reason, matrix), hint=hint) from None


def solved(
    request: Request, machines: Sequence[Machine], matrix: Matrix, *, explain: bool = False
) -> Solution:
    with request_errors(matrix):
        found = worded(search(request, machines, matrix, explain=explain), machines, matrix)
    plans = tuple(replace(plan, brief=None) for plan in found.plans)
    return replace(found, plans=plans) if explain else found


def worded(answer: Answer, machines: Sequence[Machine], matrix: Matrix) -> Solution:
    return Solution(
        worded_plans(answer.plans, matrix),
        tuple(rejection(one, matrix) for one in answer.refusals),
        tuple(alternative(one, matrix) for one in answer.offers),
        tuple(rejection(one, matrix) for one in answer.passed_over),
        notes=_data_age(matrix),
        arguments=flags_for(answer.request, machines, matrix),
        project=answer.request.project,
    )


def rejection(reason: Reason, matrix: Matrix) -> Rejection:
    details = tuple(sentences(reason.because, matrix))
    return Rejection(reason.cause, sentence(reason, matrix), details, reason.machines)


def alternative(offer: Offer, matrix: Matrix) -> Alternative:
    """With the pins that it moves, and the code that it breaks."""
    text = (f"On {named(offer.machines)}: " if offer.machines else "") + summary(offer, matrix)
    if offer.breaks:
        text = f"Only after you change {' and '.join(map(first_use, offer.breaks))}: {text}"
    moves = list(dict.fromkeys(change.new for change in offer.plan.changes))
    if moves and offer.request.project:
        more = f" and {len(moves) - _CHANGES_SHOWN} more" if len(moves) > _CHANGES_SHOWN else ""
        text += f" It changes the pins to {' '.join(moves[:_CHANGES_SHOWN])}{more}."
    (plan,) = worded_plans([offer.plan], matrix)
    flags = flags_for(offer.request, [offer.machine], matrix)
    return Alternative(offer.kind, text, plan, flags, offer.changes_machine)


def worded_plans(plans: Sequence[Plan], matrix: Matrix) -> tuple[Plan, ...]:
    """A reason names its machines unless it is about the whole plan.

    Warnings are printed together, so theirs do unless they are about all the plans.
    """
    said = [[(n, text) for n in plan.notes for text in sentences([n], matrix)] for plan in plans]
    warned = _about(pair for pairs in said for pair in pairs)
    everyone = sum(len(plan.machines) for plan in plans)
    found = []
    for plan, pairs in zip(plans, said, strict=True):
        own, size = _about(pairs), len(plan.machines)
        reasons = (_addressed(text, own, size) for note, text in pairs if note.rule == "why")
        warnings = (
            _addressed(text, warned, everyone) for note, text in pairs if note.rule != "why"
        )
        lines = (left_out(note, matrix) for note in plan.notes if note.kind == "warning.left-out")
        found.append(
            replace(
                plan,
                title=stack_title(plan, matrix),
                reasons=tuple(dict.fromkeys(reasons)),
                warnings=tuple(dict.fromkeys(warnings)),
                left_out=tuple(next(lines, ())),
                idle=tuple(
                    dict.fromkeys(
                        _addressed(text, warned, everyone) for n, text in pairs if n.rule == "idle"
                    )
                ),
            )
        )
        found[-1] = replace(found[-1], brief=_brief(found[-1], pairs))
    return tuple(found)


def _brief(plan: Plan, said: Sequence[tuple[Reason, str]]) -> tuple[str, ...] | None:
    """The first warning of each kind. Ignored lines seldom matter, and are counted."""
    kinds: dict[str, list[str]] = {}
    for text in plan.warnings:
        kinds.setdefault(next(n.kind for n, own in said if text.endswith(own)), []).append(text)
    if len(plan.warnings) <= _WARNINGS_SHOWN and all(len(text) < _LONG for text in plan.warnings):
        return None
    left = kinds.pop("warning.left-out", [])
    lines = [
        texts[0] + (f" There are {len(texts) - 1} more like this." if texts[1:] else "")
        for texts in kinds.values()
    ]
    lines += [text for text in left if "submodule" in text]
    count = (
        f"envfit ignored {len(plan.left_out)} of the project's lines and files. " if left else ""
    )
    return (*lines, f"{count}To see every warning, add --explain.")


def _about(pairs: Iterable[tuple[Reason, str]]) -> dict[str, list[str]]:
    """The machines that each sentence is about. A kind goes by its first."""
    kinds: dict[str, dict[tuple[str, ...], tuple[str, ...]]] = {}
    for note, text in pairs:
        kinds.setdefault(text, {})[note.machines[:1]] = note.machines
    return {text: [*itertools.chain(*found.values())] for text, found in kinds.items()}


def _addressed(text: str, about: Mapping[str, Sequence[str]], everyone: int) -> str:
    return text if len(about[text]) in (0, everyone) else f"On {named(about[text])}: {text}"


def _data_age(matrix: Matrix) -> tuple[str, ...]:
    today = date.today()
    age = (today - max((row.day for row in matrix.rows(REFRESH)), default=today)).days
    if age <= _STALE_DAYS:
        return ()
    return (
        f"envfit's data is {age} days old, so there may be newer releases. Update envfit, or "
        "add one with 'envfit matrix add NAME==VERSION'.",
    )
