"""Which GPUs to serve, and with which stack."""

from envfit.errors import InputError
from envfit.fit import Card, Host, host_of, judge
from envfit.matrices import Matrix
from envfit.model.machine import Machine
from envfit.model.request import Request
from envfit.solver.candidates import lacks_gpu
from envfit.solver.stacks import Stack, best_stack

# The most that serving an old card may cost, in days of releases.
YEAR = 365


def wanted_host(request: Request, machine: Machine, matrix: Matrix) -> Host:
    """The machine, with the GPUs that the user has not left out."""
    host = host_of(machine, matrix)
    if not wants_gpu(request):
        return host.serving([])
    if unknown := [n for n in request.hide_gpus if n >= len(host.cards)]:
        count = len(host.cards)
        raise InputError(f"There is no GPU {unknown[0]} to hide: {machine.name} has {count}.")
    cards = [card for card in host.cards if card.number not in request.hide_gpus]
    if host.cards and not cards:
        raise InputError("--hide-gpu leaves no GPU.", hint="For the CPU build, use --cpu.")
    visible = [card for card in cards if card.gpu.visible or request.all_gpus]
    return host.serving(visible or cards)


def wants_gpu(request: Request) -> bool:
    return not request.cpu and any(wanted.variant != "cpu" for wanted in request.frameworks)


def is_blocked(request: Request, host: Host) -> bool:
    """Whether no GPU build can be judged: there is no GPU, no driver, or a GPU of unknown kind."""
    if lacks_gpu(host.machine):
        return request.require_gpu
    unknown = any(not card.capabilities for card in host.cards)
    return wants_gpu(request) and (host.machine.driver_state != "ok" or unknown)


def choose(request: Request, machine: Machine, matrix: Matrix) -> Stack | None:
    """Serve every GPU, unless that costs over a year against serving only the newest."""
    host = wanted_host(request, machine, matrix)
    if is_blocked(request, host):
        return None
    *wider, newest = [host] if request.all_gpus else _without_oldest(host)
    best = best_stack(request, newest, matrix)
    if best is None:
        return None
    for serving in wider:
        stack = best_stack(request, serving, matrix)
        if stack and stack.tier <= best.tier and stack.days_behind(best) <= YEAR:
            best = stack
            break
    left_out = host_of(machine, matrix).cards if wants_gpu(request) else ()
    for card in left_out:
        if card not in best.host.cards and card.number not in request.hide_gpus:
            best = _also_serving(best, card)
    return best


def _without_oldest(host: Host) -> list[Host]:
    """The host with all its cards, then without its oldest kind, and so on."""
    floors = sorted({card.capabilities[0] for card in host.cards})
    narrower = ([c for c in host.cards if c.capabilities[0] >= floor] for floor in floors[1:])
    return [host, *map(host.serving, narrower)]


def _also_serving(stack: Stack, card: Card) -> Stack:
    """The stack with one more card, if it serves that too as it is."""
    host = stack.host.serving([*stack.host.cards, card])
    wider = Stack(tuple(judge(v.build, host, v.matrix, v.terms) for v in stack.verdicts))
    same = card.capabilities and all(
        new.fits and (new.pins, new.pythons) == (old.pins, old.pythons)
        for new, old in zip(wider.verdicts, stack.verdicts, strict=True)
    )
    return wider if same and wider.tier == stack.tier else stack
