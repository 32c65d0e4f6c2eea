"""Weighs a report's errors against the rules that its facts break."""

from collections.abc import Sequence
from dataclasses import replace

from envfit.doctor import no_gpu, vendors
from envfit.doctor.meanings import advises_usual, meanings, mend_for, usual
from envfit.doctor.problem import LIKELY_SHARE, Force, Hypothesis, Problem, Sign
from envfit.doctor.suspect import Suspect
from envfit.matrices.names import known_names
from envfit.matrices.tables.signatures import HINT, Signature
from envfit.model.diagnosis import Confidence, Fix
from envfit.model.facts import Evidence
from envfit.model.versions import Pin

# A signature's rank from which it is the error that stopped the program. What the rules say stands
# between that and a hint.
_DECISIVE = 6
# What an error gains when the rules prove it: it then passes one of the next rank that they don't.
_PROVEN = 1.5


def hypotheses(
    suspect: Suspect, signs: Sequence[Sign], problems: Sequence[Problem]
) -> list[Hypothesis]:
    """`signs` come by rank."""
    explained = _of_symptoms(suspect, [sign for sign in signs if not sign.row.beside], problems)
    # An error that the rules don't account for may mean that the facts were misread.
    doubted = bool(signs) and not suspect.facts.examined
    alone = [
        _alone(problem, suspect, doubted=doubted)
        for problem in problems
        if problem.force == Force.BREAKS
        and problem.share == 1
        and not any(problem.text in hypothesis.problem.text for hypothesis in explained)
    ]
    return [*explained, *alone]


def unexplained(failure: Evidence, suspect: Suspect) -> Hypothesis:
    """An import that fails with an error that no signature knows."""
    text = "The import fails, most likely since a package that it needs is missing or too new."
    return Hypothesis(suspect, Problem("dependency-drift", text, (failure,)), "likely", HINT)


def _of_symptoms(
    suspect: Suspect, symptoms: Sequence[Sign], problems: Sequence[Problem]
) -> list[Hypothesis]:
    """An error that an earlier hypothesis accounts for only adds to that hypothesis's evidence."""
    found: list[Hypothesis] = []
    for sign in symptoms:
        signature, evidence = sign.row, sign.evidence
        in_vain = no_gpu.explains(sign, suspect) or vendors.explains(sign, suspect, problems)
        causes = (in_vain.cause,) if in_vain else signature.causes
        at = next((i for i, one in enumerate(found) if one.cause in causes), None)
        if at is None:
            hypothesis = in_vain or _backed(signature, evidence, suspect, problems)
            if hypothesis is None:
                first, *others = meanings(sign, suspect, problems)
                hypothesis = replace(first, others=tuple(others))
            lesser: Confidence = (
                "likely" if hypothesis.problem.force == Force.BREAKS else "possible"
            )
            if hypothesis.standing > HINT:
                found.append(replace(hypothesis, confidence=lesser) if found else hypothesis)
        elif signature.rank > HINT:
            problem = found[at].problem
            more = replace(problem, evidence=(*problem.evidence, evidence))
            found[at] = replace(found[at], problem=more)
    return found


def _alone(problem: Problem, suspect: Suspect, *, doubted: bool) -> Hypothesis:
    # A package that has drifted breaks some programs; a rule of fit, all of them.
    drift = problem.cause == "dependency-drift"
    certain = problem.sure and suspect.is_alone and not doubted and not drift
    standing = HINT + 0.5 if drift else _DECISIVE - 0.5
    return Hypothesis(suspect, problem, "certain" if certain else "likely", standing)


def _concerns(problem: Problem, signature: Signature, suspect: Suspect) -> bool:
    """Whether an error is about a package that does not go with the framework."""
    if known_names(suspect.matrix).is_stack(problem.package):
        return signature.mend in ("library", "shadowing")
    of_packages = {"library-mismatch", "dependency-drift"}.intersection(signature.causes)
    named = {Pin.parse(pin).name for pin in signature.pip}
    if not of_packages or signature.building or named - {problem.package}:
        return False
    # A framework that does not load is as much about its own requirements.
    is_own = (
        not suspect.binds(problem.package) and suspect.install.framework in suspect.involved[:2]
    )
    unnamed = signature.mend == "extension" and not suspect.facts.failure.extension
    return is_own or unnamed or problem.package in (*named, *suspect.involved)


def _needs_a_gpu(suspect: Suspect) -> bool:
    """Whether the extension that fails has nothing for the CPU."""
    named = suspect.facts.failure.extension
    row = known_names(suspect.matrix).compiled.get(named.value) if named else None
    return bool(row and not (row.cpu and row.runtimes is None))


def _backed(
    signature: Signature, evidence: Evidence, suspect: Suspect, problems: Sequence[Problem]
) -> Hypothesis | None:
    """The error, as the problem that best explains it, if one is likely enough to."""
    named = {Pin.parse(pin).name for pin in signature.pip}

    def explains(problem: Problem) -> bool:
        pinned = {Pin.parse(pin).name for pin in problem.pins}
        if problem.package and problem.force != Force.BREAKS:
            return _concerns(problem, signature, suspect)
        if (
            problem.cause == "cpu-only-build" != signature.causes[0]
            and signature.mend == "extension"
        ):
            return _needs_a_gpu(suspect)
        if signature.building:  # what the environment holds is not what the build sees
            return False
        if problem.cause == "dependency-drift" and (pinned or named) and pinned.isdisjoint(named):
            # In an environment, the error and the drift are surely of one and the same stack.
            return not named and bool(suspect.facts.examined) and problem.cause in signature.causes
        causes = usual(signature) if problem.force == Force.WEAKENS else signature.causes
        return problem.cause in causes and problem.share >= (
            LIKELY_SHARE if suspect.is_known else 1
        )

    def merit(problem: Problem) -> tuple[float, ...]:
        # No other release of an extension mends a CPU build under it.
        is_deepest = problem.force == Force.BREAKS or (problem.cause, signature.mend) == (
            "cpu-only-build",
            "extension",
        )
        causes = (*signature.causes, problem.cause)
        return is_deepest, problem.share, -causes.index(problem.cause)

    problem = max(filter(explains, problems), key=merit, default=None)
    if problem is None:
        return None
    is_usual = problem.cause in usual(signature)
    own_error = bool(signature.framework) or suspect.is_alone
    certain = problem.sure and problem.force == Force.BREAKS and own_error
    advised = is_usual and signature.advice and advises_usual(signature) and not problem.pins
    plain = certain or not is_usual or signature.rank <= HINT
    problem = replace(
        problem,
        text=problem.text if plain else f"{signature.summary} {problem.text}",
        evidence=(evidence, *problem.evidence),
        pins=tuple(dict.fromkeys((*problem.pins, *signature.pip))),
        fixes=problem.fixes or ((Fix(signature.advice),) if advised else ()),
        row=signature,
        # Beside a CPU build, no extension gets the GPU.
        mend=""
        if problem.cause == "cpu-only-build"
        else problem.mend or mend_for(signature, problem.cause),
    )
    standing = max(signature.rank, _DECISIVE - 0.25 if problem.force == Force.BREAKS else HINT + 1)
    if certain and signature.rank >= _DECISIVE:
        standing += _PROVEN
    return Hypothesis(suspect, problem, "certain" if certain else "likely", standing)
