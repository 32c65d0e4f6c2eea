"""Which of a framework's wheels need a row, and the row for each."""

import re
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from packaging.version import Version

from envfit.errors import UndecidedError
from envfit.matrices import Matrix
from envfit.matrices.schema import Row
from envfit.matrices.tables.wheels import DECLARATION, SERIES, Series
from envfit.measure import rows
from envfit.measure.downloads import Downloads
from envfit.measure.offers import Offer, last_patches
from envfit.model.stack import Artifact


class Candidate(NamedTuple):
    series: Series
    offer: Offer
    # Its row, if it has one.
    known: Artifact | None

    @property
    def version(self) -> Version:
        return Version(self.offer.version.public)

    def may_be(self, variant: str) -> bool:
        """Whether it can turn out to be `variant`: only its wheel says which CUDA it is for."""
        if named := (self.known and self.known.variant) or self.offer.version.local:
            return named == variant
        return _fits(self.series.variant, variant)

    @property
    def uses_gpu(self) -> bool:
        return "cpu" not in (self.series.variant, self.offer.version.local)

    @property
    def measurable(self) -> bool:
        """Whether its wheel could tell more than its row does."""
        known = self.known
        return known is None or bool(known.targets and known.file != self.offer.wheel.filename)


class Measurement(NamedTuple):
    row: Row
    # Where the row contradicts the one before it.
    differences: list[str]


def all_series(framework: str, matrix: Matrix) -> list[Series]:
    """PyPI's GPU builds first: the others take their release's date and limits from them."""
    found = matrix.rows(SERIES, framework)
    return sorted(found, key=lambda series: (series.index is not None, series.variant == "cpu"))


def candidates(series: Series, matrix: Matrix, downloads: Downloads) -> Iterator[Candidate]:
    """Oldest first."""
    for offer in downloads.offers(series.package, series.platform, series.index):
        version, local = Version(offer.version.public), offer.version.local or ""
        labelled = re.fullmatch(r"cpu|cu\d+", local) if series.variant == "{local}" else not local
        if labelled and version in series.versions:
            same = (b for b in _builds(series, offer, matrix) if b.version == version)
            known = next((b for b in same if local in ("", b.variant)), None)
            yield Candidate(series, offer, known)


def due(series: Series, matrix: Matrix, downloads: Downloads) -> list[Candidate]:
    """Every release that has no row, and the last patch of each minor one until it is measured."""
    found = list(candidates(series, matrix, downloads))
    last = last_patches(candidate.offer for candidate in found)
    wanted = (c for c in found if c.measurable and (not c.known or c.offer.version in last))
    return [candidate for candidate in wanted if not _duplicate(candidate, matrix)]


def _duplicate(candidate: Candidate, matrix: Matrix) -> bool:
    """Whether it is another index's copy of a build that PyPI has."""
    series, version = candidate.series, candidate.offer.version
    return any(
        (build.version.public, build.variant, build.platform, build.index)
        == (version.public, version.local, series.platform, None)
        for build in matrix.builds(series.framework)
    )


def _builds(series: Series, offer: Offer, matrix: Matrix) -> list[Artifact]:
    """The builds that `series` gave, of the same kind as `offer`, oldest first."""
    kind = "cpu" if offer.version.local == "cpu" else series.variant.replace("{local}", "cu{major}")
    found = (
        build
        for build in matrix.builds(series.framework)
        if (build.platform, build.index) == (series.platform, series.index)
        and _fits(kind, build.variant)
    )
    return sorted(found, key=lambda build: (build.version, build.cuda or build.version))


def _fits(template: str, variant: str) -> bool:
    return bool(re.fullmatch(re.sub(r"(\{\w+\})+", r"\\d+", template), variant))


def measure(candidate: Candidate, matrix: Matrix, downloads: Downloads) -> Measurement:
    series, offer, known = candidate
    version = candidate.version
    relatives = _builds(series, offer, matrix)
    if not relatives:
        raise UndecidedError(
            f"envfit's data does not say how to install a wheel such as {offer.wheel.filename}."
        )
    model = next((b for b in reversed(relatives) if b.version <= version), relatives[0])
    sibling = next((b for b in matrix.builds(series.framework) if b.version == version), None)
    if offer.released is None:  # not every index gives dates
        offer = offer._replace(released=sibling.released if sibling else date.today())
    if not candidate.uses_gpu:
        return Measurement(rows.new_cpu_row(offer, series.platform, model, sibling), [])

    wheels = [offer.wheel]
    for part in series.parts:
        found = {o.version: o.wheel for o in downloads.offers(part, series.platform, series.index)}
        if offer.version not in found:
            raise UndecidedError(
                f"{offer.wheel.filename} needs {part} {version}, which is missing."
            )
        wheels.append(found[offer.version])
    reading = downloads.read(wheels, matrix.rows(DECLARATION, series.framework), series.index)
    if known is None:
        return Measurement(rows.new_gpu_row(series, offer, reading, model, matrix), [])
    row = rows.measured_row(known, offer, reading, matrix)
    return Measurement(row, rows.differences(known, row, matrix))
