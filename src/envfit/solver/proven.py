"""The versions at which the frameworks' own dependencies come."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import cache

from packaging.version import Version

from envfit.matrices import Matrix
from envfit.matrices.tables.frameworks import PYTHON, REFRESH
from envfit.matrices.tables.projects import PACKAGE
from envfit.model.plan import Plan, Proven
from envfit.model.stack import Artifact
from envfit.model.versions import Releases, package_of


def proven(plan: Plan, matrix: Matrix) -> Proven:
    """For a plan that holds no more than its frameworks and their remedies."""
    trials = [(build, trial_of(build, matrix)) for build in plan.builds]
    same_python = [trial for _, trial in trials if trial and trial.trial_python == plan.python]
    portable = _least([pair for trial in same_python for pair in trial.proven])
    found = Proven(versions(plan.builds, matrix), portable)
    if same_python == list(plan.builds):
        return found
    # A release that an overlay added may be younger than the data.
    day = max(data_day(matrix), *(build.released for build in plan.builds))
    exempt = {*current(matrix), *_own_packages(plan, matrix)}
    return found._replace(day=day, requirements=plan.pip, exempt=tuple(sorted(exempt)))


def versions(builds: Sequence[Artifact], matrix: Matrix) -> Releases:
    """Of the GPU libraries, only a trial of the very build says anything."""
    pairs: list[tuple[str, Version]] = []
    for build in builds:
        if trial := trial_of(build, matrix):
            pairs += trial.proven + (trial.proven_libraries if _is(trial, build) else ())
    return _least(pairs)


def trial_of(build: Artifact, matrix: Matrix) -> Artifact | None:
    """The tried build that speaks for this one: itself, else the nearest of its minor release."""
    kin = _tried(build.name, matrix).get(build.version.release[:2], ())
    return max(
        kin, key=lambda b: (_is(b, build), b.version == build.version, b.version), default=None
    )


def _is(trial: Artifact, build: Artifact) -> bool:
    """A lock's builds are the same ones, with fewer facts."""
    return all(getattr(trial, k) == getattr(build, k) for k in ("version", "variant", "platform"))


@cache
def _tried(framework: str, matrix: Matrix) -> dict[tuple[int, ...], list[Artifact]]:
    found: dict[tuple[int, ...], list[Artifact]] = {}
    for build in matrix.builds(framework):
        if build.proven:
            found.setdefault(build.version.release[:2], []).append(build)
    return found


def _least(pairs: Sequence[tuple[str, Version]]) -> Releases:
    return tuple(sorted(dict(sorted(pairs, reverse=True)).items()))


def _own_packages(plan: Plan, matrix: Matrix) -> Iterator[str]:
    """With all that comes from a framework's own index, which gives no upload dates."""
    for build in plan.builds:
        yield from map(package_of, build.pip[:1])
        yield from matrix.frameworks[build.name].packages
    for index in plan.indexes:
        yield from (page.split("/")[-2] for page in index.pages if page.endswith("/"))


@cache
def current(matrix: Matrix) -> tuple[str, ...]:
    """The packages that are never held back."""
    return tuple(row.name for row in matrix.rows(PACKAGE) if row.current)


def data_day(matrix: Matrix) -> date:
    """By the data and not by the clock, so that equal input gives an equal plan."""
    return max(
        [row.day for row in matrix.rows(REFRESH)] + [p.released for p in matrix.rows(PYTHON)]
    )
