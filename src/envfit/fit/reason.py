"""What a rule has to say."""

from typing import Literal, NamedTuple, get_args

from envfit.model.machine import Gpu
from envfit.model.versions import Driver

# From the easiest for a user to get around to the hardest.
Rule = Literal[
    "packages", "python", "jit", "driver", "glibc", "fault", "libraries", "kernels", "branch"
]
_ORDER = get_args(Rule)


class Reason(NamedTuple):
    rule: Rule
    cause: str
    text: str
    # The GPU that it is about, if it is about one.
    gpu: Gpu | None = None
    # The first driver that would lift it, if one would.
    driver: Driver | None = None

    @property
    def severity(self) -> int:
        return _ORDER.index(self.rule)
