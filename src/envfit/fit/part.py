"""The rules that hold for an artifact of any runtime: platform, Python, faults and pins."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.fit import pins
from envfit.fit.compiled import Beside, Pick, nearness, picks, unserved
from envfit.fit.kernels import NATIVE, UNSERVED, Reach
from envfit.fit.libraries import LibraryChoice
from envfit.matrices import Matrix
from envfit.matrices.tables.frameworks import PYTHON
from envfit.model.machine import Host, Machine
from envfit.model.platforms import Platform, wheel_platform
from envfit.model.reason import Reason
from envfit.model.stack import VENDOR_RUNTIMES, Artifact, Fault, Stack, Variables
from envfit.model.versions import Capability, Driver, Pin, allows, version

# From the easiest for a user to get around to the hardest.
RULES = (
    "packages",
    "compiled",
    "python",
    "jit",
    "driver",
    "glibc",
    "macos",
    "fault",
    "libraries",
    "kernels",
    "branch",
)


class Options(NamedTuple):
    """What the user allows."""

    strict_driver: bool = False
    allow_jit: bool = False
    # Whether a project's pin is no obstacle if another version of its package would do.
    relax: bool = False
    # Whether a GPU was asked for, be it one that is not worth using unasked.
    any_gpu: bool = False


class Service(NamedTuple):
    """What an artifact does for one GPU."""

    # Its own kernels, and the weakest of those and its libraries'.
    own: Reach
    whole: Reach
    refusal: Reason | None = None


class Part:
    """One artifact of a stack on a host. A vendor's subclass adds the rules of its GPUs."""

    # Whether a framework that has no build for such GPUs is refused, and not given the CPU.
    insists = False

    @staticmethod
    def unusable(host: Host) -> Reason | None:
        """Why no GPU build at all can be said to fit."""
        return None

    def __init__(
        self, artifact: Artifact, stack: Stack, host: Host, options: Options, matrix: Matrix
    ) -> None:
        self.artifact, self.stack, self.host = artifact, stack, host
        self.options, self.matrix = options, matrix

    @cached_property
    def libraries(self) -> Sequence[LibraryChoice]:
        """Those under it that must serve the GPUs too."""
        return ()

    @cached_property
    def services(self) -> list[Service]:
        """One for each of the host's cards."""
        artifact, cards = self.artifact, self.host.cards
        if artifact.runtime in VENDOR_RUNTIMES:  # or else its vendor's subclass would judge
            wrong = Reason("kernels.vendor", "wrong-vendor-build", artifact)
            return [Service(UNSERVED, UNSERVED, wrong._replace(gpu=card.gpu)) for card in cards]
        reach = NATIVE if artifact.uses_gpu else UNSERVED
        return [Service(reach, reach)] * len(cards)

    def gpu_reasons(self) -> Iterator[Reason | None]:
        return (service.refusal for service in self.services)

    def caveats(self) -> Iterator[Reason]:
        """What may go wrong on these GPUs although it fits."""
        yield from ()

    @property
    def installed(self) -> Artifact:
        """The artifact as these GPUs get it."""
        return self.artifact

    @property
    def variables(self) -> Variables:
        """Those that show its runtime the served cards, and no other."""
        return ()

    @property
    def is_makeshift(self) -> bool:
        """Whether a GPU must pass for another."""
        return False

    @property
    def min_driver(self) -> Driver | None:
        return None

    @property
    def compilers_know(self) -> bool:
        """Whether its run-time compilers know every GPU."""
        return True

    @property
    def inside_ceiling(self) -> bool:
        return True

    @cached_property
    def fits(self) -> bool:
        return not any(self._reasons())

    @cached_property
    def reasons(self) -> tuple[Reason, ...]:
        """What stands against it, the hardest to get around first."""
        return tuple(sorted(filter(None, self._reasons()), key=lambda r: -RULES.index(r.rule)))

    def _reasons(self) -> Iterator[Reason | None]:
        """The quickest rules first, since `fits` stops at the first refusal."""
        artifact, glibc, wanted = self.artifact, self.host.machine.glibc, self.stack.python
        yield from self.gpu_reasons()
        if artifact.glibc and glibc and artifact.glibc > glibc:
            yield Reason("glibc.old", "unsupported-platform", artifact, artifact.glibc, glibc)
        if artifact.macos and (macos := self.host.machine.macos) and artifact.macos > macos:
            yield Reason("macos.old", "unsupported-platform", artifact, artifact.macos, macos)
        for settled in self.stack.pins.compiled:
            yield unserved(settled, self.host, self.matrix)
        if not artifact.python or self.pythons:
            return
        if not self._wheels:
            kind = "python.unavailable" if wanted is None else "python.other"
            yield Reason(kind, "unsupported-python", artifact, wanted)
        elif self._objections:
            yield from min(reversed(self._objections.values()), key=len)
        else:
            for fault in self._barring:
                kind = "jit.fault" if fault.effect == "jit" else "fault.known"
                yield Reason(kind, fault.cause, artifact, found=fault)

    @cached_property
    def faults(self) -> tuple[Fault, ...]:
        """Those that show on these GPUs, with some Python."""
        artifact, host = self.artifact, self.host
        by_jit = [
            capability
            for card, service in zip(host.cards, self.services, strict=True)
            for capability in card.capabilities
            if service.whole.support == "jit"
        ]
        known = artifact.faults
        if known is None:
            known = _of_release(artifact.name, artifact.version, self.matrix)
        return tuple(
            fault
            for fault in known
            if _holds(fault, artifact, host.machine)
            if (by_jit and _hits(fault, by_jit))
            or (fault.effect != "jit" and _hits(fault, host.capabilities))
        )

    def with_effect(self, *effects: str) -> list[Fault]:
        return [fault for fault in self.faults if fault.effect in effects]

    def remedies(self, python: Version) -> list[Fault]:
        return [fault for fault in self.with_effect("remedy") if python in fault.python]

    @property
    def caps(self) -> list[Pin]:
        """The limits that keep its libraries at releases which serve these GPUs."""
        return [choice.cap for choice in self.libraries if choice.cap]

    def settled(self, python: Version) -> pins.Settled:
        return pins.Settled(self.artifact, self.caps, self.remedies(python), self.host)

    def picks(self, python: Version) -> list[Pick]:
        """The compiled packages that are asked for beside it."""
        where = Beside(self.artifact, python, self.host, self.matrix)
        return list(picks(self.stack.pins, where))

    def compiled(self, python: Version) -> list[Artifact]:
        return [pick.artifact for pick in self.picks(python) if pick.artifact]

    def refusal_of(self, package: str) -> Reason | None:
        """Why a compiled package cannot go beside it, on the Python where it comes nearest."""
        whys = [p.why for one in self._wheels for p in self.picks(one) if p.line.name == package]
        return min(filter(None, whys), key=nearness) if whys and all(whys) else None

    @cached_property
    def _wheels(self) -> tuple[Version, ...]:
        return _obtainable(
            self.artifact.python, self.artifact.platform, self.stack.python, self.matrix
        )

    @cached_property
    def _barring(self) -> list[Fault]:
        return self.with_effect("refuse", *(() if self.options.allow_jit else ("jit",)))

    @cached_property
    def _objections(self) -> dict[Version, list[Reason]]:
        pythons, asked = _spared(self._wheels, self._barring), self.stack.pins
        if not any(asked):
            return {python: [] for python in pythons}
        relax = self.options.relax
        return {
            p: pins.objections(asked, self.settled(p), p, self.matrix, relax=relax) for p in pythons
        }

    @cached_property
    def pythons(self) -> tuple[Version, ...]:
        """Those to choose from: without a fault to avoid, if there are such."""
        usable = tuple(python for python, reasons in self._objections.items() if not reasons)
        return _spared(usable, self.with_effect("avoid")) or usable

    @cached_property
    def limits(self) -> tuple[Pin, ...]:
        """On the packages that it may share with others."""
        remedies = dict.fromkeys(
            fault for python in self.pythons for fault in self.remedies(python)
        )
        own = (Pin.parse(line) for fault in self.faults if fault in remedies for line in fault.pip)
        return (*self.artifact.requires, *self.caps, *own)

    @property
    def avoided(self) -> bool:
        """Whether it has a fault that only a lack of anything better excuses."""
        shows = not _spared(self.pythons, self.with_effect("avoid"))
        return shows or self.artifact.trial == "failed"

    @property
    def across_majors(self) -> bool:
        """Whether a GPU is served only by JIT from an earlier generation's PTX."""
        return any(service.whole.across_majors for service in self.services)


@cache
def _of_release(name: str, release: Version, matrix: Matrix) -> tuple[Fault, ...]:
    return tuple(fault for fault in matrix.faults(name) if release in fault.versions)


def _holds(fault: Fault, build: Artifact, machine: Machine) -> bool:
    """Its conditions, but for those on the release, the GPU and Python."""
    if build.cuda is None and (fault.cuda is not None or fault.gpus is not None):
        return False
    if build.from_conda and fault.library_dirs:  # those are the folders of NVIDIA's wheels
        return False
    # A machine whose glibc is unknown gets a remedy, which costs little, and no refusal.
    on_glibc = fault.glibc is None or (
        machine.glibc in fault.glibc if machine.glibc else fault.effect in ("remedy", "warn")
    )
    return (
        on_glibc
        and (fault.cuda is None or build.cuda is None or build.cuda in fault.cuda)
        and (not fault.variants or build.variant in fault.variants)
        and (not fault.platforms or bool({build.platform, machine.platform} & {*fault.platforms}))
    )


def _hits(fault: Fault, capabilities: Iterable[Capability]) -> bool:
    return fault.gpus is None or any(version(str(c)) in fault.gpus for c in capabilities)


def _spared(pythons: tuple[Version, ...], faults: Sequence[Fault]) -> tuple[Version, ...]:
    """The Pythons on which none of `faults` shows."""
    return (
        tuple(p for p in pythons if not any(p in f.python for f in faults)) if faults else pythons
    )


@cache
def _obtainable(
    pythons: tuple[Version, ...], platform: Platform, wanted: SpecifierSet | None, matrix: Matrix
) -> tuple[Version, ...]:
    """The Pythons that can be had. One that the user names is theirs to bring."""
    rows = matrix.rows(PYTHON)
    available = {row.version for row in rows if wheel_platform(platform) in row.platforms}
    allowed = [python for python in pythons if wanted is None or allows(wanted, python)]
    return tuple([p for p in allowed if p in available] or (allowed if wanted else []))
