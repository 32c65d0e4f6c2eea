"""Resolves all of torch's plans, companions included, against the stand-in for PyTorch's index."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pytorch_index
from loopback import Loopback
from pytorch_index import plans
from pytorch_index.plans import Case, failure

from envfit.matrices import Matrix
from envfit.projects.specs import read_framework


def cases(matrix: Matrix, specs: list[str]) -> Iterator[Case]:
    wanted = [read_framework(spec, matrix) for spec in specs or ["torch"]]
    for case in plans.cases(matrix):
        if any(one.name == "torch" and case.build.version in one.versions for one in wanted):
            yield case


def outcomes(todo: list[Case], matrix: Matrix) -> Iterator[tuple[Case, str | None]]:
    """Why each plan is wrong, or None. What the solver refuses has no plan to try."""
    solved = {case: plan for case in todo if (plan := case.plan(matrix))}
    with tempfile.TemporaryDirectory() as folder, Loopback(folder) as server:
        known = pytorch_index.serve(server)
        settings = server.settings(f"pytorch={server.extra}")
        with ThreadPoolExecutor(2) as pool:
            reasons = pool.map(lambda case: failure(solved[case], case, settings, known), solved)
            yield from zip(solved, reasons, strict=True)
