"""`check`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from envfit.api.arguments import Machines, fleet_of
from envfit.checker.result import Check
from envfit.checker.targets import find
from envfit.checker.targets.pinned import Reading
from envfit.errors import InputError
from envfit.explain.solution import request_errors
from envfit.matrices import Matrix, load_matrix
from envfit.matrices.tables.frameworks import PYTHON
from envfit.model.request import Request
from envfit.model.versions import allows
from envfit.projects.specs import read_names, read_python
from envfit.workspace import LOCK, root


def check(
    target: str | Path | None = None,
    machines: Machines = None,
    *,
    python: str | None = None,
    extras: Iterable[str] = (),
    groups: Iterable[str] = (),
    hide_gpus: Iterable[int] = (),
    matrix: Matrix | None = None,
    **switches: bool,
) -> Check:
    """Whether what `target` pins runs on `machines` (default: this host), as it stands.

    `target` is a lock, a list of requirements, a Dockerfile, an image's name, an environment, or a
    folder with one of those; by default, this project. `switches` are those of `solve`. Nothing is
    run, and no index is asked.
    """
    matrix = matrix or load_matrix()
    fleet, typed = fleet_of(machines, matrix), str(target or root())
    terms = replace(Request((), hide_gpus=tuple(hide_gpus)), **switches)  # type: ignore[arg-type]
    path, others = find.locate(typed)
    parts = read_names(extras, "--extra"), read_names(groups, "--group")
    if path.name.lower() == LOCK:
        from envfit.checker.own import check_lock

        if python or any(parts):
            raise InputError(f"{LOCK} already decides the Python, the extras and the groups.")
        found = check_lock(path, fleet, terms, matrix)
    else:
        from envfit.checker.pins import check_pins

        reading = Reading(matrix, tuple(sorted(row.version for row in matrix.rows(PYTHON))), *parts)
        reading = reading.within(partial(allows, read_python(python))) if python else reading
        if not reading.pythons:
            raise InputError(f"envfit does not know Python {python}.")
        with request_errors(matrix):
            found = check_pins(find.read(path, typed, reading), fleet, terms, matrix)
    notes = (f"{other} is in the same folder, and was not checked." for other in others)
    return replace(found, warnings=(*found.warnings, *notes))
