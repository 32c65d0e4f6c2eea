"""Loads the matrices. An overlay is checked whole, so that a slip in it never passes unseen."""

from functools import cache
from pathlib import Path
from typing import Any

from envfit import files, resources
from envfit.errors import InputError, MatrixError, did_you_mean
from envfit.matrices import tables
from envfit.matrices.schema import Document, Table
from envfit.matrices.store import Matrix, parse_document


def all_tables() -> dict[str, Table[Any]]:
    import importlib
    import pkgutil

    found = pkgutil.iter_modules(tables.__path__, f"{tables.__name__}.")
    values = (v for module in found for v in vars(importlib.import_module(module.name)).values())
    return {value.name: value for value in values if isinstance(value, Table)}


def _audit(matrix: Matrix) -> None:
    known = all_tables()
    for document in matrix.overlay:
        for name in sorted(document.content.keys() - {"framework", "source"}):
            if name not in known:
                hint = did_you_mean(name, known)
                raise MatrixError(f"{document.path} has the unknown key {name!r}.", hint=hint)
            table = known[name]
            per_framework = "{framework}" in table.files[0]
            matrix.rows(table, _framework(document, name, matrix) if per_framework else None)


def _framework(document: Document, table: str, matrix: Matrix) -> str:
    name = document.content.get("framework")
    if not isinstance(name, str):
        raise MatrixError(
            f"{document.path} lacks the key 'framework', which its [[{table}]] rows need.",
            hint='Start the file with a line such as: framework = "torch"',
        )
    if name not in matrix.frameworks:
        raise MatrixError(
            f"{document.path}, key 'framework': {name!r} has no [[about]] row.",
            hint=did_you_mean(name, matrix.frameworks),
        )
    return name


OVERLAY_LIMIT = 5 * files.MB


@cache
def _shipped_matrix() -> Matrix:
    return Matrix()


def load_matrix(overlay: str | Path | None = None) -> Matrix:
    """envfit's matrices under the `.toml` files of `overlay`, or of the user's own folder."""
    folder = resources.default_overlay() if overlay is None else Path(overlay)
    if overlay is not None and not folder.is_dir():
        raise InputError(f"The overlay {folder} is not a folder.")
    paths = sorted(folder.rglob("*.[tT][oO][mM][lL]")) if folder.is_dir() else []
    if not paths:
        return _shipped_matrix()

    documents = [parse_document(path, files.read_text(path, OVERLAY_LIMIT)) for path in paths]
    matrix = Matrix(overlay=documents, folder=None if overlay is None else str(overlay))
    _audit(matrix)
    return matrix
