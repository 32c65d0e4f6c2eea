"""What an offered `envfit install` needs in order to run where the user stands."""

import os

from envfit.workspace import LOCK, root

_NO_LOCK = "--no-lock"


def has_lock() -> bool:
    return os.path.lexists(root() / LOCK)


def runnable(command: str) -> str:
    """Beside a lock, `envfit install` follows its flags only when it is told to."""
    ignores_lock = command.startswith("envfit install -") and _NO_LOCK not in command.split()
    return f"{command} {_NO_LOCK}" if ignores_lock and has_lock() else command
