"""`run`: a command in an environment that envfit built."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envfit import workspace
from envfit.environments import activation
from envfit.environments.nodes import for_this_node
from envfit.environments.receipt import Receipt
from envfit.errors import InputError
from envfit.installer.node import behind_the_lock, check_node
from envfit.matrices import load_matrix
from envfit.tracing import Trace
from envfit.workspace import DEFAULT_PREFIX, LOCK


class Launch(NamedTuple):
    """The arguments of `subprocess.run` or `os.execve`, and what to say first."""

    words: tuple[str, ...]
    variables: dict[str, str]
    warnings: tuple[str, ...] = ()


def prepare(command: Sequence[str], prefix: str | Path | None = None) -> Launch:
    """With no `prefix`, the workspace's environment for this node."""
    if not command:
        raise InputError("Name a command.", hint="envfit run -- python train.py")
    root = workspace.root()
    prefix = for_this_node(root) if prefix is None else prefix
    folder = Path(os.path.realpath(Path(prefix).expanduser()))
    receipt = Receipt.read(folder)
    if receipt is None:
        problem = "is not an environment that envfit built" if folder.exists() else "does not exist"
        raise InputError(
            f"{folder} {problem}.",
            hint="Build an environment with 'envfit install', or name one with --prefix.",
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
    warnings = list(check_node(receipt, load_matrix()))
    if (root / LOCK).exists() and _follows_the_lock(receipt, root):
        warnings += behind_the_lock(receipt, root / LOCK)
    return Launch((program, *command[1:]), variables, tuple(warnings))


def _follows_the_lock(receipt: Receipt, root: Path) -> bool:
    """One that was built elsewhere from flags is no concern of this workspace's lock."""
    return "lock" in receipt.asked or Path(receipt.prefix) == (root / DEFAULT_PREFIX).resolve()


def start(launch: Launch) -> int:
    trace = Trace(launch.words)
    code = subprocess.run(launch.words, env=launch.variables, check=False).returncode
    trace.ended(code)
    return code
