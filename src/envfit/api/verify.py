"""`verify`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from envfit.doctor.diagnose import diagnosed
from envfit.matrices import Matrix, load_matrix
from envfit.verifier.result import Verification
from envfit.verifier.trial import Progress
from envfit.verifier.verify import TIMEOUT, run_checks


def verify(
    prefix: str | Path | None = None,
    *,
    frameworks: Iterable[str] = (),
    cpu: bool = False,
    timeout: float = TIMEOUT,
    progress: Progress | None = None,
    matrix: Matrix | None = None,
) -> Verification:
    """Check the frameworks in `prefix`, or in the active environment, on each GPU.

    `frameworks` are names. They default to those that envfit installed there, else to all that
    are found. `cpu` runs the same checks on the CPU, as happens anyway for envfit's CPU plans.
    `timeout` is in seconds, for each stage. `progress` is given lines to show.
    """
    matrix, progress = matrix or load_matrix(), progress or (lambda line: None)
    how: dict[str, Any] = {"frameworks": frameworks, "cpu": cpu, "timeout": timeout}
    return diagnosed(run_checks(prefix, progress=progress, matrix=matrix, **how), progress, matrix)
