"""`doctor --fix`: the first fix, applied to an environment of envfit's and undone if it fails."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from uv import find_uv_bin

from envfit import workspace
from envfit.credentials import redact
from envfit.environments.receipt import Receipt
from envfit.errors import EnvfitError
from envfit.indexes import inventory
from envfit.indexes.backend import excerpt, run
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.model.diagnosis import Diagnosis, Fix
from envfit.model.machine import Json
from envfit.model.versions import package_of
from envfit.verifier.result import Verification
from envfit.verifier.verify import run_checks

# `envfit install` ends so where it built the environment, and had no GPU to verify it on.
_UNVERIFIED = 3
# The lines of a fix's command that show how far it has got.
_LONG_STEPS = ("Installing ", "Downloading", "Building ", "Compiling", "Still working")


@dataclass(frozen=True)
class Repair:
    diagnosis: Diagnosis
    # "shown" where the fix is the user's to carry out, and "none" where there is nothing to fix.
    action: Literal["applied", "undone", "shown", "none"]
    fix: Fix | None = None
    verification: Verification | None = None
    # Why it was only shown, or undone.
    reason: str = ""
    detail: str = ""

    @property
    def exit_code(self) -> int:
        if self.action == "applied" and self.verification:
            return self.verification.exit_code
        return 1 if self.action == "undone" else self.diagnosis.exit_code

    def to_json(self) -> Json:
        return self.diagnosis.to_json() | {
            "action": self.action,
            "fix": self.fix and self.fix.to_json(),
            "reason": self.reason or None,
            "verification": self.verification and self.verification.to_json(),
        }


def carry_out(found: Diagnosis, progress: Callable[[str], None], matrix: Matrix) -> Repair:
    first, examined = next(iter(found.findings), None), found.facts.examined
    if first is None or first.cause == "not-environment":
        return Repair(found, "none")
    fix = first.fixes[0]
    if not (examined and examined.ours):
        reason = "envfit changes only the environments that it created, so run this fix yourself."
        return Repair(found, "shown", fix, reason=reason)
    if not fix.steps or first.confidence == "possible":
        why = (
            "The fix is only a guess" if fix.steps else "The fix changes your shell or the machine"
        )
        return Repair(found, "shown", fix, reason=f"{why}, so apply it yourself.")
    prefix = Path(examined.prefix).resolve()
    asked = _asked_for(prefix, matrix)

    def relay(line: str) -> None:
        if line.startswith(_LONG_STEPS):
            progress(redact(line))

    with _undoable(prefix) as keep:
        for words in fix.steps:
            progress(f"Running {' '.join(words)}")
            code, output = run(_program(words), os.environ, relay)
            if code and (words[0], code) != ("envfit", _UNVERIFIED):
                return Repair(
                    found,
                    "undone",
                    fix,
                    reason=("The fix's command failed."),
                    detail=excerpt(output),
                )
        if lost := sorted(asked - _installed(prefix)):
            return Repair(
                found, "undone", fix, reason=f"The fix would have removed {', '.join(lost)}."
            )
        checked = run_checks(prefix, progress=progress, matrix=matrix)
        if checked.status == "failed":
            return Repair(
                found, "undone", fix, checked, ("The environment fails its checks with the fix.")
            )
        keep()
    return Repair(found, "applied", fix, checked)


def _program(words: Sequence[str]) -> list[str]:
    own = {"envfit": [sys.executable, "-m", "envfit"], "uv": [find_uv_bin()]}
    return [*own.get(words[0], words[:1]), *words[1:]]


def _installed(prefix: Path) -> set[str]:
    receipt = Receipt.read(prefix)
    return {package.name for package in inventory.read(prefix, receipt.site)} if receipt else set()


def _asked_for(prefix: Path, matrix: Matrix) -> set[str]:
    """The packages that it has at the user's wish. A fix may remove none of these."""
    receipt, names = Receipt.read(prefix), known_names(matrix)
    asked = {package_of(line) for line in (receipt.asked.get("pip", ()) if receipt else ())}
    theirs = (name for name in asked if not (names.is_stack(name) or matrix.find_framework(name)))
    return _installed(prefix).intersection(theirs)


@contextmanager
def _undoable(prefix: Path) -> Iterator[Callable[[], None]]:
    """Unless it is told to keep them, changes to the environment and the team's files are undone.

    Installers replace files and never write into them, so hard links make a true copy.
    """
    copy = prefix.with_name(f".{prefix.name}.before-fix")
    if copy.exists():
        raise EnvfitError(
            f"An earlier fix was cut off, and {copy} holds the environment as it was.",
            hint=f"Move that copy to {prefix} to restore it, or delete the copy.",
        )
    paths = (
        workspace.root() / name for name in (workspace.CONFIG, workspace.LOCK, "pyproject.toml")
    )
    files, kept = {path: path.read_bytes() for path in paths if path.is_file()}, []
    try:
        shutil.copytree(prefix, copy, symlinks=True, copy_function=os.link)
    except OSError as error:
        shutil.rmtree(copy, ignore_errors=True)
        raise EnvfitError(
            f"envfit could not back up {prefix}, and would be unable to undo the fix.",
            hint="Run the fix's command yourself.",
        ) from error
    try:
        yield lambda: kept.append(True)
    finally:
        shutil.rmtree(copy if kept else prefix)
        if not kept:
            copy.rename(prefix)
            for path in (path for path in files if path.read_bytes() != files[path]):
                path.write_bytes(files[path])
