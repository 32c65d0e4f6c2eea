"""`pack`."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from envfit.api.arguments import Machines, fleet_of, settings_of, several, top
from envfit.formats.export import stacks_for
from envfit.indexes.backend import Progress, silent
from envfit.locks.follow import require_fresh
from envfit.locks.text import read_lock
from envfit.matrices import Matrix, load_matrix
from envfit.packs.pack import Pack, write_pack
from envfit.workspace import LOCK


def pack(
    path: str | Path,
    stacks: str | Iterable[str] = (),
    machines: Machines = None,
    *,
    force: bool = False,
    folder: str | Path | None = None,
    mirrors: Iterable[str] = (),
    without_indexes: Iterable[str] = (),
    offline: bool = False,
    cache_dir: str | Path | None = None,
    progress: Progress = silent,
    matrix: Matrix | None = None,
) -> Pack:
    """Write one file that installs the `stacks` of these names, or those for `machines`.

    By default it is for this host. The other side needs a shell, and no network.
    """
    matrix, root = matrix or load_matrix(), top(folder)
    settings = settings_of(mirrors, without_indexes, offline, cache_dir, matrix)
    lock, fleet = read_lock(root / LOCK), fleet_of(machines, matrix) if machines else ()
    require_fresh(lock, root, matrix)
    chosen = stacks_for("pack", lock, root / LOCK, several(stacks), fleet, matrix)
    return write_pack(Path(path), root, lock, chosen, settings, progress, matrix, force=force)
