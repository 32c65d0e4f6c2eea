"""What prose adds: it tips an error that has several meanings, or gives a lead where there is none.

Nothing else knows of these guesses. Without them, doctor only asks more often.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from envfit.doctor import no_gpu, vendors
from envfit.doctor.meanings import GPU_CAUSES, meanings
from envfit.doctor.problem import (
    LIKELY_SHARE,
    NOTABLE_SHARE,
    Force,
    Hypothesis,
    Problem,
    Sign,
    notable,
)
from envfit.doctor.suspect import Suspect

# Weights, on the scale of the hints' ranks.
_ERROR = 5  # the least that it has for its own first cause
_CONTRAST, _RULE = 4, 2.5
_WITHOUT_CUDA = ("unsupported-platform", "cpu-only-build")


def voted(
    found: Sequence[Hypothesis],
    suspect: Suspect,
    signs: Sequence[Sign],
    problems: Sequence[Problem],
) -> list[Hypothesis]:
    """A vote is a hypothesis whose standing is its weight."""
    weak = [sign for sign in signs if sign.row.is_weak]
    if found:
        telling = [
            vote for sign in weak if sign.row.beside for vote in _of_sign(sign, suspect, problems)
        ]
        return [_tipped(hypothesis, telling) for hypothesis in found]
    has_error = not all(sign.row.beside or sign.row.is_noise for sign in signs)
    votes = [*_contrast(suspect), *_of_rules(suspect, problems, has_error)]
    votes += (vote for sign in weak for vote in _of_sign(sign, suspect, problems))
    return [_guess(votes)] if votes else []


def _guess(votes: Sequence[Hypothesis]) -> Hypothesis:
    """The cause with the most weight, in the words of its heaviest vote."""
    best = max(votes, key=lambda vote: (_total(vote.cause, votes), vote.standing))
    evidence = tuple(e for vote in votes if vote.cause == best.cause for e in vote.problem.evidence)
    problem = replace(best.problem, evidence=(*best.problem.evidence, *evidence))
    return replace(best, problem=problem, confidence="possible", standing=0)


def _tipped(first: Hypothesis, votes: Sequence[Hypothesis]) -> Hypothesis:
    options, own = (first, *first.others), max(first.standing, _ERROR)
    place = {option.cause: place for place, option in enumerate(options, 1)}
    best = max(options, key=lambda one: own / place[one.cause] + _total(one.cause, votes))
    if best is first:
        return first
    why = max(
        (vote for vote in votes if vote.cause == best.cause), key=lambda vote: vote.standing
    ).problem
    problem = replace(
        best.problem,
        text=f"{best.problem.text} {why.text}",
        evidence=(*first.problem.evidence, *why.evidence),
        fixes=why.fixes or best.problem.fixes,
    )
    return replace(best, problem=problem, confidence=first.confidence)


def _total(cause: str, votes: Sequence[Hypothesis]) -> float:
    return sum(vote.standing for vote in votes if vote.cause == cause)


def _of_sign(sign: Sign, suspect: Suspect, problems: Sequence[Problem]) -> Iterator[Hypothesis]:
    """Its rank for its first open cause, half of that for the second, and so on."""
    in_vain = no_gpu.explains(sign, suspect) or vendors.explains(sign, suspect, problems)
    options = [in_vain] if in_vain else meanings(sign, suspect, problems)
    if not sign.row.beside and (rule := notable(sign.row.causes, problems)):
        # The words say little, so what is known of the machine counts for more.
        problem = replace(rule, evidence=(sign.evidence, *rule.evidence))
        others = (option for option in options if option.cause != rule.cause)
        options = [Hypothesis(suspect, problem, "possible", 0), *others]
    for place, option in enumerate(options, 1):
        yield replace(option, standing=sign.row.rank * sign.share / place)


def _of_rules(
    suspect: Suspect, problems: Sequence[Problem], has_error: bool
) -> Iterator[Hypothesis]:
    """The rule that most builds in question would break; or another CUDA, or a build with none."""
    if has_error and not suspect.is_known:
        return
    named = suspect.is_known or suspect.install.framework
    least = NOTABLE_SHARE if named and not has_error else LIKELY_SHARE
    hard = [problem for problem in problems if problem.force == Force.BREAKS and problem.share]
    best = max(hard, key=lambda problem: problem.share, default=None)
    if best is None or best.share < least:
        # These keep a framework from the GPU in silence, so they are not behind an error.
        silent = [] if has_error else ["missing-library", *_WITHOUT_CUDA]
        if suspect.facts.examined:  # here nobody has complained, and a CPU build may be meant
            silent = silent[:1]
        best = next((b for b in problems if b.cause in silent and b.share >= LIKELY_SHARE), None)
        if not (best or has_error or suspect.facts.examined):
            best = notable(["gpu-too-old"], problems)
    if best:
        yield Hypothesis(suspect, best, "possible", _RULE)


def _contrast(suspect: Suspect) -> Iterator[Hypothesis]:
    """What runs on one GPU and not on another was most likely compiled for the first alone."""
    good, gpus = suspect.facts.good_gpu, suspect.facts.gpus
    if not (good and gpus and good.value.capabilities and gpus[0].value.capabilities):
        return
    older = gpus[0].value.capabilities < good.value.capabilities
    text = (
        f"It works on the {good.value.name} and not on the {gpus[0].value.name}, so some part of "
        f"it may have no kernels for {'older' if older else 'newer'} GPUs."
    )
    evidence = (good.evidence, gpus[0].evidence)
    problem = Problem(GPU_CAUSES[older], text, evidence, Force.EXPLAINS, settled=False)
    yield Hypothesis(suspect, problem, "possible", _CONTRAST)
