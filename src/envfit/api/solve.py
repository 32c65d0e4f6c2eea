"""`solve`: the stack that fits, and the file that builds it."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path

from envfit.api.arguments import Machines, fleet_of
from envfit.explain.solution import Solution, solved
from envfit.matrices import Matrix, load_matrix
from envfit.projects.request import request


def solve(
    frameworks: str | Iterable[str] = (),
    machines: Machines = None,
    *,
    python: str | None = None,
    packages: Iterable[str] = (),
    project: str | Path | None = None,
    indexes: Iterable[str] = (),
    relax: bool = False,
    as_of: str | date | None = None,
    cpu: bool = False,
    require_gpu: bool = False,
    all_gpus: bool = False,
    hide_gpus: Iterable[int] = (),
    strict_driver: bool = False,
    allow_jit: bool = False,
    toolchain: bool = False,
    without: Iterable[str] = (),
    extras: Iterable[str] = (),
    groups: Iterable[str] = (),
    no_self: bool = False,
    explain: bool = False,
    matrix: Matrix | None = None,
) -> Solution:
    """The newest stack that fits `machines` (default: this host), or why none does."""
    matrix = matrix or load_matrix()
    wanted = request(
        frameworks,
        python=python,
        packages=packages,
        project=project,
        indexes=indexes,
        relax=relax,
        as_of=as_of,
        cpu=cpu,
        require_gpu=require_gpu,
        all_gpus=all_gpus,
        hide_gpus=hide_gpus,
        strict_driver=strict_driver,
        allow_jit=allow_jit,
        toolchain=toolchain,
        without=without,
        extras=extras,
        groups=groups,
        no_self=no_self,
        matrix=matrix,
    )
    return solved(wanted, fleet_of(machines, matrix), matrix, explain=explain)
