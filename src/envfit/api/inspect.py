"""`inspect`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from envfit.binaries import installed
from envfit.binaries.inspection import Inspection, examine
from envfit.binaries.source import Progress
from envfit.binaries.targets import KINDS, read_target
from envfit.environments.find import find_environment
from envfit.errors import InputError
from envfit.hardware.detect import detect_host
from envfit.matrices import Matrix, load_matrix
from envfit.model.machine import Machine


def inspect(
    target: str | Path | None = None,
    machines: Sequence[Machine] | None = None,
    *,
    mirrors: Iterable[str] = (),
    progress: Progress | None = None,
    matrix: Matrix | None = None,
) -> Inspection:
    """Read `target` without running any of it, and judge it for the GPUs of `machines`.

    `target` is a wheel, a library, an environment or another folder, or `NAME==VERSION` on an
    index; by default, the active environment. `machines` defaults to this host. `progress` is
    called with what is being read, the bytes done and their total.
    """
    matrix = matrix or load_matrix()
    fleet = [detect_host(matrix)] if machines is None else machines
    target = _active_environment() if target is None else target
    return examine(*read_target(target, fleet, mirrors, progress, matrix), fleet, matrix)


def _active_environment() -> Path:
    prefix = find_environment().prefix
    if not installed.is_environment(prefix):
        raise InputError("No Python environment is active.", hint=KINDS)
    return prefix
