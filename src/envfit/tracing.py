"""The one place that hears of every outside command, for `--verbose`. It prints nothing itself."""

import itertools
from collections.abc import Sequence
from typing import Protocol


class Listener(Protocol):
    """Commands may run side by side, so each has a number. What it hears may hold secrets."""

    def started(self, number: int, words: Sequence[str]) -> None: ...

    def printed(self, number: int, text: str) -> None: ...

    def noted(self, number: int, text: str) -> None: ...


_listener: Listener | None = None
_numbers = itertools.count(1)


def listen(listener: Listener | None) -> None:
    global _listener, _numbers
    _listener, _numbers = listener, itertools.count(1)


def is_on() -> bool:
    return _listener is not None


class Trace:
    """One outside command. Make it just before the start, which may fail or hang."""

    def __init__(self, command: Sequence[object]) -> None:
        self._listener, self._number = _listener, next(_numbers)
        if self._listener:
            self._listener.started(self._number, [str(word) for word in command])

    def output(self, text: str) -> None:
        if self._listener:
            self._listener.printed(self._number, text)

    def note(self, text: str) -> None:
        """What envfit asked of it, or saw of it."""
        if self._listener:
            self._listener.noted(self._number, text)

    def ended(self, code: int | None) -> None:
        """None for one that envfit stopped, or gave up on."""
        self.note("stopped" if code is None else f"exit {code}")
