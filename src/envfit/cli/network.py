"""The flags and the progress display of the commands that download packages."""

import sys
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

_QUIET_STEP = 25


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


@contextmanager
def progress() -> Iterator[Progress]:
    """A line for each step on stderr, over a spinner if that is a terminal."""
    if tracing.is_on() or not sys.stderr.isatty():  # a spinner would garble commands' output
        shown = 0

        def log(step: Step) -> None:
            nonlocal shown
            _print(step)
            quarter = (step.percent or 0) // _QUIET_STEP
            if quarter > shown:
                output.line(f"  {step.text}: {step.percent}%", err=True)
            shown = quarter

        yield log
        return
    from rich.console import Console

    with Console(stderr=True).status("") as spinner:

        def show(step: Step) -> None:
            if step.percent is None:
                spinner.stop()
                _print(step)
                spinner.start()
            spinner.update("" if step.percent is None else f"{step.text}: {step.percent}%")

        yield show
