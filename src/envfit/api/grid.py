"""`matrix`: a framework's releases against the GPU generations."""

from collections.abc import Sequence

from envfit.errors import InputError
from envfit.explain.commands import spec
from envfit.matrices import Matrix, load_matrix
from envfit.model.machine import Machine
from envfit.projects.specs import read_framework
from envfit.solver import grid as grids


def grid(
    framework: str,
    machine: Machine | Sequence[Machine] | None = None,
    *,
    every_patch: bool = False,
    matrix: Matrix | None = None,
) -> grids.Grid:
    """The GPU builds of `framework` (`torch`, `torch>=2`) for the platform of `machine`.

    `machine` defaults to this host. Unless `every_patch`, a patch release is left out if the
    next one serves the same GPUs.
    """
    matrix = matrix or load_matrix()
    wanted = read_framework(framework, matrix)
    if machine is None:
        from envfit.hardware.describe import machines

        machine = machines(matrix=matrix)
    fleet = [machine] if isinstance(machine, Machine) else machine
    if len({one.platform for one in fleet}) > 1:
        raise InputError(
            "A grid is for one platform, and these machines have several.",
            hint="Name those of one platform, each with --machine.",
        )
    machine = fleet[0]
    found = grids.grid(wanted, fleet, matrix, every_patch=every_patch)
    if not found.rows:
        builds = matrix.builds(wanted.name)
        others = sorted({build.platform for build in builds if build.uses_gpu} - {machine.platform})
        raise InputError(
            f"envfit knows no GPU build of {spec(wanted)} for {machine.platform}.",
            hint=f"Try other versions, or --platform {' or '.join(others or [machine.platform])}.",
        )
    return found
