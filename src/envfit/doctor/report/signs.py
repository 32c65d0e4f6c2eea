"""The signatures that a report matches."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from envfit.doctor.report.text import READ_WHOLE, Span, Text
from envfit.matrices.tables.signatures import NAME, Clue, Phrase, Signature, keyword
from envfit.model.facts import Fact


class _Match(NamedTuple):
    row: Signature
    phrase: Phrase
    span: Span


class Signs(NamedTuple):
    # By rank.
    symptoms: tuple[Fact[str], ...]
    circumstances: tuple[Fact[str], ...]
    # The framework that each symptom belongs to, if to one.
    blamed: tuple[str | None, ...]


def read_signs(text: Text, signatures: Sequence[Signature], clues: Iterable[Clue]) -> Signs:
    found = [match for row in signatures if not row.beside for match in _found(row, text)]
    # Of errors of one rank, the first printed is the nearest to the cause.
    found.sort(key=lambda m: (-m.row.rank, not m.row.building, m.span[0], -m.span[1]))
    # A framework's row `FRAMEWORK-ID` is a case of the general row `ID`.
    met = {id_ for row, *_ in found for id_ in (row.id, row.id.removeprefix(f"{row.framework}-"))}

    # Any symptom is a complaint. A mere listing has neither.
    for clue in (clue for clue in clues if clue.tells == "complaint"):
        spans = (span for phrase in clue.phrases for span in text.find(phrase))
        if found or any(map(text.reads_as_words, spans)):
            met.add(clue.id)

    beside = [match for row in signatures if met & set(row.beside) for match in _found(row, text)]
    return Signs(
        tuple(_fact(match, text) for match in found),
        tuple(_fact(match, text) for match in beside),
        tuple(match.row.framework for match in found),
    )


def _found(row: Signature, text: Text) -> list[_Match]:
    return list(islice(_matches(row, text), 1))


def _matches(row: Signature, text: Text) -> Iterator[_Match]:
    """The first place of each phrase."""
    within = (0, READ_WHOLE) if row.is_weak else None
    for phrase in (*row.phrases, *row.lesser):
        for span in text.find(phrase, within):
            if row.is_weak and not text.reads_as_words(span):
                continue
            near = text.around(span)
            if not any(next(text.find(veto, near), None) for veto in row.unless):
                yield _Match(row, phrase, span)
                break


def _fact(match: _Match, text: Text) -> Fact[str]:
    evidence = text.evidence(match.span)
    if match.phrase != (keyword(match.phrase),):  # what stands in a gap could be anything
        evidence = evidence._replace(words=" ... ".join(match.phrase).replace(NAME, "..."))
    return Fact(match.row.id, evidence, firm=match.phrase not in match.row.lesser)
