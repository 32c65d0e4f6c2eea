"""`detect`, and the machines that any command is about."""

import os
from collections.abc import Iterable
from pathlib import Path

from envfit.api.arguments import several
from envfit.hardware.describe import describe
from envfit.hardware.detect import detect_host
from envfit.matrices import Matrix, load_matrix
from envfit.model.machine import Machine
from envfit.workspace import TEAM_FILES


def machines(
    files: Iterable[str | Path] = (),
    gpus: Iterable[str] = (),
    driver: str | None = None,
    platform: str | None = None,
    glibc: str | None = None,
    matrix: Matrix | None = None,
    macos: str | None = None,
) -> tuple[Machine, ...]:
    """The machines in `files`, else one with `gpus`, else this host. Their names are distinct.

    Among `files` may be `envfit.toml`, or the name of one of its machines.
    `driver`, `platform`, `glibc` and `macos` replace what was read or detected.
    """
    matrix = matrix or load_matrix()

    def listed(path: str) -> list[Machine]:
        if path == "-" or (os.path.lexists(path) and not path.lower().endswith(TEAM_FILES)):
            return []
        from envfit.locks.members import named_by

        return named_by(path, matrix)

    paths = [str(path) for path in ([files] if isinstance(files, str | Path) else files)]
    return describe(matrix, paths, several(gpus), driver, platform, glibc, macos, listed)


def detect(matrix: Matrix | None = None) -> Machine:
    """This host: its GPUs, driver and platform, and the probe that told."""
    return detect_host(matrix or load_matrix())
