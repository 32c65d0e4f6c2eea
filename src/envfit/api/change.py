"""`add` and `remove`."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from envfit.api.arguments import several, top
from envfit.api.lock import job_of
from envfit.errors import InputError
from envfit.installer.change import Change, change
from envfit.matrices import Matrix, load_matrix
from envfit.model.versions import package_of
from envfit.projects.specs import read_names, read_packages


def add(
    packages: str | Iterable[str],
    *,
    install: bool = True,
    verify: bool = True,
    folder: str | Path | None = None,
    matrix: Matrix | None = None,
    **options: Any,
) -> Change:
    """Add requirements to `envfit.toml`, then to its lock and its environments, where they exist.

    `options` are `indexes`, `progress` and the network's, as for `lock`.
    """
    matrix, texts = matrix or load_matrix(), several(packages)
    if not texts:
        raise InputError("Name a package.")
    frameworks = [
        text for text in texts if read_packages([text], matrix)[0] or _is_alias(text, matrix)
    ]
    others = [text for text in texts if text not in frameworks]
    job = job_of(frameworks, top(folder), matrix, packages=others, **options)
    return change(job, install=install, verify=verify)


def remove(
    packages: str | Iterable[str],
    *,
    install: bool = True,
    verify: bool = True,
    folder: str | Path | None = None,
    matrix: Matrix | None = None,
    **options: Any,
) -> Change:
    """The reverse of `add`, for packages' names."""
    job = job_of((), top(folder), matrix or load_matrix(), **options)
    names = read_names(map(package_of, several(packages)), "remove")
    if not names:
        raise InputError("Name a package.")
    return change(job._replace(removed=names), install=install, verify=verify)


def _is_alias(text: str, matrix: Matrix) -> bool:
    about = matrix.find_framework(name := package_of(text))
    return bool(about and name in about.aliases)
