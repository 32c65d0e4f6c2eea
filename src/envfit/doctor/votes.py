"""What the weak signs of a report say together: none decides, and each has a vote."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from envfit.doctor import no_gpu
from envfit.doctor.meanings import GPU_CAUSES, meanings, ruled_out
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
from envfit.matrices.tables.signatures import HINT

# Weights, on the scale of the hints' ranks.
_ERROR = 5  # the least that it has for its own first cause
_CONTRAST, _RULE = 4, 2.5
_TITLE = 2  # a factor: the first line is the writer's own summary
_LEAST = 2  # for a guess from topics alone
_WITHOUT_CUDA = ("unsupported-platform", "cpu-only-build")


class Votes:
    """Each is a hypothesis whose standing is its weight."""

    def __init__(
        self, suspect: Suspect, signs: Sequence[Sign], problems: Sequence[Problem]
    ) -> None:
        has_error = not all(sign.row.beside or sign.row.is_noise for sign in signs)
        self._all = [*_contrast(suspect), *_of_rules(suspect, problems, has_error)]
        self._of_topics: list[Hypothesis] = []
        # Those that are specific enough to tell one meaning of an error from another.
        self._telling: list[Hypothesis] = []
        for sign in (sign for sign in signs if sign.row.is_weak):
            row, votes = sign.row, list(_of_sign(sign, suspect, problems))
            self._all += votes
            if row.lesser:
                self._of_topics += votes
            elif row.beside or (row.rank == HINT and len(row.causes) == 1):
                self._telling += votes

    def guess(self) -> Hypothesis | None:
        """The cause with the most weight, in the words of its heaviest vote."""
        votes = self._all
        best = max(votes, key=lambda v: (_total(v.cause, votes), v.standing), default=None)
        if best is None or (best in self._of_topics and _total(best.cause, votes) < _LEAST):
            return None
        evidence = tuple(e for v in votes if v.cause == best.cause for e in v.problem.evidence)
        problem = replace(best.problem, evidence=(*best.problem.evidence, *evidence))
        return best._replace(problem=problem, confidence="possible", standing=0)

    def choose(self, options: Sequence[Hypothesis]) -> Hypothesis:
        """One of an error's meanings: the first, unless the other signs speak for another."""
        votes, own = self._telling, max(options[0].standing, _ERROR)
        place = {option.cause: place for place, option in enumerate(options, 1)}
        best = max(options, key=lambda o: own / place[o.cause] + _total(o.cause, votes))
        if best is options[0]:
            return best
        backers = (vote for vote in votes if vote.cause == best.cause)
        why = max(backers, key=lambda vote: vote.standing).problem
        problem = replace(
            best.problem,
            text=f"{best.problem.text} {why.text}",
            evidence=(*best.problem.evidence, *why.evidence),
            fixes=why.fixes or best.problem.fixes,
        )
        return best._replace(problem=problem)


def _total(cause: str, votes: Sequence[Hypothesis]) -> float:
    return sum(vote.standing for vote in votes if vote.cause == cause)


def _of_sign(sign: Sign, suspect: Suspect, problems: Sequence[Problem]) -> Iterator[Hypothesis]:
    """Its rank for its first open cause, half of that for the second, and so on."""
    signature, evidence = sign.row, sign.evidence
    cause = signature.causes[0]
    if signature.lesser and cause != "unsupported-platform" and ruled_out(cause, suspect, problems):
        return
    in_title = evidence.place == suspect.facts.first_line
    # A circumstance is as true wherever it stands.
    stressed = in_title and (signature.lesser or not signature.beside)
    weight = signature.rank * sign.share * (_TITLE if stressed else 1)
    in_vain = no_gpu.explains(sign, suspect)
    options = [in_vain] if in_vain else meanings(sign, suspect, problems)
    if not signature.beside and (rule := notable(signature.causes, problems)):
        # The words say little, so what is known of the machine counts for more.
        problem = replace(rule, evidence=(evidence, *rule.evidence))
        others = (option for option in options if option.cause != rule.cause)
        options = [Hypothesis(suspect, problem, "possible", 0), *others]
    for place, option in enumerate(options, 1):
        yield option._replace(standing=weight / place)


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
