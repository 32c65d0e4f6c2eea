"""A machine as the rules see it: its driver's ceiling, and what each of its GPUs can be."""

from envfit.matrices import Matrix
from envfit.matrices.tables.hardware import Toolkit
from envfit.model.machine import VENDORS, Card, Gpu, Host, Machine
from envfit.model.platforms import has_windows_driver
from envfit.model.versions import Driver


def toolkit_of(driver: Driver, windows: bool, matrix: Matrix) -> Toolkit | None:
    """The toolkit that is the ceiling of a driver's branch."""
    rows = reversed(matrix.toolkits)
    return next((t for t in rows if t.driver(windows).numbers[0] <= driver.numbers[0]), None)


def hosts_of(machine: Machine, matrix: Matrix) -> list[Host]:
    """One for each vendor whose GPUs it has: NVIDIA's, other cards, then integrated GPUs."""
    own = _nvidias(machine, matrix)
    if not machine.others:
        return [own]
    cards = [Card(n, gpu, ()) for n, gpu in enumerate(machine.every_gpu) if gpu.arch]
    each = ((v, tuple(card for card in cards if card.gpu.vendor == v)) for v in VENDORS)
    others = [Host(machine, theirs, 0, None, vendor, theirs) for vendor, theirs in each if theirs]
    others.sort(key=lambda host: all(card.gpu.integrated for card in host.cards))
    return [own, *others] if own.cards or machine.driver_state == "broken" or not others else others


def host_of(machine: Machine, matrix: Matrix) -> Host:
    return hosts_of(machine, matrix)[0]


def _nvidias(machine: Machine, matrix: Matrix) -> Host:
    if machine.driver:
        toolkit = toolkit_of(machine.driver, has_windows_driver(machine.platform), matrix)
    elif machine.cuda_ceiling:
        toolkit = matrix.toolkit(machine.cuda_ceiling)
    else:
        toolkit = _newest_for(machine.gpus, matrix)
    branch = toolkit.branch if toolkit else 0
    cards = []
    for number, gpu in enumerate(machine.gpus):
        known = tuple(c for c in gpu.capabilities if matrix.branch_knows(branch, c))
        cards.append(Card(number, gpu, known or gpu.capabilities))
    ceiling = machine.cuda_ceiling or (toolkit.version if toolkit else None)
    return Host(machine, tuple(cards), branch, ceiling, present=tuple(cards))


def _newest_for(gpus: tuple[Gpu, ...], matrix: Matrix) -> Toolkit:
    """The newest branch that knows all that the GPUs can be, or else as much of it as any does."""
    newest = max((c for gpu in gpus for c in gpu.capabilities), default=None)

    def knowledge(toolkit: Toolkit) -> tuple[bool, bool, bool]:
        branch = toolkit.branch
        known = [[matrix.branch_knows(branch, c) for c in gpu.capabilities] for gpu in gpus]
        knows_newest = newest is None or matrix.branch_knows(branch, newest)
        return all(map(all, known)), all(map(any, known)), knows_newest

    return max(reversed(matrix.toolkits), key=knowledge)
