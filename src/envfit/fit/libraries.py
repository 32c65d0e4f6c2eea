"""Rule 2: cuBLAS and cuDNN must serve the GPU too."""

from functools import cache
from typing import NamedTuple

from packaging.version import Version

from envfit.fit.kernels import Reach, reach, weakest
from envfit.matrices import Matrix
from envfit.matrices.tables.hardware import LIBRARY, Library
from envfit.model.build import Build
from envfit.model.versions import Capability, Pin, specifier


class Choice(NamedTuple):
    """The release of a library that a build gets, and the cap that keeps it there."""

    row: Library
    version: Version
    cap: Pin | None = None
    # Whether the build accepts a range of it, and so takes what another build pins.
    floats: bool = False


def library_reach(row: Library, capability: Capability, cuda: Version, matrix: Matrix) -> Reach:
    """A library's PTX counts only where its maker says that it serves later GPUs."""
    targets = (target for target in row.targets if row.jit or target.kind == "sm")
    return reach(targets, capability, cuda, matrix)


def library_row(name: str, version: Version, cuda: Version, matrix: Matrix) -> Library | None:
    """The row that holds for a release of a library; the first, for one older than them all."""
    rows = _rows(name, cuda.major, matrix)
    return next(
        (row for row in reversed(rows) if row.version <= version), rows[0] if rows else None
    )


def choose_libraries(
    build: Build, capabilities: tuple[Capability, ...], matrix: Matrix
) -> list[Choice]:
    """For each library, the newest release that the build accepts and that serves the GPUs best."""
    if build.cuda is None:
        return []
    cuda = build.cuda

    def service(choice: Choice) -> int:
        reaches = (library_reach(choice.row, c, cuda, matrix) for c in capabilities)
        return weakest(reaches).rank

    chosen = []
    for name, version in (("cuBLAS", cuda), ("cuDNN", build.cudnn)):
        if version and (row := library_row(name, version, cuda, matrix)):
            choices = _accepted(build, row, version, matrix) or [Choice(row, version)]
            chosen.append(max(choices, key=service) if len(choices) > 1 else choices[0])
    return chosen


def _accepted(build: Build, row: Library, version: Version, matrix: Matrix) -> list[Choice]:
    """What a build's open range on a library's wheel lets an installer take, newest first."""
    pin = next((pin for pin in build.requires if pin.name == row.package), None)
    if pin is None or pin.versions.startswith("=="):
        return []
    rows = _rows(row.name, row.cuda, matrix)
    choices: list[Choice] = []
    for this, following in reversed(list(zip(rows, [*rows[1:], None], strict=True))):
        below = f"<{following.version}" if following else ""
        if not disjoint(pin.versions, f">={this.version},{below}"):
            cap = Pin(pin.name, below) if choices else None
            choices.append(Choice(this, max(this.version, version), cap, floats=True))
    return choices


@cache
def disjoint(versions: str, others: str) -> bool:
    """Whether no version meets both specifiers."""
    return specifier(versions).is_disjoint(specifier(others))


@cache
def _rows(name: str, cuda: int, matrix: Matrix) -> list[Library]:
    rows = (row for row in matrix.rows(LIBRARY) if (row.name, row.cuda) == (name, cuda))
    return sorted(rows, key=lambda row: row.version)
