"""`run`: a command in an environment that envfit built."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envfit.errors import InputError
from envfit.installer import activation
from envfit.receipt import Receipt
from envfit.workspace import DEFAULT_PREFIX


class Launch(NamedTuple):
    """The arguments of `subprocess.run` or `os.execve`."""

    words: tuple[str, ...]
    variables: dict[str, str]


def prepare(command: Sequence[str], prefix: str | Path | None = None) -> Launch:
    """With no `prefix`, the nearest `.envfit` in or above the current folder."""
    if not command:
        raise InputError("Name a command.", hint="envfit run -- python train.py")
    if prefix is None:
        nearby = (folder / DEFAULT_PREFIX for folder in (Path.cwd(), *Path.cwd().parents))
        prefix = next(filter(Path.is_dir, nearby), DEFAULT_PREFIX)
    folder = Path(os.path.realpath(Path(prefix).expanduser()))
    receipt = Receipt.read(folder)
    if receipt is None:
        raise InputError(
            f"{folder} is not an environment that envfit built.",
            hint="Build one with 'envfit install', or name it with --prefix.",
        )
    if receipt.prefix != str(folder):
        raise InputError(
            f"{folder} was built as {receipt.prefix}, and an environment cannot be moved.",
            hint="Run 'envfit install' again for the new place.",
        )
    variables = activation.variables(receipt.startup, folder)
    program = shutil.which(command[0], path=variables["PATH"])
    if program is None:
        script = command[0].endswith(".py")
        raise InputError(
            f"There is no command {command[0]!r} in {folder} or on PATH.",
            hint=f"envfit run -- python {command[0]}" if script else "",
        )
    return Launch((program, *command[1:]), variables)


def run(command: Sequence[str], prefix: str | Path | None = None) -> int:
    """Run `command` as if the environment were activated, and give its exit code."""
    launch = prepare(command, prefix)
    return subprocess.run(launch.words, env=launch.variables, check=False).returncode
