"""Writing to the terminal: results to stdout, everything else to stderr."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import click

from envfit.credentials import redact
from envfit.errors import EnvfitError

# Control characters, and the marks that reorder text, other than a line break.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# The space between a flag and its value, where a line break would spoil copying.
_BEFORE_VALUE = re.compile(r"(?<!\S)(--[a-z-]+) (?=[A-Z\d]|\S+=)")
_WIDEST = 100
# The warnings that this command has shown, which its JSON repeats.
warned: list[str] = []


def safe(text: str) -> str:
    """`text` with no secret left in it, and nothing that a terminal would obey."""
    return _UNSAFE.sub(" ", redact(text))


def width() -> int:
    return max(40, min(shutil.get_terminal_size().columns, _WIDEST))


def styled(text: str, **style: Any) -> str:
    """Safe text, in one of click's styles unless NO_COLOR is set."""
    text = safe(text)
    return click.style(text, **style) if style and not os.environ.get("NO_COLOR") else text


def line(text: str = "", *, err: bool = False, **style: Any) -> None:
    """One line as it is: a command to copy is never wrapped."""
    click.echo(styled(text, **style), err=err)


def paragraph(text: str, lead: str = "", *, err: bool = False, **style: Any) -> None:
    """Wrapped text. Its first line starts with `lead`, and the others line up under it."""
    wrapped = textwrap.fill(
        _BEFORE_VALUE.sub("\\1\0", safe(text)),
        width(),
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )
    line(wrapped.replace("\0", " "), err=err, **style)


def table(rows: Iterable[Sequence[str]], *, err: bool = False) -> None:
    """Indented columns; the last one wraps."""
    cells = list(rows)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for *first, last in cells:
        lead = "".join(f"  {cell:{size}}" for cell, size in zip(first, widths, strict=False))
        paragraph(last or "-", f"{lead}  ", err=err)


def warn(text: str) -> None:
    warned.append(text)
    paragraph(text, "warning: ", err=True, fg="yellow")


def error(problem: EnvfitError) -> None:
    """A headline, the reason, then the next step."""
    paragraph(problem.message, "error: ", err=True, fg="red")
    for detail in problem.detail.splitlines():
        line(f"  {detail}", err=True)
    if "envfit " in problem.hint:  # a command to copy
        line(f"hint: {problem.hint}", err=True)
    elif problem.hint:
        paragraph(problem.hint, "hint: ", err=True)


def document(text: str) -> None:
    """A generated file, as UTF-8 whatever the console's code page."""
    sys.stdout.flush()
    click.echo(text.encode(), nl=False)


def json(value: dict[str, Any], *, public: bool = True) -> None:
    import json

    if warned:
        value = value | {"warnings": list(dict.fromkeys([*value.get("warnings", ()), *warned]))}
    click.echo(json.dumps(_public(value) if public else value, indent=2))


def _public(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _public(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_public, value))
    return redact(value) if isinstance(value, str) else value
