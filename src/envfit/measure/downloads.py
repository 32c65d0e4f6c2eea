"""The indexes that a refresh asks, and the wheels that it takes from them."""

from collections.abc import Sequence
from contextlib import ExitStack

from envfit.binaries.source import Progress
from envfit.indexes.index import Index, Wheel
from envfit.indexes.lookup import downloaded
from envfit.indexes.settings import Settings
from envfit.matrices import Matrix
from envfit.matrices.tables.frameworks import PYTHON
from envfit.matrices.tables.wheels import Declaration
from envfit.measure.offers import Offer, offers
from envfit.measure.reading import Reading, read_build
from envfit.model.platforms import Platform


class Downloads:
    """Each project is listed once. An `index` of None is PyPI."""

    def __init__(self, matrix: Matrix, settings: Settings, progress: Progress | None = None):
        self._matrix, self._settings, self._progress = matrix, settings, progress
        self._listings: dict[tuple[str | None, str], list[Wheel]] = {}

    def _index(self, name: str | None) -> Index:
        if name is None:
            return Index(self._settings)
        return Index(self._settings, name, self._matrix.index(name).url)

    def _downloading(self, name: str, done: int, total: int) -> None:
        if self._progress:
            self._progress(f"Downloading {name}", done, total)

    def offers(self, package: str, platform: Platform, index: str | None = None) -> list[Offer]:
        if (index, package) not in self._listings:
            self._listings[index, package] = self._index(index).wheels(package)
        pythons = [row.version for row in self._matrix.rows(PYTHON)]
        return offers(self._listings[index, package], platform, pythons)

    def read(
        self,
        wheels: Sequence[Wheel],
        declarations: Sequence[Declaration] = (),
        index: str | None = None,
    ) -> Reading:
        """Download a build's wheels, read them, and delete them."""
        source = self._index(index)
        with ExitStack() as stack:
            files = (
                downloaded(source, wheel, self._settings, self._downloading) for wheel in wheels
            )
            paths = [stack.enter_context(file) for file in files]
            return read_build(paths, declarations, self._matrix, self._progress)
