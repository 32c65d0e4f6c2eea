"""Brings a prefix in line with a job. What is there stays until its successor has been checked."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from packaging.version import Version

from envfit.environments import integrity, space
from envfit.environments.build import Job, with_contents
from envfit.environments.previous import Previous
from envfit.environments.receipt import Receipt, list_packages
from envfit.environments.staging import Staging
from envfit.errors import EnvfitError
from envfit.hardware.detect import detect_host
from envfit.indexes.backend import Step
from envfit.indexes.records import Resolution
from envfit.indexes.settings import digest_of
from envfit.matrices import Matrix

if TYPE_CHECKING:
    from envfit.environments.replacement import FitCompanions, Replacement
    from envfit.indexes.packages import Packages, Review
    from envfit.verifier.result import Verification

Status = Literal["passed", "failed", "unverified", "skipped"]


class Outcome(NamedTuple):
    action: Literal["installed", "unchanged", "planned", "undone"]
    resolution: Resolution
    status: Status = "skipped"
    verification: "Verification | None" = None


@dataclass(frozen=True)
class Update:
    job: Job
    matrix: Matrix
    fit_companions: "FitCompanions"
    verify: bool
    reinstall: bool
    discard: bool
    review: "Review | None" = None
    # False where this host's GPUs, if it has any, are not the ones that it is for.
    on_gpu: bool = True

    def plan(self, staging: Staging) -> Outcome:
        from envfit.indexes.packages import open_packages

        with open_packages(self.job.settings, self.job.progress, self.review) as packages:
            return Outcome("planned", self._resolve(packages, self._previous(staging))[0])

    def carry_out(self, staging: Staging) -> Outcome:
        previous = self._previous(staging)
        if previous and self._is_done(previous):
            return self._leave(previous)
        return self._build(staging, previous)

    def _previous(self, staging: Staging) -> Previous | None:
        receipt, job = staging.check(), self.job
        if receipt and receipt.uses_gpu and not (job.plan.uses_gpu or job.cpu):
            raise EnvfitError(
                f"{job.prefix} has a GPU build, and this would replace it with the CPU build.",
                hint="On a login node, name a compute node with --machine. If you want the CPU "
                "build, add --cpu.",
                cause="cpu-only-build",
            )
        if receipt is None:
            return None
        return Previous(job.prefix, receipt, list_packages(job.prefix, receipt.site))

    def _is_done(self, previous: Previous) -> bool:
        if self.reinstall or not self.job.answers(previous.receipt):
            return False
        for damage in previous.condition.damage:
            self.job.progress(Step(f"Repairing: {damage}.", warning=True))
        return previous.is_whole and not (
            self.discard and (previous.by_hand or previous.condition.edited)
        )

    def _leave(self, previous: Previous) -> Outcome:
        job, receipt = self.job, previous.receipt
        if not receipt.built:  # its files are still links into the caches
            integrity.detach(job.prefix, integrity.expected(previous.packages))
            receipt = replace(receipt, built=receipt.built_at(job.prefix), startup_key="")
        if receipt.project != job.project:
            receipt = replace(receipt, project=job.project, startup_key="")
        if receipt.stack != job.stack or {*job.hardware} - {*receipt.hardware}:
            receipt = replace(
                receipt, stack=job.stack, hardware=sorted({*receipt.hardware, *job.hardware})
            )
            receipt.write(job.prefix)
        receipt = job.refresh(receipt)
        if edited := sorted(previous.condition.edited):
            more = f" and {len(edited) - 1} more" if edited[1:] else ""
            text = (
                f"Your edits were kept in {edited[0]}{more}. To restore the original, add "
                "--reinstall."
            )
            job.progress(Step(text, warning=True))
        held = tuple((name, Version(version)) for name, version in receipt.proven.items())
        outcome = Outcome("unchanged", replace(previous.resolution, proven=held))
        setting = self._setting(receipt, job.prefix, edited)
        if not self.verify or receipt.passed_on == setting:
            return outcome._replace(status="passed" if self.verify else "skipped")
        verification = self._check(job.prefix)
        if verification.status == "passed":
            replace(receipt, passed_on=setting).write(job.prefix)
        return self._checked(outcome, verification)

    def _resolve(
        self, packages: "Packages", previous: Previous | None
    ) -> tuple[Resolution, "Replacement | None"]:
        from envfit.environments.replacement import Replacement

        job, replacement = self.job, None
        if previous:
            replacement = Replacement(
                job, previous, self.matrix, self.fit_companions, self.discard, self.reinstall
            )
        job.require_tools(Resolution())
        resolution = (replacement or job).resolve(packages)
        job.require_tools(resolution)  # a maker's wheel may have proved absent
        space.check(resolution, job.prefix, job.settings, job.progress)
        return resolution, replacement

    def _build(self, staging: Staging, previous: Previous | None) -> Outcome:
        from envfit.indexes.packages import open_packages

        job, folder = self.job, staging.stage()
        with open_packages(job.settings, job.progress, self.review) as packages:
            resolution, replacement = self._resolve(packages, previous)
            receipt = job.fill(folder, resolution, packages)
        if previous and job.stack and previous.receipt.stack == job.stack:
            receipt = replace(receipt, hardware=sorted({*previous.receipt.hardware, *job.hardware}))
        if replacement:
            replacement.carry(folder, receipt.site)
        kept = replacement.kept if replacement else set()
        outcome, verification = Outcome("installed", resolution), None
        job.progress(Step("Setting up the environment's variables"))
        if self.verify:
            job.start_up(with_contents(receipt, folder, kept), folder, folder).write(folder)
            verification = self._check(folder)
            broken = verification.status == "failed" and not verification.is_the_projects_fault
            if broken and previous and self._is_worth_keeping(previous):
                return self._checked(outcome._replace(action="undone"), verification)
        receipt = job.start_up(with_contents(receipt, folder, kept), folder, job.prefix)
        if verification and verification.status == "passed":
            receipt = replace(receipt, passed_on=self._setting(receipt, folder, []))
        receipt.write(folder)
        if replacement:
            replacement.share(folder, receipt.site)
        job.progress(Step(f"Moving the environment to {job.prefix}"))
        staging.swap(folder)
        if verification is None:
            return outcome
        return self._checked(outcome, verification.moved(job.prefix))

    def _is_worth_keeping(self, previous: Previous) -> bool:
        return previous.is_whole and (bool(previous.receipt.passed_on) or not self.reinstall)

    def _setting(self, receipt: Receipt, folder: Path, edited: list[str]) -> str:
        """All that a pass depends on, but for the packages that envfit installed."""
        if not self.verify:
            return ""
        host = detect_host(self.matrix)
        machine = [str(host.driver), [gpu.to_json() for gpu in host.main_gpus]]
        edits = [(path, (folder / path).stat().st_mtime_ns) for path in edited]
        return digest_of(
            [*machine, os.environ.get("LD_LIBRARY_PATH"), receipt.added(folder), edits]
        )

    def _check(self, folder: Path) -> "Verification":
        from envfit.verifier.verify import run_checks

        return run_checks(
            folder,
            on_gpu=self.on_gpu,
            progress=lambda text: self.job.progress(Step(text)),
            matrix=self.matrix,
        )

    def _checked(self, outcome: Outcome, verification: "Verification") -> Outcome:
        from envfit.doctor.diagnose import diagnosed

        verification = diagnosed(verification, lambda t: self.job.progress(Step(t)), self.matrix)
        if outcome.action == "undone":
            verification = verification.moved(self.job.prefix)
        return outcome._replace(status=verification.status, verification=verification)
