"""`lock`: one file with a stack for each of a team's machines."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from envfit import solver
from envfit.api import team
from envfit.api.install import load_settings
from envfit.api.locked import outdating, with_requirements
from envfit.backends.backend import Progress, silent
from envfit.errors import EnvfitError, InputError, did_you_mean
from envfit.files import write_text
from envfit.lockfile import config
from envfit.lockfile.inputs import Inputs, Member, without
from envfit.lockfile.lock import Lock
from envfit.lockfile.pick import misfits, pick, team_terms
from envfit.lockfile.text import dumps, read_lock
from envfit.matrix import Matrix, load_matrix
from envfit.model.machine import Json, Machine
from envfit.model.plan import Solution
from envfit.model.versions import canonical_name
from envfit.project.find import has_project
from envfit.solver.cohorts import Earlier
from envfit.solver.kinds import collapse
from envfit.workspace import LOCK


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

    @property
    def exit_code(self) -> int:
        return self.solution.exit_code if self.status == "refused" else int(self.status == "stale")

    def to_json(self) -> Json:
        return self.solution.to_json() | {
            "path": str(self.path),
            "status": self.status,
            "stacks": [stack.to_json() for stack in self.lock.stacks] if self.lock else [],
            "changes": list(self.changes),
        }


def lock(
    frameworks: str | Iterable[str] = (),
    machines: team.Machines = None,
    *,
    add: bool = False,
    name: str | None = None,
    upgrade: bool | str | Iterable[str] = False,
    check: bool = False,
    folder: str | Path = ".",
    mirrors: Iterable[str] = (),
    offline: bool = False,
    cache_dir: str | Path | None = None,
    progress: Progress = silent,
    matrix: Matrix | None = None,
    **wanted: Any,
) -> Locking:
    """Write `envfit.lock` for `envfit.toml`, whose keys the arguments of `solve` replace.

    With no such file, the earlier lock's inputs stand in for it. `add` puts `machines` (default:
    this host) on the list, where they would else replace it. `upgrade` moves every pin, or those
    that it names. `check` only compares the inputs with the lock's.
    """
    matrix, folder = matrix or load_matrix(), Path(folder)
    path, found = folder / LOCK, config.find_config(folder)
    if check and (add or upgrade):
        raise InputError("--check changes nothing, so it goes with neither --add nor --upgrade.")
    if check and not path.exists():
        return Locking(path, "stale", changes=(f"{path} does not exist",))
    earlier = _earlier(path, upgrade is True)
    inputs = _what(found, earlier, folder, frameworks, wanted)
    listed = found.inputs.machines if found else earlier.inputs.machines if earlier else ()
    given = team.team_named(machines, name, matrix) if machines or add or not listed else []
    if name is not None and not given:
        raise InputError("--name names a machine that is being added.", hint="Add --add.")
    listed = without(listed, (machine.name for machine in given)) if add or not given else ()

    request = team.request_of(inputs, folder, matrix)
    # One whose GPU is unknown cannot be listed, and is left for the solver to refuse.
    known = all(gpu.capabilities for machine in given for gpu in machine.gpus)
    added = team.members_of(given) if known or check else ()
    inputs = with_requirements(replace(inputs, machines=listed + added), request.project)
    changes = tuple(inputs.changes_since(earlier.inputs)) if earlier else ()
    if check and earlier:
        changes = tuple(outdating(earlier, inputs, request.project, matrix))
    if check or (earlier and known and not changes and not upgrade):
        result = Locking(path, "stale" if changes else "unchanged", earlier, changes=changes)
    else:
        fleet = sorted([*team.machines_of(listed, matrix), *given], key=lambda m: m.name)
        moved = _upgraded(upgrade, earlier, matrix)
        kept = None if upgrade is True else earlier
        plans = Earlier(tuple(stack.plan for stack in kept.stacks), moved) if kept else None
        solution = solver.solve(request, fleet, matrix, earlier=plans)
        if not solution.fits:
            return Locking(path, "refused", solution=solution)

        from envfit.backends.packages import open_packages
        from envfit.lockfile.make import Maker

        with open_packages(load_settings(mirrors, offline, cache_dir, matrix), progress) as tools:
            # A framework or Python that moves alone brings the dependencies that it was run with.
            packages = (n for n in moved if n != "python" and not matrix.find_framework(n))
            maker = Maker(
                tools, kept, moved, progress, matrix, newest=upgrade is True or any(packages)
            )
            stacks = maker.stacks(solution.plans, fleet)
        result = _written(path, Lock(inputs, stacks), earlier, fleet, matrix)
        result = replace(result, solution=solution, changes=changes + result.changes)
    if add and found:
        _remember(found, added)
    return result


def _earlier(path: Path, replaceable: bool) -> Lock | None:
    """A lock that is damaged may be replaced outright; one from a newer envfit, never."""
    try:
        return read_lock(path) if path.exists() else None
    except InputError as error:
        if not replaceable or error.cause == "newer-format":
            raise
        return None


def _what(
    found: config.Config | None,
    earlier: Lock | None,
    folder: Path,
    frameworks: str | Iterable[str],
    wanted: Json,
) -> Inputs:
    flags = team.with_flags(Inputs(), folder, frameworks, **wanted)
    afresh = flags.frameworks or flags.project is not None or not earlier
    base = found.inputs if found else earlier.inputs if earlier and not afresh else Inputs()
    inputs = replace(base, **{key: value for key, value in vars(flags).items() if value})
    if not inputs.frameworks and inputs.project is None and has_project(folder):
        inputs = replace(inputs, project=".")
    return inputs.canonical()


def _upgraded(
    upgrade: bool | str | Iterable[str], earlier: Lock | None, matrix: Matrix
) -> frozenset[str]:
    """The names of the packages that may move, and of the frameworks that they stand for."""
    if isinstance(upgrade, bool) or earlier is None:
        return frozenset()
    locked = {name for stack in earlier.stacks for name in stack.versions}
    locked |= {build.framework for stack in earlier.stacks for build in stack.plan.builds}
    moved = set()
    for name in [upgrade] if isinstance(upgrade, str) else upgrade:
        about = matrix.find_framework(name)
        meant = {name.lower(), canonical_name(name), about.framework if about else ""} & locked
        if not meant:
            hint = did_you_mean(name, locked)
            raise InputError(f"{LOCK} has no package named {name!r}.", hint=hint)
        moved |= meant
    return frozenset(moved)


def _written(
    path: Path, new: Lock, earlier: Lock | None, fleet: Sequence[Machine], matrix: Matrix
) -> Locking:
    _check_fit(new, fleet, matrix)
    if earlier and dumps(earlier) == dumps(new):
        return Locking(path, "unchanged", new)
    write_text(path, dumps(new))
    return Locking(
        path, "written", new, changes=tuple(new.changes_since(earlier)) if earlier else ()
    )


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
                hint="Loosen the requirement that holds that package there.",
                cause=why.cause,
            )


def _remember(found: config.Config, added: tuple[Member, ...]) -> None:
    names = (name for member in added for name in member.names)
    inputs = replace(found.inputs, machines=without(found.inputs.machines, names) + added)
    if any(inputs.changes_since(found.inputs)):
        config.edit(found, add=added)
