"""What one probe found."""

from typing import NamedTuple

from packaging.version import Version

from envfit.model.machine import DriverState, Gpu
from envfit.model.versions import Driver

# Seconds. A driver that has lost a GPU can block any call for good.
TIMEOUT = 15.0


class Answer(NamedTuple):
    probe: str
    gpus: tuple[Gpu, ...] = ()
    driver: Driver | None = None
    cuda_ceiling: Version | None = None
    state: DriverState = "ok"
    notes: tuple[str, ...] = ()
    timed_out: bool = False


def no_answer(probe: str, tool: str, timeout: float) -> Answer:
    note = f"{tool} did not answer within {timeout:g} s; the driver may be stuck."
    return Answer(probe, notes=(note,), timed_out=True)


def driver_or_none(text: str | None) -> Driver | None:
    """A Jetson may say `N/A`."""
    try:
        return Driver.parse(text or "")
    except ValueError:
        return None
