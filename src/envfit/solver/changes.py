"""One change to a request or a machine, solved before it is offered."""

import bisect
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import NamedTuple

from envfit.fit import Fit
from envfit.matrices import Matrix
from envfit.matrices.tables.hardware import Toolkit
from envfit.model.machine import Card, Gpu, Host, Machine
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.solver.answer import Offer
from envfit.solver.assemble import assemble
from envfit.solver.candidates import is_newer
from envfit.solver.choice import choose, wanted_host
from envfit.solver.relax import hinted, loosely


class Solved(NamedTuple):
    request: Request
    fit: Fit


class Case:
    """A request on a machine, from which changes are tried."""

    def __init__(self, request: Request, machine: Machine, matrix: Matrix) -> None:
        self.request, self.machine, self.matrix = request, machine, matrix

    def attempt(self, request: Request, machine: Machine | None = None) -> Solved | None:
        if request.project:
            follow = hinted if self._is_up_to_the_pins and not request.relax else loosely
            request = follow(request, [machine or self.machine], self.matrix)
        fit = choose(request, machine or self.machine, self.matrix)
        return fit and Solved(request, fit)

    @cached_property
    def _is_up_to_the_pins(self) -> bool:
        """Whether moving a project's pins is enough. Another change is then no use beside it."""
        loose = replace(self.request, relax=True, hints=())
        return choose(loose, self.machine, self.matrix) is not None

    def offer(self, kind: str, solved: Solved | None, advice: Reason | None = None) -> list[Offer]:
        """The offer, if there is one."""
        if solved is None:
            return []
        plan, machine = assemble(solved.fit, solved.request, self.matrix), solved.fit.host.machine
        return [Offer(kind, plan, solved.request, machine, advice, kind in _OF_THE_MACHINE)]


_OF_THE_MACHINE = ("driver", "cuda-compat", "wsl")


def other_driver(case: Case, current: Fit | None, *, least: bool = False) -> Iterator[Offer]:
    """The first driver that gives the newest releases or, with `least`, that makes anything fit.

    One that drops a GPU is advised only when none that keeps them all would help.
    """
    matrix = case.matrix
    host = wanted_host(case.request, case.machine, matrix)
    on_driver = cache(partial(_on_driver, case, host))
    # JetPack fixes a Jetson's driver.
    if not host.capabilities or any(map(matrix.is_jetson, host.capabilities)):
        return
    if host.assumed and case.machine.driver_state == "ok":
        return
    newest = max(host.cards, key=lambda card: card.capabilities)
    for cards in (host.cards, (newest,)):
        toolkits = [t for t in matrix.toolkits if not _dropped(cards, t, matrix)]
        best = on_driver(toolkits[-1]) if toolkits else None
        if best is None or (current and not is_newer(best.fit, current)):
            continue

        def enough(toolkit: Toolkit, goal: Fit = best.fit) -> bool:
            solved = on_driver(toolkit)
            return solved is not None and (least or not is_newer(goal, solved.fit))

        first = bisect.bisect_left(toolkits, True, key=enough, hi=len(toolkits) - 1)
        yield from _drivers(case, host, on_driver(toolkits[first]), toolkits[first], toolkits[-1])
        return


def _dropped(cards: Iterable[Card], toolkit: Toolkit, matrix: Matrix) -> list[Gpu]:
    """Those that a toolkit's driver does not know."""
    return [
        card.gpu
        for card in cards
        if not any(matrix.branch_knows(toolkit.branch, c) for c in card.capabilities)
    ]


def _on_driver(case: Case, host: Host, toolkit: Toolkit) -> Solved | None:
    driver = toolkit.driver(host.windows)
    machine = replace(
        case.machine, driver=driver, driver_state="ok", cuda_ceiling=None, probe="flags", notes=()
    )
    return case.attempt(case.request, machine.restated("driver", str(driver)))


def _drivers(
    case: Case, host: Host, solved: Solved | None, toolkit: Toolkit, last: Toolkit
) -> Iterator[Offer]:
    dropped = _dropped(host.cards, toolkit, case.matrix)
    advice = Reason(
        "advice.driver",
        driver=toolkit.driver(host.windows),
        needed=None if last == case.matrix.toolkits[-1] else last.branch,
        gpu=next(iter(dropped), None),
    )
    offers = case.offer("driver", solved, advice)
    yield from offers
    on_linux = not host.windows and case.machine.driver_state == "ok"
    older = host.ceiling is not None and host.ceiling < toolkit.version
    if on_linux and older and not dropped and all(card.gpu.data_centre for card in host.cards):
        advice = Reason("advice.cuda-compat", needed=toolkit.version)
        yield from (offer._replace(kind="cuda-compat", advice=advice) for offer in offers)


def on_wsl(case: Case, request: Request) -> Solved | None:
    if case.machine.platform != "win-64":
        return None
    machine = replace(case.machine, platform="wsl", probe="flags")
    return case.attempt(request, machine.restated("platform", "wsl"))
