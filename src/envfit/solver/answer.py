"""What the search gives."""

from collections.abc import Sequence
from typing import NamedTuple

from envfit.model.machine import Machine
from envfit.model.plan import Plan
from envfit.model.project import Use
from envfit.model.reason import Reason
from envfit.model.request import Request


class Offer(NamedTuple):
    """A small change to the request or the machine, with the plan that it was solved to."""

    kind: str
    plan: Plan
    request: Request
    machine: Machine
    advice: Reason | None = None
    # Whether the machine must change first: a driver, WSL2.
    changes_machine: bool = False
    # In a fleet, those that it is for.
    machines: tuple[str, ...] = ()
    # The lines of the project that it would break, for each API.
    breaks: tuple[Sequence[Use], ...] = ()


class Answer(NamedTuple):
    """One plan for each distinct stack, and a refusal for each kind of machine that none fits."""

    request: Request
    plans: tuple[Plan, ...] = ()
    refusals: tuple[Reason, ...] = ()
    offers: tuple[Offer, ...] = ()
    # Every build that was not taken, when that was asked for.
    passed_over: tuple[Reason, ...] = ()

    @property
    def fits(self) -> bool:
        return bool(self.plans) and not self.refusals


class RequestError(Exception):
    """The request makes no sense, whatever the builds."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason
