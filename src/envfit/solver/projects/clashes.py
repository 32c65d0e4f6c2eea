"""Holds a project's pins against a build on one Python."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache, reduce
from operator import and_
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.fit import Verdict
from envfit.fit.platforms import allows, span
from envfit.fit.reason import Reason
from envfit.matrices import Matrix
from envfit.matrices.tables.frameworks import PYTHON
from envfit.matrices.tables.projects import NEEDS, Companion
from envfit.model.build import Build
from envfit.model.project import Dependency
from envfit.model.request import Request
from envfit.model.versions import Pin, canonical_name, package_of
from envfit.solver.projects import companions
from envfit.solver.projects.demands import FLAG, Demands, applies, demands_of, family
from envfit.solver.stacks import Stack

CUDA_HINT = "cuda"
_NOTHING = SpecifierSet("<0")


class Limit(NamedTuple):
    versions: SpecifierSet
    # A clause: "it needs numpy<2".
    why: str


class Clash(NamedTuple):
    line: Dependency
    limits: tuple[Limit, ...]

    @property
    def is_movable(self) -> bool:
        """Whether it is the project's line, and another version would do."""
        return self.line.place != FLAG and _agree(*(limit.versions for limit in self.limits))

    @property
    def reason(self) -> Reason:
        line = self.line
        alone = [limit for limit in self.limits if not _agree(limit.versions, line.versions)]
        why = " and ".join(dict.fromkeys(limit.why for limit in alone[:1] or self.limits))
        text = f"{line.place} has {line.written}, but {why}."
        if line.name == "python":
            return Reason("python", "unsupported-python", text)
        return Reason("packages", "dependency-conflict", text)


def objections(request: Request, verdict: Verdict, python: Version) -> list[Reason]:
    """A request's `Terms.objections`. Under `relax`, a pin that can move is none."""
    cuda, wanted = verdict.build.cuda, demands_of(request, verdict.matrix).cuda
    if CUDA_HINT in request.hints and cuda and wanted and cuda not in wanted:
        text = f"The project was written for CUDA {str(wanted).strip('=.*')}, which also fits."
        return [Reason("packages", "library-mismatch", text)]
    found = clashes([verdict], python, request)
    return [clash.reason for clash in found if not (request.relax and clash.is_movable)]


def clashes(verdicts: Sequence[Verdict], python: Version, request: Request) -> Iterator[Clash]:
    matrix, platform = verdicts[0].matrix, verdicts[0].build.platform
    demands = demands_of(request, matrix)
    if request.python is None:
        for line in demands.pythons:
            if not allows(line.versions, python):
                yield Clash(line, (_python_limit(line, verdicts[0].build, python),))
    flagged = {flag.name for _, flag in request.implied if flag and flag.versions}
    for verdict in verdicts:
        build = verdict.build
        # Lines with no marker are already in the range that was asked for.
        for line in (
            [] if build.framework in flagged else demands.frameworks.get(build.framework, [])
        ):
            counts = line.marker and not line.group and applies(line.marker, platform, python)
            if counts and build.version not in line.versions:
                why = f"this is {verdict.name}"
                yield Clash(line, (Limit(SpecifierSet(f"=={build.version}"), why),))
    limits = _limits(verdicts, python, request, demands)
    for name, lines in demands.packages.items():
        for line in lines:
            if not (line.url or line.conda) and applies(line.marker, platform, python):
                own = (*limits.get(name, ()), *_own_limits(line, verdicts, python, demands))
                if own and not _agree(line.versions, *(limit.versions for limit in own)):
                    yield Clash(line, own)


def without_clashing_flags(request: Request, stack: Stack) -> Request:
    """The request, with bare names for the `--with` packages that a stack rules out."""
    found = (clashes(stack.verdicts, python, request) for python in sorted(stack.pythons))
    names = min(({c.line.name for c in each if c.line.place == FLAG} for each in found), key=len)
    packages = (name if (name := package_of(text)) in names else text for text in request.packages)
    return replace(request, packages=tuple(packages))


def costs(stack: Stack, request: Request) -> dict[Version, tuple[int, int]]:
    """For each Python, how many pins would move, and how far it is from one that they allow."""
    demands, found = demands_of(request, stack.verdicts[0].matrix), {}
    for python in stack.pythons:
        lines = [clash.line for clash in clashes(stack.verdicts, python, request)]
        gaps = (_python_gap(line, python, stack, demands) for line in lines)
        found[python] = len(lines), max(gaps, default=0)
    return found


def _python_gap(line: Dependency, python: Version, stack: Stack, demands: Demands) -> int:
    """In minor releases, from the nearest Python that the line is at home on."""
    rows = stack.verdicts[0].matrix.rows(PYTHON)
    package = demands.names.packages.get(line.name)
    if line.name == "python":
        homes = [row.version for row in rows if allows(line.versions, row.version)]
    else:
        wheels = package.wheels if package else ()
        homes = [home for home, versions in wheels if _agree(versions, line.versions)]
    return min((abs(home.minor - python.minor) for home in homes), default=0)


@lru_cache(maxsize=8192)
def _agree(*ranges: SpecifierSet) -> bool:
    return not reduce(and_, ranges).is_unsatisfiable()


def _python_limit(line: Dependency, build: Build, python: Version) -> Limit:
    if any(allows(line.versions, other) for other in build.python):
        why = f"the other pins need Python {python}"
    else:
        why = f"it has wheels for Python {span(build.python)}"
    return Limit(SpecifierSet(f"=={python}.*"), why)


def _limits(
    verdicts: Sequence[Verdict], python: Version, request: Request, demands: Demands
) -> dict[str, list[Limit]]:
    """What the builds, their remedies and the code allow, by package."""
    limits: dict[str, list[Limit]] = {}
    for verdict in verdicts:
        build, caps = verdict.build, [choice.cap for choice in verdict.libraries if choice.cap]
        for pin in (*needs(build, python, verdict.matrix), *build.requires, *caps):
            limits.setdefault(pin.name, []).append(Limit(pin.specifier, f"it needs {pin}"))
        for fault in verdict.with_effect("remedy"):
            for pin in map(Pin.parse, fault.pip if python in fault.python else ()):
                why = f"it needs {pin}. {fault.summary.removesuffix('.')}"
                limits.setdefault(pin.name, []).append(Limit(pin.specifier, why))
    for api in demands.uses:
        if api.id in request.hints:
            why = f"the code needs {api.package}{api.versions}"
            limits.setdefault(api.package, []).append(Limit(api.versions, why))
    return limits


def _own_limits(
    line: Dependency, verdicts: Sequence[Verdict], python: Version, demands: Demands
) -> Iterator[Limit]:
    """What is known of the package itself: its wheels, and the release that goes with a build."""
    package = demands.names.packages.get(line.name)
    if package and package.wheels:
        # A Python newer than the data has no wheels of releases older than the last one's.
        versions = dict(package.wheels).get(python, package.wheels[-1][1])
        yield Limit(versions, f"Python {python} has wheels only of {line.name}{versions}")
    if found := followed(line, verdicts, demands):
        companion, build = found
        ranges = companions.matching(companion, build, python)
        if companions.on_platform(companion, build) is None:
            return
        if not ranges:
            yield Limit(_NOTHING, f"no release of {line.name} goes with it")
        else:
            best = next((r for r in ranges if _agree(r, line.versions)), ranges[0])
            yield Limit(best, f"it goes with {line.name}{best}")


def followed(
    line: Dependency, verdicts: Sequence[Verdict], demands: Demands
) -> tuple[Companion, Build] | None:
    """The companion that a line names, and the build that it must follow."""
    companion = None if line.url or line.conda else demands.names.companions.get(line.name)
    for verdict in verdicts:
        if companion and family(verdict.build.framework, verdict.matrix) == companion.framework:
            return companion, verdict.build
    return None


def needs(build: Build, python: Version, matrix: Matrix) -> list[Pin]:
    """What a build's own wheel requires on one Python."""
    lines = _needs(build.framework, matrix).get(build.version, ())
    return [pin for pin, marker in map(_parsed, lines) if applies(marker, build.platform, python)]


@cache
def _needs(framework: str, matrix: Matrix) -> dict[Version, tuple[str, ...]]:
    return {row.version: row.requires for row in matrix.rows(NEEDS, framework)}


@cache
def _parsed(text: str) -> tuple[Pin, str]:
    requirement = Requirement(text)
    pin = Pin(canonical_name(requirement.name), str(requirement.specifier))
    return pin, str(requirement.marker or "")
