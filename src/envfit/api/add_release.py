"""`matrix add`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from envfit import resources
from envfit.binaries.source import Progress
from envfit.errors import InputError
from envfit.hardware.detect import detect_host
from envfit.indexes.settings import Settings
from envfit.matrices import Matrix, load_matrix
from envfit.measure.add import Addition, measure_release
from envfit.measure.downloads import Downloads
from envfit.model.platforms import Platform


def add_release(
    release: str,
    platforms: Sequence[Platform] = (),
    *,
    overlay: str | Path | None = None,
    mirrors: Iterable[str] = (),
    progress: Progress | None = None,
) -> Addition:
    """Measure the builds of `release` for `platforms`, by default this host's, into `overlay`.

    `release` is `NAME==VERSION`, with `+cu126` for a build on the framework's own index. A range,
    or a bare name, stands for the newest such release that has a GPU build.
    """
    folder = resources.default_overlay() if overlay is None else Path(overlay)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"The overlay {folder} is not a folder.")
    matrix = load_matrix(folder) if folder.exists() else Matrix()
    settings = Settings.load(mirrors, indexes=matrix.index_urls)
    platforms = platforms or [detect_host(matrix).platform]
    flags = [] if overlay is None else ["--overlay", str(overlay)]
    return measure_release(
        release, platforms, folder, Downloads(matrix, settings, progress), flags, matrix
    )
