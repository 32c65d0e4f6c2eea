"""Which GPUs to serve, and with which stack."""

from envfit.fit import Fit, check, hosts_of, insists, unusable
from envfit.matrices import Matrix
from envfit.model.machine import Card, Host, Machine
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.model.stack import Stack
from envfit.solver.answer import RequestError
from envfit.solver.candidates import YEAR, best_stack, days_behind, has_build, options_of, tier


def wanted_hosts(request: Request, machine: Machine, matrix: Matrix) -> list[Host]:
    """The GPUs that the user has not left out, by vendor, the first choice first.

    Last may come one with no card: an integrated GPU is no reason to refuse what runs on the CPU.
    """
    every = hosts_of(machine, matrix)
    if not request.wants_gpu:
        return [every[0].serving([])]
    count = len(machine.every_gpu)
    if unknown := [n for n in request.hide_gpus if n >= count]:
        raise RequestError(
            Reason("request.no-such-gpu", needed=unknown[0], found=count, host=every[0])
        )
    hosts = [host for host in (_unhidden(host, request) for host in every) if host.cards]
    if not hosts and every[0].cards:
        raise RequestError(Reason("request.all-hidden", because=(Reason("hint.cpu"),)))
    if not request.names_build:
        hosts = [host for host in hosts if not _is_integrated(host)] or hosts
    if not hosts or request.require_gpu or request.names_build:
        return hosts or every[:1]
    served = [
        host
        for host in hosts
        if insists(host) or any(has_build(w.name, host, matrix) for w in request.frameworks)
    ]
    return [*served, hosts[0].serving([])] if all(map(_is_integrated, served)) else served


def wanted_host(request: Request, machine: Machine, matrix: Matrix) -> Host:
    return wanted_hosts(request, machine, matrix)[0]


def _unhidden(host: Host, request: Request) -> Host:
    cards = [card for card in host.cards if card.number not in request.hide_gpus]
    cards = [card for card in cards if card.gpu.visible or request.all_gpus] or cards
    # A program that spreads over all GPUs would wait for the integrated one.
    return host.serving([c for c in cards if request.all_gpus or not c.gpu.integrated] or cards)


def _is_integrated(host: Host) -> bool:
    return all(card.gpu.integrated for card in host.cards)


def is_blocked(request: Request, host: Host) -> bool:
    """Whether no GPU build can be judged: there is no GPU, no driver, or a GPU of unknown kind."""
    if host.machine.lacks_gpu:
        return request.require_gpu
    return request.wants_gpu and unusable(host) is not None


def choose(
    request: Request, machine: Machine, matrix: Matrix, only: Stack | None = None
) -> Fit | None:
    """On the first vendor's GPUs, unless that costs over a year against another's.

    With `only`, the cards are all that is left to choose.
    """
    best = None
    for host in wanted_hosts(request, machine, matrix):
        fit = _on_cards(request, host, matrix, only) if host.cards or not best else None
        if fit and (not best or days_behind(best, fit) > YEAR):
            best = fit
    return best


def _on_cards(request: Request, host: Host, matrix: Matrix, only: Stack | None) -> Fit | None:
    """Serve every GPU, unless that costs over a year against serving only the newest."""

    def best_on(host: Host) -> Fit | None:
        if only is None:
            return best_stack(request, host, matrix)
        fit = check(only, host, matrix, options_of(request))
        return fit if fit.fits else None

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
    for card in host.present if host.cards else ():
        if not (card in best.host.cards or card.number in request.hide_gpus or card.gpu.integrated):
            best = _also_serving(best, card)
    return best


def _without_oldest(host: Host) -> list[Host]:
    """The host with all its cards, then without its oldest kind, and so on."""
    floors = sorted({card.generation[0] for card in host.cards})
    narrower = ([c for c in host.cards if c.generation[0] >= floor] for floor in floors[1:])
    return [host, *map(host.serving, narrower)]


def _also_serving(fit: Fit, card: Card) -> Fit:
    """With one more card, if the stack serves that too as it is."""
    wider = fit.on(fit.host.serving([*fit.host.cards, card]))
    same = wider.fits and all(
        (new.limits, new.pythons) == (old.limits, old.pythons)
        for new, old in zip(wider.parts, fit.parts, strict=True)
    )
    return wider if same and tier(*wider.parts) == tier(*fit.parts) else fit
