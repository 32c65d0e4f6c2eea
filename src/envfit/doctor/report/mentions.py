"""Tells what a writer has from what they tried, were told, or have somewhere else."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice
from typing import Generic, TypeVar

from envfit.doctor.report.text import Span, Text
from envfit.matrices.tables.signatures import Clue
from envfit.model.facts import Fact

T = TypeVar("T")

# What may stand between a name and its number, in a form, a list or a sentence. Letters outside
# Latin count as such, and so does a line break after a heading.
LINK = (
    r"(?:[ :=|#_@,-]|\([^()\n]{0,40}\)|\[[\w,-]{1,20}\]|[^\x00-\u024f]"
    r"|(?:versi\w{1,3}|versão|ver\.?|release|installed|or commit id|is|es|est|ist|to|v)(?![a-z])"
    r"|(?:(?:i ?a?m|we ?a?re) using|(?:i|we) (?:use|have)|used|gpu) (?=is |version |\d)"
    r"|(?:(?<=version)|(?<=[:)])|(?<=commit id))\n|\n(?=version)|\((?=v?\d)){0,14}"
)


class Weight(IntEnum):
    # In an error's own advice or a template's example: never a fact.
    ADVISED = 0
    # Tried, in the past, or on another machine.
    ELSEWHERE = 1
    # In a command, a requirement or a folder's name.
    ASKED = 2
    STATED = 3
    # Printed by a tool, or filled into a form.
    LISTED = 4


_CLAUSE_END = re.compile(
    r"[.!?;] |[\u3002\uff0c]|, (?:and|then|so) | (?:but|while|whereas|however)\b"
)
_ELSEWHERE = re.compile(
    r"""\b(?:
      tried | previous(?:ly)? | used\ to | older | another
    | (?:second|other|separate|different|old)\ (?:conda\ |virtual\ )?v?env(?:ironment)?
    | other\ (?:machine|pc|computer|server|box)
    | (?<!not\ )(?<![sdao]nt\ )(?:
          (?:works?|worked|runs?|ran)\ (?:fine|well|ok|great|perfectly|normally)
        | (?:finishes|succeeds|succeeded|completes)\ (?:on|with|in|under)
        | (?:works|worked|will\ work|working|can(?:\ only)?\ run)\ (?:on|with|in|under))
    | (?:not|[sdao]nt)\ (?:see|have|get|hit)\ (?:this|the|that)\ (?:issue|problem|error)
    | was\ fine | is\ fine\ on | (?:no|without(?:\ any)?)\ (?:problem|complaint|issue|trouble)s?
    | (?:i|we)\ (?:can\ )?r[au]n\ [^,]{0,40}successfully
    | would | suspect | should\ i | do\ i\ need
    | probado | probé | essayé | versucht | tentei | пробовал
    )\b | 试过 | 尝试 | 之前 | 以前 | 另一 | 試し""",
    re.VERBOSE,
)
_LEFT_BEHIND = re.compile(r"(?:grad\w{1,3}|switch\w{0,3}|moved|migrat\w{1,3}) from |instead of ")
# After a version: `2.0.1+cu118 to torch 2.1`.
_CHANGED_TO = re.compile(r"\S{0,12} (?:to|->|\u2192) [a-z]{0,12}[ =]{0,2}\d{1,2}\.\d")
_ASKED = re.compile(
    r"\b(?:(?:pip3?|conda|mamba|poetry|uv) (?:install|create|add)|readme|requires?|required|needs"
    r"|recommend\w{0,3}|expected|supports?|collecting|downloading|uninstall\w{0,3})\b"
)
# A wheel's name or address tells what the wheel was built for, and not what is installed.
_WHEEL = re.compile(r"(?<=[\w+.-])\.(?:whl|html)\b|/dist/cu\d")
_ITEM = re.compile(r"(?:\[\w{1,8}\]|[-+#>|\u2022 ]|\d[.)]){0,12}")
_FIELD = re.compile(r"(?:\[\w{1,8}\]|[-+#>|\u2022 ]){0,8}[^:|]{1,40}[:|] ?")


@dataclass(frozen=True)
class Mention(Generic[T]):
    value: T
    span: Span
    weight: Weight


class Attribution:
    """Weighs the places of one text."""

    # Mentions of one kind that are heard: a log that repeats itself says nothing new.
    MOST = 400

    def __init__(self, text: Text, clues: Iterable[Clue]) -> None:
        self.text = text
        self._advice = bytearray(len(text.lower))
        for phrase in (p for clue in clues if clue.tells == "advice" for p in clue.phrases):
            for start, end in text.find(phrase):
                rest = text.lower[end : text.around((start, end))[1]]
                end += len(re.split(r"[.!] |\)", rest, maxsplit=1)[0])
                self._advice[start:end] = b"\1" * (end - start)

    def weigh(self, span: Span) -> Weight:
        start, end = span
        if self._advice[end - 1]:
            return Weight.ADVISED
        low, high = self.text.around(span)
        lead = self.text.lower[low:start]
        word = lead.rpartition(" ")[2] + self.text.lower[start:high].partition(" ")[0]
        if _WHEEL.search(word):
            is_its_own = word.rpartition("/")[2].startswith(self.text.lower[start:end])
            return Weight.ASKED if is_its_own and ".whl" in word else Weight.ADVISED
        before = _CLAUSE_END.split(lead)[-1]
        clause = f"{before} {_CLAUSE_END.split(self.text.lower[end:high], maxsplit=1)[0]}"
        left = _LEFT_BEHIND.search(before.rpartition(" to ")[2])
        if left or _ELSEWHERE.search(clause) or _CHANGED_TO.match(self.text.lower, end):
            return Weight.ELSEWHERE
        if _ASKED.search(before) or lead.endswith(("/", "\\")):
            return Weight.ASKED
        return Weight.LISTED if _ITEM.fullmatch(lead) or _FIELD.fullmatch(lead) else Weight.STATED

    def mention(self, value: T, span: Span, most: Weight = Weight.LISTED) -> Mention[T]:
        return Mention(value, span, min(self.weigh(span), most))

    def printed(self, value: T, span: Span) -> Mention[T]:
        """A value in a tool's own words, whatever stands around them."""
        return Mention(value, span, Weight.LISTED)

    def matches(self, pattern: re.Pattern[str]) -> list[re.Match[str]]:
        return list(islice(pattern.finditer(self.text.lower), self.MOST))

    def settle(
        self,
        mentions: Sequence[Mention[T]],
        agree: Callable[[T, T], bool] = lambda one, other: one == other,
    ) -> Fact[T] | None:
        """The weightiest value, in its most exact form. It is firm if nothing rivals it."""
        heard = [mention for mention in mentions if mention.weight > Weight.ADVISED]
        if not heard:
            return None
        first = max(heard, key=lambda mention: mention.weight)
        peers = [mention for mention in heard if mention.weight == first.weight]
        same = [mention for mention in peers if agree(mention.value, first.value)]
        best = max(same, key=lambda mention: len(str(mention.value)))
        rivals = peers if first.weight == Weight.LISTED else heard
        firm = first.weight >= Weight.STATED and all(agree(m.value, best.value) for m in rivals)
        return Fact(best.value, self.text.evidence(best.span), firm)


def same_numbers(one: object, other: object) -> bool:
    """Whether two dotted numbers agree as far as both go: 2.2 and 2.2.1, 23.04 and 23.4."""
    pairs = zip(str(one).split("."), str(other).split("."), strict=False)
    return all(a.lstrip("0") == b.lstrip("0") for a, b in pairs)
