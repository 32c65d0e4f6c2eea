"""Which GPUs a wheel, a library or an environment has kernels for."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from envfit.binaries import installed
from envfit.binaries.inspection import Inspection, examine
from envfit.binaries.kernels import Package
from envfit.binaries.source import Progress
from envfit.environments.find import find_environment
from envfit.errors import InputError
from envfit.matrices import Matrix, load_matrix
from envfit.model.machine import Machine
from envfit.model.versions import Pin

_KINDS = "Name a wheel, a .so or .dll, an environment's folder, or NAME==VERSION."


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
    if machines is None:
        from envfit.hardware.describe import machines as described

        machines = described(matrix=matrix)
    text = str(_active_environment() if target is None else target)
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib raises on an unknown ~user)
    try:
        if text and os.path.lexists(path):
            name, packages = text, _read(path, matrix, progress)
        else:
            name, packages = _download(_release(text), machines, mirrors, matrix, progress)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or text}: {error.strerror}.") from error
    return examine(name, packages, machines, matrix)


def _active_environment() -> Path:
    prefix = find_environment().prefix
    if not installed.is_environment(prefix):
        raise InputError("No Python environment is active.", hint=_KINDS)
    return prefix


def _read(path: Path, matrix: Matrix, progress: Progress | None) -> Sequence[Package]:
    if path.is_dir():
        if installed.is_environment(path):
            return installed.read_environment(path, matrix, progress=progress)
        return [installed.read_folder(path, matrix, progress)]
    if not path.is_file():
        raise InputError(f"{path} is not a regular file.", hint=_KINDS)
    with path.open("rb") as file:
        start = file.read(2)
    if start == b"PK" or (start and path.suffix.lower() == ".whl"):
        from envfit.binaries.wheel import read_wheel

        return [read_wheel(path, matrix, progress)]
    return [installed.read_file(path, matrix)]


def _release(text: str) -> Pin:
    if "://" in text:  # it may hold a password, so it is not repeated
        raise InputError("envfit does not inspect an address.", hint="Download the file first.")
    try:
        pin = Pin.parse(text.strip())
    except ValueError:
        pin = None
    if not (pin and pin.versions):
        problem = "is neither a file nor NAME==VERSION" if "=" in text else "does not exist"
        raise InputError(f"{text!r} {problem}.", hint=_KINDS)
    return pin


def _download(
    pin: Pin,
    machines: Sequence[Machine],
    mirrors: Iterable[str],
    matrix: Matrix,
    progress: Progress | None,
) -> tuple[str, Sequence[Package]]:
    from envfit.indexes.lookup import fetched
    from envfit.indexes.settings import Settings
    from envfit.model.platforms import wheel_platform

    platforms = {wheel_platform(machine.platform) for machine in machines} or {"linux-64"}
    if len(platforms) > 1:
        raise InputError(
            f"These machines would get different wheels of {pin}.",
            hint="Inspect it for the machines of one platform at a time.",
        )
    settings = Settings.load(mirrors, indexes=matrix.index_urls)

    def downloading(name: str, done: int, total: int) -> None:
        if progress:
            progress(f"Downloading {name}", done, total)

    with fetched(pin, platforms.pop(), settings, matrix, downloading) as path:
        return path.name, _read(path, matrix, progress)
