"""`matrix`: a framework's releases against the GPU generations."""

from envfit.api.arguments import Machines, fleet_of
from envfit.errors import InputError
from envfit.explain.commands import spec
from envfit.matrices import Matrix, load_matrix
from envfit.projects.specs import read_framework
from envfit.solver import grid as grids


def grid(
    framework: str,
    machine: Machines = None,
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
    fleet = fleet_of(machine, matrix)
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
