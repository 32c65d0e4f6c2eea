"""What to install: the stack that a lock has for the machine, or the one that the solver finds."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from packaging.requirements import Requirement as Pep508
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit import workspace
from envfit.errors import InputError
from envfit.explain.solution import Solution, solved
from envfit.indexes import constraints
from envfit.indexes.records import Resolution
from envfit.indexes.settings import Settings
from envfit.matrices import Matrix
from envfit.model.machine import Json, Machine
from envfit.model.plan import Plan
from envfit.model.project import Project
from envfit.model.request import Request
from envfit.model.requirement import Requirement
from envfit.model.versions import package_of
from envfit.projects.request import read_indexes, request
from envfit.workspace import LOCK

if TYPE_CHECKING:
    from envfit.installer.place import Place
    from envfit.locks.pick import Picked

# The arguments that say what is wanted, which a lock has already settled.
_WHAT = (
    "python",
    "packages",
    "project",
    "relax",
    "as_of",
    "without",
    "toolchain",
    "extras",
    "groups",
    "no_self",
)


class Choice(NamedTuple):
    """What to install. A lock also gives its packages."""

    solution: Solution
    resolution: Resolution | None = None
    glibc: Version | None = None
    # None for a lock.
    request: Request | None = None
    machines: Sequence[Machine] = ()
    # Whether the CPU was asked for.
    cpu: bool = False
    # Of a lock's stack.
    place: "Place | None" = None
    removed: Sequence[str] = ()


def choose(
    frameworks: Sequence[str],
    machines: Sequence[Machine],
    settings: Settings,
    *,
    no_lock: bool,
    matrix: Matrix,
    explain: bool = False,
    **flags: Any,
) -> Choice:
    flagged = frameworks or any(flags.get(name) for name in _WHAT)
    folder, cpu = workspace.root(), bool(flags.get("cpu"))
    if not no_lock and os.path.lexists(folder / LOCK):
        if flagged:
            raise InputError(
                f"{LOCK} decides what is installed here, and these flags ask for something else.",
                hint="Remove the flags, or add --no-lock to ignore the lock.",
            )
        switches = {name: value for name, value in flags.items() if name not in _WHAT}
        given = read_indexes(switches.pop("indexes", ()))
        picked, place = _from_lock(folder, machines, matrix, switches)
        project = _locked_project(folder, matrix)
        # The project's own addresses may hold what a lock leaves out.
        own = project.indexes if project and picked.resolution.further else ()
        plan = replace(picked.plan, further=(*given, *own))
        solution = Solution((plan,), project=project)
        return Choice(solution, picked.resolution, machines=machines, cpu=picked.cpu, place=place)
    if not (no_lock or flagged):
        from envfit.locks.config import find_config

        if find_config(folder):
            raise InputError(
                f"This folder has a team's settings, but no {LOCK}.", hint="Run 'envfit lock'."
            )
    asked = request(frameworks, matrix=matrix, **flags)
    solution = solved(asked, machines, matrix, explain=explain)
    if solution.fits and (narrower := _constrained(asked, solution.plans[0], settings)):
        within = solved(narrower, machines, matrix)
        solution, asked = (within, narrower) if within.fits else (solution, asked)
    if solution.fits and len(solution.plans) > 1:
        raise InputError(
            f"These machines need {len(solution.plans)} different environments, and this command "
            "builds one.",
            hint="Name one machine, or run 'envfit lock' for them all.",
        )
    glibc = min((m.glibc for m in machines if m.glibc), default=None)
    return Choice(solution, None, glibc, asked, machines, cpu)


def _constrained(asked: Request, plan: Plan, settings: Settings) -> Request | None:
    """What to ask for instead, if pip's or uv's constraints rule out a release of the plan."""
    wanted = {one.name: one for one in asked.frameworks}
    moved = False
    for line in constraints.read(settings):
        for build in plan.builds:
            limit = Pep508(line) if package_of(line) == package_of(build.pip[0]) else None
            if limit and not limit.marker and build.version not in limit.specifier:
                own = wanted.get(build.name, Requirement(build.name, SpecifierSet()))
                wanted[own.name] = own._replace(versions=own.versions & limit.specifier)
                moved = True
    return replace(asked, frameworks=tuple(wanted.values())) if moved else None


def _locked_project(folder: Path, matrix: Matrix) -> Project | None:
    from envfit.locks.text import read_lock
    from envfit.projects.read import read_project

    inputs = read_lock(folder / LOCK).inputs
    return read_project(folder / inputs.project, matrix, inputs.parts) if inputs.project else None


def _from_lock(
    folder: Path, machines: Sequence[Machine], matrix: Matrix, switches: Json
) -> "tuple[Picked, Place]":
    from envfit.installer.place import place
    from envfit.locks.follow import from_lock, require_fresh
    from envfit.locks.text import read_lock

    require_fresh(lock := read_lock(folder / LOCK), folder, matrix)
    picked = from_lock(folder / LOCK, machines, matrix=matrix, **switches)
    return picked, place(folder, lock, picked, machines, matrix)
