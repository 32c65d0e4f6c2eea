"""Rule 5: the known faults of a build."""

from collections.abc import Iterable

from packaging.version import Version

from envfit.matrices import Matrix
from envfit.matrices.tables.faults import Fault
from envfit.model.build import Build
from envfit.model.machine import Machine
from envfit.model.versions import Capability, version


def faults_of(build: Build, machine: Machine, matrix: Matrix) -> tuple[Fault, ...]:
    """The faults whose conditions hold, leaving aside those on the GPU and on Python."""
    return tuple(f for f in matrix.faults(build.framework) if _holds(f, build, machine))


def _holds(fault: Fault, build: Build, machine: Machine) -> bool:
    if build.cuda is None and (fault.cuda is not None or fault.gpus is not None):
        return False
    return (
        build.version in fault.versions
        and (fault.cuda is None or str(build.cuda) in fault.cuda)
        and (not fault.variants or build.variant in fault.variants)
        and (not fault.platforms or bool({build.platform, machine.platform} & {*fault.platforms}))
        # A machine whose glibc is unknown gets a remedy, which costs little, and no refusal.
        and (
            fault.glibc is None
            or (
                machine.glibc in fault.glibc
                if machine.glibc
                else fault.effect in ("remedy", "warn")
            )
        )
    )


def hits_gpu(fault: Fault, capabilities: Iterable[Capability]) -> bool:
    return fault.gpus is None or any(version(str(c)) in fault.gpus for c in capabilities)


def spared(pythons: Iterable[Version], faults: Iterable[Fault]) -> tuple[Version, ...]:
    """The Pythons on which none of `faults` shows."""
    ranges = [fault.python for fault in faults]
    return tuple(python for python in pythons if not any(python in hit for hit in ranges))
