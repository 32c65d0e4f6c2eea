"""What to try after an install that failed its checks. Nothing here repeats what failed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple

from packaging.specifiers import SpecifierSet

from envfit.explain.commands import command_line
from envfit.explain.solution import Solution, solved
from envfit.installer.choice import Choice
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.model.diagnosis import Diagnosis, Fix
from envfit.model.plan import Plan
from envfit.model.request import Request
from envfit.model.requirement import Requirement
from envfit.model.stack import Artifact
from envfit.model.versions import minor, specifier
from envfit.projects.specs import read_packages
from envfit.solver.history import lines_by_distance
from envfit.workspace import CONFIG

if TYPE_CHECKING:
    from envfit.verifier.result import Verification

_RELEASES_TRIED = 6


class Unproven(NamedTuple):
    """A dependency of a framework that is newer than any with which it was seen to work."""

    name: str
    version: str
    proven: str


@dataclass(frozen=True)
class Failure:
    plan: Plan
    # The framework that failed, if it was not the machine.
    build: Artifact | None
    unproven: Sequence[Unproven]
    diagnosis: Diagnosis | None
    choice: Choice
    # The flags of `install` that `solve` lacks.
    flags: Sequence[str]
    matrix: Matrix

    def fixes(self) -> Iterator[Fix]:
        findings = self.diagnosis.findings if self.diagnosis else ()
        if self.build is None or (findings and findings[0].cause == "driver-broken"):
            own = findings[0].fixes if findings else ()
            yield from own or [Fix("Look for the cause on this machine.", "envfit doctor")]
        elif self.choice.request is None:
            yield self._in_the_lock(self.build)
        else:
            found = [
                *self._as_proven(self.choice.request),
                *self._other_release(self.choice.request, self.build),
            ]
            yield from found or [Fix("No other release fits. Report the output above as a bug.")]

    def _solved(self, request: Request) -> Solution:
        return solved(request, self.choice.machines, self.matrix)

    def _offer(self, summary: str, solution: Solution, *more: str) -> Iterator[Fix]:
        if solution.fits and solution.arguments is not None:
            words = ("envfit", "install", *solution.arguments, *self.flags, *more)
            yield Fix(summary, command_line(words, self.plan.platform))

    def _as_proven(self, asked: Request) -> Iterator[Fix]:
        if not self.unproven:
            return
        names = {one.name for one in self.unproven}
        packages = asked.packages
        others = tuple(line for line in packages if line.name not in names)
        if asked.as_of == "today":
            yield from self._offer(
                "Use the versions that envfit tested.", self._solved(replace(asked, as_of=None))
            )
        else:
            # As limits, they are taken, or else the resolver names what stands against them.
            limits = read_packages(self._limits, self.matrix)[1]
            solution = self._solved(replace(asked, packages=others + limits))
            loosen = (
                ""
                if others != packages
                else " If a requirement needs newer ones, the error will name it."
            )
            yield from self._offer(f"Use the versions that envfit tested.{loosen}", solution)

    @property
    def _limits(self) -> list[str]:
        return [f"{one.name}<={one.proven}" for one in self.unproven]

    def _other_release(self, asked: Request, build: Artifact) -> Iterator[Fix]:
        """The nearest that needs no more warnings than this one did, if there is such."""
        matrix, failed = self.matrix, minor(build.version)
        lines = lines_by_distance(Requirement(build.name, SpecifierSet(f"=={failed}.*")), matrix)
        others = [f for f in asked.frameworks if f.name != build.name]
        solutions = (
            self._solved(
                replace(
                    asked, frameworks=(*others, Requirement(build.name, specifier(f"=={line}.*")))
                )
            )
            for line in lines
            if line != failed
        )
        fitting = [s for s, _ in zip(solutions, range(_RELEASES_TRIED), strict=False) if s.fits]
        if fitting:
            best = min(fitting, key=lambda s: len(s.plans[0].warnings) > len(self.plan.warnings))
            yield from self._offer(f"Try another release: {best.plans[0].title}.", best)

    def _in_the_lock(self, build: Artifact) -> Fix:
        key, lines = "dependencies", self._limits
        if not lines:
            key, lines = "frameworks", [f"{build.name}!={minor(build.version)}"]
        listed = ", ".join(f'"{line}"' for line in lines)
        return Fix(f"Put {listed} under '{key}' in {CONFIG}, and lock again.", "envfit lock")


def for_project(
    verification: "Verification", choice: Choice, flags: Sequence[str], matrix: Matrix
) -> Iterator[Fix]:
    """The stack works, and the project's own code does not start on it."""
    details = " ".join(check.detail for check in verification.checks if check.status == "failed")
    modules = dict.fromkeys(re.findall(r"No module named '(\w+)'", details))
    known = [name for module in modules if (name := known_names(matrix).from_module(module))]
    plan, asked = choice.solution.plans[0], choice.request
    if unknown := [module for module in modules if not known_names(matrix).from_module(module)]:
        yield Fix(
            f"Find the package that provides {' and '.join(unknown)}, and add it with --with."
        )
    if asked is None:
        yield Fix(
            f"Put the missing packages under 'dependencies' in {CONFIG}, and lock again.",
            "envfit lock",
        )
        return
    tries = (
        [
            (
                f"Add {' and '.join(known)}.",
                replace(asked, packages=asked.packages + read_packages(known, matrix)[1]),
            )
        ]
        if known
        else []
    )
    if not modules:
        day = (plan.as_of or min(build.released for build in plan.builds)) - timedelta(days=365)
        tries.append(
            (
                "A package may be too new for the project. Try the versions from a year earlier.",
                replace(asked, as_of=day),
            )
        )
    for summary, request in tries:
        solution = solved(request, choice.machines, matrix)
        if solution.fits and solution.arguments is not None:
            words = ("envfit", "install", *solution.arguments, *flags)
            yield Fix(summary, command_line(words, plan.platform))


def without_installs(diagnosis: Diagnosis) -> Diagnosis:
    """`doctor`'s own installs know nothing of the packages and the prefix that were asked for."""
    findings = (
        replace(one, fixes=tuple(f for f in one.fixes if "envfit install" not in (f.command or "")))
        for one in diagnosis.findings
    )
    return replace(diagnosis, findings=tuple(findings))
