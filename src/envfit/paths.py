"""Paths in the forms that Windows needs: long ones, and those on another drive."""

import os
import sys
from pathlib import Path

_LITERAL = "\\\\?\\"


def unlimited(path: Path) -> Path:
    """For calls, not for showing. By default Windows refuses a path of 260 characters.

    uv and rattler write longer ones, as TensorFlow's headers are in most environments.
    """
    if sys.platform == "win32":
        full = os.path.abspath(path)  # noqa: PTH100 - links are kept, and `..` is not
        if not full.startswith(_LITERAL):
            return Path(_LITERAL + (f"UNC{full[1:]}" if full.startswith("\\\\") else full))
    return path


def relative(path: Path, start: Path) -> str:
    """With forward slashes. It is absolute if the two are on different drives."""
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:
        return path.absolute().as_posix()
