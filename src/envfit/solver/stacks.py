"""One build of each framework, such that they can share an environment."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from packaging.version import Version

from envfit.fit import Host, Verdict
from envfit.fit.sharing import conflict
from envfit.matrices import Matrix
from envfit.model.request import Request, Wanted
from envfit.model.versions import minor
from envfit.solver.candidates import Tier, fitting, releases, tier


class Stack(NamedTuple):
    """Verdicts on one host, in the order in which their frameworks were asked for."""

    verdicts: tuple[Verdict, ...]

    @property
    def host(self) -> Host:
        return self.verdicts[0].host

    @property
    def tier(self) -> Tier:
        return max(map(tier, self.verdicts))

    @property
    def versions(self) -> tuple[Version, ...]:
        return tuple(verdict.build.version for verdict in self.verdicts)

    @property
    def cuda(self) -> Version | None:
        """The toolkit whose libraries are installed: a build that pins them decides."""
        on_cuda = [verdict for verdict in self.verdicts if verdict.build.cuda]
        fixed = [v for v in on_cuda if not any(choice.floats for choice in v.libraries)]
        return max((v.build.cuda for v in fixed or on_cuda if v.build.cuda), default=None)

    @property
    def pythons(self) -> set[Version]:
        return set.intersection(*(set(verdict.pythons) for verdict in self.verdicts))

    @property
    def title(self) -> str:
        """`PyTorch 2.7.1 on CUDA 11.8`."""
        *first, last = (verdict.name for verdict in self.verdicts)
        names = f"{', '.join(first)} and {last}" if first else last
        if self.cuda:
            return f"{names} on CUDA {minor(self.cuda)}"
        return names if any(v.build.uses_gpu for v in self.verdicts) else f"{names} on the CPU"

    def days_behind(self, other: "Stack") -> int:
        """How much older its releases are than the other's, at most."""
        pairs = zip(self.verdicts, other.verdicts, strict=True)
        return max((_day(theirs) - _day(ours)).days for ours, theirs in pairs)

    def is_newer_than(self, other: "Stack") -> bool:
        pairs = list(zip(self.versions, other.versions, strict=True))
        return any(a > b for a, b in pairs) and all(a >= b for a, b in pairs)


def _day(verdict: Verdict) -> date:
    return releases(verdict.build.framework, verdict.matrix)[verdict.build.version]


def best_stack(request: Request, host: Host, matrix: Matrix) -> Stack | None:
    """The stack of the best tier whose releases are, together, the least behind."""
    if len(request.frameworks) == 1:
        only = next(fitting(request.frameworks[0], request, host, matrix), None)
        return Stack((only,)) if only else None
    rest = replace(request, frameworks=())
    return best_combination([_all_fitting(w, rest, host, matrix) for w in request.frameworks])


@lru_cache(maxsize=128)
def _all_fitting(wanted: Wanted, request: Request, host: Host, matrix: Matrix) -> list[Verdict]:
    """A search for alternatives moves one framework at a time, and asks again about the others."""
    return list(fitting(wanted, request, host, matrix))


def best_combination(options: Sequence[Sequence[Verdict]]) -> Stack | None:
    """Branch and bound over each framework's verdicts, which come best first."""
    best: tuple[Verdict, ...] = ()

    def cost(verdicts: Sequence[Verdict]) -> tuple[int, int]:
        return sum(map(tier, verdicts)), -sum(_day(verdict).toordinal() for verdict in verdicts)

    def extend(chosen: tuple[Verdict, ...], rest: Sequence[Sequence[Verdict]]) -> None:
        nonlocal best
        if not rest:
            best = chosen
            return
        for verdict in rest[0]:
            if best and cost([*chosen, verdict, *(o[0] for o in rest[1:])]) >= cost(best):
                return
            left = [[o for o in others if not conflict(verdict, o)] for others in rest[1:]]
            stack = (*chosen, verdict)
            if not (all(left) and Stack(stack).pythons):
                continue
            if not best or cost([*stack, *(others[0] for others in left)]) < cost(best):
                extend(stack, left)

    if all(options):
        extend((), options)
    return Stack(best) if best else None
