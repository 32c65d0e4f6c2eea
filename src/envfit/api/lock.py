"""`lock`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from envfit.api.arguments import Machines, fleet_of, settings_of, several, top
from envfit.errors import InputError
from envfit.indexes.backend import Progress, silent
from envfit.indexes.settings import Settings
from envfit.locks.inputs import Inputs
from envfit.locks.team import with_flags
from envfit.locks.update import Job, Locking, update
from envfit.matrices import Matrix, load_matrix
from envfit.projects.request import read_indexes


def lock(
    frameworks: str | Iterable[str] = (),
    machines: Machines = None,
    *,
    add: bool = False,
    name: str | None = None,
    upgrade: bool | str | Iterable[str] = False,
    check: bool = False,
    folder: str | Path | None = None,
    mirrors: Iterable[str] = (),
    without_indexes: Iterable[str] = (),
    offline: bool = False,
    cache_dir: str | Path | None = None,
    progress: Progress = silent,
    matrix: Matrix | None = None,
    **wanted: Any,
) -> Locking:
    """Write `envfit.lock` for `envfit.toml`, to which `machines` and the arguments of `solve` add.

    With no such file, the earlier lock's inputs stand in for it. `add` adds this host, if no
    `machines` are given. `upgrade` moves every pin, or those that it names. `check` only compares
    the inputs with the lock's.
    """
    matrix, folder = matrix or load_matrix(), top(folder)
    if check and (add or upgrade):
        raise InputError(
            "--check changes nothing, so it cannot be combined with --add or --upgrade."
        )

    network: dict[str, Any] = {"offline": offline, "cache_dir": cache_dir, "progress": progress}
    job = job_of(frameworks, folder, matrix, mirrors, without_indexes, **network, **wanted)
    return update(
        job._replace(
            machines=fleet_of(machines, matrix) if machines or add else (),
            name=name,
            upgrade=upgrade if isinstance(upgrade, bool | str) else tuple(upgrade),
            check=check,
        )
    )


def job_of(
    frameworks: str | Iterable[str],
    folder: Path,
    matrix: Matrix,
    mirrors: Iterable[str] = (),
    without_indexes: Iterable[str] = (),
    offline: bool = False,
    cache_dir: str | Path | None = None,
    progress: Progress = silent,
    **wanted: Any,
) -> Job:
    def settings() -> Settings:
        """An address that is given here may hold a secret, which the inputs leave out."""
        found = settings_of(mirrors, without_indexes, offline, cache_dir, matrix)
        return replace(found, further=(*read_indexes(wanted.get("indexes", ())), *found.further))

    mirrors, without_indexes = tuple(mirrors), tuple(without_indexes)
    flags = with_flags(Inputs(), folder, several(frameworks), **wanted)
    return Job(folder, flags, settings, progress, matrix)
