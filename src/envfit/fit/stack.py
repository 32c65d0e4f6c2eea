"""The one question."""

from collections.abc import Iterator
from itertools import combinations
from typing import Literal, NamedTuple

from packaging.version import Version

from envfit.fit import drivers, pins, sharing
from envfit.fit.cuda import CudaPart
from envfit.fit.host import host_of
from envfit.fit.kernels import weakest
from envfit.fit.listed import ListedPart
from envfit.fit.part import Options, Part
from envfit.fit.rocm import RocmPart
from envfit.matrices import Matrix
from envfit.model.machine import Host, Machine, Vendor
from envfit.model.plan import Support
from envfit.model.reason import Reason
from envfit.model.stack import VENDOR_RUNTIMES, Artifact, Stack, Variables
from envfit.model.versions import Pin

# Each vendor's rules.
_RULES: dict[Vendor, type[Part]] = {
    "nvidia": CudaPart,
    "amd": RocmPart,
    "intel": ListedPart,
    "apple": ListedPart,
}


def check(
    stack: Stack, machine: Machine | Host, matrix: Matrix, options: Options | None = None
) -> "Fit":
    """A `Host` may leave some of its machine's GPUs out. Each rule runs when it is first needed."""
    host = machine if isinstance(machine, Host) else host_of(machine, matrix)
    return Fit(
        tuple(
            _judge(artifact, host)(artifact, stack, host, options or Options(), matrix)
            for artifact in stack.artifacts
        )
    )


def _judge(artifact: Artifact, host: Host) -> type[Part]:
    vendor = VENDOR_RUNTIMES.get(artifact.runtime)
    return _RULES[vendor] if vendor and (vendor == host.vendor or not host.cards) else Part


class Fit(NamedTuple):
    """A stack on a host. The parts of several checks on one host can be joined into one."""

    parts: tuple[Part, ...]

    @property
    def verdict(self) -> Literal["fits", "misfit", "unknown"]:
        causes = {reason.cause for reason in self.reasons}
        return "misfit" if causes - {"unknown-gpu"} else "unknown" if causes else "fits"

    @property
    def fits(self) -> bool:
        return (
            not any(self._of_machine()) and all(p.fits for p in self.parts) and not self.conflicts
        )

    @property
    def reasons(self) -> list[Reason]:
        """All that stands against it."""
        own = (reason for part in self.parts for reason in part.reasons)
        return [*self._of_machine(), *own, *self.conflicts]

    @property
    def support(self) -> list[Support]:
        """For each of the host's cards, the least that a GPU build does for it."""
        services = zip(*(p.services for p in self.parts if p.artifact.uses_gpu), strict=True)
        found = [weakest(service.whole for service in each).support for each in services]
        return found or ["none"] * len(self.host.cards)

    @property
    def conflicts(self) -> list[Reason]:
        """What its artifacts disagree on, pair by pair; or else, all together."""
        pairs = (sharing.conflict(*pair) for pair in combinations(self.parts, 2))
        return [*filter(None, pairs)] or sharing.no_common_python(self.parts)

    def clashes(self, python: Version) -> Iterator[pins.Clash]:
        """The pins that cannot stay as they are, on one of its Pythons."""
        first = self.parts[0]
        settled = [part.settled(python) for part in self.parts]
        return pins.clashes(first.stack.pins, settled, python, first.matrix)

    def unstated(self, python: Version) -> Iterator[Pin]:
        """What keeps the resolver from a release that is known to break beside these builds."""
        first = self.parts[0]
        settled = [part.settled(python) for part in self.parts]
        return pins.unstated(first.stack.pins, settled, python, first.matrix)

    def on(self, host: Host) -> "Fit":
        first = self.parts[0]
        stack = first.stack._replace(artifacts=self.artifacts)
        return check(stack, host, first.matrix, first.options)

    def _of_machine(self) -> Iterator[Reason]:
        platform = self.host.machine.platform
        for artifact in self.artifacts:
            if not artifact.built_for(platform):
                yield Reason("platform.other", "unsupported-platform", artifact, found=platform)
        if self.uses_gpu and (reason := unusable(self.host)):
            yield reason

    @property
    def host(self) -> Host:
        return self.parts[0].host

    @property
    def artifacts(self) -> tuple[Artifact, ...]:
        return tuple(part.artifact for part in self.parts)

    @property
    def variables(self) -> Variables:
        return tuple(dict(pair for part in self.parts for pair in part.variables).items())

    @property
    def versions(self) -> tuple[Version, ...]:
        return tuple(part.artifact.version for part in self.parts)

    @property
    def uses_gpu(self) -> bool:
        return any(part.artifact.uses_gpu for part in self.parts)

    @property
    def cuda(self) -> Version | None:
        """The toolkit whose libraries are installed: a build that pins them decides."""
        on_cuda = [part for part in self.parts if part.artifact.cuda]
        fixed = [p for p in on_cuda if not any(choice.floats for choice in p.libraries)]
        return max((p.artifact.cuda for p in fixed or on_cuda if p.artifact.cuda), default=None)

    @property
    def pythons(self) -> set[Version]:
        return set.intersection(*(set(part.pythons) for part in self.parts))

    @property
    def compilers_know(self) -> bool:
        return all(part.compilers_know for part in self.parts)


def driverless(host: Host, matrix: Matrix) -> Reason | None:
    """`unusable`, or a driver that does not know one of the GPUs. No build gets around either."""
    unknown = (drivers.knows_gpu(card, host, matrix) for card in host.kinds if card.capabilities)
    return unusable(host) or next(filter(None, unknown), None)


def unusable(host: Host) -> Reason | None:
    """Why no GPU build at all can be said to fit: its driver, or a GPU of unknown kind."""
    return _RULES[host.vendor].unusable(host)


def insists(host: Host) -> bool:
    """Whether a framework with no build for its GPUs is refused, and not given the CPU."""
    return _RULES[host.vendor].insists
