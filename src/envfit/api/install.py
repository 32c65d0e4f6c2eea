"""`install`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from envfit.api.arguments import Machines, fleet_of, settings_of, several
from envfit.indexes.backend import Progress, silent
from envfit.installer.choice import choose
from envfit.installer.install import Installation, install_choice
from envfit.matrices import Matrix, load_matrix


def install(
    frameworks: str | Iterable[str] = (),
    machines: Machines = None,
    *,
    prefix: str | Path | None = None,
    no_lock: bool = False,
    verify: bool = True,
    dry_run: bool = False,
    reinstall: bool = False,
    discard_additions: bool = False,
    kernel: str | None = None,
    mirrors: Iterable[str] = (),
    without_indexes: Iterable[str] = (),
    offline: bool = False,
    cache_dir: str | Path | None = None,
    progress: Progress = silent,
    matrix: Matrix | None = None,
    **request: Any,
) -> Installation:
    """Build `prefix` from `envfit.lock`, or from the arguments of `solve`, and verify it."""
    matrix = matrix or load_matrix()
    settings = settings_of(mirrors, without_indexes, offline, cache_dir, matrix)
    choice = choose(
        several(frameworks),
        fleet_of(machines, matrix),
        settings,
        no_lock=no_lock,
        matrix=matrix,
        **request,
    )
    how = {"verify": verify, "dry_run": dry_run, "reinstall": reinstall}
    how["discard_additions"] = discard_additions
    return install_choice(
        choice, prefix, settings, kernel=kernel, progress=progress, matrix=matrix, **how
    )
