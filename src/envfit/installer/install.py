"""`install`: build the environment that fits, and prove it."""

import errno
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from packaging.requirements import Requirement as Pep508
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit import workspace
from envfit.api.solve import solve
from envfit.environments import kernel as jupyter
from envfit.environments.build import Job
from envfit.environments.staging import Staging, hold
from envfit.errors import EnvfitError, InputError
from envfit.explain.commands import spec
from envfit.explain.solution import Solution
from envfit.hardware.describe import machines as find_machines
from envfit.hardware.probes.system import native_platform
from envfit.indexes import constraints
from envfit.indexes.backend import Progress, disk_full, host_glibc, noting, silent
from envfit.indexes.holding import beyond
from envfit.indexes.records import Resolution
from envfit.indexes.settings import Settings
from envfit.installer.retry import Asked, Failure, Unproven, without_installs
from envfit.installer.update import Status, Update
from envfit.matrices import Matrix, load_matrix
from envfit.model.diagnosis import Fix
from envfit.model.indexes import FurtherIndex
from envfit.model.machine import Json, Machine
from envfit.model.plan import Plan
from envfit.model.platforms import wheel_platform
from envfit.model.requirement import Requirement
from envfit.model.versions import package_of
from envfit.projects.request import read_indexes
from envfit.projects.specs import read_frameworks
from envfit.solver import proven
from envfit.workspace import DEFAULT_PREFIX, LOCK

if TYPE_CHECKING:
    from envfit.locks.pick import Picked
    from envfit.verifier.result import Verification

# The arguments that say what is wanted, which a lock has already settled.
_WHAT = ("python", "packages", "project", "relax", "as_of")
_EXIT_CODES = {"failed": 1, "unverified": 3}


class Choice(NamedTuple):
    """What to install. A lock also gives its packages."""

    solution: Solution
    resolution: Resolution | None = None
    glibc: Version | None = None
    asked: Asked | None = None
    machines: Sequence[Machine] = ()
    # Whether the CPU was asked for.
    cpu: bool = False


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

    @property
    def exit_code(self) -> int:
        return self.solution.exit_code or _EXIT_CODES.get(self.status, 0)

    def to_json(self) -> Json:
        return self.solution.to_json() | {
            "prefix": str(self.prefix),
            "action": self.action,
            "status": self.status,
            "packages": self.resolution and self.resolution.to_json(),
            "verification": self.verification and self.verification.to_json(),
            "kernel": self.kernel and str(self.kernel),
            "unproven": [one._asdict() for one in self.unproven],
            "fixes": [fix._asdict() for fix in self.fixes],
            "warnings": list(self.warnings),
        }


def install(
    frameworks: str | Iterable[str] = (),
    machines: Machine | Sequence[Machine] | None = None,
    *,
    prefix: str | Path | None = None,
    no_lock: bool = False,
    verify: bool = True,
    dry_run: bool = False,
    reinstall: bool = False,
    discard_additions: bool = False,
    kernel: str | None = None,
    mirrors: Iterable[str] = (),
    without_indexes: Iterable[str] = (),
    offline: bool = False,
    cache_dir: str | Path | None = None,
    progress: Progress = silent,
    matrix: Matrix | None = None,
    **request: Any,
) -> Installation:
    """Build `prefix` from `envfit.lock`, or from the arguments of `solve`, and verify it."""
    matrix = matrix or load_matrix()
    settings = load_settings(mirrors, offline, cache_dir, matrix, without_indexes)
    choice = choose(frameworks, machines, settings, no_lock=no_lock, matrix=matrix, **request)
    how = {"verify": verify, "dry_run": dry_run, "reinstall": reinstall}
    how["discard_additions"] = discard_additions
    return install_choice(
        choice, prefix, settings, kernel=kernel, progress=progress, matrix=matrix, **how
    )


def load_settings(
    mirrors: Iterable[str],
    offline: bool,
    cache_dir: str | Path | None,
    matrix: Matrix,
    without: Iterable[str] = (),
) -> Settings:
    indexes = matrix.index_urls
    return Settings.load(
        mirrors, indexes=indexes, without=without, offline=offline, cache=cache_dir
    )


def choose(
    frameworks: str | Iterable[str],
    machines: Machine | Sequence[Machine] | None,
    settings: Settings,
    *,
    no_lock: bool,
    matrix: Matrix,
    **request: Any,
) -> Choice:
    fleet = [machines] if isinstance(machines, Machine) else machines
    fleet = fleet or find_machines(matrix=matrix)
    frameworks = [frameworks] if isinstance(frameworks, str) else list(frameworks)
    flagged = frameworks or any(request.get(name) for name in _WHAT)
    folder, cpu = workspace.root(), bool(request.get("cpu"))
    if not no_lock and os.path.lexists(folder / LOCK):
        if flagged:
            raise InputError(
                f"{LOCK} decides what is installed here, and these flags ask for something else.",
                hint="Drop them, or add --no-lock to ignore the lock.",
            )
        switches = {name: value for name, value in request.items() if name not in _WHAT}
        given = read_indexes(switches.pop("indexes", ()))
        picked = _from_lock(folder, fleet, matrix, switches)
        plan = replace(picked.plan, further=(*given, *addresses(picked.resolution, folder, matrix)))
        return Choice(Solution((plan,)), picked.resolution, machines=fleet, cpu=cpu)
    if not (no_lock or flagged):
        from envfit.locks.config import find_config

        if find_config(folder):
            raise InputError(
                f"This folder has a team's settings, but no {LOCK}.", hint="Run 'envfit lock'."
            )
    solution = solve(frameworks, fleet, matrix=matrix, **request)
    if solution.fits and (
        narrower := _constrained(frameworks, solution.plans[0], settings, matrix)
    ):
        within = solve(narrower, fleet, matrix=matrix, **request)
        solution, frameworks = (within, narrower) if within.fits else (solution, frameworks)
    if solution.fits and len(solution.plans) > 1:
        raise InputError(
            f"These machines need {len(solution.plans)} stacks, and an environment holds one.",
            hint="Name one machine, or run 'envfit lock' for them all.",
        )
    glibc = min((m.glibc for m in fleet if m.glibc), default=None)
    return Choice(solution, None, glibc, Asked(frameworks, fleet, request, matrix), fleet, cpu)


def _constrained(
    specs: Sequence[str], plan: Plan, settings: Settings, matrix: Matrix
) -> list[str] | None:
    """The frameworks to ask for, if pip's or uv's constraints rule out a release of the plan."""
    wanted = {one.name: one for one in read_frameworks(specs, matrix)}
    moved = False
    for line in constraints.read(settings):
        for build in plan.builds:
            limit = Pep508(line) if package_of(line) == package_of(build.pip[0]) else None
            if limit and not limit.marker and build.version not in limit.specifier:
                own = wanted.get(build.name, Requirement(build.name, SpecifierSet()))
                wanted[own.name] = own._replace(versions=own.versions & limit.specifier)
                moved = True
    return list(map(spec, wanted.values())) if moved else None


def addresses(resolution: Resolution, folder: Path, matrix: Matrix) -> tuple[FurtherIndex, ...]:
    """The project's own indexes, whose addresses may hold what a lock leaves out."""
    if not resolution.further:
        return ()
    from envfit.locks.text import read_lock
    from envfit.projects.read import read_project

    project = read_lock(folder / LOCK).inputs.project
    return read_project(folder / project, matrix).indexes if project else ()


def _from_lock(folder: Path, fleet: Sequence[Machine], matrix: Matrix, switches: Json) -> "Picked":
    from envfit.locks.follow import from_lock, stale_changes
    from envfit.locks.text import read_lock

    if changes := stale_changes(read_lock(folder / LOCK), folder, matrix):
        raise EnvfitError(
            f"{LOCK} is out of date, so it would build an environment that lacks these changes.",
            detail="\n".join(changes),
            hint="Bring it up to date, then install again: envfit lock",
            cause="stale-lock",
        )
    return from_lock(folder / LOCK, fleet, matrix=matrix, **switches)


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
    result = Installation(choice.solution, _path(prefix), "refused")
    if not choice.solution.fits:
        return result
    plan, warnings = choice.solution.plans[0], list[str]()
    progress = noting(progress, warnings)
    if kernel is not None:
        jupyter.check_name(kernel)
        plan = replace(plan, pip=(*plan.pip, jupyter.PACKAGE))
        if choice.resolution and choice.resolution.without(jupyter.PACKAGE) == choice.resolution:
            raise InputError(
                f"--kernel needs {jupyter.PACKAGE}, and {LOCK} lacks it.",
                hint="Add it to 'dependencies' in envfit.toml, and run 'envfit lock'.",
            )
    here = wheel_platform(plan.platform) == native_platform()
    if not (here or dry_run):
        raise InputError(
            f"This plan is for {plan.platform}, which this machine is not.",
            hint="Run the command there, or see what it would install with --dry-run.",
        )
    # The environment's Python must also run here, to be filled.
    glibc = min(filter(None, (choice.glibc, host_glibc() if here else None)), default=None)
    # A lock may hold a framework from an overlay that this user lacks.
    abouts = {build.name: matrix.find_framework(build.name) for build in plan.builds}
    modules = sorted({about.module if about else name for name, about in abouts.items()})
    settings = replace(settings, further=(*plan.further, *settings.further))
    typed = choice.asked.options.get("packages", ()) if choice.asked else ()
    job = Job(
        plan,
        result.prefix,
        settings,
        progress,
        modules,
        choice.resolution,
        glibc,
        typed,
        choice.cpu,
    )
    update = Update(
        job, matrix, partial(_with_companions, choice, matrix), verify, reinstall, discard_additions
    )
    try:
        if dry_run:
            outcome = update.plan(Staging(job.prefix))
        else:
            with hold(job.prefix, progress) as staging:
                outcome = update.carry_out(staging)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full(str(error)) from error
        raise
    result = replace(result, **outcome._asdict(), warnings=tuple(warnings))
    if result.status == "failed":
        flags = prefix_flag(result.prefix) + (("--kernel", kernel) if kernel else ())
        flags += ("--no-lock",) if choice.asked and os.path.lexists(workspace.root() / LOCK) else ()
        result = _with_fixes(result, choice, flags, matrix)
    if kernel is not None and result.action in ("installed", "unchanged"):
        result = replace(result, kernel=jupyter.register(kernel, job.prefix))
    return result


def prefix_flag(prefix: Path) -> tuple[str, ...]:
    """What a command needs in order to mean this environment."""
    return () if prefix == _path(None) else ("--prefix", str(prefix))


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
    fixes = Failure(plan, build, unproven, diagnosis, choice.asked, flags).fixes()
    verification = replace(verification, diagnosis=diagnosis)
    return replace(result, verification=verification, unproven=unproven, fixes=tuple(fixes))


def _with_companions(
    choice: Choice, matrix: Matrix, plan: Plan, names: Sequence[str]
) -> Plan | None:
    specs = [
        f"{b.name}=={b.version}" + ("" if b.version.local else f"+{b.variant}") for b in plan.builds
    ]
    how: Json = {"python": str(plan.python), "cpu": not plan.uses_gpu, "allow_jit": True}
    found = solve(specs, choice.machines or None, packages=names, matrix=matrix, **how)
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
