"""Alternatives that change the machine: its driver, or WSL2."""

import bisect
from collections.abc import Callable, Iterator
from dataclasses import replace

from envfit.fit import Card, Host
from envfit.fit.host import branch_knows, branch_of
from envfit.matrices.tables.hardware import Toolkit
from envfit.model.machine import Machine
from envfit.model.plan import Alternative
from envfit.model.request import Request
from envfit.solver.changes import Case, Solved, with_flag
from envfit.solver.choice import wanted_host
from envfit.solver.stacks import Stack


def other_driver(
    case: Case, current: Stack | None, *, least: bool = False
) -> Iterator[Alternative]:
    """The first driver that gives the newest releases or, with `least`, that makes anything fit.

    One that drops a GPU is advised only when none that keeps them all would help.
    """
    host = wanted_host(case.request, case.machine, case.matrix)
    rows = [case.matrix.architectures.get(capability) for capability in host.capabilities]
    if not rows or any(row and row.jetson for row in rows):  # JetPack fixes a Jetson's driver
        return
    if host.assumed and case.machine.driver_state == "ok":
        return
    newest = max(host.cards, key=lambda card: card.capabilities)
    for cards in (host.cards, (newest,)):
        toolkits = [t for t in case.matrix.toolkits if not _dropped(cards, t, case)]
        best = (
            case.attempt(case.request, _on_driver(case, host, toolkits[-1])) if toolkits else None
        )
        if best is None or (current and not best.stack.is_newer_than(current)):
            continue

        def enough(toolkit: Toolkit, goal: Stack = best.stack) -> bool:
            solved = case.attempt(case.request, _on_driver(case, host, toolkit))
            return solved is not None and (least or not goal.is_newer_than(solved.stack))

        yield from _offers(case, host, _first(toolkits, enough), toolkits[-1])
        return


def _first(toolkits: list[Toolkit], enough: Callable[[Toolkit], bool]) -> Toolkit:
    return toolkits[bisect.bisect_left(toolkits, True, key=enough, hi=len(toolkits) - 1)]


def _dropped(cards: tuple[Card, ...], toolkit: Toolkit, case: Case) -> list[str]:
    """The names of the cards that a toolkit's driver does not know."""
    branch = branch_of(toolkit)
    return [
        card.gpu.name
        for card in cards
        if not any(branch_knows(branch, c, case.matrix) for c in card.capabilities)
    ]


def _on_driver(case: Case, host: Host, toolkit: Toolkit) -> Machine:
    driver = toolkit.driver(host.windows)
    machine = replace(
        case.machine, driver=driver, driver_state="ok", cuda_ceiling=None, probe="flags", notes=()
    )
    return with_flag(machine, "--driver", str(driver))


def _offers(case: Case, host: Host, toolkit: Toolkit, last: Toolkit) -> Iterator[Alternative]:
    solved = case.attempt(case.request, _on_driver(case, host, toolkit))
    advice = f"Install driver {toolkit.driver(host.windows)} or later"
    if last != case.matrix.toolkits[-1]:
        advice += f", up to branch {branch_of(last)}"
    if dropped := _dropped(host.cards, toolkit, case):
        advice += f"; the {dropped[0]} would stop working"
    yield from case.offer("driver", solved, f"{advice}. Then:", changes_machine=True)

    on_linux = not host.windows and case.machine.driver_state == "ok"
    older = host.ceiling is not None and host.ceiling < toolkit.version
    if on_linux and older and not dropped and all(card.gpu.data_centre for card in host.cards):
        advice = (
            f"Keep the driver, and add NVIDIA's cuda-compat package for CUDA {toolkit.version} or "
            "later, if it lists this driver's branch. Then:"
        )
        yield from case.offer("cuda-compat", solved, advice, changes_machine=True)


def on_wsl(case: Case, request: Request) -> Solved | None:
    if case.machine.platform != "win-64":
        return None
    machine = replace(case.machine, platform="wsl", probe="flags")
    return case.attempt(request, with_flag(machine, "--platform", "wsl"))
