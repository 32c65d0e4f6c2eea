"""Checks a whole overlay up front, so that a slip in it never passes unseen."""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

from envfit.errors import MatrixError, did_you_mean
from envfit.matrices import tables
from envfit.matrices.schema import Document, Table

if TYPE_CHECKING:
    from envfit.matrices.store import Matrix


def all_tables() -> dict[str, Table[Any]]:
    found = pkgutil.iter_modules(tables.__path__, f"{tables.__name__}.")
    values = (v for module in found for v in vars(importlib.import_module(module.name)).values())
    return {value.name: value for value in values if isinstance(value, Table)}


def audit_overlay(matrix: "Matrix") -> None:
    known = all_tables()
    for document in matrix.overlay:
        for name in sorted(document.content.keys() - {"framework", "source"}):
            if name not in known:
                hint = did_you_mean(name, known)
                raise MatrixError(f"{document.path} has the unknown key {name!r}.", hint=hint)
            table = known[name]
            per_framework = "{framework}" in table.files[0]
            matrix.rows(table, _framework(document, name, matrix) if per_framework else None)


def _framework(document: Document, table: str, matrix: "Matrix") -> str:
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
