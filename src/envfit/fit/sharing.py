"""What frameworks in one environment must agree on. No installer checks most of it."""

import re

from envfit.fit.platforms import span
from envfit.fit.verdict import Verdict, clashes
from envfit.model.build import Build


def conflict(one: Verdict, other: Verdict) -> tuple[str, str] | None:
    """The first thing that two builds disagree on, as each of them needs it."""
    a, b = one.build, other.build
    if a.cuda and b.cuda and a.cuda.major != b.cuda.major:
        return f"CUDA {a.cuda.major}", f"CUDA {b.cuda.major}"
    if a.cudnn and b.cudnn and a.cudnn.major != b.cudnn.major:
        return f"cuDNN {a.cudnn.major}", f"cuDNN {b.cudnn.major}"
    if set(one.pythons).isdisjoint(other.pythons):
        return f"Python {span(one.pythons)}", f"Python {span(other.pythons)}"
    theirs = _conda(b)
    for name, spec in _conda(a).items():
        if theirs.get(name, spec) != spec:
            return spec, theirs[name]
    return next(((str(x), str(y)) for x, y in clashes(one.pins, other.pins)), None)


def _conda(build: Build) -> dict[str, str]:
    return {re.split(r"[=<>! ]", spec)[0]: spec for spec in build.conda}
