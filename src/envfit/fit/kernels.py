"""Which GPUs a set of compiled targets serves."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from packaging.version import Version

from envfit.matrices import Matrix
from envfit.model.plan import Support
from envfit.model.versions import Capability, Target


class Reach(NamedTuple):
    """How well one GPU is served. Worse ones sort first."""

    rank: int
    support: Support
    target: Target | None = None

    @property
    def across_majors(self) -> bool:
        return self.support == "jit" and self.rank == 1


UNSERVED = Reach(0, "none")
NATIVE = Reach(3, "native")


def weakest(reaches: Iterable[Reach]) -> Reach:
    return min(reaches, key=lambda reach: reach.rank, default=NATIVE)


def reach(
    targets: Iterable[Target], capability: Capability, cuda: Version | None, matrix: Matrix
) -> Reach:
    """The best that `targets`, compiled by toolkit `cuda` if that is known, do for a GPU."""
    return _reach(tuple(targets), capability, cuda, matrix)


@cache
def _reach(
    targets: tuple[Target, ...], capability: Capability, cuda: Version | None, matrix: Matrix
) -> Reach:
    architecture = matrix.architectures.get(capability)
    twin = architecture and architecture.same_as
    own_cubin_only = bool(architecture and architecture.jetson) and not (
        architecture and architecture.generic_from and cuda and cuda >= architecture.generic_from
    )
    best = UNSERVED
    for target in sorted(targets, key=lambda target: target.capability):
        if target.kind == "compute":
            if not _ptx_serves(target, capability):
                continue
            found = Reach(2 if target.capability.major == capability.major else 1, "jit", target)
        elif target.capability in (capability, twin) or (
            not own_cubin_only and _cubin_serves(target, capability, matrix)
        ):
            found = NATIVE._replace(target=target)
        else:
            continue
        if found.rank >= best.rank:
            best = found
    return best


def _in_family(target: Target, capability: Capability) -> bool:
    if target.suffix == "a":
        return target.capability == capability
    return target.capability.major == capability.major and target.capability <= capability


def _cubin_serves(target: Target, capability: Capability, matrix: Matrix) -> bool:
    """A Jetson's cubin serves no other GPU."""
    built_for = matrix.architectures.get(target.capability)
    return _in_family(target, capability) and not (built_for and built_for.jetson)


def _ptx_serves(target: Target, capability: Capability) -> bool:
    return _in_family(target, capability) if target.suffix else target.capability <= capability


def shortfall(targets: Iterable[Target], capability: Capability) -> str:
    """The cause of `targets` not serving a GPU: too old if they go on to later generations."""
    later = any(target.capability > capability for target in targets)
    earlier = any(target.capability.major < capability.major for target in targets)
    return "gpu-too-old" if later and not earlier else "gpu-too-new"
