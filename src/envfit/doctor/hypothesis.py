"""A finding before its fixes are solved."""

from typing import NamedTuple

from envfit.doctor.problem import Problem
from envfit.doctor.suspect import Suspect
from envfit.matrices.tables.signatures import Signature
from envfit.model.diagnosis import Confidence
from envfit.model.facts import Evidence


class Sign(NamedTuple):
    """A row, and where the report has its words."""

    row: Signature
    evidence: Evidence
    # The part of the row's rank that these words carry.
    share: float = 1


class Hypothesis(NamedTuple):
    suspect: Suspect
    problem: Problem
    confidence: Confidence
    # Higher comes first.
    standing: float
    question: str = ""

    @property
    def cause(self) -> str:
        return self.problem.cause
