"""What is wrong with a stack, or may be; and a finding before its fixes are solved."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from envfit.doctor.suspect import Suspect
from envfit.matrices.tables.signatures import Mend, Signature
from envfit.model.diagnosis import Confidence, Fix
from envfit.model.facts import Evidence

# Parts of the probable builds.
LIKELY_SHARE, NOTABLE_SHARE = 0.5, 0.2


class Force(Enum):
    # A finding, even with no error in sight.
    BREAKS = auto()
    # No finding alone, but the reason for any error that can have its cause.
    EXPLAINS = auto()
    # Most programs never meet it: the reason only for an error that usually has its cause.
    WEAKENS = auto()


@dataclass(frozen=True)
class Problem:
    cause: str
    text: str
    evidence: tuple[Evidence, ...] = ()
    force: Force = Force.BREAKS
    # The part of the probable builds that it holds for.
    share: float = 1.0
    # Whether it holds for every possible build; and whether so on facts that nothing contradicts.
    settled: bool = True
    sure: bool = False
    # The limits on packages that would mend it, and other small fixes.
    pins: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()
    # False when a new stack would not mend it.
    rebuild: bool = True
    # The package that is at fault, if it is not the framework; and the error that it explains.
    package: str = ""
    row: Signature | None = None
    # What that error calls for, under this cause.
    mend: Mend = ""


def notable(causes: Sequence[str], problems: Sequence[Problem]) -> Problem | None:
    """The rule, of these causes, that the most builds break, if a fair part of them do."""
    hard = [b for b in problems if b.force != Force.WEAKENS and b.cause in causes and b.share]
    # However few builds have dropped a GPU, they are the newest, which a plain install gives.
    fair = [b for b in hard if b.share >= NOTABLE_SHARE or b.cause == "gpu-too-old"]
    return max(fair, key=lambda problem: problem.share, default=None)


class Sign(NamedTuple):
    """A row, and where the report has its words."""

    row: Signature
    evidence: Evidence
    # The part of the row's rank that these words carry.
    share: float = 1


@dataclass(frozen=True)
class Hypothesis:
    suspect: Suspect
    problem: Problem
    confidence: Confidence
    # Higher comes first.
    standing: float
    question: str = ""
    # What else its error can mean, the likeliest first.
    others: tuple["Hypothesis", ...] = ()

    @property
    def cause(self) -> str:
        return self.problem.cause
