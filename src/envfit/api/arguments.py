"""The arguments that several commands take, in each of the forms that they may have."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from envfit.hardware.detect import detect_host
from envfit.matrices import Matrix
from envfit.model.machine import Machine
from envfit.workspace import root

if TYPE_CHECKING:
    from envfit.indexes.settings import Settings

Machines = Machine | Sequence[Machine] | None


def several(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def fleet_of(machines: Machines, matrix: Matrix) -> Sequence[Machine]:
    """By default, this host."""
    return [machines] if isinstance(machines, Machine) else machines or [detect_host(matrix)]


def top(folder: str | Path | None) -> Path:
    return Path(folder or root())


def settings_of(
    mirrors: Iterable[str],
    without: Iterable[str],
    offline: bool,
    cache_dir: str | Path | None,
    matrix: Matrix,
) -> "Settings":
    from envfit.indexes.settings import Settings

    return Settings.load(
        mirrors, indexes=matrix.index_urls, without=without, offline=offline, cache=cache_dir
    )
