"""A machine as the rules see it: its driver's ceiling, and what each of its GPUs can be."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from packaging.version import Version

from envfit.fit.kernels import generation
from envfit.matrices import Matrix
from envfit.matrices.tables.hardware import Toolkit
from envfit.model.machine import Gpu, Machine, has_windows_driver
from envfit.model.versions import Capability, Driver


class Card(NamedTuple):
    """A GPU, its place in the machine, and the capabilities that its driver leaves possible."""

    number: int
    gpu: Gpu
    capabilities: tuple[Capability, ...]

    def described(self, capability: Capability, matrix: Matrix) -> str:
        """`The Tesla T4 is Turing (7.5)`. Some names were sold with several chips."""
        which = "One kind of" if len(self.gpu.capabilities) > 1 else "The"
        return f"{which} {self.gpu.name} is {generation(capability, matrix)}"


@dataclass(frozen=True)
class Host:
    machine: Machine
    # The GPUs to serve.
    cards: tuple[Card, ...]
    # The Linux number of the driver's branch; 0 before the first that the matrices know.
    branch: int
    # The newest CUDA that the driver knows; None before the first that the matrices know.
    ceiling: Version | None

    @property
    def windows(self) -> bool:
        return has_windows_driver(self.machine.platform)

    @property
    def assumed(self) -> bool:
        """Whether nothing is known of the driver, so that the newest stands in for it."""
        return self.machine.driver is None and self.machine.cuda_ceiling is None

    @property
    def capabilities(self) -> tuple[Capability, ...]:
        return tuple(sorted({c for card in self.cards for c in card.capabilities}))

    def serving(self, cards: "tuple[Card, ...] | list[Card]") -> "Host":
        return replace(self, cards=tuple(sorted(cards, key=lambda card: card.number)))


def branch_of(toolkit: Toolkit) -> int:
    return toolkit.linux_driver.numbers[0]


def toolkit_of(driver: Driver, windows: bool, matrix: Matrix) -> Toolkit | None:
    """The toolkit that is the ceiling of a driver's branch."""
    rows = reversed(matrix.toolkits)
    return next((t for t in rows if t.driver(windows).numbers[0] <= driver.numbers[0]), None)


def branch_knows(branch: int, capability: Capability, matrix: Matrix) -> bool:
    row = matrix.architectures.get(capability)
    return row is None or (row.first_branch or 0) <= branch <= (row.last_branch or branch)


def host_of(machine: Machine, matrix: Matrix) -> Host:
    if machine.driver:
        toolkit = toolkit_of(machine.driver, has_windows_driver(machine.platform), matrix)
    elif machine.cuda_ceiling:
        toolkit = matrix.toolkit(machine.cuda_ceiling)
    else:
        toolkit = _newest_for(machine.gpus, matrix)
    branch = branch_of(toolkit) if toolkit else 0
    cards = []
    for number, gpu in enumerate(machine.gpus):
        known = tuple(c for c in gpu.capabilities if branch_knows(branch, c, matrix))
        cards.append(Card(number, gpu, known or gpu.capabilities))
    ceiling = machine.cuda_ceiling or (toolkit.version if toolkit else None)
    return Host(machine, tuple(cards), branch, ceiling)


def _newest_for(gpus: tuple[Gpu, ...], matrix: Matrix) -> Toolkit:
    """The newest branch that knows all that the GPUs can be, or else as much of it as any does."""
    newest = max((c for gpu in gpus for c in gpu.capabilities), default=None)

    def knowledge(toolkit: Toolkit) -> tuple[bool, bool, bool]:
        branch = branch_of(toolkit)
        known = [[branch_knows(branch, c, matrix) for c in gpu.capabilities] for gpu in gpus]
        knows_newest = newest is None or branch_knows(branch, newest, matrix)
        return all(map(all, known)), all(map(any, known)), knows_newest

    return max(reversed(matrix.toolkits), key=knowledge)
