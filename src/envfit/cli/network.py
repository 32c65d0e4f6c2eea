"""The flags and the progress display of the commands that download packages."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from envfit import tracing
from envfit.api.arguments import settings_of
from envfit.cli import output
from envfit.cli.options import F, Flags, mirror
from envfit.indexes.backend import Progress, Step
from envfit.indexes.settings import Settings
from envfit.matrices import Matrix

# A log gets a line for each such share of a step, and after so many seconds without one.
_LOGGED_PERCENT, _SILENCE = 25, 60.0


def flags(command: F) -> F:
    command = click.option(
        "--cache-dir", metavar="DIR", help="Keep all downloads here, uv's included."
    )(command)
    command = click.option("--offline", is_flag=True, help="Use only what is cached.")(command)
    command = click.option(
        "--without-index",
        "without_indexes",
        metavar="NAME",
        multiple=True,
        help="Ignore an extra index that the project or your settings name. Repeatable.",
    )(command)
    return mirror(command)


def take_settings(given: Flags, matrix: Matrix) -> Settings:
    """Remove these flags from a command's, and give the settings that they stand for."""
    mirrors, offline, cache, without = map(
        given.pop, ("mirrors", "offline", "cache_dir", "without_indexes")
    )
    return settings_of(mirrors, without, offline, cache, matrix)


def _print(step: Step) -> None:
    if step.warning:
        output.warn(step.text)
    elif step.percent is None:
        output.line(step.text, err=True)


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))


class _Display:
    """The latest step, and for how long it has run. Several threads report to it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._percent: int | None = None
        self._text = ""
        self._began = self._printed = time.monotonic()

    @property
    def status(self) -> str:
        done = "" if self._percent is None else f"{self._text}: {self._percent}%, "
        return f"{done}{_clock(time.monotonic() - self._began)} so far"

    def note(self, step: Step) -> None:
        """An indented step is a part of the one before it, whose clock runs on."""
        if not step.warning:
            self._text, self._percent = step.text, step.percent
            if step.percent is None and not step.text.startswith(" "):
                self._began = time.monotonic()

    def log(self, step: Step) -> None:
        with self._lock:
            before = (self._percent or 0) // _LOGGED_PERCENT
            self.note(step)
            if step.percent is None:
                _print(step)
            elif step.percent // _LOGGED_PERCENT > before:
                output.line(f"  {step.text}: {step.percent}%", err=True)
            else:
                return
            self._printed = time.monotonic()

    def break_silences(self, over: threading.Event) -> None:
        """A log that stands still for minutes reads as a hang, and CI may end the job."""
        while not over.wait(_SILENCE / 10):
            with self._lock:
                if time.monotonic() - self._printed >= _SILENCE:
                    output.line(f"  Still working ({self.status})", err=True)
                    self._printed = time.monotonic()


@contextmanager
def progress() -> Iterator[Progress]:
    """A line for each step on stderr, over a spinner and a clock if that is a terminal."""
    display = _Display()
    if tracing.is_on() or not sys.stderr.isatty():  # a spinner would garble commands' output
        over = threading.Event()
        threading.Thread(target=display.break_silences, args=(over,), daemon=True).start()
        try:
            yield display.log
        finally:
            over.set()
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner

    spinner = Spinner("dots")

    def frame() -> Spinner:
        spinner.update(text=display.status)
        return spinner

    with Live(
        console=Console(stderr=True), get_renderable=frame, transient=True, refresh_per_second=10
    ) as live:

        def show(step: Step) -> None:
            display.note(step)
            if step.percent is None:
                live.stop()
                _print(step)
                live.start()

        yield show
