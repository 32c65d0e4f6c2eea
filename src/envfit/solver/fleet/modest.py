"""For a lock: where a driver is unknown, the build of the release that asks least of it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from packaging.version import Version

from envfit.fit import check, host_of
from envfit.matrices import Matrix
from envfit.model.machine import Machine
from envfit.model.plan import Plan
from envfit.model.stack import Stack
from envfit.solver.answer import Answer
from envfit.solver.candidates import tier
from envfit.solver.fleet.kinds import collapse
from envfit.solver.history import newest_first


def modestly(
    solve: Callable[[Sequence[Machine]], Answer],
    fleet: Sequence[Machine],
    locked: Sequence[Plan],
    matrix: Matrix,
) -> Answer:
    """No machine gives up a release or a GPU for it, and none leaves a build that is `locked`."""
    best = solve(fleet)
    for machine, names in collapse(fleet) if best.fits else ():
        if not (machine.gpus and host_of(machine, matrix).assumed):
            continue
        for ceiling in _lower(_plan(best, machine), machine, locked, matrix):
            capped = [replace(m, cuda_ceiling=ceiling) if m.name in names else m for m in fleet]
            trial = solve(capped)
            if trial.fits and all(
                _worth(trial, one, matrix) == _worth(best, one, matrix)
                for one, _ in collapse(fleet)
            ):
                best, fleet = trial, capped
                break
    return best


def _plan(answer: Answer, machine: Machine) -> Plan:
    return next(plan for plan in answer.plans if machine.name in plan.machines)


def _lower(
    plan: Plan, machine: Machine, locked: Sequence[Plan], matrix: Matrix
) -> Iterator[Version]:
    """The toolkits of the plan's releases, up to its own. That too, as a fleet may yet change."""
    releases = {(build.name, build.version) for build in plan.builds}
    toolkits = {
        build.cuda
        for name, release in releases
        for build in newest_first(name, machine.platform, matrix)
        if build.version == release and build.cuda and plan.cuda and build.cuda <= plan.cuda
    }
    kept = any(
        machine.name in old.machines
        and old.cuda == plan.cuda
        and {(build.name, build.version) for build in old.builds} == releases
        for old in locked
    )
    yield from () if kept else sorted(toolkits)


def _worth(answer: Answer, machine: Machine, matrix: Matrix) -> object:
    """All that a machine gets, but for the toolkit."""
    plan = _plan(answer, machine)
    parts = check(Stack(plan.builds), machine, matrix).parts
    own = {gpu.capabilities for gpu in machine.gpus}
    return (
        plan.python,
        {(f.gpu.capabilities, f.support, f.hidden) for f in plan.gpus if f.gpu.capabilities in own},
        [(v.artifact.version, tier(v), v.compilers_know) for v in parts],
    )
