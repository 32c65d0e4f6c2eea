"""Which files of a folder say what a project needs."""

import re
from pathlib import Path

from envfit.projects.files.locks import is_lock
from envfit.workspace import DEPENDENCY_FILES

_FURTHER = r"(.*[-_])?requirements.*\.txt|(.*[-_])?(environment|env|conda)([-_.].*)?\.ya?ml"
_UNREAD = r"pdm\.lock"
_GUIDES = (r"install(ation)?(\.(md|rst|txt))?", r"readme(\.(md|rst|txt))?")
PACKAGING = ("pyproject.toml", "setup.cfg", "setup.py")


def _matching(folder: Path, pattern: str) -> list[Path]:
    paths = (path for path in folder.iterdir() if re.fullmatch(pattern, path.name.lower()))
    return sorted(filter(Path.is_file, paths), key=lambda path: path.name.lower())


def main_files(folder: Path) -> list[Path]:
    return [path for pattern in DEPENDENCY_FILES for path in _matching(folder, pattern)]


def further_files(folder: Path) -> list[Path]:
    """Such as `requirements-dev.txt`: they add to the main files, or are meant instead of them."""
    main = main_files(folder)
    paths = [p for p in _matching(folder, _FURTHER) if p not in main and not is_lock(p.name)]
    if (folder / "requirements").is_dir() and not any(path.suffix == ".txt" for path in main):
        paths += _matching(folder / "requirements", r".*\.txt")
    return paths


def lock_files(folder: Path) -> list[Path]:
    return [path for path in _matching(folder, r".*lock.*") if is_lock(path.name)]


def dockerfiles(folder: Path) -> list[Path]:
    """The plainest name first."""
    places = (place for place in (folder, folder / "docker") if place.is_dir())
    paths = [
        path
        for place in places
        for path in _matching(place, r"dockerfile([._-].*)?|.*\.dockerfile")
    ]
    return sorted(paths, key=lambda path: (len(path.parts), len(path.name)))


def guides(folder: Path) -> list[Path]:
    docs = _matching(folder / "docs", _GUIDES[0]) if (folder / "docs").is_dir() else []
    return [*_matching(folder, _GUIDES[0]), *_matching(folder, _GUIDES[1]), *docs]


def unread_files(folder: Path) -> list[Path]:
    """Dependency files of kinds that envfit does not read."""
    return _matching(folder, _UNREAD)


def has_project(folder: Path) -> bool:
    """A repository with no dependency file is one too, if it has code."""
    is_repository = (folder / ".git").exists() and any(
        [*folder.glob("*.py"), *folder.glob("*/*.py")]
    )
    return bool(main_files(folder) or further_files(folder) or lock_files(folder) or is_repository)


def existing(path: Path) -> Path:
    """`path`, or its namesake in another letter case, which Windows and macOS would have found."""
    if path.exists() or not path.parent.is_dir():
        return path
    return next(iter(_matching(path.parent, re.escape(path.name.lower()))), path)
