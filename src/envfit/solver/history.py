"""A framework's releases, in time."""

import itertools
from collections.abc import Callable
from datetime import date
from functools import cache

from packaging.version import Version

from envfit.matrices import Matrix
from envfit.matrices.tables.frameworks import ERA, Era
from envfit.model.platforms import Platform
from envfit.model.requirement import Requirement
from envfit.model.stack import Artifact
from envfit.model.versions import minor


@cache
def newest_first(framework: str, platform: Platform, matrix: Matrix) -> tuple[Artifact, ...]:
    builds = (build for build in matrix.builds(framework) if build.built_for(platform))
    return tuple(sorted(builds, key=lambda build: build.version, reverse=True))


@cache
def releases(framework: str, matrix: Matrix) -> dict[Version, date]:
    """Every release, newest first, with its date, which a late patch does not move forward."""
    days = {build.version: build.released for build in matrix.builds(framework)}
    versions = sorted(days, reverse=True)
    return dict(zip(versions, itertools.accumulate((days[v] for v in versions), min), strict=True))


def era_of(wanted: Requirement, matrix: Matrix) -> Era | None:
    """The era that holds every release that was asked for."""
    eras = matrix.rows(ERA, wanted.name)
    return next((era for era in eras if wanted.versions.is_subset(era.versions)), None)


def lines_by_distance(
    wanted: Requirement, matrix: Matrix, line_of: Callable[[Version], str] = minor
) -> list[str]:
    """Minor releases, by how many lie between them and those asked for; the newer first."""
    known = list(releases(wanted.name, matrix))
    lines = list(dict.fromkeys(map(line_of, known)))
    asked = [version for version in known if version in wanted.versions]
    if not asked:
        asked = [next((v for v in known if v <= _bound(wanted)), known[-1])] if known else []
    places = {lines.index(line_of(version)) for version in asked}
    return sorted(lines, key=lambda line: min(abs(lines.index(line) - at) for at in places))


def _bound(wanted: Requirement) -> Version:
    """Where a range that holds no known release lies."""
    return max(Version(part.version.removesuffix(".*")) for part in wanted.versions)
