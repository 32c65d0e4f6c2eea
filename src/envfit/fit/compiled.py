"""Which release of a compiled package goes beside a build on a host, and in which form."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from operator import and_
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.fit import drivers, kernels
from envfit.matrices import Matrix
from envfit.matrices import compiled as rows
from envfit.matrices.compiled import Candidate
from envfit.matrices.tables.compiled import Compiled, Conflict
from envfit.model.machine import Host
from envfit.model.platforms import applies
from envfit.model.reason import Reason
from envfit.model.requirement import Requirement
from envfit.model.stack import UNVERSIONED, Artifact, Pins
from envfit.model.versions import Target, version

# From the reason that leaves a package nearest to running, to the furthest.
_NEARNESS = (
    *("conflict", "python", "glibc", "ptx", "gpu"),
    *("against", "platform", "vendor", "needs-gpu"),
)


class Pick(NamedTuple):
    """With a `why`, no release that the line allows will do, and `artifact` is the nearest."""

    line: Requirement
    artifact: Artifact | None
    why: Reason | None = None


class Beside(NamedTuple):
    """Where a compiled package is to run."""

    build: Artifact
    python: Version
    host: Host
    matrix: Matrix


def picks(pins: Pins, where: Beside) -> Iterator[Pick]:
    """One for each package that the matrices, or its own source, tell something of."""
    build, python, _, matrix = where
    for package, lines in _asked(pins.packages, build.name, matrix).items():
        lines = [line for line in lines if applies(line.marker, build.platform, python)]
        if line := next((line for line in lines if not line.constraint), None):
            versions = reduce(and_, (other.versions for other in lines))
            if pick := _pick(package, line, versions, pins, where):
                yield pick


@lru_cache(maxsize=64)
def _asked(
    packages: tuple[Requirement, ...], framework: str, matrix: Matrix
) -> dict[Compiled, list[Requirement]]:
    found: dict[Compiled, list[Requirement]] = {}
    for line in packages:
        package = rows.package_for(line, matrix)
        if package and package.framework == framework:
            found.setdefault(package, []).append(line)
    return found


def _pick(
    package: Compiled, line: Requirement, versions: SpecifierSet, pins: Pins, where: Beside
) -> Pick | None:
    build, python, _, matrix = where
    elsewhere = (
        build.uses_gpu and where.host.archs and build.runtime not in (package.runtimes or ())
    )
    if elsewhere and not (build.cuda or (package.cpu and package.runtimes is None)):
        gpu = where.host.cards[0].gpu
        return Pick(
            line, None, Reason("compiled.vendor", "wrong-vendor-build", found=line, gpu=gpu)
        )
    if not (build.cuda or package.cpu):
        return Pick(line, None, Reason("compiled.needs-gpu", "no-gpu", found=line))
    days = dict(package.released)
    if line.url or not days:
        return _source(package, line, where)
    wanted = set(versions.filter(days, prereleases=True))
    wanted = {release for release in wanted if release in package.default} or wanted
    dated = {release for release in wanted if not pins.day or days[release] <= pins.day}
    if not (dated or (wanted and versions.is_subset(package.versions))):
        # The rows say nothing of these releases. PyPI's may be a stranger's, where it has no home.
        return _source(package, line, where) if package.repository else None
    offered = [
        one
        for one in rows.candidates(package.name, build.platform, matrix)
        if not one.form.third_party or _is_named(one.form.third_party, build, pins.indexes)
    ]
    judged = {
        one: _against(one, where) for one in offered if rows.goes_with(one.form, build, matrix)
    }
    working = [one for one, why in judged.items() if why is None]
    if allowed := [one for one in working if one.version in wanted]:
        # Of those that are as easy to get, the last that was out on the day, or else the next.
        easiest = [one for one in allowed if one.is_wheel == allowed[0].is_wheel]
        best = next((one for one in easiest if one.version in dated), easiest[-1])
        return Pick(line, rows.artifact(best, build, python, matrix))
    later = [one for one in working if one.version > max(wanted)]
    kin = [one for one in working if one.version in package.default]
    # Each series starts with its last patch, which has that series' fixes.
    nearest = min(later, key=lambda one: (not one.is_wheel, one.version.release[:2]), default=None)
    nearest = nearest or next(iter(kin), None)
    why = _why_none(wanted, offered, judged, where)._replace(found=line)
    return Pick(line, nearest and rows.artifact(nearest, build, python, matrix), why)


def _is_named(address: str, build: Artifact, named: Sequence[str]) -> bool:
    return address in named or address.format(variant=build.variant) in named


def _source(package: Compiled, line: Requirement, where: Beside) -> Pick:
    build, python, _, matrix = where
    exact = [part.version for part in line.versions if part.operator == "==" and not line.url]
    release = version(exact[0].removesuffix(".*")) if exact and package.tag else UNVERSIONED
    source = rows.any_source(package.name, build.platform)._replace(version=release)
    if why := _against(source, where):
        return Pick(line, None, why._replace(found=line))
    text = str(line._replace(marker="")) if line.url else rows.source_line(package, release)
    return Pick(line, replace(rows.artifact(source, build, python, matrix), pip=(text,)))


def _why_none(
    wanted: set[Version],
    offered: Sequence[Candidate],
    judged: dict[Candidate, Reason | None],
    where: Beside,
) -> Reason:
    reasons = [why for one, why in judged.items() if why and one.version in wanted]
    if reasons:
        return min(reasons, key=nearness)
    if elsewhere := [one for one in offered if one.version in wanted]:
        release = where.build.version
        newest = max(
            elsewhere, key=lambda o: (release in o.form.against, o.version, not o.is_wheel)
        )
        return Reason("compiled.against", "library-mismatch", where.build, needed=newest)
    return Reason("compiled.platform", "unsupported-platform", needed=where.host.machine.platform)


def nearness(reason: Reason) -> int:
    return _NEARNESS.index(reason.kind.partition(".")[2])


def _against(one: Candidate, where: Beside) -> Reason | None:
    """What stands against a form that goes with the build."""
    build, python, host, matrix = where
    form, glibc = one.form, host.machine.glibc
    served = rows.targets(one, build.cuda, matrix)
    if why := _unserved(served, form.ptx if one.is_wheel else None, build.cuda, host, matrix):
        return why
    if form.glibc and glibc and form.glibc > glibc:
        return Reason("compiled.glibc", "unsupported-platform", needed=form.glibc, host=host)
    if form.python and python not in form.python:
        return Reason("compiled.python", "unsupported-python", needed=form.python)
    broken = (row for row in conflicts(form.package, where) if one.version not in row.works)
    if one.version != UNVERSIONED and (row := next(broken, None)):
        cause = "gpu-too-new" if row.gpus else "dependency-conflict"
        return Reason("compiled.conflict", cause, needed=row)
    return None


def conflicts(package: str, where: Beside) -> Iterator[Conflict]:
    """The known breaks that show here."""
    build, python, host, matrix = where
    for row in rows.conflicts(build.name, matrix).get(package, ()):
        on_gpu = row.gpus is None or any(version(str(c)) in row.gpus for c in host.capabilities)
        if on_gpu and build.version in row.beside and python in row.python:
            yield row


def unserved(artifact: Artifact, host: Host, matrix: Matrix) -> Reason | None:
    """For one that is settled."""
    why = _unserved(artifact.targets, artifact.ptx, artifact.cuda, host, matrix)
    return why and why._replace(found=Requirement(artifact.name, written=matrix.name_of(artifact)))


@lru_cache(maxsize=4096)
def _unserved(
    targets: tuple[Target, ...],
    ptx: Version | None,
    cuda: Version | None,
    host: Host,
    matrix: Matrix,
) -> Reason | None:
    """With no targets, its kernels are unknown, or it has none."""
    for card in host.kinds if targets else ():
        for capability in card.capabilities:
            support = kernels.reach(targets, capability, cuda, matrix).support
            if support == "none":
                cause = kernels.shortfall(targets, capability)
                return Reason("compiled.gpu", cause, None, targets, None, card.gpu, capability)
            if support == "jit" and ptx and (why := drivers.reads_ptx(ptx, card, host, matrix)):
                return Reason("compiled.ptx", why.cause, because=(why,), driver=why.driver)
    return None
