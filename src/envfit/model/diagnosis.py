"""What `doctor` answers."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from envfit.model.facts import Evidence, Facts
from envfit.model.machine import Json

Confidence = Literal["certain", "likely", "possible"]

# Each with the words that head a finding.
CAUSES = {
    "gpu-too-new": "The GPU is newer than the build",
    "gpu-too-old": "The GPU is older than the build supports",
    "driver-too-old": "The driver is too old for the build",
    "driver-broken": "The GPU's driver is not working",
    "missing-library": "A library is missing",
    "library-mismatch": "Libraries of different versions are mixed",
    "cpu-only-build": "The build has no GPU support",
    "unsupported-platform": "There is no such build for this platform",
    "dependency-drift": "A package is of the wrong release",
    "build-toolchain": "The build's tools are missing, or do not go together",
    "wrong-vendor-build": "The build is for another maker's GPUs",
    "not-environment": "The environment is not the cause",
}


class Fix(NamedTuple):
    summary: str
    command: str | None = None
    # The programs of `command`, if it is nothing but programs that `doctor --fix` may run.
    steps: tuple[tuple[str, ...], ...] = ()

    def to_json(self) -> Json:
        return {"summary": self.summary, "command": self.command}


@dataclass(frozen=True)
class Finding:
    cause: str
    confidence: Confidence
    summary: str
    evidence: tuple[Evidence, ...] = ()
    # The smallest first.
    fixes: tuple[Fix, ...] = ()

    @property
    def title(self) -> str:
        # An overlay's fault may bring a cause of its own.
        return CAUSES.get(self.cause, "A known fault")

    def to_json(self) -> Json:
        return {
            "cause": self.cause,
            "confidence": self.confidence,
            "summary": self.summary,
            "evidence": [str(evidence) for evidence in self.evidence],
            "fixes": [fix.to_json() for fix in self.fixes],
        }


@dataclass(frozen=True)
class Diagnosis:
    """The most likely finding first. With none and no question, nothing is wrong."""

    facts: Facts
    findings: tuple[Finding, ...] = ()
    questions: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        """1 for a fault of the environment, 0 for none, 3 when the facts are too few to say."""
        backed = [finding.cause for finding in self.findings if finding.confidence != "possible"]
        if backed:
            return int(any(cause != "not-environment" for cause in backed))
        return 3 if self.questions or self.findings else 0

    def to_json(self) -> Json:
        return {
            "schema": 1,
            "facts": self.facts.to_json(),
            "findings": [finding.to_json() for finding in self.findings],
            "questions": list(self.questions),
        }
