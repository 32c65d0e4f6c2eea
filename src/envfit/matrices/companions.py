"""What goes with a build: its own requirements, and the releases of its companions."""

import re
from collections.abc import Iterable
from datetime import date, timedelta
from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.matrices.tables.projects import NEEDS, Companion, Elsewhere
from envfit.model.platforms import applies, wheel_platform
from envfit.model.requirement import Requirement
from envfit.model.stack import Artifact
from envfit.model.versions import Pin, canonical_name

# A framework that came out this long after a project is not the one that it was written for.
_SEASON = timedelta(days=183)
CATCHING_UP = timedelta(days=30)


def on_platform(companion: Companion, build: Artifact) -> SpecifierSet | None:
    """Its releases that have wheels for the build's platform; None if it has none at all."""
    if not companion.platforms:
        return SpecifierSet()
    return dict(companion.platforms).get(wheel_platform(build.platform))


def matching(
    companion: Companion, build: Artifact, python: Version | None = None
) -> list[SpecifierSet]:
    """The ranges of it that go with a build and have wheels for it, the best first."""
    available = on_platform(companion, build) or SpecifierSet()
    barred = dict(companion.not_with).get(build.name)
    return [
        own
        for own, framework in reversed(companion.pairs)
        if build.version in framework and not own.is_disjoint(available)
        if not (barred and own.is_subset(barred))
        if not ((found := _exception(companion, own, build, python)) and found.absent)
    ]


def served(companion: Companion, versions: SpecifierSet) -> list[SpecifierSet]:
    """The framework's ranges that some of these releases of it go with."""
    return [framework for own, framework in companion.pairs if not own.is_disjoint(versions)]


def requirement(
    companion: Companion, line: Requirement, build: Artifact, python: Version
) -> tuple[str, list[str]]:
    """The row's text that installs `line`, and the pages of the build's index that it needs."""
    if not build.index:
        return str(line), []
    if found := _exception(companion, line.versions, build, python):
        return _written(found.pip, line), list(found.pages)
    if not (companion.built and line.versions.is_subset(companion.built)):
        return str(line), []
    own = re.compile(rf"\b{re.escape(build.name)}\b")
    pages = [own.sub(companion.name, page) for page in build.pages if own.search(page)]
    if not companion.labelled:
        # Installers take a labelled wheel over PyPI's plain one of the same release.
        return str(line), pages if build.uses_gpu else []
    return _written(own.sub(companion.name, build.pip[0]), line), pages


def may_be_another_variant(companion: Companion, line: Requirement, build: Artifact) -> bool:
    """PyPI's wheel is built for PyPI's build of one release, and no label tells it from others."""
    if companion.labelled or not build.uses_gpu:
        return False
    has_variants = companion.built and line.versions.is_subset(companion.built)
    ranges = served(companion, line.versions)
    for_many = any(part.operator != "==" for each in ranges for part in each)
    return bool(build.index or (has_variants and for_many))


def _written(text: str, line: Requirement) -> str:
    """A row's text, with the line's release and extras."""
    named = str(line._replace(versions=SpecifierSet()))
    version = str(line.versions).removeprefix("==")
    return text.replace(line.name, named, 1).replace("{version}", version)


def _exception(
    companion: Companion, versions: SpecifierSet, build: Artifact, python: Version | None
) -> Elsewhere | None:
    platform = wheel_platform(build.platform)
    found = (
        one
        for one in reversed(companion.exceptions)
        if platform in (one.platforms or [platform])
        and build.variant in (one.variants or [build.variant])
        and (python in one.python if python else not one.python)
        and versions.is_subset(one.versions)
    )
    return next(found, None)


def needs(build: Artifact, python: Version, matrix: Matrix) -> list[Pin]:
    """What a build's own wheel requires on one Python."""
    lines = _needs(build.name, matrix).get(build.version, ())
    return [pin for pin, marker in map(_parsed, lines) if applies(marker, build.platform, python)]


@cache
def _needs(framework: str, matrix: Matrix) -> dict[Version, tuple[str, ...]]:
    return {row.version: row.requires for row in matrix.rows(NEEDS, framework)}


@cache
def _parsed(text: str) -> tuple[Pin, str]:
    from packaging.requirements import Requirement as Pep508

    requirement = Pep508(text)
    pin = Pin(canonical_name(requirement.name), str(requirement.specifier))
    return pin, str(requirement.marker or "")


def followed(
    line: Requirement, builds: Iterable[Artifact], matrix: Matrix
) -> tuple[Companion, Artifact] | None:
    """The companion that a line names, and the build that it must follow."""
    companion = None if line.url or line.conda else known_names(matrix).companions.get(line.name)
    for build in builds:
        if companion and matrix.family(build.name) == companion.framework:
            return companion, build
    return None


def followers(build: Artifact, day: date, matrix: Matrix) -> dict[str, Version]:
    """The least release of each package that keeps step with a build that is late for a project."""
    late = build.released > day + _SEASON
    return _last_by(build.name, build.released + CATCHING_UP, matrix) if late else {}


@cache
def _last_by(framework: str, day: date, matrix: Matrix) -> dict[str, Version]:
    names = known_names(matrix)
    own = (name for name, package in names.packages.items() if package.follows == framework)
    lasts = {name: [release for release, out in names.days(name) if out <= day] for name in own}
    return {name: releases[-1] for name, releases in lasts.items() if releases}
