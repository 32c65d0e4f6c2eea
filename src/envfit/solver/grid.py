"""A framework's builds against the GPU generations, each cell judged by the rules."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from packaging.version import Version

from envfit.fit import Part, check, host_of
from envfit.matrices import Matrix
from envfit.model.board import Board
from envfit.model.machine import Gpu, Host, Json, Machine, Vendor
from envfit.model.plan import Support
from envfit.model.platforms import Platform
from envfit.model.reason import Reason
from envfit.model.requirement import Requirement
from envfit.model.stack import VENDOR_RUNTIMES, Artifact, Stack
from envfit.model.versions import Capability, Driver, minor, numbers_in
from envfit.solver.fleet.kinds import collapse
from envfit.solver.history import newest_first


class Column(NamedTuple):
    # Of another vendor's GPUs, the arch.
    capability: Capability | str
    generation: str
    # Whether the machine has such a GPU.
    present: bool = False


class Cell(NamedTuple):
    support: Support
    # What the matrices say goes wrong there although it has kernels.
    faults: tuple[str, ...] = ()
    # Whether it has kernels, and the driver or glibc of a machine with this GPU rules it out.
    barred: bool = False
    # Whether the GPU must pass for another.
    makeshift: bool = False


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
            "override": [name for name, cell in cells.items() if cell.makeshift],
            "faults": {name: list(cell.faults) for name, cell in cells.items() if cell.faults},
        }


def grid(
    wanted: Requirement, machines: Sequence[Machine], matrix: Matrix, *, every_patch: bool = False
) -> Grid:
    """Unless `every_patch`, a patch release is left out if the next one's row says the same."""
    machine, own = machines[0], [host_of(kind.machine, matrix) for kind in collapse(machines)]
    # The columns are one vendor's: that of the build that was named, or of most of the machines.
    named = (v for runtime, v in VENDOR_RUNTIMES.items() if wanted.variant.startswith(str(runtime)))
    vendor = next(named, None) or Counter(host.vendor for host in own).most_common(1)[0][0]
    own = [host for host in own if host.vendor == vendor] or own
    # Each column is a machine with that GPU alone, and the newest driver for it.
    gpus = dict(_columns(vendor, own, matrix))
    columns, bare = tuple(gpus), Machine(platform=machine.platform)
    alone = (
        replace(bare, others=(g,)) if g.arch else replace(bare, gpus=(g,)) for g in gpus.values()
    )
    hosts = [host_of(one, matrix) for one in alone]
    rows: list[Row] = []
    later: dict[tuple[str, str], object] = {}
    builds = newest_first(wanted.name, machine.platform, matrix)
    for build in sorted(builds, key=_recency, reverse=True):
        if not (build.uses_gpu and wanted.variant in ("", build.variant)):
            continue
        if VENDOR_RUNTIMES.get(build.runtime, vendor) != vendor:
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
    return build.version, build.cuda.release if build.cuda else numbers_in(build.variant)


def _columns(vendor: Vendor, own: list[Host], matrix: Matrix) -> Iterator[tuple[Column, Gpu]]:
    """A Jetson takes builds of its own, so it has a column only on a Jetson."""
    archs, known = {arch for host in own for arch in host.archs}, matrix.architectures
    for arch in (row for row in matrix.archs.values() if row.vendor == vendor):
        gpu = Gpu(arch.generation, (), vendor=vendor, arch=arch.name)
        if arch.name in archs or not arch.integrated or vendor != "amd":
            yield Column(arch.name, arch.generation, arch.name in archs), gpu
    owned = {capability for host in own for capability in host.capabilities}
    for capability in sorted({*known, *owned}) if vendor == "nvidia" else ():
        row, present = known.get(capability), capability in owned
        name = row.name if row else "Unknown"
        if present or (row and not row.jetson):
            yield Column(capability, name, present), Gpu(name, (capability,))


def _row(build: Artifact, own: list[Host], hosts: list[Host], matrix: Matrix) -> Row:
    def on(host: Host) -> Part:
        return check(Stack((build,)), host, matrix).parts[0]

    barred = {
        chip
        for host in own
        for card in host.cards
        if any(_bars(reason, host) for reason in on(host.serving([card])).reasons)
        for chip in card.capabilities or card.gpu.chip
    }
    cells = tuple(_cell(on(h), not barred.isdisjoint(h.capabilities or h.archs)) for h in hosts)
    if build.cuda is None:
        return Row(build, cells)
    told = [on(host) for host in own if not host.assumed]
    runs = not any(reason.kind == "driver.toolkit" for part in told for reason in part.reasons)
    return Row(
        build, cells, matrix.toolkit(build.cuda).floor(own[0].windows), runs if told else None
    )


def _bars(reason: Reason, host: Host) -> bool:
    return reason.rule in ("glibc", "macos") or (
        reason.rule in ("driver", "branch") and not host.assumed
    )


def _cell(part: Part, barred: bool) -> Cell:
    support = part.services[0].whole.support
    if support == "none" or any(reason.rule == "kernels" for reason in part.reasons):
        return Cell("none")
    if barred:
        return Cell("none", barred=True)
    faults = part.with_effect("refuse", "jit", "avoid")
    always = (f for f in faults if all(python in f.python for python in part.artifact.python))
    return Cell(support, tuple(fault.summary for fault in always), makeshift=part.is_makeshift)
