"""The builds of one framework that a request leaves open, best first."""

import itertools
from collections.abc import Iterator
from datetime import date
from enum import IntEnum
from functools import cache, partial

from packaging.version import Version

from envfit.fit import Host, Terms, Verdict, judge
from envfit.fit.platforms import built_for
from envfit.matrices import Matrix
from envfit.model.build import Build
from envfit.model.machine import Machine, Platform
from envfit.model.request import Request, Wanted


class Tier(IntEnum):
    """A build of a later tier is taken only when none of an earlier one fits."""

    SOUND = 0
    UNOFFICIAL = 1
    FAULTY = 2
    FAR_JIT = 3


def tier(verdict: Verdict) -> Tier:
    if verdict.across_majors:
        return Tier.FAR_JIT
    if verdict.avoided:
        return Tier.FAULTY
    return Tier.SOUND if verdict.build.official else Tier.UNOFFICIAL


def lacks_gpu(machine: Machine) -> bool:
    """A card with no working driver is not "no GPU"."""
    return not machine.gpus and machine.driver_state != "broken"


def terms_of(request: Request) -> Terms:
    terms = Terms(request.python, request.strict_driver, request.allow_jit)
    if not request.has_extras:
        return terms

    from envfit.solver.projects.clashes import objections

    return terms._replace(objections=partial(objections, request))


@cache
def newest_first(framework: str, platform: Platform, matrix: Matrix) -> tuple[Build, ...]:
    builds = (build for build in matrix.builds(framework) if built_for(build, platform))
    return tuple(sorted(builds, key=lambda build: build.version, reverse=True))


@cache
def releases(framework: str, matrix: Matrix) -> dict[Version, date]:
    """Every release, newest first, with its date, which a late patch does not move forward."""
    days = {build.version: build.released for build in matrix.builds(framework)}
    versions = sorted(days, reverse=True)
    return dict(zip(versions, itertools.accumulate((days[v] for v in versions), min), strict=True))


def builds_for(wanted: Wanted, request: Request, machine: Machine, matrix: Matrix) -> list[Build]:
    """Those of the right release, platform and kind, newest first."""

    def right_kind(build: Build) -> bool:
        if request.cpu:
            return not build.uses_gpu and wanted.variant in (None, build.variant)
        if wanted.variant:
            return build.variant == wanted.variant
        return build.cuda is None if lacks_gpu(machine) else build.uses_gpu

    builds = filter(right_kind, newest_first(wanted.name, machine.platform, matrix))
    return [build for build in builds if wanted.versions.contains(build.version, prereleases=True)]


def fitting(wanted: Wanted, request: Request, host: Host, matrix: Matrix) -> Iterator[Verdict]:
    """Best first. Lazy, since the first is usually all that is needed."""
    terms = terms_of(request)
    last_resorts = []
    builds = builds_for(wanted, request, host.machine, matrix)
    for _, release in itertools.groupby(builds, key=lambda build: build.version):
        verdicts = (judge(build, host, matrix, terms) for build in release)
        for verdict in sorted((v for v in verdicts if v.fits), key=_merit, reverse=True):
            if tier(verdict) == Tier.SOUND:
                yield verdict
            else:
                last_resorts.append(verdict)
    yield from sorted(last_resorts, key=tier)


def _merit(verdict: Verdict) -> tuple[bool, bool, bool, tuple[int, ...], str]:
    """The order within a release. Above the ceiling, the toolkit nearest to it is the safest."""
    build, inside = verdict.build, verdict.inside_ceiling
    cuda = tuple(n if inside else -n for n in build.cuda.release) if build.cuda else ()
    return verdict.compilers_know, inside, build.index is None, cuda, build.variant
