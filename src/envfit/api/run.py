"""`run`."""

from collections.abc import Sequence
from pathlib import Path

from envfit.installer.launch import prepare, start


def run(command: Sequence[str], prefix: str | Path | None = None) -> int:
    """Run `command` as if the environment were activated, and give its exit code."""
    return start(prepare(command, prefix))
