"""`doctor`: the cause and the fix, from a report or from an environment."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from envfit.doctor import findings
from envfit.doctor.report import read_report
from envfit.errors import EnvfitError, InputError
from envfit.explain.commands import runnable
from envfit.hardware.detect import detect_host
from envfit.matrices import Matrix
from envfit.model.diagnosis import Diagnosis, Finding, Fix
from envfit.model.machine import Machine
from envfit.workspace import DEFAULT_PREFIX, LOCK, has_lock, root

if TYPE_CHECKING:
    from envfit.verifier.result import Verification


def of_report(text: str, host: Machine | None, matrix: Matrix) -> Diagnosis:
    """`host` takes the place of what the report says of its machine."""
    if not text.strip():
        hint = "Give the whole error, with the output of nvidia-smi and 'pip list'."
        raise InputError("The report is empty.", hint=hint)
    told = read_report(text, matrix)
    return _from_here(findings.diagnose(told.on(host) if host else told, matrix))


def of_environment(
    prefix: str | Path | None, error: str | None, progress: Callable[[str], None], matrix: Matrix
) -> Diagnosis:
    told = read_report(error or "", matrix)
    from envfit.doctor.examine.facts import examine
    from envfit.environments.find import find_environment

    # With an error in hand there is no need to import again what may hang or crash.
    environment = find_environment(prefix)
    facts = examine(
        environment,
        detect_host(matrix),
        matrix,
        progress=progress,
        imports=error is None,
    )
    locked = has_lock() and environment.prefix.resolve() == (root() / DEFAULT_PREFIX).resolve()
    facts = replace(
        facts,
        symptoms=facts.symptoms + told.symptoms,
        failure=told.failure if error else facts.failure,
        installer=facts.installer._replace(tool="envfit") if locked else facts.installer,
    )
    drifted = locked and bool(facts.examined and not facts.examined.untouched)
    return _from_here(findings.diagnose(facts, matrix), drifted)


def diagnosed(
    result: "Verification", progress: Callable[[str], None], matrix: Matrix
) -> "Verification":
    if result.status != "failed":
        return result
    progress("Looking for the cause...")
    details = [check.detail for check in result.checks if check.status == "failed"]
    try:
        found = of_environment(
            result.prefix, "\n".join([result.log, *details]), lambda line: None, matrix
        )
    except EnvfitError as error:
        return replace(
            result, notes=(*result.notes, (f"envfit could not look for the cause. {error.message}"))
        )
    return replace(result, diagnosis=found)


def _from_here(found: Diagnosis, drifted: bool = False) -> Diagnosis:
    """With commands that run in this folder. What `drifted` from a lock goes back to it first."""

    def placed(finding: Finding) -> Finding:
        fixes = [*map(_runnable, finding.fixes)]
        if drifted and any((fix.command or "").startswith("envfit ") for fix in fixes):
            back = ("envfit", "install")
            fixes.insert(0, Fix(f"Bring the environment back to {LOCK}.", " ".join(back), (back,)))
        return replace(finding, fixes=tuple(fixes))

    return replace(found, findings=tuple(map(placed, found.findings)))


def _runnable(fix: Fix) -> Fix:
    command = fix.command and runnable(fix.command)
    flags = (command or "").removeprefix(fix.command or "").split()
    return Fix(fix.summary, command, tuple((*words, *flags) for words in fix.steps))
