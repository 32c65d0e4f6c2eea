"""`init` and `machines`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from envfit.api.arguments import Machines, fleet_of, several, top
from envfit.locks import team
from envfit.locks.inputs import Inputs
from envfit.locks.members import listed_machine, team_inputs
from envfit.locks.team import Team
from envfit.matrices import Matrix, load_matrix


def init(
    frameworks: str | Iterable[str] = (),
    machines: Machines = None,
    *,
    name: str | None = None,
    force: bool = False,
    folder: str | Path | None = None,
    matrix: Matrix | None = None,
    **wanted: Any,
) -> Team:
    """Write `envfit.toml` for `machines` (default: this host). `wanted` is as for `solve`.

    The folder's own dependency files, if it has any, are the project. A lock that has no
    config is the starting point, unless `force`.
    """
    matrix, folder = matrix or load_matrix(), top(folder)
    flags = team.with_flags(Inputs(), folder, several(frameworks), **wanted)
    return team.create(
        folder, flags, fleet_of(machines, matrix), name, matrix, named=bool(machines), force=force
    )


def list_machines(folder: str | Path | None = None) -> Team:
    """Those of `envfit.toml`, or else those that `envfit.lock` was made for."""
    return team.read(top(folder))


def add_machines(
    machines: Machines = None,
    *,
    name: str | None = None,
    cpu: bool | None = None,
    folder: str | Path | None = None,
    matrix: Matrix | None = None,
) -> Team:
    """Add `machines` (default: this host) to the list. One that is on it already is updated.

    `cpu` says whether they are content with the CPU. With only a listed `name`, it marks that one.
    """
    matrix, folder = matrix or load_matrix(), top(folder)
    found = team_inputs(folder) if name and cpu is not None and not machines else None
    if name and found and name in found.inputs.names:
        machines = listed_machine(name, found.inputs, matrix)
    return team.add(folder, fleet_of(machines, matrix), name, cpu, matrix)


def remove_machines(names: str | Iterable[str], folder: str | Path | None = None) -> Team:
    return team.remove(top(folder), several(names))
