"""Keeps apart the two environments or machines that a report compares."""

import re

from envfit.doctor.report.text import Text

_WORKS = re.compile(
    r"\b(?:works|worked|working|good|fine|ok|succeeds|successful\w{0,2}|passes|no errors?)\b"
)
_FAILS = re.compile(
    r"\b(?:fail\w{0,3}|broken|breaks|bad|crash\w{0,3}|errors?|traceback|problem\w{0,4}|but)\b"
    r"|(?:not?|nt|non|longer|stopped)[ -]work|\werror:"
)
# A short line that announces what follows it.
_HEADING = re.compile(r"#{1,4} .{1,80}|.{1,100}:|[-=]{2,20} .{1,60} [-=]{2,20}")
_PLACE = re.compile(
    r"env|machine|setup|system|server|config|node|laptop|one|this|versions?|^\W*\w+\W*$"
)


def split(text: Text) -> tuple[Text, Text]:
    """What stands under a heading such as `Working environment:` is the second."""
    failing: list[tuple[int, str]] = []
    working: list[tuple[int, str]] = []
    into = failing
    for (number, line), lower in zip(text.lines, text.lower.split("\n"), strict=False):
        is_heading = _HEADING.fullmatch(lower)
        if into is working and _FAILS.search(lower.replace("no error", "")):
            into = failing
        elif is_heading and _WORKS.search(lower) and _PLACE.search(lower):
            into = failing if _FAILS.search(lower.replace("no error", "")) else working
        into.append((number, line))
    return (Text(failing), Text(working)) if working and failing else (text, Text([]))
