"""`doctor`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from envfit.doctor.diagnose import of_environment, of_report
from envfit.errors import InputError
from envfit.files import MB, TEXT_LIMIT
from envfit.hardware.detect import detect_host
from envfit.matrices import Matrix, load_matrix
from envfit.model.diagnosis import Diagnosis

if TYPE_CHECKING:
    from envfit.installer.repair import Repair


def diagnose(
    text: str | None = None,
    *,
    prefix: str | Path | None = None,
    here: bool = False,
    progress: Callable[[str], None] | None = None,
    matrix: Matrix | None = None,
) -> Diagnosis:
    """Explain the report `text`; with none, the environment at `prefix` or the active one.

    With both, the text is an error that this environment gave. `here` holds a report against this
    host's GPUs and driver. `progress` is given lines to show.
    """
    matrix = matrix or load_matrix()
    if text is not None and len(text) > TEXT_LIMIT:
        raise InputError(f"The report is over the limit of {TEXT_LIMIT // MB} MB.")
    if text is None or prefix is not None:
        return of_environment(prefix, text, progress or (lambda line: None), matrix)
    return of_report(text, detect_host(matrix) if here else None, matrix)


def repair(
    text: str | None = None,
    *,
    prefix: str | Path | None = None,
    progress: Callable[[str], None] | None = None,
    matrix: Matrix | None = None,
) -> "Repair":
    """Apply the first fix to the environment at `prefix`, or the active one, if envfit created it.

    `text` is an error that it gave. The fix is undone if the environment then fails `verify`.
    """
    from envfit.environments.find import find_environment
    from envfit.installer.repair import carry_out

    matrix, progress = matrix or load_matrix(), progress or (lambda line: None)
    prefix = prefix or find_environment().python
    return carry_out(
        diagnose(text, prefix=prefix, progress=progress, matrix=matrix), progress, matrix
    )
