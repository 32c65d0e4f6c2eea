"""From the plans of a fleet to the stacks of a lock."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from envfit.errors import EnvfitError
from envfit.explain.names import named
from envfit.fit import Part, check, hosts_of
from envfit.indexes.backend import Progress, Step
from envfit.indexes.holding import release
from envfit.indexes.packages import GLIBC, Packages
from envfit.indexes.records import PipPackage, Resolution
from envfit.locks import facts
from envfit.locks.lock import Lock, LockedStack
from envfit.matrices import Matrix
from envfit.matrices.tables.hardware import LIBRARY
from envfit.model.machine import Host, Machine
from envfit.model.plan import Plan, of_the_stack
from envfit.model.platforms import has_windows_driver, wheel_platform
from envfit.model.stack import Stack
from envfit.model.versions import minor
from envfit.solver.fleet.cover import serves_as_well
from envfit.solver.fleet.kinds import collapse


@dataclass
class _Job:
    name: str
    plan: Plan
    # One of each kind.
    machines: Sequence[Machine]
    # For each build, on each of those.
    parts: Sequence[Sequence[Part]]
    resolution: Resolution = field(default_factory=Resolution)


def _job(name: str, plan: Plan, fleet: Sequence[Machine], matrix: Matrix) -> _Job:
    machines = [kind.machine for kind in collapse(fleet)]
    served = {fit.gpu.chip for fit in plan.gpus if not fit.hidden and fit.support != "none"}

    def serving(host: Host) -> Host:
        own = (replace(card.gpu, capabilities=card.capabilities).chip for card in host.cards)
        return host.serving(c for c, chip in zip(host.cards, own, strict=True) if chip in served)

    each = (map(serving, hosts_of(machine, matrix)) for machine in machines)
    hosts = [max(own, key=lambda host: len(host.cards)) for own in each]
    parts = list(
        zip(*(check(Stack(plan.builds), host, matrix).parts for host in hosts), strict=True)
    )
    return _Job(name, plan, machines, parts)


class Maker:
    """Resolves each stack with the pins of the `earlier` lock, less those of `upgrade`.

    With `newest`, what moves may go past the versions that were proven.
    """

    def __init__(
        self,
        packages: Packages,
        earlier: Lock | None,
        upgrade: Collection[str],
        progress: Progress,
        matrix: Matrix,
        *,
        newest: bool,
    ) -> None:
        self._newest = newest
        self._packages, self._earlier, self._upgrade = packages, earlier, upgrade
        self._progress, self._matrix = progress, matrix

    def stacks(self, plans: Sequence[Plan], machines: Sequence[Machine]) -> tuple[LockedStack, ...]:
        by_name = {machine.name: machine for machine in machines}
        distinct = _distinct(plans)
        jobs = [
            _job(name, plan, [by_name[machine] for machine in plan.machines], self._matrix)
            for name, plan in zip(_names(distinct), distinct, strict=True)
        ]
        for job in jobs:
            self._progress(Step(f"Locking {job.name}, for {named(job.plan.machines)}"))
            job.resolution = self._resolve(job, self._kept(job))
        # Each has the newest that it can have, or its old pin. Now those on a release close ranks.
        for job in jobs:
            kin = [other.resolution for other in jobs if _release(other.plan) == _release(job.plan)]
            if older := self._older(job, kin):
                pip = tuple(older.get(package.name, package) for package in job.resolution.pip)
                job.resolution = self._resolve(job, replace(job.resolution, pip=pip))
        return tuple(map(self._stack, jobs))

    def _kept(self, job: _Job) -> Resolution:
        own = self._earlier.forebear(job.plan) if self._earlier else None
        if own is None:
            return Resolution()
        # No resolver knows that a new card can outgrow a pinned cuDNN.
        outgrown = (
            planned.package or ""
            for part in itertools.chain(*job.parts)
            for planned, kept in zip(
                part.libraries, facts.libraries(part, own.resolution), strict=True
            )
            if not serves_as_well(kept, planned, part)
        )
        return own.resolution.without(*self._upgrade, *outgrown)

    def _older(self, job: _Job, kin: Iterable[Resolution]) -> dict[str, PipPackage]:
        """Other stacks' older releases of its packages, but for those that are its own affair."""
        own = {row.package for row in self._matrix.rows(LIBRARY)}
        own |= {build.name for build in job.plan.builds}
        own |= {package.name for package in self._kept(job).pip}
        least = {p.name: p for p in job.resolution.pip if p.name not in own and not p.url}
        older = {}
        for package in (package for other in kin for package in other.pip if not package.url):
            if package.name in least and release(package) < release(least[package.name]):
                # An sdist's build tools were chosen for the other platform.
                least[package.name] = older[package.name] = replace(package, build=())
        return older

    def _resolve(self, job: _Job, prefer: Resolution) -> Resolution:
        """For the usual glibc if that works, so that machines which nobody listed can use it."""
        plan, machines = job.plan, job.machines
        plan = replace(plan, proven=None) if self._newest else plan
        usual = max(plan.glibc or GLIBC, GLIBC)
        oldest = min(machine.glibc or usual for machine in machines)
        try:
            return self._packages.resolve(plan, prefer, min(oldest, usual))
        except EnvfitError as error:
            if error.cause == "unresolvable" and oldest > usual:
                return self._packages.resolve(plan, prefer, oldest)
            error.message = f"For {named(plan.machines)} ({plan.title}): {error.message}"
            raise

    def _stack(self, job: _Job) -> LockedStack:
        matrix, plan, resolution = self._matrix, job.plan, job.resolution
        builds = tuple(facts.locked(own, plan.python, resolution) for own in job.parts)
        windows = has_windows_driver(plan.platform)
        floors = [matrix.toolkit(b.cuda).floor(windows) for b in plan.builds if b.cuda]
        glibcs = [plan.glibc, facts.oldest_glibc(resolution)]
        glibcs += [one.glibc for one in facts.compiled(plan, resolution, matrix)]
        stored = Plan(
            machines=plan.machines,
            platform=plan.platform,
            python=plan.python,
            builds=builds,
            # A path of this machine means nothing on the next.
            pip=tuple(line for line in plan.pip if "file:" not in line),
            title=plan.title,
            cuda=plan.cuda,
            cudnn=min((build.cudnn for build in builds if build.cudnn), default=None),
            conda=plan.conda,
            compiled=tuple(facts.compiled(plan, resolution, matrix)),
            capabilities=plan.capabilities if facts.compiles(resolution) else (),
            indexes=resolution.indexes,
            env=plan.env,
            library_dirs=plan.library_dirs,
            min_driver=max(floors, default=None),
            glibc=max(filter(None, glibcs), default=None),
            reasons=tuple(dict.fromkeys(_remedies(itertools.chain(*job.parts), plan))),
        )
        return LockedStack(job.name, stored, resolution)


def _release(plan: Plan) -> object:
    return [(build.name, build.version) for build in plan.builds], plan.python


def _distinct(plans: Sequence[Plan]) -> list[Plan]:
    """One for each set of packages. Hidden cards and WSL2 are worked out on each host."""
    same: dict[object, list[Plan]] = {}
    for plan in plans:
        plan = replace(plan, platform=wheel_platform(plan.platform), env=of_the_stack(plan))
        key = (plan.platform, plan.python, plan.builds, plan.pip, plan.conda, plan.env)
        same.setdefault((*key, plan.library_dirs), []).append(plan)
    return [
        replace(
            group[0],
            machines=tuple(sorted(name for plan in group for name in plan.machines)),
            gpus=tuple(fit for plan in group for fit in plan.gpus),
            capabilities=tuple(sorted({c for plan in group for c in plan.capabilities})),
        )
        for group in same.values()
    ]


def _names(plans: Sequence[Plan]) -> list[str]:
    """`linux-64-cuda12.6`, `osx-arm64-cpu`, and `-2` after one that repeats."""
    stems = []
    for plan in plans:
        variant = next((build.variant for build in plan.builds if build.uses_gpu), "cpu")
        stems.append(f"{plan.platform}-{f'cuda{minor(plan.cuda)}' if plan.cuda else variant}")
    counts = (stems[: number + 1].count(stem) for number, stem in enumerate(stems))
    return [stem if n == 1 else f"{stem}-{n}" for stem, n in zip(stems, counts, strict=True)]


def _remedies(parts: Iterator[Part], plan: Plan) -> Iterator[str]:
    for part in parts:
        for choice in filter(lambda choice: choice.cap, part.libraries):
            yield f"{choice.cap}: later {choice.name} drops some of these GPUs."
        yield from (f"{fault.id}: {fault.summary}" for fault in part.remedies(plan.python))
