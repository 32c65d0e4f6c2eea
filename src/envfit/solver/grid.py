"""A framework's builds against the GPU generations, each cell judged by the rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from packaging.version import Version

from envfit.fit import Host, drivers, host_of, judge
from envfit.fit.faults import spared
from envfit.fit.platforms import has_glibc
from envfit.matrices import Matrix
from envfit.model.build import Build
from envfit.model.machine import Gpu, Json, Machine, Platform
from envfit.model.plan import Support
from envfit.model.request import Wanted
from envfit.model.versions import Capability, Driver, minor
from envfit.solver.candidates import newest_first
from envfit.solver.kinds import collapse


class Column(NamedTuple):
    capability: Capability
    generation: str
    # Whether the machine has such a GPU.
    present: bool = False


class Cell(NamedTuple):
    support: Support
    # What is known to go wrong there although it has kernels, as sentences.
    faults: tuple[str, ...] = ()
    # Whether it has kernels, and the driver or glibc of a machine with this GPU rules it out.
    barred: bool = False


class Row(NamedTuple):
    build: Build
    cells: tuple[Cell, ...]
    # The first driver that runs its toolkit, and whether the machine's does, if that is known.
    min_driver: Driver | None = None
    driver_fits: bool | None = None


@dataclass(frozen=True)
class Grid:
    framework: str
    title: str
    platform: Platform
    columns: tuple[Column, ...]
    # The newest first.
    rows: tuple[Row, ...]

    def to_json(self) -> Json:
        return {
            "schema": 1,
            "framework": self.framework,
            "platform": self.platform,
            "columns": [
                {"capability": str(c.capability), "generation": c.generation, "present": c.present}
                for c in self.columns
            ],
            "rows": [self._row(row) for row in self.rows],
        }

    def _row(self, row: Row) -> Json:
        cells = {str(c.capability): cell for c, cell in zip(self.columns, row.cells, strict=True)}
        return {
            "version": str(row.build.version),
            "variant": row.build.variant,
            "cuda": row.build.cuda and minor(row.build.cuda),
            "min_driver": row.min_driver and str(row.min_driver),
            "driver_fits": row.driver_fits,
            "evidence": row.build.evidence,
            "support": {name: cell.support for name, cell in cells.items()},
            "barred": [name for name, cell in cells.items() if cell.barred],
            "faults": {name: list(cell.faults) for name, cell in cells.items() if cell.faults},
        }


def grid(
    wanted: Wanted, machines: Sequence[Machine], matrix: Matrix, *, every_patch: bool = False
) -> Grid:
    """Unless `every_patch`, a patch release is left out if the next one's row says the same."""
    machine, own = machines[0], [host_of(kind.machine, matrix) for kind in collapse(machines)]
    columns = tuple(_columns({c for host in own for c in host.capabilities}, matrix))
    # Each column is a machine with that GPU alone, and the newest driver for it.
    hosts = [
        host_of(Machine(platform=machine.platform, gpus=(Gpu(name, (capability,)),)), matrix)
        for capability, name, _ in columns
    ]
    rows: list[Row] = []
    later: dict[tuple[str, str], object] = {}
    builds = newest_first(wanted.name, machine.platform, matrix)
    for build in sorted(builds, key=_recency, reverse=True):
        if not (build.uses_gpu and wanted.variant in (None, build.variant)):
            continue
        if not wanted.versions.contains(build.version, prereleases=True):
            continue
        row = _row(build, own, hosts, matrix)
        series, content = (minor(build.version), build.variant), (build.cuda, row.cells)
        if every_patch or later.get(series) != content:
            rows.append(row)
        later[series] = content
    title = matrix.frameworks[wanted.name].title
    return Grid(wanted.name, title, machine.platform, columns, tuple(rows))


def _recency(build: Build) -> tuple[Version, tuple[int, ...]]:
    return build.version, build.cuda.release if build.cuda else ()


def _columns(owned: set[Capability], matrix: Matrix) -> Iterator[Column]:
    """A Jetson takes builds of its own, so it has a column only on a Jetson."""
    known = matrix.architectures
    for capability in sorted({*known, *owned}):
        row, present = known.get(capability), capability in owned
        if present or (row and not row.jetson):
            yield Column(capability, row.name if row else "Unknown", present)


def _row(build: Build, own: list[Host], hosts: list[Host], matrix: Matrix) -> Row:
    barred = {c for host in own for c in _barred(build, host, matrix)}
    cells = tuple(
        Cell("none", barred=True)
        if cell.support != "none" and barred & {*host.capabilities}
        else cell
        for host in hosts
        for cell in [_cell(build, host, matrix)]
    )
    if build.cuda is None:
        return Row(build, cells)
    told = [host for host in own if not host.assumed]
    reasons = (drivers.runs_toolkit(build.cuda, host, matrix, strict=False) for host in told)
    runs = not any(reason and reason.rule == "driver" for reason in reasons)
    return Row(build, cells, drivers.driver_for(build.cuda, own[0], matrix), runs if told else None)


def _barred(build: Build, host: Host, matrix: Matrix) -> Iterator[Capability]:
    for card in host.cards:
        reasons = () if host.assumed else judge(build, host.serving([card]), matrix).refusals
        if has_glibc(build, host.machine) or any(r.rule in ("driver", "branch") for r in reasons):
            yield from card.capabilities


def _cell(build: Build, host: Host, matrix: Matrix) -> Cell:
    verdict = judge(build, host, matrix)
    support = verdict.services[0].whole.support
    # Kernels are no use under a toolkit that is older than the GPU's driver takes.
    toolkit = build.cuda and drivers.runs_toolkit(build.cuda, host, matrix, strict=False)
    if support == "none" or (toolkit and toolkit.rule == "kernels"):
        return Cell("none")
    faults = verdict.with_effect("refuse", "jit", "avoid")
    return Cell(support, tuple(f.summary for f in faults if not spared(build.python, [f])))
