"""A fleet against a framework's releases: who holds it back, and what a driver would change."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from packaging.version import Version

from envfit.explain.names import named, runtime
from envfit.explain.sentences import sentence
from envfit.fit import Part, check, driverless, host_of, unusable
from envfit.matrices import Matrix
from envfit.model.board import Board, Cell, Item, Row
from envfit.model.machine import Host, Machine
from envfit.model.request import Request
from envfit.model.requirement import Requirement
from envfit.model.stack import Artifact, Stack
from envfit.model.versions import Driver, minor, specifier
from envfit.solver.candidates import Tier, builds_for, closest, fitting, tier
from envfit.solver.fleet.kinds import Kind
from envfit.solver.history import releases

_COLUMNS = 8
_SHOWN = 8
Section = tuple[str, tuple[Item, ...]]


class _Upgrade(NamedTuple):
    names: tuple[str, ...]
    driver: Driver
    # Whether it makes the target fit; the newest release after it; and how many that gains.
    mends: bool
    release: Version | None
    gain: int


def hardware(machine: Machine) -> str:
    """`4x Tesla V100, driver 535.161.08, linux-64`."""
    gpus = Counter(gpu.name for gpu in machine.main_gpus)
    words = [f"{count}x {name}" if count > 1 else name for name, count in gpus.items()]
    words = words or [gpu.name for gpu in machine.others] or ["no GPU"]
    words += [f"driver {machine.driver}"] if machine.driver and gpus else []
    return ", ".join(
        [*words, machine.platform, *([f"glibc {machine.glibc}"] * bool(machine.glibc))]
    )


def likeness(machine: Machine) -> object:
    """Equal for machines that every build serves alike."""
    cards = frozenset((gpu.name, gpu.chip, gpu.trouble) for gpu in machine.main_gpus)
    driver = machine.driver, machine.driver_state, machine.cuda_ceiling
    return machine.platform, cards, driver, machine.glibc, machine.macos


def rows_of(cells: Sequence[tuple[Kind, tuple[Cell, ...]]]) -> tuple[Row, ...]:
    """Like machines share a row: the same GPUs, branch and platform, and the same answers."""
    alike: dict[object, list[Kind]] = {}
    for kind, own in cells:
        machine = kind.machine
        branch = machine.driver and machine.driver.numbers[0]
        gpus = tuple(gpu.name for gpu in machine.every_gpu)
        alike.setdefault((gpus, branch, machine.platform, own), []).append(kind)
    rows = []
    for (*_, branch, _, own), kinds in alike.items():  # type: ignore[misc]
        machine = kinds[0].machine
        if len({kind.machine.driver for kind in kinds}) > 1:
            machine = replace(machine, driver=Driver.parse(str(branch)))
        if len({kind.machine.glibc for kind in kinds}) > 1:
            machine = replace(machine, glibc=None)
        rows.append(
            Row(tuple(name for kind in kinds for name in kind.names), hardware(machine), own)
        )
    return tuple(rows)


class Outlook:
    def __init__(self, wanted: Requirement, kinds: Sequence[Kind], matrix: Matrix) -> None:
        self._wanted, self._matrix = wanted, matrix
        self._kinds = [
            kind._replace(machine=kind.machine.without_gpus()) if kind.machine.cpu else kind
            for kind in kinds
        ]
        self._listed = kinds
        self._title = matrix.frameworks[wanted.name].title
        self._request = Request((wanted,), all_gpus=True)
        self._known: dict[object, Version | None] = {}

    def board(self, *, every_patch: bool) -> Board:
        """Of each series the last patch, down to where every machine has had one."""
        versions = self.versions
        if not every_patch:
            versions = [next(same) for _, same in groupby(versions, minor)]
            floor = min(filter(None, self._newest.values()), default=versions[0])
            reach = sum(minor(one) != minor(floor) and one > floor for one in versions) + 1
            versions = versions[: max(_COLUMNS, reach)]
        cells = [
            (listed, tuple(self._cell(kind.machine, version) for version in versions))
            for listed, kind in zip(self._listed, self._kinds, strict=True)
        ]
        count = sum(len(kind.names) for kind in self._kinds)
        title = f"{self._title} on {count} machine{'s' * (count > 1)}"
        columns = tuple((str(version),) for version in versions)
        return Board(title, columns, rows_of(cells), tuple(self.sections()))

    def sections(self, is_mended: Callable[[Machine], bool] | None = None) -> Iterator[Section]:
        """`is_mended` tells whether a target that failed on a machine fits it with a new driver."""
        found = {
            "Who holds the team back": self._holders(),
            "Driver upgrades, by what they unlock": self._upgrades(is_mended),
            "What an upgrade would break": self._breaks(),
        }
        for title, lines in found.items():
            if items := tuple(map(Item, lines)):
                yield title, items

    @cached_property
    def versions(self) -> list[Version]:
        known = releases(self._wanted.name, self._matrix)
        return sorted(self._wanted.versions.filter(known, prereleases=True), reverse=True)

    def _serving(self, host: Host, builds: Sequence[Artifact]) -> Iterator[Part]:
        for build in () if driverless(host, self._matrix) else builds:
            part = check(Stack((build,)), host, self._matrix).parts[0]
            if part.fits and tier(part) < Tier.FAR_JIT:
                yield part

    def _builds(self, machine: Machine) -> Sequence[Artifact]:
        return builds_for(self._wanted, self._request, host_of(machine, self._matrix), self._matrix)

    def _cell(self, machine: Machine, version: Version) -> Cell:
        host = host_of(machine, self._matrix)
        if (why := unusable(host)) and why.cause == "unknown-gpu":
            return Cell("unknown")
        wanted = self._wanted._replace(versions=specifier(f"=={version}"))
        parts = () if why else fitting(wanted, self._request, host, self._matrix)
        best = next((part for part in parts if tier(part) < Tier.FAR_JIT), None)
        if best is None or not best.artifact.uses_gpu:
            return Cell("cpu" if best else "no")
        build = best.artifact
        return Cell("yes", minor(build.cuda) if build.cuda else runtime(build) * bool(build.archs))

    def _newest_on(self, machine: Machine) -> Version | None:
        key = likeness(machine)
        if key not in self._known:
            parts = self._serving(host_of(machine, self._matrix), self._builds(machine))
            self._known[key] = next((part.artifact.version for part in parts), None)
        return self._known[key]

    @cached_property
    def _newest(self) -> dict[Kind, Version | None]:
        return {kind: self._newest_on(kind.machine) for kind in self._kinds}

    @cached_property
    def _top(self) -> Version | None:
        return max(filter(None, self._newest.values()), default=None)

    @cached_property
    def _series(self) -> list[tuple[int, ...]]:
        return list(dict.fromkeys(version.release[:2] for version in self.versions))

    def _behind(self, version: Version | None) -> int:
        """In series of releases."""
        return self._series.index(version.release[:2]) if version else len(self._series)

    def _holders(self) -> Iterator[str]:
        said: dict[tuple[int, str], list[str]] = {}
        for kind, newest in self._newest.items():
            if self._top and newest != self._top:
                state = f"up to {self._title} {newest}" if newest else "no build at all"
                why = self._obstacle(kind.machine, newest)
                # Drivers differ, and what they lack is the same.
                key = -self._behind(newest), f"{state}. {why.partition('. Driver')[0].rstrip('.')}."
                said.setdefault(key, []).extend(kind.names)
        yield from _few([f"{named(names)}: {line}" for (_, line), names in sorted(said.items())])

    def _obstacle(self, machine: Machine, newest: Version | None) -> str:
        host = host_of(machine, self._matrix)
        later = self._wanted._replace(versions=specifier(f">{newest.public}" if newest else ""))
        builds = builds_for(later, self._request, host, self._matrix)
        if why := driverless(host, self._matrix):
            return sentence(why, self._matrix)
        if not builds:
            return f"No {'later ' * bool(newest)}release has a GPU build for its platform."
        following = later._replace(versions=specifier(f"=={min(b.version for b in builds)}"))
        reasons = closest(following if newest else later, self._request, host, self._matrix).reasons
        return sentence(reasons[0], self._matrix) if reasons else ""

    def _drivers(self, machine: Machine) -> Iterator[Machine]:
        """With the first driver of each later branch that still knows its GPUs."""
        host, matrix = host_of(machine, self._matrix), self._matrix
        if host.assumed or not host.capabilities or any(map(matrix.is_jetson, host.capabilities)):
            return
        later = {t.branch: t for t in reversed(matrix.toolkits) if t.branch > host.branch}
        for branch in sorted(later):
            if all(matrix.branch_knows(branch, one) for one in host.capabilities):
                driver = later[branch].driver(host.windows)
                yield replace(machine, driver=driver, cuda_ceiling=None, driver_state="ok")

    def _upgrades(self, is_mended: Callable[[Machine], bool] | None) -> Iterator[str]:
        found: dict[_Upgrade, list[str]] = {}
        for kind, newest in self._newest.items():
            if upgrade := self._least_for_most(kind, newest, is_mended or (lambda _: False)):
                found.setdefault(upgrade._replace(names=()), []).extend(kind.names)
        upgrades = [one._replace(names=tuple(names)) for one, names in found.items()]
        upgrades.sort(
            key=lambda u: (u.mends, self._lift(u) or Version("0"), u.gain * len(u.names)),
            reverse=True,
        )
        yield from _few(list(map(self._worded, upgrades)))

    def _least_for_most(
        self, kind: Kind, newest: Version | None, is_mended: Callable[[Machine], bool]
    ) -> _Upgrade | None:
        options = []
        for machine in self._drivers(kind.machine):
            assert machine.driver
            release = newest if newest == self.versions[0] else self._newest_on(machine)
            gain = self._behind(newest) - self._behind(release)
            options.append(_Upgrade(kind.names, machine.driver, is_mended(machine), release, gain))
        best = max(options, key=lambda one: (one.mends, one.gain), default=None)
        return best if best and (best.mends or best.gain > 0) else None

    def _lift(self, upgrade: _Upgrade) -> Version | None:
        """The newest release that none is then short of, if that is newer than now."""
        now = [version for version in self._newest.values() if version]
        others = [v for kind, v in self._newest.items() if v and kind.names[0] not in upgrade.names]
        after = min([*others, upgrade.release]) if upgrade.release else None
        return after if after and now and after > min(now) else None

    def _worded(self, upgrade: _Upgrade) -> str:
        gains = ["the pins fit as they are"] if upgrade.mends else []
        gains += [f"{self._title} runs up to {upgrade.release}"] if upgrade.gain > 0 else []
        if (lift := self._lift(upgrade)) and len(self._kinds) > 1:
            gains.append(f"the whole team can go to {lift}")
        then = ", and ".join(gains)
        return f"{named(upgrade.names)}: with driver {upgrade.driver} or later, {then}."

    def _breaks(self) -> Iterator[str]:
        matrix, dropped = self._matrix, dict[tuple[int, str], list[str]]()
        for kind in self._kinds:
            for gpu in {gpu.name: gpu for gpu in kind.machine.gpus}.values():
                rows = filter(None, map(matrix.architectures.get, gpu.capabilities))
                if last := min(filter(None, (row.last_branch for row in rows)), default=None):
                    dropped.setdefault((last, gpu.name), []).extend(kind.names)
        for (last, gpu_name), names in sorted(dropped.items()):
            yield (
                f"Drivers after version {last} no longer support the {gpu_name}, in {named(names)}."
            )
        lost: dict[Version, list[str]] = {}
        for kind, newest in self._newest.items():
            if newest and newest != self._top:
                lost.setdefault(min(v for v in self.versions if v > newest), []).extend(kind.names)
        for version, names in sorted(lost.items()):
            yield f"{self._title} {version} or later does not run on {named(names)}."


def _few(lines: Sequence[str]) -> list[str]:
    more = len(lines) - _SHOWN
    return [*lines[:_SHOWN], *([f"And {more} more."] if more > 0 else [])]
