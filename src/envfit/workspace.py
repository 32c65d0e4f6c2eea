"""The one rule for which project, lock and environment a command means."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

CONFIG = "envfit.toml"
LOCK = "envfit.lock"
DEFAULT_PREFIX = ".envfit"
# The files that say what a project needs, in the order in which they are believed.
DEPENDENCY_FILES = (
    r"requirements[-_.](gpu|cuda)\.txt",
    r"requirements?\.txt",
    r"environment\.ya?ml",
    r"pyproject\.toml",
    r"setup\.cfg",
    r"setup\.py",
    r"pipfile",
    r"pixi\.toml",
)


def root() -> Path:
    """The nearest folder, here or above, with a file of envfit's; as a relative path.

    Failing that, inside a repository, the nearest with a dependency file. Else this folder.
    """
    folders = list(_upwards(Path.cwd()))
    found = next(filter(_is_envfits, folders), None)
    if found is None and os.path.lexists(folders[-1] / ".git"):
        found = next(filter(_has_dependencies, folders), None)
    return Path(os.path.relpath(found)) if found else Path()


def _upwards(here: Path) -> Iterator[Path]:
    """Up to a repository's top. A home folder, or one such as /tmp, speaks for none below it."""
    yield here
    for below, folder in zip((here, *here.parents), here.parents, strict=False):
        shared = folder.stat().st_mode & stat.S_ISVTX or folder == Path.home().resolve()
        if shared or (below / ".git").is_dir():
            return
        yield folder


def _is_envfits(folder: Path) -> bool:
    if any(os.path.lexists(folder / name) for name in (LOCK, CONFIG, DEFAULT_PREFIX)):
        return True
    pyproject = folder / "pyproject.toml"
    return os.access(pyproject, os.R_OK) and b"[tool.envfit" in pyproject.read_bytes()


def _has_dependencies(folder: Path) -> bool:
    pattern = re.compile("|".join(DEPENDENCY_FILES), re.IGNORECASE)
    return any(pattern.fullmatch(path.name) for path in folder.glob("*"))


def has_lock() -> bool:
    return os.path.lexists(root() / LOCK)


TEAM_FILES = (".toml", ".lock")
