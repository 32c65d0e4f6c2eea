"""What to try after an install that failed its checks. Nothing here repeats what failed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet

from envfit.api.solve import solve
from envfit.errors import InputError
from envfit.explain.commands import command_line
from envfit.explain.solution import Solution
from envfit.matrices import Matrix
from envfit.model.diagnosis import Diagnosis, Fix
from envfit.model.machine import Machine
from envfit.model.plan import Plan
from envfit.model.requirement import Requirement
from envfit.model.stack import Artifact
from envfit.model.versions import minor, package_of
from envfit.projects.specs import read_framework
from envfit.solver.history import lines_by_distance
from envfit.workspace import CONFIG

_RELEASES_TRIED = 6


class Unproven(NamedTuple):
    """A dependency of a framework that is newer than any with which it was seen to work."""

    name: str
    version: str
    proven: str


@dataclass(frozen=True)
class Asked:
    """The arguments of `solve` that gave a plan."""

    frameworks: Sequence[str]
    machines: Sequence[Machine]
    options: Mapping[str, Any]
    matrix: Matrix

    def again(self, frameworks: Sequence[str] | None = None, **changes: Any) -> Solution:
        frameworks = self.frameworks if frameworks is None else frameworks
        try:
            return solve(
                frameworks, self.machines, matrix=self.matrix, **{**self.options, **changes}
            )
        except InputError:
            return Solution()


@dataclass(frozen=True)
class Failure:
    plan: Plan
    # The framework that failed, if it was not the machine.
    build: Artifact | None
    unproven: Sequence[Unproven]
    diagnosis: Diagnosis | None
    # None for a plan that came from a lock.
    asked: Asked | None
    # The flags of `install` that `solve` lacks.
    flags: Sequence[str]

    def fixes(self) -> Iterator[Fix]:
        findings = self.diagnosis.findings if self.diagnosis else ()
        if self.build is None or (findings and findings[0].cause == "driver-broken"):
            own = findings[0].fixes if findings else ()
            yield from own or [Fix("Look for the cause on this machine.", "envfit doctor")]
        elif self.asked is None:
            yield self._in_the_lock(self.build)
        else:
            found = [*self._as_proven(self.asked), *self._other_release(self.asked, self.build)]
            yield from found or [Fix("No other release fits. Report the output above as a bug.")]

    def _offer(self, summary: str, solution: Solution, *more: str) -> Iterator[Fix]:
        if solution.fits and solution.arguments is not None:
            words = ("envfit", "install", *solution.arguments, *self.flags, *more)
            yield Fix(summary, command_line(words, self.plan.platform))

    def _as_proven(self, asked: Asked) -> Iterator[Fix]:
        if not self.unproven:
            return
        names = {one.name for one in self.unproven}
        packages = list(asked.options.get("packages", ()))
        others = [line for line in packages if package_of(line) not in names]
        if asked.options.get("as_of") == "today":
            yield from self._offer("Take the proven versions.", asked.again(as_of=None))
        else:
            # As limits, they are taken, or else the resolver names what stands against them.
            solution = asked.again(packages=[*others, *self._limits])
            loosen = (
                "" if others != packages else " It names any requirement that needs newer ones."
            )
            yield from self._offer(f"Take the proven versions.{loosen}", solution)

    @property
    def _limits(self) -> list[str]:
        return [f"{one.name}<={one.proven}" for one in self.unproven]

    def _other_release(self, asked: Asked, build: Artifact) -> Iterator[Fix]:
        """The nearest that needs no more warnings than this one did, if there is such."""
        matrix, failed = asked.matrix, minor(build.version)
        lines = lines_by_distance(Requirement(build.name, SpecifierSet(f"=={failed}.*")), matrix)
        others = [f for f in asked.frameworks if read_framework(f, matrix).name != build.name]
        solutions = (
            asked.again([*others, f"{build.name}=={line}"]) for line in lines if line != failed
        )
        fitting = [s for s, _ in zip(solutions, range(_RELEASES_TRIED), strict=False) if s.fits]
        if fitting:
            best = min(fitting, key=lambda s: len(s.plans[0].warnings) > len(self.plan.warnings))
            yield from self._offer(f"Take another release: {best.plans[0].title}.", best)

    def _in_the_lock(self, build: Artifact) -> Fix:
        key, lines = "dependencies", self._limits
        if not lines:
            key, lines = "frameworks", [f"{build.name}!={minor(build.version)}"]
        listed = ", ".join(f'"{line}"' for line in lines)
        return Fix(f"Put {listed} under '{key}' in {CONFIG}, and lock again.", "envfit lock")


def without_installs(diagnosis: Diagnosis) -> Diagnosis:
    """`doctor`'s own installs know nothing of the packages and the prefix that were asked for."""
    findings = (
        replace(one, fixes=tuple(f for f in one.fixes if "envfit install" not in (f.command or "")))
        for one in diagnosis.findings
    )
    return replace(diagnosis, findings=tuple(findings))
