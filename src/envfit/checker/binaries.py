"""An installed environment has its binaries at hand, and they have the last word."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from envfit.binaries.inspection import Inspection, examine
from envfit.binaries.installed import read_environment
from envfit.checker.advice import Case
from envfit.checker.report import Judged
from envfit.checker.result import Objection, Verdict
from envfit.matrices import Matrix

# The doubts that a package's own kernels settle.
_SETTLED = ("pinned.unknown", "pinned.which", "pinned.nothing")


def with_binaries(
    prefix: Path, judged: Sequence[Judged], cases: Sequence[Case], matrix: Matrix
) -> list[Judged]:
    packages, found = read_environment(prefix, matrix), []
    for one, case in zip(judged, cases, strict=True):
        machine = replace(case.host.machine, gpus=tuple(card.gpu for card in case.host.cards))
        # Of the CPU builds, the pins have said all.
        read = [p for p in packages if p.libraries or p.unloadable or p.unreadable]
        verdict = _seen(one.verdict, case, examine(str(prefix), read, [machine], matrix))
        found.append(one._replace(verdict=verdict, each=[verdict]))
    return found


def _seen(verdict: Verdict, case: Case, seen: Inspection) -> Verdict:
    if verdict.fits is False or not seen.packages:
        return verdict
    failures = [
        Objection("library-mismatch", package.name, f"{package.name} cannot be loaded here.")
        for package in seen.packages
        if package.unloadable
    ]
    for gpu in (gpu for gpu in seen.gpus if gpu.whole.support == "none"):
        pairs = zip(seen.packages, gpu.each, strict=True)
        name = next(
            (package.name for package, own in pairs if own.reason == gpu.whole.reason), None
        )
        failures.append(Objection(gpu.whole.cause or "gpu-too-new", name, gpu.whole.reason))
    if failures:
        return verdict._replace(fits=False, reasons=tuple(dict.fromkeys(failures)), warnings=())
    read = {package.name for package in seen.packages if package.targets}
    is_settled = all(
        reason.kind in _SETTLED and (reason.found is None or reason.found.name in read)
        for reason in case.outcome.reasons
    )
    if verdict.fits is None and is_settled and seen.gpus and seen.exit_code == 0:
        return verdict._replace(fits=True, reasons=(), uses_gpu=True)
    return verdict
