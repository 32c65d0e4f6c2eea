"""`install`: build the environment that fits, and prove it."""

import errno
import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from packaging.version import Version

from envfit import workspace
from envfit.environments import kernel as jupyter
from envfit.environments.build import Job
from envfit.environments.nodes import hardware
from envfit.environments.receipt import Receipt
from envfit.environments.staging import Staging, hold
from envfit.errors import InputError
from envfit.explain.solution import Solution, solved
from envfit.hardware.detect import detect_host
from envfit.hardware.probes.system import native_platform
from envfit.indexes.backend import Progress, disk_full, host_glibc, noting, silent
from envfit.indexes.holding import beyond
from envfit.indexes.negotiation import Negotiation
from envfit.indexes.records import Resolution
from envfit.indexes.settings import Settings, digest_of
from envfit.installer.choice import Choice
from envfit.installer.retry import Failure, Unproven, for_project, without_installs
from envfit.installer.update import Outcome, Status, Update
from envfit.matrices import Matrix, load_matrix
from envfit.model.diagnosis import Fix
from envfit.model.machine import Json
from envfit.model.plan import Plan
from envfit.model.platforms import wheel_platform
from envfit.model.request import Request
from envfit.model.requirement import Requirement
from envfit.model.versions import package_of, specifier
from envfit.projects.specs import read_packages
from envfit.solver import proven
from envfit.solver.search import search
from envfit.workspace import DEFAULT_PREFIX, LOCK, has_lock

if TYPE_CHECKING:
    from envfit.verifier.result import Verification

_EXIT_CODES = {"failed": 1, "unverified": 3}


@dataclass(frozen=True)
class Installation:
    solution: Solution
    prefix: Path
    # "planned" in a dry run, "refused" when nothing fits, and "undone" when the new environment
    # failed to verify and the previous one stays.
    action: Literal["installed", "unchanged", "planned", "refused", "undone"]
    resolution: Resolution | None = None
    # Of the checks. An unchanged environment that passed on these GPUs is not checked again.
    status: Status = "skipped"
    verification: "Verification | None" = None
    # The file of the Jupyter kernel.
    kernel: Path | None = None
    # After a failure: what went past the proven versions, and what to try.
    unproven: tuple[Unproven, ...] = ()
    fixes: tuple[Fix, ...] = ()
    # Those of the install itself; the plan has its own.
    warnings: tuple[str, ...] = ()
    # The machine that it was built for, and on which it is yet to be verified.
    verify_on: str = ""

    @property
    def exit_code(self) -> int:
        if self.verify_on and self.status == "unverified":
            return 0
        return self.solution.exit_code or _EXIT_CODES.get(self.status, 0)

    def to_json(self) -> Json:
        return self.solution.to_json() | {
            "prefix": str(self.prefix),
            "action": self.action,
            "status": self.status,
            "verify_on": self.verify_on or None,
            "packages": self.resolution and self.resolution.to_json(),
            "verification": self.verification and self.verification.to_json(),
            "kernel": self.kernel and str(self.kernel),
            "unproven": [one._asdict() for one in self.unproven],
            "fixes": [fix.to_json() for fix in self.fixes],
            "warnings": list(self.warnings),
        }


def install_choice(
    choice: Choice | Plan,
    prefix: str | Path | None,
    settings: Settings,
    *,
    verify: bool = True,
    dry_run: bool = False,
    reinstall: bool = False,
    discard_additions: bool = False,
    kernel: str | None = None,
    progress: Progress = silent,
    matrix: Matrix | None = None,
) -> Installation:
    matrix = matrix or load_matrix()
    choice = Choice(Solution((choice,))) if isinstance(choice, Plan) else choice
    if choice.place and _path(prefix) == _path(None):
        prefix = choice.place.folder
    elsewhere = choice.place.elsewhere if choice.place else ""
    result = Installation(choice.solution, _path(prefix), "refused", verify_on=elsewhere)
    if not choice.solution.fits:
        return result
    plan, warnings = choice.solution.plans[0], list[str]()
    progress = noting(progress, warnings)
    if kernel is not None:
        jupyter.check_name(kernel)
        if choice.resolution and choice.resolution.without(jupyter.PACKAGE) == choice.resolution:
            raise InputError(
                f"--kernel needs {jupyter.PACKAGE}, and {LOCK} lacks it.",
                hint="Add it to 'dependencies' in envfit.toml, and run 'envfit lock'.",
            )
    here = wheel_platform(plan.platform) == native_platform()
    if not (here or dry_run):
        raise InputError(
            f"This plan is for {plan.platform}, not for this machine's platform.",
            hint="Run the command there, or see what it would install with --dry-run.",
        )
    # The environment's Python must also run here, to be filled.
    glibc = min(filter(None, (choice.glibc, host_glibc() if here else None)), default=None)
    settings = replace(settings, further=(*plan.further, *settings.further))
    job_for = partial(_job, choice, result.prefix, settings, progress, glibc, kernel, matrix)
    update = Update(
        job_for(plan),
        matrix,
        partial(_with_companions, choice, matrix),
        verify,
        reinstall,
        discard_additions,
        on_gpu=not elsewhere,
    )
    try:
        with (
            nullcontext(Staging(result.prefix)) if dry_run else hold(result.prefix, progress) as at
        ):
            solution, outcome = _negotiated(choice, update, job_for, at, dry_run)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full(str(error)) from error
        raise
    choice = choice._replace(solution=solution)
    result = replace(result, solution=solution, **outcome._asdict(), warnings=tuple(warnings))
    if result.verification and result.verification.is_the_projects_fault:
        flags = prefix_flag(result.prefix) + (
            ("--no-lock",) if choice.request and has_lock() else ()
        )
        checked = result.verification
        checked = replace(
            checked, diagnosis=checked.diagnosis and without_installs(checked.diagnosis)
        )
        fixes = tuple(for_project(checked, choice, flags, matrix))
        result = replace(result, verification=checked, fixes=fixes)
    elif result.status == "failed":
        flags = prefix_flag(result.prefix) + (("--kernel", kernel) if kernel else ())
        flags += ("--no-lock",) if choice.request and has_lock() else ()
        result = _with_fixes(result, choice, flags, matrix)
    if kernel is not None and result.action in ("installed", "unchanged"):
        result = replace(result, kernel=jupyter.register(kernel, result.prefix))
    return result


def _job(
    choice: Choice,
    prefix: Path,
    settings: Settings,
    progress: Progress,
    glibc: Version | None,
    kernel: str | None,
    matrix: Matrix,
    plan: Plan,
) -> Job:
    # A lock may hold a framework from an overlay that this user lacks.
    abouts = {build.name: matrix.find_framework(build.name) for build in plan.builds}
    modules = sorted({about.module if about else name for name, about in abouts.items()})
    typed = [line.written for line in choice.request.packages] if choice.request else []
    project = choice.solution.project.root if choice.solution.project else ""
    plan = plan if kernel is None else replace(plan, pip=(*plan.pip, jupyter.PACKAGE))
    return Job(
        plan,
        prefix,
        settings,
        progress,
        modules,
        choice.resolution,
        glibc,
        typed,
        choice.cpu,
        matrix,
        project,
        stack=choice.place.stack if choice.place else "",
        hardware=choice.place.hardware if choice.place else [*map(hardware, choice.machines)],
        removed=choice.removed,
    )


def _negotiated(
    choice: Choice, update: Update, job_for: Callable[[Plan], Job], staging: Staging, dry_run: bool
) -> tuple[Solution, Outcome]:
    """A lock's packages are settled. An environment remembers how its own came to be."""
    job, act = update.job, Update.plan if dry_run else Update.carry_out
    if choice.request is None:
        return choice.solution, act(update, staging)
    solve = partial(solved, machines=choice.machines, matrix=job.matrix)
    talks = Negotiation(
        choice.request, choice.solution, solve, job.settings, job.progress, job.matrix
    )
    first, receipt = digest_of(job.asked), staging.check()
    if receipt and first in receipt.learnt and not update.reinstall:
        talks.resume(receipt.learnt[first])

    def attempt(solution: Solution) -> Outcome:
        learnt = {first: talks.learnt} if talks.learnt else {}
        own = replace(job_for(solution.plans[0]), learnt=learnt)
        return act(replace(update, job=own, review=talks.review), staging)

    outcome = talks.carry_out(attempt)
    return talks.solution, outcome


def prefix_flag(prefix: Path) -> tuple[str, ...]:
    """What a command needs in order to mean this environment."""
    default = _path(None)
    is_picked = prefix.parent == default.parent and prefix.name.startswith(f"{DEFAULT_PREFIX}-")
    is_picked = is_picked and bool((receipt := Receipt.read(prefix)) and receipt.stack)
    return () if prefix == default or is_picked else ("--prefix", str(prefix))


def _with_fixes(
    result: Installation, choice: Choice, flags: Sequence[str], matrix: Matrix
) -> Installation:
    verification, resolution, plan = (
        result.verification,
        result.resolution,
        choice.solution.plans[0],
    )
    assert verification and resolution
    limits = dict(resolution.proven) | dict(proven.versions(plan.builds, matrix))
    newer = beyond(limits, resolution.pip)
    unproven = tuple(Unproven(name, str(newer[name]), str(limits[name])) for name in newer)
    failed = next(check.framework for check in verification.checks if check.status == "failed")
    build = next((build for build in plan.builds if build.name == failed), None)
    diagnosis = verification.diagnosis and without_installs(verification.diagnosis)
    fixes = Failure(plan, build, unproven, diagnosis, choice, flags, matrix).fixes()
    verification = replace(verification, diagnosis=diagnosis)
    return replace(result, verification=verification, unproven=unproven, fixes=tuple(fixes))


def _with_companions(
    choice: Choice, matrix: Matrix, plan: Plan, names: Sequence[str]
) -> Plan | None:
    same = Request(
        tuple(Requirement(b.name, specifier(f"=={b.version}"), b.variant) for b in plan.builds),
        plan.stack.python,
        read_packages(names, matrix)[1],
        cpu=not plan.uses_gpu,
        allow_jit=True,
    )
    found = search(same, choice.machines or [detect_host(matrix)], matrix)
    if not found.fits:
        return None
    lines = (line for line in found.plans[0].pip if package_of(line) in names)
    return replace(plan, pip=(*plan.pip, *lines), indexes=found.plans[0].indexes)


def _path(prefix: str | Path | None) -> Path:
    prefix = workspace.root() / DEFAULT_PREFIX if prefix is None else prefix
    if not str(prefix).strip():
        raise InputError("--prefix is empty.")
    # A link to a larger disk stays, and its target is replaced.
    return Path(os.path.realpath(Path(prefix).expanduser()))
