"""Which release of a companion goes with a build, and where it comes from."""

import re

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.matrices.tables.projects import Companion, Elsewhere
from envfit.model.build import Build
from envfit.model.machine import wheel_platform
from envfit.model.project import Dependency


def on_platform(companion: Companion, build: Build) -> SpecifierSet | None:
    """Its releases that have wheels for the build's platform; None if it has none at all."""
    if not companion.platforms:
        return SpecifierSet()
    return dict(companion.platforms).get(wheel_platform(build.platform))


def matching(
    companion: Companion, build: Build, python: Version | None = None
) -> list[SpecifierSet]:
    """The ranges of it that go with a build and have wheels for it, the best first."""
    available = on_platform(companion, build) or SpecifierSet()
    barred = dict(companion.not_with).get(build.framework)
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
    companion: Companion, line: Dependency, build: Build, python: Version
) -> tuple[str, list[str]]:
    """The row's text that installs `line`, and the pages of the build's index that it needs."""
    if not build.index:
        return str(line), []
    if found := _exception(companion, line.versions, build, python):
        return _written(found.pip, line), list(found.pages)
    if not (companion.built and line.versions.is_subset(companion.built)):
        return str(line), []
    own = re.compile(rf"\b{re.escape(build.framework)}\b")
    pages = [own.sub(companion.name, page) for page in build.pages if own.search(page)]
    if not companion.labelled:
        # Installers take a labelled wheel over PyPI's plain one of the same release.
        return str(line), pages if build.uses_gpu else []
    return _written(own.sub(companion.name, build.pip[0]), line), pages


def may_be_another_variant(companion: Companion, line: Dependency, build: Build) -> bool:
    """PyPI's wheel is built for PyPI's build of one release, and no label tells it from others."""
    if companion.labelled or not build.uses_gpu:
        return False
    has_variants = companion.built and line.versions.is_subset(companion.built)
    ranges = served(companion, line.versions)
    for_many = any(part.operator != "==" for each in ranges for part in each)
    return bool(build.index or (has_variants and for_many))


def _written(text: str, line: Dependency) -> str:
    """A row's text, with the line's release and extras."""
    named = str(line._replace(versions=SpecifierSet()))
    version = str(line.versions).removeprefix("==")
    return text.replace(line.name, named, 1).replace("{version}", version)


def _exception(
    companion: Companion, versions: SpecifierSet, build: Build, python: Version | None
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
