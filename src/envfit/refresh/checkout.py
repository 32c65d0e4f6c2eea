"""Brings a folder of matrices up to date. Rows are written as they come, so a run can resume."""

from collections.abc import Callable, Collection, Iterator
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from envfit import files
from envfit.errors import EnvfitError
from envfit.matrix import Matrix
from envfit.matrix.schema import Table
from envfit.matrix.tables.frameworks import BUILD
from envfit.matrix.tables.hardware import LIBRARY
from envfit.refresh import builds, libraries
from envfit.refresh.builds import Measurement
from envfit.refresh.ledger import record
from envfit.refresh.shelf import Shelf


class Job(NamedTuple):
    """One wheel to make a row of."""

    file: str
    measure: Callable[[Matrix, Shelf], Measurement]
    table: Table[Any]
    path: Path
    framework: str | None = None


class Outcome(NamedTuple):
    file: str
    differences: list[str]
    error: EnvfitError | None = None


def framework_jobs(
    root: Path, framework: str, shelf: Shelf, indexes: Collection[str] = ()
) -> Iterator[Job]:
    """What is due on PyPI and on `indexes`."""
    path = root / "frameworks" / framework / "measured.toml"
    for series in builds.all_series(framework, Matrix(root)):
        if series.index is None or series.index in indexes:
            for candidate in builds.due(series, Matrix(root), shelf):
                measure = partial(builds.measure, candidate)
                yield Job(candidate.offer.wheel.filename, measure, BUILD, path, framework)


def library_jobs(root: Path, shelf: Shelf) -> Iterator[Job]:
    for candidate in libraries.due(Matrix(root), shelf):
        measure = partial(libraries.measure, candidate)
        yield Job(candidate.offer.wheel.filename, measure, LIBRARY, root / LIBRARY.files[-1])


def carry_out(job: Job, root: Path, shelf: Shelf) -> Outcome:
    """A wheel that cannot be read does not stop the others."""
    try:
        row, differences = job.measure(Matrix(root), shelf)
        record(job.path, job.table, row, job.framework)
    except EnvfitError as error:
        return Outcome(job.file, [], error)
    return Outcome(job.file, differences)


def mark_refreshed(root: Path, day: date) -> None:
    files.write_text(root / "refreshed.toml", f"# {files.MARK}.\n[[refresh]]\nday = {day}\n")
