"""Which wheels of cuBLAS and cuDNN need measuring, and the row for each."""

from collections.abc import Iterator
from typing import NamedTuple

from packaging.version import Version

from envfit.binaries.kernels import in_order
from envfit.matrices import Matrix
from envfit.matrices.schema import Row
from envfit.matrices.tables.hardware import LIBRARY, Library
from envfit.measure import rows
from envfit.measure.builds import Measurement
from envfit.measure.downloads import Downloads
from envfit.measure.offers import Offer
from envfit.measure.reading import Reading
from envfit.model.versions import Target, minor


class Candidate(NamedTuple):
    # The row that holds for the wheel now.
    known: Library
    offer: Offer
    # That of the row to write: the known row's, or a later one.
    version: Version


def due(matrix: Matrix, downloads: Downloads) -> Iterator[Candidate]:
    """The first wheel of each row, and the newest wheel of each package."""
    packages: dict[str, list[Library]] = {}
    for row in sorted(matrix.rows(LIBRARY), key=lambda row: row.version):
        if row.package:
            packages.setdefault(row.package, []).append(row)
    for package, known in packages.items():
        found = downloads.offers(package, "linux-64")
        for row in known:
            first = next((offer for offer in found if _is_of(row, offer)), None)
            if first and row.evidence != "measured":
                yield Candidate(row, first, row.version)
        if found and found[-1].wheel.filename != known[-1].file:
            version = Version(minor(found[-1].version))
            if version > known[-1].version:
                yield Candidate(known[-1], found[-1], version)


def _is_of(row: Library, offer: Offer) -> bool:
    # A row may name its wheel: cuBLAS is not always numbered as its toolkit is.
    if row.file:
        return row.file == offer.wheel.filename
    return minor(offer.version) == minor(row.version)


def measure(candidate: Candidate, matrix: Matrix, downloads: Downloads) -> Measurement:
    known, offer, version = candidate
    reading = downloads.read([offer.wheel])
    targets = _targets(known, reading, matrix)
    row: Row = {"name": known.name, "cuda": known.cuda, "version": str(version)}
    if version != known.version:
        row |= {"package": known.package, "jit": known.jit, "source": reading.file}
    row |= {"targets": rows.words(targets)} | rows.evidence(reading)
    return Measurement(row, rows.support_changes(known.targets, targets, matrix))


def _targets(known: Library, reading: Reading, matrix: Matrix) -> tuple[Target, ...]:
    cubins = [target for target in rows.readable_targets(reading) if target.kind == "sm"]
    # A row is for every platform, and a wheel for x86_64 cannot speak for the Jetsons.
    jetsons = {row.capability for row in matrix.architectures.values() if row.jetson}
    cubins += (target for target in known.targets if target.capability in jetsons)
    # PTX counts where the maker says so: the library then falls back on the kernels that have it.
    held = (t for library in reading.package.libraries if library.core for t in library.holds)
    ptx = [target for target in held if target.kind == "compute" and known.jit]
    widest = sorted(ptx, key=lambda target: (not target.suffix, target.capability))[-1:]
    return in_order([*cubins, *widest])
