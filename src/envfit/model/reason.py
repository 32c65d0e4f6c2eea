"""What the rules and the solver have to say, as data. `explain` has the words."""

from typing import Any, NamedTuple

from envfit.model.machine import Gpu, Host
from envfit.model.stack import Artifact
from envfit.model.versions import Capability, Driver


class Reason(NamedTuple):
    # `RULE.CASE`. It says what the other fields mean.
    kind: str
    # As in JSON: `gpu-too-new`. Empty where nothing is wrong.
    cause: str = ""
    artifact: Artifact | None = None
    needed: Any = None
    found: Any = None
    gpu: Gpu | None = None
    capability: Capability | None = None
    host: Host | None = None
    # The first driver that would lift it, if one would.
    driver: Driver | None = None
    because: tuple["Reason", ...] = ()
    # In a fleet, those that it is about.
    machines: tuple[str, ...] = ()

    @property
    def rule(self) -> str:
        return self.kind.partition(".")[0]
