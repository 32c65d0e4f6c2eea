"""Known faults of releases, and their remedies."""

from typing import Literal, NamedTuple

from packaging.specifiers import SpecifierSet

from envfit.matrices import fields as f
from envfit.matrices.schema import Row, Table
from envfit.model.build import Variables
from envfit.model.machine import Platform

_ANY = SpecifierSet()


class Fault(NamedTuple):
    framework: str
    id: str
    effect: Literal["remedy", "warn", "avoid", "jit", "refuse"]
    cause: str
    summary: str
    source: str
    versions: SpecifierSet = _ANY
    python: SpecifierSet = _ANY
    cuda: SpecifierSet | None = None
    gpus: SpecifierSet | None = None
    glibc: SpecifierSet | None = None
    platforms: tuple[Platform, ...] = ()
    variants: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    library_dirs: tuple[str, ...] = ()
    env: Variables = ()
    unverified: tuple[str, ...] = ()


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
