"""What the artifacts of one environment must agree on. No installer checks most of it."""

import re
from collections.abc import Sequence

from envfit.fit.part import Part
from envfit.model.reason import Reason
from envfit.model.stack import Artifact
from envfit.model.versions import contradictions


def conflict(one: Part, other: Part) -> Reason | None:
    """The first thing that two disagree on. Each of its `because` is what one of them needs."""
    if needs := _disagreement(one, other):
        kind, mine, theirs = needs
        both = (Reason(kind, "", one.artifact, mine), Reason(kind, "", other.artifact, theirs))
        return Reason("sharing.conflict", "library-mismatch", because=both)
    return None


def no_common_python(parts: Sequence[Part]) -> list[Reason]:
    each = [set(part.pythons) for part in parts if part.pythons]
    apart = len(each) > 2 and not set.intersection(*each)
    return [Reason("sharing.no-python", "unsupported-python")] if apart else []


def _disagreement(one: Part, other: Part) -> tuple[str, object, object] | None:
    a, b = one.artifact, other.artifact
    if a.runtime == b.runtime == "rocm" and not _same_rocm(a.variant, b.variant):
        return "needs.package", a.variant, b.variant
    if a.cuda and b.cuda and a.cuda.major != b.cuda.major:
        return "needs.cuda", a.cuda.major, b.cuda.major
    if a.cudnn and b.cudnn and a.cudnn.major != b.cudnn.major:
        return "needs.cudnn", a.cudnn.major, b.cudnn.major
    if a.python and b.python and set(one.pythons).isdisjoint(other.pythons):
        return "needs.python", one.pythons, other.pythons
    theirs = _conda(b)
    for name, spec in _conda(a).items():
        if theirs.get(name, spec) != spec:
            return "needs.package", spec, theirs[name]
    return next(
        (("needs.package", x, y) for x, y in contradictions(one.limits, other.limits)), None
    )


def _same_rocm(one: str, other: str) -> bool:
    """A process loads one HIP runtime: `rocm7` goes with `rocm7.14.0`, and not with `rocm10`."""
    return one.partition(".")[0] == other.partition(".")[0]


def _conda(build: Artifact) -> dict[str, str]:
    return {re.split(r"[=<>! ]", spec)[0]: spec for spec in build.conda}
