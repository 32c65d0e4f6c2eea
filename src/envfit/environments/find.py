"""Finds a Python environment, envfit's or not, and its interpreter."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from envfit.errors import InputError
from envfit.workspace import root

# Unix, a Windows conda environment, a Windows venv.
_INTERPRETERS = ("bin/python", "bin/python3", "python.exe", "Scripts/python.exe")


class Environment(NamedTuple):
    """Absolute paths. Links are kept: a venv's Python is that venv only under its own name."""

    prefix: Path
    python: Path


def find_environment(prefix: str | Path | None = None) -> Environment:
    """The environment at `prefix`, which may also name its interpreter.

    With no `prefix`: the activated venv or conda environment (conda's base doesn't count), then
    the workspace's `.envfit`, then the Python on PATH.
    """
    if prefix is not None:
        return _at(Path(prefix).expanduser().absolute())
    conda = os.environ.get("CONDA_PREFIX") if os.environ.get("CONDA_DEFAULT_ENV") != "base" else ""
    if active := [name for name in (os.environ.get("VIRTUAL_ENV"), conda) if name]:
        # Both are set when one was activated from the other; the later one leads PATH.
        on_path = Path(shutil.which("python") or "")
        return find_environment(next((p for p in active if on_path.is_relative_to(p)), active[0]))
    from envfit.environments.nodes import for_this_node

    if (own := for_this_node(root())).is_dir():
        return find_environment(os.path.abspath(own))  # noqa: PTH100 - links are kept
    if python := shutil.which("python") or shutil.which("python3"):
        return find_environment(python)
    raise InputError("No Python environment is active.", hint="Name one with --prefix DIR.")


def _at(path: Path) -> Environment:
    if path.is_file() and path.name.lower().startswith("python"):
        folder = path.parent
        return Environment(folder.parent if folder.name in ("bin", "Scripts") else folder, path)
    for name in _INTERPRETERS:
        if (path / name).is_file():
            return Environment(path, path / name)
    problem = "is not a Python environment" if path.exists() else "does not exist"
    raise InputError(
        f"{path} {problem}.",
        hint="Give --prefix the folder that contains bin/python, or python.exe on Windows.",
    )
