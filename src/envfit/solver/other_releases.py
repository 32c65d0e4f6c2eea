"""Alternatives that change the release, or the framework that provides its API."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.matrices import Matrix
from envfit.matrices.tables.frameworks import ERA, Era
from envfit.model.plan import Alternative
from envfit.model.request import Request, Wanted
from envfit.model.versions import minor
from envfit.solver.candidates import Tier, releases
from envfit.solver.changes import Case, Solved
from envfit.solver.stacks import Stack


def era_of(wanted: Wanted, matrix: Matrix) -> Era | None:
    """The era that holds every release that was asked for."""
    eras = matrix.rows(ERA, wanted.name)
    return next((era for era in eras if wanted.versions.is_subset(era.versions)), None)


def with_framework(request: Request, old: Wanted, new: Wanted) -> Request:
    frameworks = tuple(new if wanted == old else wanted for wanted in request.frameworks)
    return replace(request, frameworks=frameworks)


def substitutes(case: Case) -> Iterator[tuple[Era, Request]]:
    """Requests that keep an era's API through another framework."""
    for wanted in case.request.frameworks:
        era = era_of(wanted, case.matrix)
        for name in era.substitutes if era else ():
            request = with_framework(case.request, wanted, Wanted(name, SpecifierSet()))
            if era:
                yield era, replace(request, python=None)


def nearest(case: Case, request: Request, kind: str = "nearest") -> Iterator[Alternative]:
    """For each framework, the last patch of the closest minor release with no known fault."""
    for wanted in request.frameworks:
        for line in lines_by_distance(wanted, case.matrix):
            moved = with_framework(request, wanted, _moved(wanted, f"=={line}.*"))
            solved = case.attempt(moved)
            if solved and is_sound(solved.stack):
                yield from case.offer(kind, _pinned(solved, request), _leaving(solved, case))
                break


def newest(case: Case, request: Request) -> Iterator[Alternative]:
    frameworks = tuple(_moved(wanted, "") for wanted in request.frameworks)
    if solved := case.attempt(replace(request, frameworks=frameworks)):
        # Beside a project, a bare name would keep the project's pins.
        solved = _pinned(solved, request) if request.project else solved
        yield from case.offer("newest", solved, _leaving(solved, case))


def _moved(wanted: Wanted, versions: str) -> Wanted:
    """A named CUDA build belongs to its release; the CPU build goes with any."""
    return Wanted(wanted.name, SpecifierSet(versions), "cpu" if wanted.variant == "cpu" else None)


def is_sound(stack: Stack) -> bool:
    warned = any(verdict.with_effect("warn") for verdict in stack.verdicts)
    return stack.tier == Tier.SOUND and not warned


def _pinned(solved: Solved, original: Request) -> Solved:
    """The same answer, with the release that moved named exactly."""
    frameworks = tuple(
        wanted if wanted in original.frameworks else _moved(wanted, f"=={version}")
        for wanted, version in zip(solved.request.frameworks, solved.stack.versions, strict=True)
    )
    return solved._replace(request=replace(solved.request, frameworks=frameworks))


def _leaving(solved: Solved, case: Case) -> str:
    """What it takes to leave the era that was asked for, if this answer does."""
    for wanted, version in zip(case.request.frameworks, solved.stack.versions, strict=True):
        era = era_of(wanted, case.matrix)
        if era and version not in era.versions:
            return era.leaving
    return ""


def lines_by_distance(
    wanted: Wanted, matrix: Matrix, line_of: Callable[[Version], str] = minor
) -> list[str]:
    """Minor releases, by how many lie between them and those asked for; the newer first."""
    known = list(releases(wanted.name, matrix))
    lines = list(dict.fromkeys(map(line_of, known)))
    asked = [version for version in known if version in wanted.versions]
    if not asked:
        asked = [next((v for v in known if v <= _bound(wanted)), known[-1])] if known else []
    places = {lines.index(line_of(version)) for version in asked}
    return sorted(lines, key=lambda line: min(abs(lines.index(line) - at) for at in places))


def _bound(wanted: Wanted) -> Version:
    """Where a range that holds no known release lies."""
    return max(Version(part.version.removesuffix(".*")) for part in wanted.versions)
