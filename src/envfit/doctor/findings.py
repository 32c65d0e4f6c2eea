"""From facts to findings, by the solver's rules. Pure: no process, file or network."""

from envfit.doctor import beside, faults, libraries, misfits, prerequisites, ranking, vendors, votes
from envfit.doctor.fixes import fixes
from envfit.doctor.meanings import GPU_CAUSES
from envfit.doctor.problem import Hypothesis, Sign
from envfit.doctor.suspect import Suspect
from envfit.matrices import Matrix
from envfit.matrices.signatures import signatures
from envfit.model.diagnosis import Diagnosis, Finding, Fix
from envfit.model.facts import Facts, Install

# More than these, from one report, are noise.
_MOST_FINDINGS, _MOST_EVIDENCE = 3, 6
_WHOLE_ERROR = "What is the whole error, from its first line?"
_WHERE = "Which environment holds the framework? Activate it, or name it with --prefix."


def diagnose(facts: Facts, matrix: Matrix) -> Diagnosis:
    # A report may name frameworks in passing; an environment holds each of them.
    installs = facts.installs if facts.examined else facts.installs[:1]
    suspects = [Suspect(install, facts, matrix) for install in installs or [Install("")]]
    hypotheses = [
        hypothesis
        for suspect in suspects
        for hypothesis in _hypotheses(suspect, suspect is suspects[0])
    ]
    if facts.examined and facts.examined.failure and not (hypotheses and facts.symptoms):
        hypotheses.append(ranking.unexplained(facts.examined.failure, suspects[0]))
    hypotheses.sort(key=lambda hypothesis: -hypothesis.standing)
    if not facts.examined:
        del hypotheses[_MOST_FINDINGS:]
    findings = tuple(
        Finding(
            hypothesis.cause,
            hypothesis.confidence,
            hypothesis.problem.text,
            tuple({e[:2]: e for e in hypothesis.problem.evidence}.values())[:_MOST_EVIDENCE],
            fixes(hypothesis) or (_asking(hypothesis),),
        )
        for hypothesis in hypotheses
    )
    question = _question(hypotheses[0] if hypotheses else None, suspects[0])
    return Diagnosis(facts, findings, (question,) if question else ())


def _asking(hypothesis: Hypothesis) -> Fix:
    question = _question(hypothesis, hypothesis.suspect) or hypothesis.question or _WHOLE_ERROR
    return Fix(f"envfit needs to know more before it can give a fix. {question}")


def _hypotheses(suspect: Suspect, first: bool) -> list[Hypothesis]:
    """What belongs to no one framework is laid at the door of the `first`."""
    facts = suspect.facts
    if suspect.vendor != "nvidia":
        found = [*vendors.of_vendor(suspect)]
    elif suspect.install.runtime:
        found = [*vendors.on_nvidia(suspect)]
    else:
        found = [
            *(prerequisites.of_driver(suspect) if first else ()),
            *prerequisites.of_build_kind(suspect),
            *(() if suspect.cpu_only else misfits.of_rules(suspect)),
            *prerequisites.of_toolkit(suspect),
        ]
    found += faults.of_faults(suspect)
    if facts.examined:
        found += libraries.of_framework(suspect, facts.examined)
        found += libraries.of_environment(suspect, facts.examined) if first else ()
    else:
        found += beside.of_listed(suspect)
    signs = _signs(suspect, first)
    return votes.voted(ranking.hypotheses(suspect, signs, found), suspect, signs, found)


def _signs(suspect: Suspect, first: bool) -> list[Sign]:
    """By rank. A framework's row `FRAMEWORK-ID` says what the general row `ID` means for it."""
    rows = signatures(suspect.matrix)
    capabilities = [c for gpu in suspect.machine.gpus for c in gpu.capabilities[-1:]]
    framework, signs = suspect.install.framework, []
    for fact in (*suspect.facts.symptoms, *suspect.facts.circumstances):
        row = rows[fact.value]
        if row.below and not any(capability < row.below for capability in capabilities):
            continue
        if row.platforms and suspect.machine.platform not in row.platforms:
            continue
        if row.fault and not faults.may_have(row, suspect):
            continue
        if row.framework == framework or (first and not (suspect.facts.examined and row.framework)):
            meaning = rows.get(f"{framework}-{row.id}", row)._replace(rank=row.rank)
            signs.append(Sign(meaning, fact.evidence, 1 if fact.firm else 0.5))
    return sorted(signs, key=lambda sign: -sign.row.rank)


def _question(hypothesis: Hypothesis | None, suspect: Suspect) -> str:
    """The one thing to ask that would settle the most."""
    facts = suspect.facts
    if facts.examined:
        return "" if facts.installs or hypothesis else _WHERE
    if hypothesis is None:
        whole = "" if suspect.possible else _WHOLE_ERROR
        return _missing(suspect, bool(facts.gpus), suspect.is_known) or whole
    if hypothesis.confidence == "certain":
        return ""
    if suspect.vendor != "nvidia":
        return hypothesis.question
    if facts.is_listed and "pip list" in hypothesis.question:
        return _WHOLE_ERROR if hypothesis.confidence == "possible" else ""
    if hypothesis.problem.mend in ("extension", "toolkit") and not suspect.build:
        return hypothesis.question or _missing(suspect, True, False)
    one_build = hypothesis.problem.settled or len({build.cuda for build in suspect.possible}) <= 1
    build_known = suspect.is_known and one_build
    if hypothesis.cause in GPU_CAUSES:
        return _missing(suspect, bool(facts.gpus), build_known)
    if hypothesis.cause == "driver-too-old":
        return _missing(suspect, bool(facts.driver or facts.ceiling), build_known)
    vague = hypothesis.confidence == "possible"
    return hypothesis.question or (_WHOLE_ERROR if vague else "")


def _missing(suspect: Suspect, machine_known: bool, build_known: bool) -> str:
    if not machine_known and not suspect.facts.host:
        return "What does nvidia-smi print? It names the GPU and the driver."
    return (
        "" if build_known else "What does 'pip list' print there? It names the framework's build."
    )
