"""`lock`: one file with a stack for each of a team's machines."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from envfit.errors import EnvfitError, InputError, did_you_mean
from envfit.explain.solution import Solution, request_errors, worded
from envfit.files import exclusive, write_all
from envfit.hardware.detect import detect_host
from envfit.indexes.backend import Progress
from envfit.indexes.negotiation import Negotiation
from envfit.indexes.settings import Settings
from envfit.locks import config, members, merge, team
from envfit.locks.follow import outdating, with_requirements
from envfit.locks.inputs import Inputs, without
from envfit.locks.lock import Lock, LockedStack
from envfit.locks.pick import misfits, pick, team_terms
from envfit.locks.text import MergedError, dumps, read_lock
from envfit.locks.warnings import assumed_drivers, differences
from envfit.matrices import Matrix
from envfit.model.machine import Json, Machine
from envfit.model.project import Dated
from envfit.model.request import Request
from envfit.model.versions import canonical_name
from envfit.projects.find import has_project
from envfit.solver.fleet.groups import Earlier
from envfit.solver.fleet.kinds import collapse
from envfit.solver.fleet.modest import modestly
from envfit.solver.search import search
from envfit.workspace import CONFIG, LOCK


@dataclass(frozen=True)
class Locking:
    path: Path
    # "stale" only from a check; "refused" when nothing fits some machine, and nothing is written.
    status: Literal["written", "unchanged", "stale", "refused"]
    lock: Lock | None = None
    # Empty where there was no need to solve.
    solution: Solution = Solution()  # noqa: RUF009 - it is frozen
    # How the inputs, and then the pins, differ from those of the earlier lock.
    changes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # The config, if the arguments were added to it.
    config: Path | None = None

    @property
    def exit_code(self) -> int:
        return self.solution.exit_code if self.status == "refused" else int(self.status == "stale")

    def to_json(self) -> Json:
        return self.solution.to_json() | {
            "path": str(self.path),
            "status": self.status,
            "stacks": [stack.to_json() for stack in self.lock.stacks] if self.lock else [],
            "changes": list(self.changes),
            "warnings": list(self.warnings),
            "config": self.config and str(self.config),
        }


class Job(NamedTuple):
    folder: Path
    flags: Inputs
    settings: Callable[[], Settings]
    progress: Progress
    matrix: Matrix
    machines: Sequence[Machine] = ()
    name: str | None = None
    upgrade: bool | str | tuple[str, ...] = False
    check: bool = False
    # The names of the packages that are no longer wanted.
    removed: tuple[str, ...] = ()


def update(job: Job) -> Locking:
    folder, path = job.folder, job.folder / LOCK
    if job.check and not path.exists():
        return Locking(path, "stale", changes=(f"{path} does not exist",))
    # Resolving takes too long to keep others waiting, so it is done again if one came between.
    while True:
        before = _state(folder)
        result, texts = _attempt(job)
        if not texts:
            return result
        with exclusive(folder / CONFIG):
            if _state(folder) == before:
                write_all(texts)
                return result


def _state(folder: Path) -> list[tuple[int, int, int]]:
    paths = (folder / name for name in (CONFIG, config.PYPROJECT, LOCK))
    found = (path.stat() for path in paths if path.exists())
    return [(one.st_ino, one.st_mtime_ns, one.st_size) for one in found]


def _attempt(job: Job) -> tuple[Locking, dict[Path, str]]:
    """The result, and the files to write for it."""
    folder, matrix, path = job.folder, job.matrix, job.folder / LOCK
    found, texts = _config(job)
    # With no config, a damaged lock is all that there is of the team's list.
    earlier, ours = _earlier(job, found, job.upgrade is True and bool(found or job.machines))
    is_merged = ours is not earlier or bool(texts)
    stated = found.inputs if found else earlier.inputs.as_config() if earlier else Inputs()
    asked = _what(stated, earlier, job)
    if job.name is not None and asked.machines and not job.machines:
        raise InputError("--name can only be used when adding a machine.", hint="Add --add.")
    newcomers = job.machines or ([] if asked.machines else [detect_host(matrix)])
    given, added = members.joining(newcomers, job.name, asked.machines, folder, matrix)
    staying = without(asked.machines, (machine.name for machine in given))
    asked = asked.with_machines(added)

    request = team.request_of(asked.canonical(), folder, matrix)
    request = _on_its_day(request, earlier, job)
    inputs = with_requirements(asked, request.project)
    if job.check and earlier:
        changes = tuple(outdating(earlier, inputs, request.project, matrix))
        return _told(
            Locking(path, "stale" if changes else "unchanged", earlier, changes=changes), matrix
        ), {}

    is_edited = job.flags != Inputs() or given or job.removed
    if found and is_edited and asked.canonical() != stated.canonical():
        texts[found.path] = config.edited(found, asked, texts.get(found.path))
    changes = tuple(inputs.changes_since(ours.inputs)) if ours else ()
    # One whose GPU is unknown cannot be listed, and is left for the solver to refuse.
    known = all(gpu.capabilities for machine in given for gpu in machine.gpus)
    if earlier and known and not (changes or job.upgrade or is_merged):
        return _told(
            Locking(path, "unchanged", earlier, config=next(iter(texts), None)), matrix
        ), texts

    fleet = sorted([*members.machines_of(staying, matrix), *given], key=lambda m: m.name)
    fleet = [machine.without_gpus() if machine.cpu else machine for machine in fleet]
    solution, stacks = _stacks(job, request, fleet, earlier)
    if not solution.fits:
        return Locking(path, "refused", solution=solution), {}
    members.require_known(given)
    new = Lock(inputs, stacks)
    _check_fit(new, fleet, matrix)
    result = Locking(path, "unchanged", new, solution, changes, config=next(iter(texts), None))
    if not earlier or is_merged or dumps(earlier) != dumps(new):
        texts[path] = dumps(new)
        moves = tuple(new.changes_since(ours)) if ours else ()
        result = replace(result, status="written", changes=changes + moves)
    return _told(result, matrix), texts


def _on_its_day(request: Request, earlier: Lock | None, job: Job) -> Request:
    """A lock keeps the day that it was made for, until all of it is upgraded."""
    if request.project is None or (earlier is None and job.upgrade is not True):
        return request
    day = earlier.inputs.day if earlier and job.upgrade is not True else None
    project = replace(request.project, dated=Dated(day, "lock") if day else None)
    return replace(request, project=project)


def _told(result: Locking, matrix: Matrix) -> Locking:
    assert result.lock
    warnings = [*assumed_drivers(result.lock)]
    warnings += differences(result.lock, matrix) if result.status == "written" else ()
    return replace(result, warnings=tuple(warnings))


def _stacks(
    job: Job, request: Request, fleet: Sequence[Machine], earlier: Lock | None
) -> tuple[Solution, tuple[LockedStack, ...]]:
    matrix, moved = job.matrix, _upgraded(job.upgrade, earlier, job.matrix)
    kept = None if job.upgrade is True else earlier
    plans = tuple(stack.plan for stack in kept.stacks) if kept else ()

    def solve(asked: Request) -> Solution:
        find = partial(
            search, asked, matrix=matrix, earlier=Earlier(plans, moved) if kept else None
        )
        with request_errors(matrix):
            return worded(modestly(find, fleet, plans, matrix), fleet, matrix)

    solution = solve(request)
    if not solution.fits:
        return solution, ()

    from envfit.indexes.packages import open_packages
    from envfit.locks.make import Maker

    settings = job.settings()
    talks = Negotiation(request, solution, solve, settings, job.progress, matrix)
    with open_packages(settings, job.progress, talks.review) as tools:
        # A framework or Python that moves alone brings the dependencies that it was run with.
        packages = (n for n in moved if n != "python" and not matrix.find_framework(n))
        newest = job.upgrade is True or any(packages)
        maker = Maker(tools, kept, moved, job.progress, matrix, newest=newest)
        return talks.carry_out(lambda found: (found, maker.stacks(found.plans, fleet)))


def _config(job: Job) -> tuple[config.Config | None, dict[Path, str]]:
    """With its text, if a merge had to be finished."""
    path = job.folder / CONFIG
    if job.check or not merge.is_conflicted(path):
        return config.find_config(job.folder), {}
    found, text = merge.merged_config(path)
    return found, {path: text}


def _earlier(
    job: Job, found: config.Config | None, replaceable: bool
) -> tuple[Lock | None, Lock | None]:
    """The pins to keep, and the lock that changes are told from. They differ after a merge.

    A lock that is damaged may be replaced outright; one from a newer envfit, never.
    """
    path = job.folder / LOCK
    try:
        try:
            lock = read_lock(path) if path.exists() else None
        except MergedError:
            if job.check:
                raise
            return merge.merged_lock(path, found.inputs.dependencies if found else ())
    except InputError as error:
        if not replaceable or error.cause == "newer-format":
            raise
        return None, None
    return lock, lock


def _what(stated: Inputs, earlier: Lock | None, job: Job) -> Inputs:
    """What a config leaves open stays as it was locked; then the flags are added."""
    if earlier and not stated.frameworks and stated.project is None:
        stated = replace(stated, project=earlier.inputs.project)
    if earlier and not stated.machines and not job.machines:
        stated = replace(stated, machines=earlier.inputs.machines)
    inputs = team.joined(
        team.dropped(stated, job.removed, job.folder, job.matrix), job.flags, job.matrix
    )
    if not inputs.frameworks and inputs.project is None and has_project(job.folder):
        inputs = replace(inputs, project=".")
    return inputs


def _upgraded(
    upgrade: bool | str | Iterable[str], earlier: Lock | None, matrix: Matrix
) -> frozenset[str]:
    """The names of the packages that may move, and of the frameworks that they stand for."""
    if isinstance(upgrade, bool) or earlier is None:
        return frozenset()
    locked = {name for stack in earlier.stacks for name in stack.versions}
    locked |= {build.name for stack in earlier.stacks for build in stack.plan.builds}
    moved = set()
    for name in [upgrade] if isinstance(upgrade, str) else upgrade:
        about = matrix.find_framework(name)
        meant = {name.lower(), canonical_name(name), about.framework if about else ""} & locked
        if not meant:
            hint = did_you_mean(name, locked)
            raise InputError(f"{LOCK} has no package named {name!r}.", hint=hint)
        moved |= meant
    return frozenset(moved)


def _check_fit(new: Lock, fleet: Sequence[Machine], matrix: Matrix) -> None:
    """What was resolved may not be what was planned, as when a user's pin moves cuDNN."""
    stacks = {name: stack for stack in new.stacks for name in stack.plan.machines}
    for machine, _ in collapse(fleet):
        own = replace(new, stacks=(stacks[machine.name],))
        terms = team_terms(new, cpu=not own.stacks[0].plan.uses_gpu)
        if not pick(own, machine, terms, matrix):
            why = misfits(own, machine, terms, matrix)[0]
            raise EnvfitError(
                f"The packages that were resolved for {machine.name} do not fit it.",
                detail=why.message,
                hint="Loosen the requirement that pins the package named above.",
                cause=why.cause,
            )
