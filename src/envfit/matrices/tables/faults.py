"""Known faults of releases, and their remedies."""

from envfit.matrices.schema import Row, Table
from envfit.model.stack import Fault


def _check(row: Row) -> None:
    if row["effect"] == "remedy" and not row.keys() & {"pip", "conda", "library_dirs", "env"}:
        raise ValueError("a remedy needs the key 'pip', 'conda', 'library_dirs' or 'env'")


FAULT = Table(
    "fault",
    Fault,
    key=("framework", "id"),
    files=("frameworks/{framework}/faults.toml",),
    check=_check,
)
