"""The stack nearest to the installed one for which `check` passes, on the same Python."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import groupby

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.doctor.suspect import Suspect
from envfit.fit import Fit, Part
from envfit.matrices.names import known_names
from envfit.model.machine import Gpu, Host, Machine
from envfit.model.plan import Plan
from envfit.model.request import Request
from envfit.model.requirement import TYPED, Requirement
from envfit.model.stack import Artifact
from envfit.model.versions import Pin, minor, specifier
from envfit.solver.assemble import assemble
from envfit.solver.candidates import YEAR, Tier, builds_for, checked, fitting, tier
from envfit.solver.choice import wanted_host
from envfit.solver.history import era_of, releases

_ANY = SpecifierSet()


def machine_for(suspect: Suspect) -> Machine:
    """Where the GPU is not named, one that old and new builds all serve stands in."""
    machine, matrix = suspect.machine, suspect.matrix
    if machine.main_gpus or suspect.facts.host:
        return machine
    if (vendor := suspect.vendor) != "nvidia":
        served = [arch for build in matrix.builds("torch") for arch in build.archs]
        rows = [row for row in matrix.archs.values() if row.vendor == vendor]
        row = max(rows, key=lambda row: (not row.integrated, bool(row.wsl), served.count(row.name)))
        return replace(machine, others=(Gpu("GPU", (), vendor=vendor, arch=row.name),))
    current = [c for c, row in matrix.architectures.items() if not (row.last_cuda or row.jetson)]
    # Many compiled packages start one generation later.
    later = next(one for one in current if one.major > current[0].major)
    is_compiled = (
        not known_names(matrix).compiled.keys().isdisjoint({*suspect.bound, *suspect.involved})
    )
    is_served = any(b.cuda and matrix.compiler_knows(b.cuda, later) for b in suspect.probable)
    return replace(
        machine, gpus=(Gpu("GPU", (later if is_compiled and is_served else current[0],)),)
    )


def line_for(pin: Pin) -> Requirement:
    return Requirement(pin.name, pin.specifier, place=TYPED, written=str(pin))


def request_for(suspect: Suspect, packages: Sequence[Pin]) -> Request:
    python, others = suspect.facts.python, suspect.facts.others
    return Request(
        (Requirement(suspect.install.framework),),
        specifier(f"=={minor(python.value)}.*") if python else None,
        tuple(map(line_for, packages)),
        as_of="today",
        # Whoever reports an error of an integrated GPU means to use it.
        require_gpu=bool(others) and all(gpu.value.integrated for gpu in others),
    )


def beside(suspect: Suspect, build: Artifact, packages: Sequence[Pin]) -> Plan | None:
    """The installed build, with packages that go with it."""
    request = replace(request_for(suspect, packages), cpu=not build.uses_gpu, allow_jit=True)
    # The driver has had its say on this build, and its verdict is another finding's.
    machine = replace(machine_for(suspect), driver=None, cuda_ceiling=None, driver_state="ok")
    host = wanted_host(request, machine, suspect.matrix)
    host = host if suspect.machine.main_gpus else host.serving([])
    part = checked(build, request, host, suspect.matrix)
    return assemble(Fit((part,)), request, suspect.matrix) if part.fits else None


def nearest(
    suspect: Suspect,
    accepts: Callable[[Part], bool] = lambda part: True,
    versions: SpecifierSet = _ANY,
    packages: Sequence[Pin] = (),
    around: Version | None = None,
    cpu: bool = False,
) -> Plan | None:
    """With what is bound to the framework: as it is if it can be, moved if it must, or else not."""
    matrix, names = suspect.matrix, known_names(suspect.matrix)
    # Unless a list shows otherwise, most have torchvision too, and it would break.
    usual = [] if suspect.facts.is_listed else [n for n, c in names.companions.items() if c.usual]
    settled = {name for name, row in names.companions.items() if row.brought}
    settled |= {pin.name for pin in packages}
    named = [*suspect.bound, *suspect.involved[:1], *usual]
    bare = [
        Pin(name, "") for name in dict.fromkeys(filter(suspect.binds, named)) if name not in settled
    ]
    has = {
        name: fact.value.public for name, fact in suspect.bound.items() if name in names.compiled
    }
    kept = [Pin(name, f"=={has[name]}" if name in has else "") for name, _ in bare]
    tries: tuple[list[Pin], ...] = (
        kept,
        bare,
        [pin for pin in bare if pin.name not in names.compiled],
        [],
    )
    for others in dict.fromkeys(map(tuple, tries)):
        request = replace(request_for(suspect, (*packages, *others)), cpu=cpu)
        host = wanted_host(request, machine_for(suspect), matrix)
        for part in _by_distance(suspect, versions, around, request, host):
            if part.artifact.uses_gpu != cpu and not part.artifact.from_conda and accepts(part):
                wanted = (Requirement(part.artifact.name),)
                return assemble(Fit((part,)), replace(request, frameworks=wanted), matrix)
    return None


def _by_distance(
    suspect: Suspect, versions: SpecifierSet, around: Version | None, request: Request, host: Host
) -> Iterator[Part]:
    """Code that was written for one era stays in it, with a fork if it must."""
    name, matrix = suspect.install.framework, suspect.matrix
    era = (
        era_of(Requirement(name, versions or suspect.versions), matrix)
        if versions or suspect.versions
        else None
    )
    days = releases(name, matrix)
    # Where the release is unknown: the newest drop Pythons, and what is built on them lags behind.
    settled = max(days.values()) - timedelta(days=YEAR)
    known = {build.version for build in suspect.probable} if suspect.is_known else set()
    own = [one for one in days if one in known] or [one for one in days if one in suspect.versions]
    old_enough = (one for one in own if suspect.install.version or days[one] <= settled)
    start = around or next(old_enough, min(own or days))
    lines = list(dict.fromkeys(map(minor, sorted({*days, start}))))

    def distance(build: Artifact) -> tuple[int, bool, bool]:
        steps = (
            lines.index(minor(build.version)) - lines.index(minor(start))
            if build.name == name
            else 0
        )
        return abs(steps), steps < 0, build.version != start

    makeshifts = []
    for framework in (name, *(era.substitutes if era else ())):
        wanted = Requirement(framework, versions & era.versions if era else versions)
        builds = sorted(builds_for(wanted, request, host, matrix), key=distance)
        for release, _ in groupby(builds, key=lambda build: build.version):
            one = Requirement(framework, specifier(f"=={release}"))
            for part in _preferred(suspect, list(fitting(one, request, host, matrix))):
                if tier(part) <= Tier.UNOFFICIAL:
                    yield part
                elif tier(part) == Tier.MAKESHIFT:
                    makeshifts.append(part)
    yield from makeshifts


def _preferred(suspect: Suspect, parts: list[Part]) -> list[Part]:
    """The solver takes an unknown driver for the newest. Here it is the one that they have."""
    facts, build = suspect.facts, suspect.build
    if facts.driver or facts.ceiling or not all(part.artifact.cuda for part in parts):
        return parts
    usual = suspect.matrix.toolkits[-1].version.major - 1
    major = build.cuda.major if build and build.cuda else usual

    def merit(part: Part) -> tuple[object, ...]:
        own = part.artifact
        assert own.cuda
        is_same = bool(build and build.variant == own.variant)
        reach = (
            max((target.capability for target in own.targets), default=()) if not facts.gpus else ()
        )
        return (
            part.compilers_know,
            is_same,
            reach,
            -abs(own.cuda.major - major),
            not own.index,
            own.cuda,
        )

    return sorted(parts, key=merit, reverse=True)
