"""Which files of a folder say what a project needs."""

import re
from pathlib import Path

from envfit.workspace import DEPENDENCY_FILES

_FURTHER = r"(.*[-_])?requirements.*\.txt|(.*[-_])?(environment|env|conda)([-_.].*)?\.ya?ml"
_UNREAD = r"pipfile|(poetry|uv|pdm|pixi)\.lock"
PACKAGING = ("pyproject.toml", "setup.cfg", "setup.py")


def _matching(folder: Path, pattern: str) -> list[Path]:
    paths = (path for path in folder.iterdir() if re.fullmatch(pattern, path.name.lower()))
    return sorted(filter(Path.is_file, paths), key=lambda path: path.name.lower())


def main_files(folder: Path) -> list[Path]:
    return [path for pattern in DEPENDENCY_FILES for path in _matching(folder, pattern)]


def further_files(folder: Path) -> list[Path]:
    """Such as `requirements-dev.txt`: they add to the main files, or are meant instead of them."""
    main = main_files(folder)
    paths = [path for path in _matching(folder, _FURTHER) if path not in main]
    if (folder / "requirements").is_dir() and not any(path.suffix == ".txt" for path in main):
        paths += _matching(folder / "requirements", r".*\.txt")
    return paths


def unread_files(folder: Path) -> list[Path]:
    """Dependency files of kinds that envfit does not read."""
    return _matching(folder, _UNREAD)


def has_project(folder: Path) -> bool:
    return bool(main_files(folder) or further_files(folder))


def existing(path: Path) -> Path:
    """`path`, or its namesake in another letter case, which Windows and macOS would have found."""
    if path.exists() or not path.parent.is_dir():
        return path
    return next(iter(_matching(path.parent, re.escape(path.name.lower()))), path)
