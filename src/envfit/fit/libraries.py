"""Which cuBLAS and cuDNN a build gets. They must serve the GPU too."""

from functools import cache
from typing import NamedTuple

from packaging.version import Version

from envfit.fit.kernels import Reach, reach, weakest
from envfit.matrices import Matrix
from envfit.matrices.tables.hardware import Library
from envfit.model.stack import Artifact
from envfit.model.versions import Capability, Pin, Target, disjoint


class LibraryChoice(NamedTuple):
    """The release of a library that a build gets."""

    name: str
    version: Version
    targets: tuple[Target, ...]
    cuda: Version | None
    # Its wheel, and the limit that keeps that at this release.
    package: str | None = None
    cap: Pin | None = None
    # Whether the build accepts a range of it, and so takes what another build pins.
    floats: bool = False

    @staticmethod
    def of(row: Library, version: Version, cuda: Version) -> "LibraryChoice":
        return LibraryChoice(row.name, version, row.served, cuda, row.package)

    def reach(self, capability: Capability, matrix: Matrix) -> Reach:
        return reach(self.targets, capability, self.cuda, matrix)


def choose_libraries(
    build: Artifact, capabilities: tuple[Capability, ...], matrix: Matrix
) -> tuple[LibraryChoice, ...]:
    """Those that it states; else the newest that it accepts and that serve the GPUs best."""
    if build.libraries is not None or build.cuda is None:
        return tuple(
            LibraryChoice(one.name, one.version, one.targets, build.cuda)
            for one in build.libraries or ()
        )
    return _best(build.cuda, build.cudnn, build.requires, capabilities, matrix)


@cache
def _best(
    cuda: Version,
    cudnn: Version | None,
    requires: tuple[Pin, ...],
    capabilities: tuple[Capability, ...],
    matrix: Matrix,
) -> tuple[LibraryChoice, ...]:
    def service(choice: LibraryChoice) -> int:
        return weakest(choice.reach(capability, matrix) for capability in capabilities).rank

    chosen = []
    for name, version in (("cuBLAS", cuda), ("cuDNN", cudnn)):
        if version and (row := matrix.library(name, version, cuda)):
            pin = next((pin for pin in requires if pin.name == row.package), None)
            floats = pin and not pin.versions.startswith("==")
            choices = _accepted(pin, name, version, cuda, matrix) if pin and floats else []
            chosen.append(max(choices, key=service, default=LibraryChoice.of(row, version, cuda)))
    return tuple(chosen)


def _accepted(
    pin: Pin, name: str, version: Version, cuda: Version, matrix: Matrix
) -> list[LibraryChoice]:
    """What an open range on a library's wheel lets an installer take, newest first."""
    rows = matrix.libraries(name, cuda.major)
    choices: list[LibraryChoice] = []
    for this, following in reversed(list(zip(rows, [*rows[1:], None], strict=True))):
        below = f"<{following.version}" if following else ""
        if not disjoint(pin.versions, f">={this.version},{below}"):
            choice = LibraryChoice.of(this, max(this.version, version), cuda)
            choices.append(
                choice._replace(cap=Pin(pin.name, below) if choices else None, floats=True)
            )
    return choices
