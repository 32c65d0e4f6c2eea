"""A report as text to search: cleaned, bounded in size, and traceable to its lines."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice

from envfit.matrices.tables.signatures import NAME, Phrase, plain, unquoted
from envfit.model.facts import Evidence

Span = tuple[int, int]

# A longer text is read at both ends, and around the words that matter.
READ_WHOLE = 100_000
_END, _TABLE, _BLOCK = 20_000, 2_000, 100_000
# How far apart the pieces of a phrase may be, and how many of its occurrences are tried.
_GAP, _TRIES = 160, 200
_QUOTED = 150

_LETTERS = bytes(c if chr(c).islower() or c > 127 else 32 for c in range(256))
_ESCAPES = re.compile(r"\x1b\[[0-9;?]{0,30}[A-Za-z]|\x1b\][^\x07\x1b\n]{0,200}\x07?")
_SPACED = re.compile(r"(?:[A-Za-z] ){10}")
# `2*3090` and `A100*8`, whose star is no emphasis.
_TIMES = re.compile(r"\*(?<=\d\*)(?=[A-Za-z]{0,3}\d)")
_SENTENCE_END = re.compile(r"[.!?] |\n")
# A word also begins at the capital of `KeyError`, and at the `n't` of `doesn't` or `can't`.
_IN_A_WORD = re.compile(r"(?<=[A-Z])[A-Z](?![a-z])|(?<=[A-Za-z])(?!(?<=[sdao])nt\b)[a-z]")
_GOES_ON = re.compile(r"(?!s\b)[a-z]")
# An issue form's own words: its comments, and the boxes that were not ticked.
_UNSAID = re.compile(r"<!--[^<>]{0,500}-->|\[ \] [^\n\[]{1,60}$", re.MULTILINE)


def _lower(text: str) -> str:
    """Lower case of the same length: this is the only letter that would grow."""
    return text.replace("\u0130", "I").lower()


def _clean(line: str) -> str:
    if not line.isascii():
        # Full-width digits and colons, no-break spaces.
        line = unicodedata.normalize("NFKC", line)
    if not line.isprintable():
        line = "".join(c if c.isprintable() else " " for c in _ESCAPES.sub("", line))
    if _SPACED.search(line):
        # A Windows console shows UTF-16, which ONNX Runtime logs in, with a gap after each letter.
        line = " ".join(word.replace(" ", "") for word in line.split("  "))
    return plain(line)


def _firsts(lower: str, keywords: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Where each keyword first is."""
    sought = {
        keyword: max(keyword.encode().translate(_LETTERS).split(), key=len, default=b"")
        for keyword in keywords
    }
    overlap = max(map(len, sought), default=0)
    for start in range(0, len(lower), _BLOCK):
        block = lower[start : start + _BLOCK + overlap]
        # A stretch of a log has few distinct words, and those alone rule most keywords out.
        words = b" ".join(set(block.encode(errors="replace").translate(_LETTERS).split()))
        for keyword, longest in list(sought.items()):
            if longest in words and (at := block.find(keyword)) >= 0:
                del sought[keyword]
                yield keyword, start + at


def _excerpts(text: str, keywords: Iterable[str], landmarks: Sequence[str]) -> list[Span]:
    if len(text) <= READ_WHOLE:
        return [(0, len(text))]
    spans = [(0, _END), (len(text) - _END, len(text))]
    lower = _lower(text)
    firsts = list(_firsts(lower, [*keywords, *landmarks]))
    # A text with hundreds of different errors has each read with less around it.
    reach = min(_GAP, READ_WHOLE // (2 * len(firsts) + 1))
    for word, first in firsts:
        if word in landmarks:
            spans += [(max(at - _GAP, 0), at + _TABLE) for at in (first, lower.rfind(word))]
        else:
            spans.append((max(first - reach, 0), first + len(word) + reach))
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


class Text:
    """`shown` and `lower` hold the report's lines that are not blank, at the same offsets."""

    def __init__(self, lines: Sequence[tuple[int, str]]) -> None:
        """Each line comes after its number in the report."""
        self.lines = lines
        self.shown = "\n".join(line for _, line in lines)
        self.lower = _lower(self.shown)
        self._flat = self.lower.replace("\n", " ")
        self._opened: dict[tuple[str, Span], list[Span]] = {}
        self._starts = [0, *accumulate(len(line) + 1 for _, line in lines)]

    @staticmethod
    def read(report: str, keywords: Iterable[str], landmarks: Sequence[str]) -> "Text":
        """Of a long report, the line of each keyword is read, and a page after each landmark."""
        report = unquoted(_TIMES.sub(" x ", report)).replace("\r\n", "\n").replace("\r", "\n")
        lines: list[tuple[int, str]] = []
        number, counted = 1, 0
        for start, end in _excerpts(report, keywords, landmarks):
            number += report.count("\n", counted, start)
            counted = start
            part = _UNSAID.sub(lambda found: "\n" * found[0].count("\n"), report[start:end])
            cleaned = enumerate((raw and _clean(raw) for raw in part.split("\n")), number)
            lines += (pair for pair in cleaned if pair[1])
        return Text(lines)

    def line(self, at: int) -> Span:
        index = bisect_right(self._starts, at) - 1
        return self._starts[index], self._starts[index + 1] - 1

    def around(self, span: Span, reach: int = _GAP) -> Span:
        """`span` with what its lines hold up to `reach` on each side."""
        start, end = span
        return max(self.line(start)[0], start - reach), min(self.line(end - 1)[1], end + reach)

    def find(self, phrase: Phrase, within: Span | None = None) -> Iterator[Span]:
        """Where a phrase is. A piece may be wrapped over lines; the gaps between them may not."""
        for start, end in self._openings(phrase[0], within or (0, len(self._flat))):
            for piece in phrase[1:]:
                limit = min(self.line(end - 1)[1] + 1, end + _GAP) + len(piece)
                if not (span := next(self._spans_of(piece, end, limit), None)):
                    break
                end = span[1]
            else:
                yield start, end

    def _openings(self, piece: str, within: Span) -> list[Span]:
        """Kept, since the choices in a phrase make many that begin alike."""
        if (piece, within) not in self._opened:
            self._opened[piece, within] = list(islice(self._spans_of(piece, *within), _TRIES))
        return self._opened[piece, within]

    def _spans_of(self, piece: str, low: int, high: int) -> Iterator[Span]:
        if NAME in piece:
            pattern = re.compile(r"\w{1,60}".join(map(re.escape, piece.split(NAME))))
            yield from (found.span() for found in pattern.finditer(self._flat, low, high))
            return
        while (at := self._flat.find(piece, low, high)) >= 0:
            yield at, at + len(piece)
            low = at + 1

    def reads_as_words(self, span: Span) -> bool:
        """Whether it lies in one sentence, and begins a word: `ABI` is not in `capability`."""
        start, end = span
        if end - start <= 3 and _GOES_ON.match(self.shown, end):  # nor is `Mac` in `machine`
            return False
        return not (
            _IN_A_WORD.match(self.shown, start) or _SENTENCE_END.search(self.lower, start, end)
        )

    def evidence(self, span: Span) -> Evidence:
        start, end = span
        number = self.lines[bisect_right(self._starts, start) - 1][0]
        low, high = self.around(span, _QUOTED + 1)
        if high - low > _QUOTED:
            low, high = self.around(span, max(_QUOTED - (end - start), 0) // 2)
        lead = "..." if low > self.line(start)[0] else ""
        trail = "..." if high < self.line(end - 1)[1] else ""
        quoted = plain(f"{lead}{self.shown[low:high]}{trail}")
        return Evidence(f"line {number}", quoted, plain(self.shown[start:end]))
