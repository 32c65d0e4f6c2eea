"""Known faults of releases, and their remedies."""

from envfit.matrices import fields as f
from envfit.matrices.schema import Row, Table
from envfit.model.stack import Fault


def _check(row: Row) -> None:
    if row["effect"] == "remedy" and not row.keys() & {"pip", "conda", "library_dirs", "env"}:
        raise ValueError("a remedy needs the key 'pip', 'conda', 'library_dirs' or 'env'")


FAULT = Table(
    "fault",
    Fault,
    {
        "framework": f.name,
        "id": f.name,
        "effect": f.one_of("remedy", "warn", "avoid", "jit", "refuse"),
        "cause": f.name,
        "summary": f.text,
        "versions": f.specifier,
        "python": f.specifier,
        "cuda": f.specifier,
        "gpus": f.specifier,
        "glibc": f.specifier,
        "platforms": f.list_of(f.platform),
        "variants": f.list_of(f.name),
        "pip": f.list_of(lambda value: f.pin(value) and f.text(value)),
        "conda": f.packages,
        "library_dirs": f.texts,
        "env": f.variables,
        "source": f.text,
        "unverified": f.texts,
    },
    key=("framework", "id"),
    files=("frameworks/{framework}/faults.toml",),
    check=_check,
)
