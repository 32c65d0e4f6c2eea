"""All the rules, for one build on one machine."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.fit import drivers, kernels, platforms
from envfit.fit.faults import faults_of, hits_gpu, spared
from envfit.fit.host import Host
from envfit.fit.libraries import Choice, choose_libraries, disjoint
from envfit.fit.reason import Reason
from envfit.fit.stack import Service, serve
from envfit.matrices import Matrix
from envfit.matrices.tables.faults import Fault
from envfit.model.build import Build
from envfit.model.versions import Pin


class Terms(NamedTuple):
    """What the user allows."""

    python: SpecifierSet | None = None
    strict_driver: bool = False
    allow_jit: bool = False
    # What their project and packages have against a build on one Python.
    objections: Callable[["Verdict", Version], list[Reason]] | None = None


@dataclass(frozen=True)
class Verdict:
    """A build on a host whose platform it was built for. It fits if there are no `refusals`."""

    build: Build
    host: Host
    terms: Terms
    matrix: Matrix

    @property
    def name(self) -> str:
        return self.matrix.name_of(self.build)

    @property
    def label(self) -> str:
        """`PyTorch 2.7.1 (cu118)`."""
        return f"{self.name} ({self.build.variant})"

    @cached_property
    def libraries(self) -> list[Choice]:
        return choose_libraries(self.build, self.host.capabilities, self.matrix)

    @cached_property
    def services(self) -> list[Service]:
        """One for each of the host's cards."""
        build, cards = self.build, self.host.cards
        if build.cuda is None:
            reach = kernels.NATIVE if build.uses_gpu else kernels.UNSERVED
            return [Service(reach, reach)] * len(cards)
        # A node's eight equal GPUs are judged once.
        kinds = {(card.gpu.name, card.capabilities): card for card in reversed(cards)}
        served = {
            k: serve(build, build.cuda, self.libraries, c, self.matrix) for k, c in kinds.items()
        }
        return [served[card.gpu.name, card.capabilities] for card in cards]

    @cached_property
    def faults(self) -> tuple[Fault, ...]:
        """Those that show on these GPUs, with some Python."""
        by_jit = [
            capability
            for card, service in zip(self.host.cards, self.services, strict=True)
            for capability in card.capabilities
            if service.whole.support == "jit"
        ]
        return tuple(
            fault
            for fault in faults_of(self.build, self.host.machine, self.matrix)
            if (by_jit and hits_gpu(fault, by_jit))
            or (fault.effect != "jit" and hits_gpu(fault, self.host.capabilities))
        )

    def with_effect(self, *effects: str) -> list[Fault]:
        return [fault for fault in self.faults if fault.effect in effects]

    @cached_property
    def _wheels(self) -> tuple[Version, ...]:
        return platforms.pythons_for(self.build, self.terms.python, self.matrix)

    @cached_property
    def _barring(self) -> list[Fault]:
        return self.with_effect("refuse", *(() if self.terms.allow_jit else ("jit",)))

    @cached_property
    def _objections(self) -> dict[Version, list[Reason]]:
        objections = self.terms.objections or (lambda *_: [])
        return {python: objections(self, python) for python in spared(self._wheels, self._barring)}

    @cached_property
    def pythons(self) -> tuple[Version, ...]:
        """Those to choose from: without a fault to avoid, if there are such."""
        usable = tuple(python for python, reasons in self._objections.items() if not reasons)
        return spared(usable, self.with_effect("avoid")) or usable

    @cached_property
    def pins(self) -> tuple[Pin, ...]:
        """Its limits on packages that it may share with others."""
        remedies = [
            f for f in self.with_effect("remedy") if any(p in f.python for p in self.pythons)
        ]
        return (
            *self.build.requires,
            *(choice.cap for choice in self.libraries if choice.cap),
            *(Pin.parse(line) for fault in remedies for line in fault.pip),
        )

    @property
    def ptx(self) -> Version | None:
        """The PTX version that the driver must read, if a GPU needs JIT."""
        if self.build.cuda is None or all(s.own.support != "jit" for s in self.services):
            return None
        return self.build.ptx or self.matrix.toolkit(self.build.cuda).ptx

    @cached_property
    def refusals(self) -> tuple[Reason, ...]:
        """The hardest to get around first."""
        found = filter(None, self._reasons())
        return tuple(sorted(found, key=lambda reason: -reason.severity))

    @cached_property
    def fits(self) -> bool:
        return not any(self._reasons())

    def _reasons(self) -> Iterator[Reason | None]:
        """The quickest rules first, since `fits` stops at the first refusal."""
        build, host, matrix = self.build, self.host, self.matrix
        if build.cuda:
            yield drivers.runs_toolkit(build.cuda, host, matrix, strict=self.terms.strict_driver)
            for card, service in zip(host.cards, self.services, strict=True):
                yield service.refusal
                yield drivers.knows_gpu(card, host, matrix)
                if service.own.support == "jit" and self.ptx:
                    yield drivers.reads_ptx(self.ptx, card, host, matrix)
        yield platforms.has_glibc(build, host.machine)
        if not self._wheels:
            yield platforms.no_python(build, self.terms.python)
        elif self._objections and not self.pythons:
            yield from min(reversed(self._objections.values()), key=len)
        elif not self.pythons:
            for fault in self._barring:
                yield Reason(
                    "jit" if fault.effect == "jit" else "fault", fault.cause, fault.summary
                )

    @property
    def avoided(self) -> bool:
        """Whether it has a fault that only a lack of anything better excuses."""
        shows = not spared(self.pythons, self.with_effect("avoid"))
        return shows or self.build.trial == "failed"

    @property
    def across_majors(self) -> bool:
        """Whether a GPU is served only by JIT from an earlier generation's PTX."""
        return any(service.whole.across_majors for service in self.services)

    @property
    def compilers_know(self) -> bool:
        """Whether its run-time compilers know every GPU."""
        cuda, matrix = self.build.cuda, self.matrix
        return not cuda or all(
            kernels.compiler_knows(cuda, c, matrix) for c in self.host.capabilities
        )

    @property
    def inside_ceiling(self) -> bool:
        return not self.build.cuda or drivers.inside_ceiling(self.build.cuda, self.host)


def judge(build: Build, host: Host, matrix: Matrix, terms: Terms | None = None) -> Verdict:
    return Verdict(build, host, terms or Terms(), matrix)


def clashes(pins: Iterable[Pin], others: Iterable[Pin]) -> Iterator[tuple[Pin, Pin]]:
    """The pairs of limits on one package that no version meets."""
    by_name: dict[str, list[Pin]] = {}
    for other in others:
        by_name.setdefault(other.name, []).append(other)
    for pin in pins:
        for other in by_name.get(pin.name, ()):
            if disjoint(pin.versions, other.versions):
                yield pin, other
