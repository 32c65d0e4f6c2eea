"""From each kind of machine's verdicts to the whole answer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from envfit.checker.outlook import Outlook, Section, likeness, rows_of
from envfit.checker.result import Check, Verdict
from envfit.explain.names import named
from envfit.matrices import Matrix
from envfit.model.board import Board, Cell, Item
from envfit.model.machine import Machine
from envfit.model.requirement import Requirement
from envfit.solver.fleet.kinds import Kind


class Judged(NamedTuple):
    kind: Kind
    # The one that counts, and one for each way to install the target there.
    verdict: Verdict
    each: Sequence[Verdict]


def report(
    target: str,
    judged: Sequence[Judged],
    order: Sequence[Machine],
    fixes: Sequence[Item],
    framework: str | None,
    fits: Callable[[Machine], bool | None],
    matrix: Matrix,
) -> Check:
    by_name = {name: one.verdict for one in judged for name in one.kind.names}
    verdicts = tuple(by_name[machine.name]._replace(name=machine.name) for machine in order)
    columns = tuple(dict.fromkeys(_heading(v) for one in judged for v in one.each))
    cells = [(one.kind, tuple(_cell(one.each, column) for column in columns)) for one in judged]
    sections = [*_reasons(verdicts), ("What to change", tuple(fixes))]
    if framework and matrix.find_framework(framework):
        outlook = Outlook(Requirement(framework), [one.kind for one in judged], matrix)
        tried: dict[object, bool] = {}

        def is_mended(machine: Machine) -> bool:
            if by_name[machine.name].fits:
                return False
            if (key := likeness(machine)) not in tried:
                tried[key] = fits(machine) is True
            return tried[key]

        ahead = outlook.sections(is_mended)
        # Of one machine, only a driver that would mend it is news.
        sections += ahead if len(order) > 1 else _mending(ahead)
    sections.append(("Worth knowing", _grouped([(v.name, v.warnings) for v in verdicts])))
    filled = tuple(section for section in sections if section[1])
    board = Board(_title(target, verdicts), columns, rows_of(cells), filled)
    return Check(target, verdicts, tuple(fixes), board)


def _mending(sections: Iterator[Section]) -> Iterator[Section]:
    for _, items in sections:
        yield "Or change the driver", tuple(one for one in items if "the pins fit" in one.text)


def _heading(verdict: Verdict) -> tuple[str, ...]:
    name, _, runtime = verdict.stack.rpartition(" on ")
    return tuple(filter(None, (name, runtime.removeprefix("the ") or "nothing", verdict.choice)))


def _cell(verdicts: Sequence[Verdict], column: tuple[str, ...]) -> Cell:
    own = next((one for one in verdicts if _heading(one) == column), None)
    if own is None or not own.fits:
        return Cell("absent" if own is None else "unknown" if own.fits is None else "no")
    return Cell("yes" if own.uses_gpu else "cpu")


def _title(target: str, verdicts: Sequence[Verdict]) -> str:
    def count(answer: bool | None) -> int:
        return sum(one.fits is answer for one in verdicts)

    first, total = verdicts[0], len(verdicts)
    subject = "this machine" if first.name == "host" else first.name
    for answer, words in (
        (False, "{} does not fit {}."),
        (None, "envfit cannot tell if {} fits {}."),
    ):
        if count(answer):
            return words.format(
                target, f"{count(answer)} of {total} machines" if total > 1 else subject
            )
    where = "" if any(one.uses_gpu for one in verdicts) else ", on the CPU. No GPU was checked"
    who = f"all {total} machines" if total > 1 else subject
    return f"The GPU packages of {target} fit {who}{where}."


def _reasons(verdicts: Sequence[Verdict]) -> Iterator[Section]:
    for title, answer in (("Why it does not fit", False), ("What is not known", None)):
        own = [(v.name, [r.message for r in v.reasons]) for v in verdicts if v.fits is answer]
        yield title, _grouped(own)
    choices = [(v.name, [f"Install it with {v.choice}"]) for v in verdicts if v.fits and v.choice]
    yield "Which to install", _grouped(choices)


def _grouped(said: Sequence[tuple[str, Sequence[str]]]) -> tuple[Item, ...]:
    """Each sentence once, after the machines that it is about."""
    names: dict[str, list[str]] = {}
    for name, sentences in said:
        for text in sentences:
            names.setdefault(text, []).append(name)
    return tuple(
        Item(text if own == ["host"] else f"{named(own)}: {text}") for text, own in names.items()
    )
