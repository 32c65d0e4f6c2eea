"""`matrix`: a framework's releases against the GPU generations."""

from collections import Counter
from dataclasses import replace

from envfit.api.arguments import Machines, fleet_of
from envfit.checker.outlook import Outlook
from envfit.errors import InputError
from envfit.explain.commands import spec
from envfit.matrices import Matrix, load_matrix
from envfit.projects.specs import read_framework
from envfit.solver import grid as grids
from envfit.solver.fleet.kinds import collapse


def grid(
    framework: str,
    machine: Machines = None,
    *,
    every_patch: bool = False,
    board: bool = False,
    matrix: Matrix | None = None,
) -> grids.Grid:
    """The GPU builds of `framework` (`torch`, `torch>=2`) for the platform of `machine`.

    `machine` defaults to this host. Unless `every_patch`, a patch release is left out if the
    next one serves the same GPUs. Several machines, or `board`, add a `fleet` to the grid.
    """
    matrix = matrix or load_matrix()
    wanted = read_framework(framework, matrix)
    fleet = fleet_of(machine, matrix)
    # The generations' grid is for one platform: that of most of the GPUs.
    platforms = Counter(one.platform for one in fleet if one.main_gpus) or Counter(
        [fleet[0].platform]
    )
    own = [one for one in fleet if one.platform == platforms.most_common(1)[0][0]]
    machine = own[0]
    found = grids.grid(wanted, own, matrix, every_patch=every_patch)
    outlook = Outlook(wanted, collapse(fleet), matrix)
    if outlook.versions and (len(fleet) > 1 or (board and found.rows)):
        return replace(found, fleet=outlook.board(every_patch=every_patch))
    if not found.rows:
        builds = matrix.builds(wanted.name)
        others = sorted({build.platform for build in builds if build.uses_gpu} - {machine.platform})
        raise InputError(
            f"envfit knows no GPU build of {spec(wanted)} for {machine.platform}.",
            hint=f"Try other versions, or --platform {' or '.join(others or [machine.platform])}.",
        )
    return found
