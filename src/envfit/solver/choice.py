"""Which GPUs to serve, and with which stack."""

from envfit.fit import Fit, check, host_of, unusable
from envfit.matrices import Matrix
from envfit.model.machine import Card, Host, Machine
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.model.stack import Stack
from envfit.solver.answer import RequestError
from envfit.solver.candidates import YEAR, best_stack, days_behind, options_of, tier


def wanted_host(request: Request, machine: Machine, matrix: Matrix) -> Host:
    """The machine, with the GPUs that the user has not left out."""
    host = host_of(machine, matrix)
    if not request.wants_gpu:
        return host.serving([])
    if unknown := [n for n in request.hide_gpus if n >= len(host.cards)]:
        raise RequestError(
            Reason("request.no-such-gpu", needed=unknown[0], found=len(host.cards), host=host)
        )
    cards = [card for card in host.cards if card.number not in request.hide_gpus]
    if host.cards and not cards:
        raise RequestError(Reason("request.all-hidden", because=(Reason("hint.cpu"),)))
    visible = [card for card in cards if card.gpu.visible or request.all_gpus]
    return host.serving(visible or cards)


def is_blocked(request: Request, host: Host) -> bool:
    """Whether no GPU build can be judged: there is no GPU, no driver, or a GPU of unknown kind."""
    if host.machine.lacks_gpu:
        return request.require_gpu
    return request.wants_gpu and unusable(host) is not None


def choose(
    request: Request, machine: Machine, matrix: Matrix, only: Stack | None = None
) -> Fit | None:
    """Serve every GPU, unless that costs over a year against serving only the newest.

    With `only`, the cards are all that is left to choose.
    """

    def best_on(host: Host) -> Fit | None:
        if only is None:
            return best_stack(request, host, matrix)
        fit = check(only, host, matrix, options_of(request))
        return fit if fit.fits else None

    host = wanted_host(request, machine, matrix)
    if is_blocked(request, host):
        return None
    *wider, newest = [host] if request.all_gpus else _without_oldest(host)
    best = best_on(newest)
    if best is None:
        return None
    for fit in filter(None, map(best_on, wider)):
        if tier(*fit.parts) <= tier(*best.parts) and days_behind(fit, best) <= YEAR:
            best = fit
            break
    for card in host_of(machine, matrix).cards if request.wants_gpu else ():
        if card not in best.host.cards and card.number not in request.hide_gpus:
            best = _also_serving(best, card)
    return best


def _without_oldest(host: Host) -> list[Host]:
    """The host with all its cards, then without its oldest kind, and so on."""
    floors = sorted({card.capabilities[0] for card in host.cards})
    narrower = ([c for c in host.cards if c.capabilities[0] >= floor] for floor in floors[1:])
    return [host, *map(host.serving, narrower)]


def _also_serving(fit: Fit, card: Card) -> Fit:
    """With one more card, if the stack serves that too as it is."""
    wider = fit.on(fit.host.serving([*fit.host.cards, card]))
    same = wider.fits and all(
        (new.limits, new.pythons) == (old.limits, old.pythons)
        for new, old in zip(wider.parts, fit.parts, strict=True)
    )
    return wider if same and tier(*wider.parts) == tier(*fit.parts) else fit
