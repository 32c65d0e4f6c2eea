"""How `--verbose` shows outside commands, on stderr."""

import shlex
from collections.abc import Sequence

from envfit.cli import output
from envfit.credentials import redact

# Characters. Workers answer in lines of JSON that would fill many screens.
_LONGEST = 1000


class Printer:
    """A `tracing.Listener`. It redacts first: quoting or cutting could disguise a secret."""

    def started(self, number: int, words: Sequence[str]) -> None:
        first, *rest = shlex.join(map(redact, words)).split("\n")
        _show(number, [f"$ {first}", *(f"> {line}" for line in rest)])

    def printed(self, number: int, text: str) -> None:
        _show(number, [f"| {_cut(line)}" for line in redact(text).splitlines() if line.strip()])

    def noted(self, number: int, text: str) -> None:
        _show(number, redact(text).splitlines())


def _cut(line: str) -> str:
    more = len(line) - _LONGEST
    return f"{line[:_LONGEST]}... ({more:,} more characters)" if more > 0 else line


def _show(number: int, lines: Sequence[str]) -> None:
    if lines:  # in one write, which another thread cannot split
        output.line("\n".join(f"[{number}] {line}" for line in lines), err=True, dim=True)
