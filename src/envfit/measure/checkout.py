"""Brings a folder of matrices up to date. Rows are written as they come, so a run can resume."""

from collections.abc import Callable, Collection, Iterator
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from envfit import files
from envfit.errors import EnvfitError
from envfit.matrices import Matrix
from envfit.matrices.schema import Table
from envfit.matrices.tables.frameworks import BUILD
from envfit.matrices.tables.hardware import LIBRARY
from envfit.measure import builds, libraries
from envfit.measure.builds import Measurement
from envfit.measure.downloads import Downloads
from envfit.measure.recording import record


class Job(NamedTuple):
    """One wheel to make a row of."""

    file: str
    measure: Callable[[Matrix, Downloads], Measurement]
    table: Table[Any]
    path: Path
    framework: str | None = None


class Outcome(NamedTuple):
    file: str
    differences: list[str]
    error: EnvfitError | None = None


def framework_jobs(
    root: Path, framework: str, downloads: Downloads, indexes: Collection[str] = ()
) -> Iterator[Job]:
    """What is due on PyPI and on `indexes`."""
    path = root / "frameworks" / framework / "measured.toml"
    for series in builds.all_series(framework, Matrix(root)):
        if series.index is None or series.index in indexes:
            for candidate in builds.due(series, Matrix(root), downloads):
                measure = partial(builds.measure, candidate)
                yield Job(candidate.offer.wheel.filename, measure, BUILD, path, framework)


def library_jobs(root: Path, downloads: Downloads) -> Iterator[Job]:
    for candidate in libraries.due(Matrix(root), downloads):
        measure = partial(libraries.measure, candidate)
        yield Job(candidate.offer.wheel.filename, measure, LIBRARY, root / LIBRARY.files[-1])


def carry_out(job: Job, root: Path, downloads: Downloads) -> Outcome:
    """A wheel that cannot be read does not stop the others."""
    try:
        row, differences = job.measure(Matrix(root), downloads)
        record(job.path, job.table, row, job.framework)
    except EnvfitError as error:
        return Outcome(job.file, [], error)
    return Outcome(job.file, differences)


def mark_refreshed(root: Path, day: date) -> None:
    files.write_text(root / "refreshed.toml", f"# {files.MARK}.\n[[refresh]]\nday = {day}\n")
