"""The day that a project is from."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path

from packaging.version import Version

from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.model.project import Dated
from envfit.model.requirement import Place, Requirement
from envfit.solver.proven import data_day
from envfit.tracing import Trace

# A release is in use for months, and a project that is this young is current.
_SHORTLY = timedelta(days=183)
# Fewer pins than this may be old for reasons of their own.
_TELLING = 3
_PATIENCE = 10


def dated(
    root: Path, files: Sequence[str], lines: Sequence[Requirement], matrix: Matrix
) -> Dated | None:
    """Git tells when it was last attended to; pins tell when it was not brought up to date."""
    pins, floors = list[Dated](), list[Dated]()
    for line in lines:
        for operator, day in _days(line, matrix):
            (pins if operator in ("==", "~=") else floors).append(Dated(day, "pin", line))
    newest = max(pins, key=_day, default=None)
    by_pins = newest and newest._replace(day=newest.day + _SHORTLY)
    by_git = _last_change(root, files or ["*.py", "*.ipynb"])
    telling = len(pins) >= _TELLING or any(matrix.find_framework(p.line.name) for p in pins)
    found = min(
        filter(None, [by_git, by_pins if telling or not by_git else None]), key=_day, default=None
    )
    # Nothing that it asks for can have come out after it.
    if found and (floor := max([*pins, *floors], key=_day, default=None)) and floor.day > found.day:
        found = floor._replace(day=floor.day + _SHORTLY)
    return found if found and found.day + _SHORTLY < data_day(matrix) else None


def _day(one: Dated) -> date:
    return one.day


def _days(line: Requirement, matrix: Matrix) -> Iterator[tuple[str, date]]:
    """When the releases came out that a line pins, or starts from."""
    parts = [part for part in line.versions if part.operator in ("==", "~=", ">=")]
    known = known_names(matrix).days(line.name) if parts and not line.group else ()
    for part in parts:
        version = Version(part.version.removesuffix(".*"))
        if earlier := [day for release, day in known if Version(release.public) <= version]:
            yield part.operator, earlier[-1]


def _last_change(root: Path, paths: Sequence[str]) -> Dated | None:
    """By a person: a bot's update of one pin says nothing of the rest."""
    if not shutil.which("git"):
        return None
    # Unlike `git log`, this starts no program that a repository's settings name.
    command = ["git", "-C", str(root), "rev-list", "--max-count=50", "--format=%ad %an"]
    command += ["--date=short", "HEAD", "--", *paths]
    trace, variables = Trace(command), os.environ | {"GIT_NO_LAZY_FETCH": "1"}
    try:
        result = subprocess.run(
            command, capture_output=True, env=variables, timeout=_PATIENCE, check=False
        )
    except subprocess.TimeoutExpired:
        return None
    trace.ended(result.returncode)
    changes = result.stdout.decode(errors="replace").splitlines()[1::2]
    own = next((line for line in changes if "[bot]" not in line), None)
    where = Requirement(
        "", place=Place(", ".join(paths[:2]) if "*" not in paths[0] else "the code")
    )
    return Dated(date.fromisoformat(own[:10]), "git", where) if own else None
