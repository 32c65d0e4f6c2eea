"""Lets the resolver answer back: a plan that it cannot meet is solved again, a few times."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from envfit.errors import EnvfitError
from envfit.explain.commands import command_line
from envfit.explain.solution import Solution
from envfit.indexes.backend import BuildFailed, Progress, Step
from envfit.indexes.settings import Settings
from envfit.matrices import Matrix
from envfit.model.plan import Plan
from envfit.model.request import Request
from envfit.model.requirement import LEARNT, Requirement
from envfit.model.versions import Pin, canonical_name

if TYPE_CHECKING:
    from envfit.indexes.packages import Outcome

T = TypeVar("T")
ROUNDS = 6
_LINES_SHOWN = 4
_CONSTRAINT = "-c "


class _Rethink(Exception):
    """The negotiation has moved on to another plan."""


class Negotiation:
    def __init__(
        self,
        request: Request,
        solution: Solution,
        solve: Callable[[Request], Solution],
        settings: Settings,
        progress: Progress,
        matrix: Matrix,
    ) -> None:
        self.request, self.solution, self._solve = request, solution, solve
        self._settings, self._progress, self._matrix = settings, progress, matrix
        self._tried = [_packages(solution)]
        # A plan that resolved, and was left only in the hope of a better one.
        self._fallback: tuple[Request, Solution] | None = None
        self._reviewed: list[EnvfitError] = []

    @property
    def learnt(self) -> list[str]:
        return [_CONSTRAINT * line.constraint + line.written for line in self.request.learnt]

    def resume(self, learnt: Iterable[str]) -> None:
        """From where an earlier one ended."""
        pins = ((Pin.parse(t.removeprefix(_CONSTRAINT)), t.startswith(_CONSTRAINT)) for t in learnt)
        lines = (
            Requirement(pin.name, pin.specifier, place=LEARNT, written=str(pin), constraint=weak)
            for pin, weak in pins
        )
        request = replace(self.request, learnt=tuple(lines))
        if (solution := self._solve(request)).fits:
            self.request, self.solution = request, solution

    def carry_out(self, attempt: Callable[[Solution], T]) -> T:
        """`attempt` resolves under `review`. If all fails, the last failure is the one to mend."""
        while True:
            try:
                return attempt(self.solution)
            except _Rethink:
                continue
            except EnvfitError as error:
                # A source may fail only when it is installed.
                if isinstance(error, BuildFailed) and error not in self._reviewed:
                    from envfit.indexes.packages import Outcome

                    if self._moves_on(Outcome(self.solution.plans[0], error, iter(()))):
                        continue
                if self._fallback is None or error.cause not in ("unresolvable", "build-failed"):
                    raise self._placed(error) from None
                (self.request, self.solution), self._fallback = self._fallback, None
                self._tried += [()] * ROUNDS
                self._progress(
                    Step("Those packages conflict too, so envfit keeps the earlier plan.")
                )

    def review(self, outcome: "Outcome") -> None:
        if isinstance(outcome.found, EnvfitError):
            self._reviewed.append(outcome.found)
        if self._moves_on(outcome):
            raise _Rethink

    def _moves_on(self, outcome: "Outcome") -> bool:
        from envfit.indexes.lessons import Lessons

        failure = outcome.found if isinstance(outcome.found, EnvfitError) else None
        plan, relaxed = outcome.plan, False
        has_others = plan.unresolved or plan.compiled or len(plan.pip) > len(plan.builds)
        lessons = Lessons(outcome, self._settings, self._matrix)
        for lesson in lessons if len(self._tried) <= ROUNDS and has_others else ():
            restated = {line.name for line in lesson.limits}
            kept = (line for line in self.request.learnt if line.name not in restated)
            request = replace(self.request, learnt=(*kept, *lesson.limits))
            if lesson.moves and not request.relax:
                if failure and not relaxed:
                    relaxed = self._offer_relax(request, failure)
                continue
            solution = self._solve(request)
            if solution.fits and _packages(solution) not in self._tried:
                self._fallback = self._fallback if failure else (self.request, self.solution)
                self.request, self.solution = request, solution
                self._tried.append(_packages(solution))
                self._progress(Step(f"{lesson.why} {_change(plan, solution.plans)}"))
                return True
        return False

    def _offer_relax(self, request: Request, failure: EnvfitError) -> bool:
        solution = self._solve(replace(request, relax=True)) if request.project else Solution()
        if solution.fits:
            words = ("envfit", "install", *(solution.arguments or ("--relax",)))
            line = command_line(words, solution.plans[0].platform)
            failure.hint = f"To let envfit change the conflicting pins, run: {line}"
        return solution.fits

    def _placed(self, error: EnvfitError) -> EnvfitError:
        """With the lines that asked for what the resolver names."""
        project = self.request.project
        named = set(map(canonical_name, re.findall(r"[A-Za-z][\w.-]*\w", error.detail)))
        if isinstance(error, BuildFailed):
            named = {canonical_name(re.split(r"==| @ ", error.source)[0])}
        lines = (*self.request.packages, *(project.dependencies if project else ()))
        asked = [line for line in lines if line.name in named and not line.group]
        if asked and error.cause in ("unresolvable", "build-failed"):
            places = (f"{line.place} has {line.written}" for line in asked[:_LINES_SHOWN])
            error.detail = "\n".join([error.detail, *places])
        return error


def _packages(solution: Solution) -> tuple[object, ...]:
    return tuple((plan.python, plan.pip, plan.constraints) for plan in solution.plans)


def _change(old: Plan, plans: Sequence[Plan]) -> str:
    new = next((plan for plan in plans if old.machines[:1] == plan.machines[:1]), plans[0])
    moved = [change.new for change in new.changes if change not in old.changes]
    text = f"Trying {new.title}, Python {new.python}"
    return f"{text}, with {' '.join(moved)}." if moved else f"{text}."
