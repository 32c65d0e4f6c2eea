"""Which GPUs a wheel, a library or an environment has kernels for."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from envfit.binaries import installed
from envfit.binaries.kernels import Package
from envfit.binaries.source import Progress
from envfit.errors import InputError
from envfit.matrices import Matrix
from envfit.model.machine import Machine
from envfit.model.versions import Pin

KINDS = "Name a wheel, a .so or .dll, an environment's folder, or NAME==VERSION."


def read_target(
    target: str | Path,
    machines: Sequence[Machine],
    mirrors: Iterable[str],
    progress: Progress | None,
    matrix: Matrix,
) -> tuple[str, Sequence[Package]]:
    """Its name and its packages. `machines` decide which wheel of a release is meant."""
    text = str(target)
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib raises on an unknown ~user)
    try:
        if text and os.path.lexists(path):
            return text, _read(path, matrix, progress)
        return _download(_release(text), machines, mirrors, matrix, progress)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or text}: {error.strerror}.") from error


def _read(path: Path, matrix: Matrix, progress: Progress | None) -> Sequence[Package]:
    if path.is_dir():
        if installed.is_environment(path):
            return installed.read_environment(path, matrix, progress=progress)
        return [installed.read_folder(path, matrix, progress)]
    if not path.is_file():
        raise InputError(f"{path} is not a regular file.", hint=KINDS)
    with path.open("rb") as file:
        start = file.read(2)
    if start == b"PK" or (start and path.suffix.lower() == ".whl"):
        from envfit.binaries.wheel import read_wheel

        return [read_wheel(path, matrix, progress)]
    return [installed.read_file(path, matrix)]


def _release(text: str) -> Pin:
    if "://" in text:  # it may hold a password, so it is not repeated
        raise InputError("envfit cannot inspect a URL.", hint="Download the file first.")
    try:
        pin = Pin.parse(text.strip())
    except ValueError:
        pin = None
    if not (pin and pin.versions):
        problem = "is neither a file nor NAME==VERSION" if "=" in text else "does not exist"
        raise InputError(f"{text!r} {problem}.", hint=KINDS)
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
