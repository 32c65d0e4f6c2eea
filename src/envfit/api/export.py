"""`export`."""

from collections.abc import Iterable
from pathlib import Path

from envfit.api.arguments import Machines, fleet_of, settings_of, several, top
from envfit.errors import InputError, did_you_mean
from envfit.formats.export import FORMATS, Export, stacks_for, written
from envfit.indexes.backend import Progress, silent
from envfit.locks.follow import staleness
from envfit.locks.text import read_lock
from envfit.matrices import Matrix, load_matrix
from envfit.workspace import LOCK


def export(
    format: str,
    stacks: str | Iterable[str] = (),
    machines: Machines = None,
    *,
    companion: str = "",
    folder: str | Path | None = None,
    mirrors: Iterable[str] = (),
    without_indexes: Iterable[str] = (),
    offline: bool = False,
    cache_dir: str | Path | None = None,
    progress: Progress = silent,
    matrix: Matrix | None = None,
) -> Export:
    """The `stacks` of these names, or else the one for `machines` (default: this host).

    A file holds one stack, and conda-lock's one for each platform. Nothing is resolved, but
    `pylock` and `conda-lock` ask the indexes where the files are.
    """
    if format not in FORMATS:
        raise InputError(f"Unknown format {format!r}.", hint=did_you_mean(format, FORMATS))
    matrix, path, mirrors = matrix or load_matrix(), top(folder) / LOCK, list(mirrors)
    settings = settings_of(mirrors, without_indexes, offline, cache_dir, matrix)
    lock, fleet = read_lock(path), fleet_of(machines, matrix) if machines else ()
    chosen = stacks_for(format, lock, path, several(stacks), fleet, matrix)
    notes = staleness(lock, path.parent, matrix)
    return written(format, lock, chosen, list(notes), companion, mirrors, settings, progress)
