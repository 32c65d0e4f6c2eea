"""The builds that a request leaves open, best first; and the best that can share an environment."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from enum import IntEnum
from functools import lru_cache, reduce
from operator import and_
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.fit import RULES, Fit, Options, Part, check, insists
from envfit.matrices import Matrix
from envfit.matrices.compiled import compiles, has_toolchain
from envfit.model.machine import Host, Vendor
from envfit.model.platforms import Platform
from envfit.model.request import Request
from envfit.model.requirement import Requirement
from envfit.model.stack import VENDOR_RUNTIMES, Artifact, Stack
from envfit.model.versions import numbers_in, specifier
from envfit.solver.demands import pins_of
from envfit.solver.history import newest_first, releases

# The most that serving an old card, or sparing a build, may cost, in days of releases.
YEAR = 365


class Tier(IntEnum):
    """A build of a later tier is taken only when none of an earlier one fits."""

    SOUND = 0
    REPACKAGED = 1
    UNOFFICIAL = 2
    MAKESHIFT = 3
    FAULTY = 4
    FAR_JIT = 5


def tier(*parts: Part) -> Tier:
    """The worst of theirs."""
    if any(part.across_majors for part in parts):
        return Tier.FAR_JIT
    if any(part.avoided for part in parts):
        return Tier.FAULTY
    if any(part.is_makeshift for part in parts):
        return Tier.MAKESHIFT
    if not all(part.artifact.official for part in parts):
        return Tier.UNOFFICIAL
    return Tier.REPACKAGED if any(part.artifact.packager for part in parts) else Tier.SOUND


def is_sound(fit: Fit) -> bool:
    warns = any(part.with_effect("warn") for part in fit.parts)
    return tier(*fit.parts) <= Tier.REPACKAGED and not warns


def options_of(request: Request) -> Options:
    return Options(request.strict_driver, request.allow_jit, request.relax, request.names_gpu)


def checked(build: Artifact, request: Request, host: Host, matrix: Matrix) -> Part:
    """One build, as a stack by itself."""
    pythons = [line.versions for line in request.learnt if line.name == "python"]
    python = reduce(and_, pythons, request.python or SpecifierSet()) if pythons else request.python
    stack = Stack((build,), python, pins_of(request, matrix))
    return check(stack, host, matrix, options_of(request)).parts[0]


def builds_for(
    wanted: Requirement, request: Request, host: Host, matrix: Matrix
) -> tuple[Artifact, ...]:
    """Those of the right release, platform and kind, newest first."""
    machine = host.machine
    has_gpu = bool(host.cards) or machine.driver_state == "broken"
    if has_gpu and not (insists(host) or request.require_gpu):
        has_gpu = has_build(wanted.name, host, matrix)
    return _builds(wanted, machine.platform, request.cpu, host.vendor if has_gpu else None, matrix)


@lru_cache(maxsize=1024)
def _builds(
    wanted: Requirement, platform: Platform, cpu: bool, vendor: Vendor | None, matrix: Matrix
) -> tuple[Artifact, ...]:
    def right_kind(build: Artifact) -> bool:
        if cpu:
            return not build.uses_gpu and wanted.variant in ("", build.variant)
        if wanted.variant:
            return build.variant == wanted.variant
        return VENDOR_RUNTIMES.get(build.runtime, vendor) == vendor and build.uses_gpu >= bool(
            vendor
        )

    builds = filter(right_kind, newest_first(wanted.name, platform, matrix))
    return tuple(b for b in builds if wanted.versions.contains(b.version, prereleases=True))


@lru_cache(maxsize=1024)
def has_build(framework: str, host: Host, matrix: Matrix) -> bool:
    """Whether any release of it has kernels for one of the host's cards."""
    builds = _builds(Requirement(framework), host.machine.platform, False, host.vendor, matrix)
    alone, asked = [host.serving([card]) for card in host.kinds], Options(any_gpu=True)
    fits = (check(Stack((build,)), one, matrix, asked) for build in builds for one in alone)
    return any(fit.support != ["none"] for fit in fits)


def fitting(wanted: Requirement, request: Request, host: Host, matrix: Matrix) -> Iterator[Part]:
    """Best first. Lazy, since the first is usually all that is needed."""
    last_resorts = []
    builds = builds_for(wanted, request, host, matrix)
    for _, release in itertools.groupby(builds, key=lambda build: build.version):
        parts = (checked(build, request, host, matrix) for build in release)
        for part in sorted((part for part in parts if part.fits), key=_merit, reverse=True):
            if tier(part) == Tier.SOUND:
                yield part
            else:
                last_resorts.append(part)
    yield from sorted(last_resorts, key=tier)


class Effort(NamedTuple):
    """How many packages must be compiled, and for how many of them envfit has no toolchain."""

    unequipped: int = 0
    builds: int = 0


def effort(parts: Sequence[Part], python: Version | None = None) -> Effort:
    """On one Python, or on the best of theirs."""
    pins, matrix = parts[0].stack.pins, parts[0].matrix
    if not (pins.packages or pins.nvcc):
        return Effort()
    if python is None:
        return min(effort(parts, one) for one in Fit(tuple(parts)).pythons)
    built = [one for part in parts for one in part.compiled(python) if compiles(one, matrix)]
    needy = [*built, *(part.artifact for part in parts if pins.nvcc and part.artifact.cuda)]
    return Effort(sum(not has_toolchain(b.cuda, b.platform, matrix) for b in needy), len(built))


def _merit(part: Part) -> tuple[object, ...]:
    """The order within a release. Above the ceiling, the toolkit nearest to it is the safest."""
    build, inside = part.artifact, part.inside_ceiling
    cuda = tuple(n if inside else -n for n in build.cuda.release) if build.cuda else ()
    cuda = cuda or numbers_in(build.variant)
    ease = [-count for count in effort([part])]
    return part.compilers_know, ease, inside, build.index is None, cuda, build.variant


def closest(wanted: Requirement, request: Request, host: Host, matrix: Matrix) -> Part:
    """Of builds that all fail, the one that comes nearest to running."""

    def distance(part: Part) -> tuple[int, bool, tuple[int, ...]]:
        needed = max((r.driver.numbers for r in part.reasons if r.driver), default=())
        hardest = part.reasons[0]
        # For a GPU that is too new, the telling build is the one on the newest toolkit.
        if hardest.cause == "gpu-too-new" and part.artifact.cuda:
            needed = tuple(-number for number in part.artifact.cuda.release)
        severity = len(RULES) if hardest.kind == "kernels.vendor" else RULES.index(hardest.rule)
        return severity, not part.artifact.official, needed

    builds = builds_for(wanted, request, host, matrix)
    newest = sorted(builds, key=lambda build: (build.version, build.index is None), reverse=True)
    return min((checked(build, request, host, matrix) for build in newest), key=distance)


def days_behind(fit: Fit, other: Fit) -> int:
    """How much older its releases are than the other's, at most."""
    pairs = zip(fit.parts, other.parts, strict=True)
    return max((_day(theirs) - _day(ours)).days for ours, theirs in pairs)


def is_newer(fit: Fit, other: Fit) -> bool:
    pairs = list(zip(fit.versions, other.versions, strict=True))
    return any(a > b for a, b in pairs) and all(a >= b for a, b in pairs)


def _day(part: Part) -> date:
    """A lock may hold a release that these matrices lack."""
    build = part.artifact
    return releases(build.name, part.matrix).get(build.version, build.released)


def best_stack(request: Request, host: Host, matrix: Matrix) -> Fit | None:
    """The newest stack; or one that compiles less, at most a year older.

    Where envfit has no toolchain for the newest, age is no objection.
    """
    best = newest = newest_stack(request, host, matrix)
    older = newest
    while newest and best and older and effort(best.parts) > Effort():
        below = _before(older, request)
        older = newest_stack(below, host, matrix) if below != request else None
        if not older or tier(*older.parts) > tier(*newest.parts):
            break
        if days_behind(older, newest) > YEAR and not effort(best.parts).unequipped:
            break
        if effort(older.parts) < effort(best.parts) and older.compilers_know >= best.compilers_know:
            best = older
    return best


def _before(fit: Fit, request: Request) -> Request:
    """The request, below this release of the framework that something is compiled against."""
    python = min(fit.pythons)
    frameworks = (
        wanted._replace(versions=wanted.versions & specifier(f"<{part.artifact.version.public}"))
        if part.compiled(python)
        else wanted
        for wanted, part in zip(request.frameworks, fit.parts, strict=True)
    )
    return replace(request, frameworks=tuple(frameworks))


def newest_stack(request: Request, host: Host, matrix: Matrix) -> Fit | None:
    """The stack of the best tier whose releases are, together, the least behind."""
    if len(request.frameworks) == 1:
        only = next(fitting(request.frameworks[0], request, host, matrix), None)
        return Fit((only,)) if only else None
    rest = replace(request, frameworks=())
    return best_combination([_all_fitting(w, rest, host, matrix) for w in request.frameworks])


@lru_cache(maxsize=128)
def _all_fitting(wanted: Requirement, request: Request, host: Host, matrix: Matrix) -> list[Part]:
    """A search for alternatives moves one framework at a time, and asks again about the others."""
    return list(fitting(wanted, request, host, matrix))


def best_combination(options: Sequence[Sequence[Part]]) -> Fit | None:
    """Branch and bound over each framework's builds, which come best first."""
    best: tuple[Part, ...] = ()

    def cost(parts: Sequence[Part]) -> tuple[int, int]:
        return sum(map(tier, parts)), -sum(_day(part).toordinal() for part in parts)

    def extend(chosen: tuple[Part, ...], rest: Sequence[Sequence[Part]]) -> None:
        nonlocal best
        if not rest:
            best = chosen
            return
        for part in rest[0]:
            if best and cost([*chosen, part, *(o[0] for o in rest[1:])]) >= cost(best):
                return
            left = [[o for o in others if not Fit((part, o)).conflicts] for others in rest[1:]]
            parts = (*chosen, part)
            if not (all(left) and Fit(parts).pythons):
                continue
            if not best or cost([*parts, *(others[0] for others in left)]) < cost(best):
                extend(parts, left)

    if all(options):
        extend((), options)
    return Fit(best) if best else None
