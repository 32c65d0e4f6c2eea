"""A framework's builds against the GPU generations, each cell judged by the rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from packaging.version import Version

from envfit.fit import Part, check, host_of
from envfit.matrices import Matrix
from envfit.model.board import Board
from envfit.model.machine import Gpu, Host, Json, Machine
from envfit.model.plan import Support
from envfit.model.platforms import Platform
from envfit.model.reason import Reason
from envfit.model.requirement import Requirement
from envfit.model.stack import Artifact, Stack
from envfit.model.versions import Capability, Driver, minor
from envfit.solver.fleet.kinds import collapse
from envfit.solver.history import newest_first


class Column(NamedTuple):
    capability: Capability
    generation: str
    # Whether the machine has such a GPU.
    present: bool = False


class Cell(NamedTuple):
    support: Support
    # What the matrices say goes wrong there although it has kernels.
    faults: tuple[str, ...] = ()
    # Whether it has kernels, and the driver or glibc of a machine with this GPU rules it out.
    barred: bool = False


class Row(NamedTuple):
    build: Artifact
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
    # The machines against the releases.
    fleet: Board | None = None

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
            **({"fleet": self.fleet.to_json()} if self.fleet else {}),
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
    wanted: Requirement, machines: Sequence[Machine], matrix: Matrix, *, every_patch: bool = False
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
        if not (build.uses_gpu and wanted.variant in ("", build.variant)):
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


def _recency(build: Artifact) -> tuple[Version, tuple[int, ...]]:
    return build.version, build.cuda.release if build.cuda else ()


def _columns(owned: set[Capability], matrix: Matrix) -> Iterator[Column]:
    """A Jetson takes builds of its own, so it has a column only on a Jetson."""
    known = matrix.architectures
    for capability in sorted({*known, *owned}):
        row, present = known.get(capability), capability in owned
        if present or (row and not row.jetson):
            yield Column(capability, row.name if row else "Unknown", present)


def _row(build: Artifact, own: list[Host], hosts: list[Host], matrix: Matrix) -> Row:
    def on(host: Host) -> Part:
        return check(Stack((build,)), host, matrix).parts[0]

    barred = {
        capability
        for host in own
        for card in host.cards
        if any(_bars(reason, host) for reason in on(host.serving([card])).reasons)
        for capability in card.capabilities
    }
    cells = tuple(_cell(on(host), not barred.isdisjoint(host.capabilities)) for host in hosts)
    if build.cuda is None:
        return Row(build, cells)
    told = [on(host) for host in own if not host.assumed]
    runs = not any(reason.kind == "driver.toolkit" for part in told for reason in part.reasons)
    return Row(
        build, cells, matrix.toolkit(build.cuda).floor(own[0].windows), runs if told else None
    )


def _bars(reason: Reason, host: Host) -> bool:
    return reason.rule == "glibc" or (reason.rule in ("driver", "branch") and not host.assumed)


def _cell(part: Part, barred: bool) -> Cell:
    support = part.services[0].whole.support
    if support == "none" or any(reason.rule == "kernels" for reason in part.reasons):
        return Cell("none")
    if barred:
        return Cell("none", barred=True)
    faults = part.with_effect("refuse", "jit", "avoid")
    always = (f for f in faults if all(python in f.python for python in part.artifact.python))
    return Cell(support, tuple(fault.summary for fault in always))
