"""The signatures that a report matches."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from envfit.doctor.report.text import READ_WHOLE, Span, Text
from envfit.matrices.tables.signatures import NAME, Clue, Phrase, Signature, keyword
from envfit.model.facts import Fact

# How a line of a log, a table, a traceback, a command or a list of packages begins.
_PRINTED = re.compile(
    r"\[?\d{4}-\d\d-\d\d|[iwef]\d{0,4} \S{1,200}[:/]|\||file \S{1,300}, line|\[(?:pip3?|conda)\]"
    r"|(?:[$!>] ?)?python[\d.]{0,4} (?:-m|\S{1,200}\.py)\b"
    r"|flags:|vulnerability |(?:from \S{1,100} )?import \S{1,100}(?: as \w{1,30})?$",
    re.MULTILINE,
)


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
    found.sort(key=lambda match: (-match.row.rank, match.span[0], -match.span[1]))
    # A framework's row `FRAMEWORK-ID` is a case of the general row `ID`.
    met = {id_ for row, *_ in found for id_ in (row.id, row.id.removeprefix(f"{row.framework}-"))}

    # Any symptom is a complaint. A mere listing has neither.
    for clue in (clue for clue in clues if clue.tells == "complaint"):
        spans = (span for phrase in clue.phrases for span in text.find(phrase))
        if found or any(map(text.reads_as_words, spans)):
            met.add(clue.id)

    beside = [match for row in signatures if met & set(row.beside) for match in _found(row, text)]
    # A word that is part of a hint, or of a line of noise, has voted with it.
    spent = [match.span for match in found if match.row.is_weak and len(match.phrase) == 1]
    noise = (match for row, *_ in found if row.is_noise for match in _matches(row, text))
    spent += [text.around(match.span) for match in noise]
    beside = [m for m in beside if not (m.row.lesser and any(_overlap(m.span, s) for s in spent))]
    return Signs(
        tuple(_fact(match, text) for match in found),
        tuple(_fact(match, text) for match in beside),
        tuple(match.row.framework for match in found),
    )


def _found(row: Signature, text: Text) -> list[_Match]:
    """One match: of a weak row the earliest, since a title counts more. Of a topic, every one."""
    matches = sorted(islice(_matches(row, text), None if row.is_weak else 1), key=lambda m: m.span)
    return matches if row.lesser else matches[:1]


def _matches(row: Signature, text: Text) -> Iterator[_Match]:
    """The first place of each phrase."""
    within = (0, READ_WHOLE) if row.is_weak else None
    for phrase in (*row.phrases, *row.lesser):
        for span in text.find(phrase, within):
            if row.is_weak and not text.reads_as_words(span):
                continue
            if row.lesser and _PRINTED.match(text.lower, text.line(span[0])[0]):
                continue
            near = text.around(span)
            if not any(next(text.find(veto, near), None) for veto in row.unless):
                yield _Match(row, phrase, span)
                break


def _overlap(one: Span, other: Span) -> bool:
    return one[0] < other[1] and other[0] < one[1]


def _fact(match: _Match, text: Text) -> Fact[str]:
    evidence = text.evidence(match.span)
    if match.phrase != (keyword(match.phrase),):  # what stands in a gap could be anything
        evidence = evidence._replace(words=" ... ".join(match.phrase).replace(NAME, "..."))
    return Fact(match.row.id, evidence, firm=match.phrase not in match.row.lesser)
