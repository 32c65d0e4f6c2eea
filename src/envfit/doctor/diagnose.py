"""`doctor`: the cause and the fix, from a report or from an environment."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from envfit.doctor import findings
from envfit.doctor.report import read_report
from envfit.errors import InputError
from envfit.explain.commands import runnable
from envfit.files import MB, TEXT_LIMIT
from envfit.matrices import Matrix, load_matrix
from envfit.model.diagnosis import Diagnosis, Finding, Fix
from envfit.model.machine import Machine
from envfit.workspace import DEFAULT_PREFIX, LOCK, has_lock, root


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
    told = read_report(text or "", matrix)
    if text is not None and prefix is None:
        if not text.strip():
            hint = "Give the whole error, with the output of nvidia-smi and 'pip list'."
            raise InputError("The report is empty.", hint=hint)
        return _from_here(findings.diagnose(told.on(_this_host(matrix)) if here else told, matrix))

    from envfit.doctor.examine.facts import examine
    from envfit.environments.find import find_environment

    # With an error in hand there is no need to import again what may hang or crash.
    environment = find_environment(prefix)
    facts = examine(
        environment,
        _this_host(matrix),
        matrix,
        progress=progress or (lambda line: None),
        imports=text is None,
    )
    found = findings.diagnose(replace(facts, symptoms=facts.symptoms + told.symptoms), matrix)
    locked = has_lock() and environment.prefix.resolve() == (root() / DEFAULT_PREFIX).resolve()
    return _from_here(found, locked and bool(facts.examined and not facts.examined.untouched))


def _from_here(found: Diagnosis, drifted: bool = False) -> Diagnosis:
    """With commands that run in this folder. What `drifted` from a lock goes back to it first."""

    def placed(finding: Finding) -> Finding:
        fixes = [
            fix._replace(command=fix.command and runnable(fix.command)) for fix in finding.fixes
        ]
        if drifted and any("envfit install" in (fix.command or "") for fix in fixes):
            fixes.insert(0, Fix(f"Bring the environment back to {LOCK}.", "envfit install"))
        return replace(finding, fixes=tuple(fixes))

    return replace(found, findings=tuple(map(placed, found.findings)))


def _this_host(matrix: Matrix) -> Machine:
    from envfit.hardware.describe import machines

    return machines(matrix=matrix)[0]
