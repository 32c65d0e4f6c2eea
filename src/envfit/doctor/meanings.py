"""What a signature can mean on a stack that no rule convicts."""

from collections.abc import Sequence

from envfit.doctor.problem import Force, Hypothesis, Problem, Sign, notable
from envfit.doctor.suspect import Suspect
from envfit.fit import host_of
from envfit.matrices.tables.signatures import Mend, Signature
from envfit.model.diagnosis import Fix

GPU_CAUSES = ("gpu-too-new", "gpu-too-old")
DRIVER_CAUSES = ("driver-broken", "driver-too-old")
_OF_LIBRARIES = ("library-mismatch", "missing-library")
# The causes under which each mend is one.
_MENDS: dict[Mend, tuple[str, ...]] = {
    "extension": (*_OF_LIBRARIES, "cpu-only-build"),
    "library": _OF_LIBRARIES,
    "shadowing": _OF_LIBRARIES,
    "module": ("dependency-drift", "missing-library"),
}


def mend_for(signature: Signature, cause: str) -> Mend:
    return signature.mend if cause in _MENDS.get(signature.mend, ("build-toolchain",)) else ""


def usual(signature: Signature) -> tuple[str, ...]:
    """Its first cause, or its first two if they are the two sides of a GPU that isn't served."""
    return signature.causes[: 2 if set(signature.causes[:2]) == set(GPU_CAUSES) else 1]


def advises_usual(signature: Signature) -> bool:
    """Beside an `otherwise`, a solved stack is the usual fix; but none stands in for a driver."""
    return not signature.otherwise or signature.causes[0] == "driver-too-old"


def meanings(sign: Sign, suspect: Suspect, problems: Sequence[Problem]) -> list[Hypothesis]:
    """One for each of its causes that the facts leave open, the likeliest first."""
    signature = sign.row
    open_ = [cause for cause in signature.causes if not ruled_out(cause, suspect, problems)]
    if signature.is_weak and signature.causes[0] == "unsupported-platform":
        open_.insert(0, "unsupported-platform")  # for a package that the matrices don't know
    if signature.causes[0] == "driver-too-old" and signature.otherwise:
        open_ = list(signature.causes[_driver_acquitted(suspect, problems) :])
    causes = open_ or list(signature.causes)
    if set(GPU_CAUSES) <= set(causes) and (side := _direction(suspect, problems)):
        first, second = sorted(map(causes.index, GPU_CAUSES))
        causes[first], causes[second] = sorted(GPU_CAUSES, key=lambda cause: cause != side)
    return [_meaning(sign, cause, suspect, cleared=not open_) for cause in causes]


def _meaning(sign: Sign, cause: str, suspect: Suspect, *, cleared: bool) -> Hypothesis:
    signature, evidence = sign.row, sign.evidence
    instead = bool(signature.otherwise) and (cleared or cause not in usual(signature))
    advised = bool(signature.advice) and (instead or advises_usual(signature))
    about_gpu = cause in GPU_CAUSES
    problem = Problem(
        cause,
        signature.otherwise if instead else signature.summary,
        (evidence, *(gpu.evidence for gpu in suspect.facts.gpus if about_gpu or instead)),
        force=Force.EXPLAINS,
        settled=False,
        pins=signature.pip,
        fixes=(Fix(signature.advice),) if advised else (),
        # The framework fits, or it is not the framework that lacks the GPU.
        rebuild=not (advised and (instead or about_gpu)),
        row=signature,
        mend=signature.mend if instead else mend_for(signature, cause),
    )
    return Hypothesis(suspect, problem, "likely", signature.rank, signature.question)


def _driver_acquitted(suspect: Suspect, problems: Sequence[Problem]) -> bool:
    """The runtime's own word on the driver's age is surer than what prose says of the build."""
    facts = suspect.facts
    if not ((facts.driver or facts.ceiling) and suspect.possible):
        return bool(facts.no_gpu)
    ceiling = host_of(suspect.machine, suspect.matrix).ceiling
    recent = ceiling and ceiling.major >= suspect.matrix.toolkits[-1].version.major - 1
    trusted = facts.host or suspect.is_firm_on_cuda or recent
    return bool(trusted) and not notable(["driver-too-old"], problems)


def ruled_out(cause: str, suspect: Suspect, problems: Sequence[Problem]) -> bool:
    """Whether the facts are enough to judge a cause, and speak against it."""
    facts = suspect.facts
    if cause == "unsupported-platform":
        return True  # the matrices would have shown it
    for problem in problems:
        if problem.cause == cause and (problem.force == Force.BREAKS or problem.share == 1):
            return False
    if cause in DRIVER_CAUSES and facts.no_gpu and not facts.driver:
        return True
    if cause in GPU_CAUSES:
        return bool(facts.gpus and suspect.possible)
    if cause == "driver-too-old":
        return bool((facts.driver or facts.ceiling) and suspect.possible)
    return cause == "cpu-only-build" and suspect.is_gpu_build


def _direction(suspect: Suspect, problems: Sequence[Problem]) -> str | None:
    """Which end of the builds' range the GPU is nearer to, if a GPU is known."""
    shares = {
        b.cause: b.share for b in problems if b.cause in GPU_CAUSES and b.force == Force.BREAKS
    }
    if shares:
        return max(shares, key=lambda cause: shares[cause])
    capabilities = [c for gpu in suspect.machine.gpus for c in gpu.capabilities]
    if not capabilities:
        return None
    # The framework fits. An extension is mostly compiled for the last two generations of its day.
    majors = sorted({t.capability.major for build in suspect.probable for t in build.targets})[-2:]
    if not suspect.is_known:  # its day is unknown, but none has left out more than the oldest
        current = (c for c, row in suspect.matrix.architectures.items() if not row.last_cuda)
        majors = [min(current).major + 1]
    return GPU_CAUSES[bool(majors and max(capabilities).major < majors[0])]
