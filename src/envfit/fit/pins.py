"""Holds a project's pins against a stack's artifacts, on one Python."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from operator import and_
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.fit import compiled
from envfit.matrices import Matrix, companions
from envfit.matrices.companions import followers
from envfit.matrices.compiled import conflicts
from envfit.matrices.names import known_names
from envfit.model.machine import Host
from envfit.model.platforms import applies
from envfit.model.reason import Reason
from envfit.model.requirement import TYPED, Requirement
from envfit.model.stack import Artifact, Fault, Pins
from envfit.model.versions import Pin, allows, specifier

_NONE = Reason("")


class Settled(NamedTuple):
    """An artifact, with what the host and a Python add to its requirements."""

    artifact: Artifact
    caps: Sequence[Pin]
    remedies: Sequence[Fault]
    host: Host


class Clash(NamedTuple):
    line: Requirement
    # What each allows of the line's package is its `needed`.
    limits: tuple[Reason, ...]

    @property
    def allowed(self) -> SpecifierSet:
        return reduce(and_, (limit.needed for limit in self.limits), SpecifierSet())

    @property
    def is_movable(self) -> bool:
        """Whether it is the project's line, and another version would do."""
        if any(limit.kind == "limit.conflict" and limit.found.patch for limit in self.limits):
            return self.line.place != TYPED
        return self.line.place != TYPED and _agree(*(limit.needed for limit in self.limits))

    @property
    def reason(self) -> Reason:
        line = self.line
        if why := next((one for one in self.limits if one.kind == "limit.compiled"), None):
            return why.because[0]
        alone = tuple(limit for limit in self.limits if not _agree(limit.needed, line.versions))
        if line.name == "python":
            reason = Reason("python.pin", "unsupported-python")
        else:
            reason = Reason("packages.pin", "dependency-conflict")
        return reason._replace(found=line, because=alone[:1] or self.limits)


def objections(
    pins: Pins, settled: Settled, python: Version, matrix: Matrix, *, relax: bool
) -> list[Reason]:
    cuda = settled.artifact.cuda
    if cuda and pins.cuda and cuda not in pins.cuda:
        return [Reason("packages.cuda", "library-mismatch", needed=pins.cuda)]
    found = clashes(pins, [settled], python, matrix)
    return [clash.reason for clash in found if not (relax and clash.is_movable)]


def clashes(
    pins: Pins, settled: Sequence[Settled], python: Version, matrix: Matrix
) -> Iterator[Clash]:
    builds = [one.artifact for one in settled]
    platform = builds[0].platform
    for line in pins.python:
        if not allows(line.versions, python):
            has_other = any(allows(line.versions, other) for other in builds[0].python)
            kind = "limit.other-pins" if has_other else "limit.pythons"
            yield Clash(line, (Reason(kind, "", builds[0], specifier(f"=={python}.*"), python),))
    for build in builds:
        for name, line in pins.artifacts:
            counts = name == build.name and applies(line.marker, platform, python)
            if counts and build.version not in line.versions:
                yield Clash(
                    line, (Reason("limit.release", "", build, specifier(f"=={build.version}")),)
                )
    limits = _limits(pins, settled, python, matrix) if pins.packages else {}
    for line in pins.packages:
        if line.url and limits.get(line.name, [_NONE])[-1].kind == "limit.compiled":
            yield Clash(line, (limits[line.name][-1],))
        elif not (line.url or line.conda) and applies(line.marker, platform, python):
            own = (*limits.get(line.name, ()), *_own_limits(line, builds, python, matrix))
            if own and not _agree(line.versions, *(limit.needed for limit in own)):
                yield Clash(line, own)


def unstated(
    pins: Pins, settled: Sequence[Settled], python: Version, matrix: Matrix
) -> Iterator[Pin]:
    """The limits that no metadata tells the resolver, on lines that leave room to break them."""
    limits = _limits(pins, settled, python, matrix) if pins.packages else {}
    for line in pins.packages:
        for limit in () if line.url or line.conda else limits.get(line.name, ()):
            narrows = not line.versions.is_subset(limit.needed)
            if limit.kind == "limit.conflict" and narrows and _agree(line.versions, limit.needed):
                yield Pin(line.name, str(limit.needed))


@lru_cache(maxsize=8192)
def _agree(*ranges: SpecifierSet) -> bool:
    return not reduce(and_, ranges).is_unsatisfiable()


def _limits(
    pins: Pins, settled: Sequence[Settled], python: Version, matrix: Matrix
) -> dict[str, list[Reason]]:
    """What the builds, their remedies and the code allow, by package."""
    limits: dict[str, list[Reason]] = {}

    def add(kind: str, pin: Pin, *because: Reason) -> None:
        limit = Reason(kind, needed=pin.specifier, found=pin, because=because)
        limits.setdefault(pin.name, []).append(limit)

    for build, caps, remedies, _ in settled:
        for pin in (*companions.needs(build, python, matrix), *build.requires, *caps):
            add("limit.needs", pin)
        for fault in remedies:
            for line in fault.pip:
                add("limit.remedy", Pin.parse(line), Reason("fault.known", found=fault))
    for pin in pins.code:
        add("limit.code", pin)
    for pin in pins.learnt:
        add("limit.learnt", pin)
    for one in settled:
        where = compiled.Beside(one.artifact, python, one.host, matrix)
        for name, limit in _known_limits(pins, where):
            limits.setdefault(name, []).append(limit)
    return limits


def _known_limits(pins: Pins, where: compiled.Beside) -> Iterator[tuple[str, Reason]]:
    """The known breaks, and the releases of compiled packages that can be had."""
    build, _, _, matrix = where
    for name in conflicts(build.name, matrix).keys() - known_names(matrix).compiled.keys():
        for row in compiled.conflicts(name, where):
            yield name, Reason("limit.conflict", needed=row.works, found=row)
    for name, first in followers(build, pins.day, matrix).items() if pins.day else ():
        yield name, Reason("limit.follows", "", build, specifier(f">={first}"), name)
    for line, nearest, why in compiled.picks(pins, where):
        if why:
            allowed = specifier(f"=={nearest.version}" if nearest else "<0")
            yield line.name, Reason("limit.compiled", needed=allowed, because=(why,))


def _own_limits(
    line: Requirement, builds: Sequence[Artifact], python: Version, matrix: Matrix
) -> Iterator[Reason]:
    """What is known of the package itself: its wheels, and the release that goes with a build."""
    package = known_names(matrix).packages.get(line.name)
    if package and package.wheels:
        # A Python newer than the data has no wheels of releases older than the last one's.
        versions = dict(package.wheels).get(python, package.wheels[-1][1])
        yield Reason("limit.wheels", needed=versions, found=(line.name, python))
    found = companions.followed(line, builds, matrix)
    if found is None or companions.on_platform(*found) is None:
        return
    if ranges := companions.matching(*found, python):
        best = next((r for r in ranges if _agree(r, line.versions)), ranges[0])
        yield Reason("limit.companion", needed=best, found=line.name)
    else:
        yield Reason("limit.no-companion", needed=specifier("<0"), found=line.name)
