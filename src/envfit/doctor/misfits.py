"""The rules of fit that a suspect breaks, whatever error it shows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from envfit.doctor.problem import Force, Problem
from envfit.doctor.suspect import Suspect
from envfit.explain.sentences import sentence
from envfit.fit import Part, check, host_of
from envfit.matrices import Matrix
from envfit.model.machine import Host, Machine
from envfit.model.reason import Reason
from envfit.model.stack import Artifact, Stack
from envfit.model.versions import minor, specifier

# A caveat of `check`, as what it is once it has come true.
_COME_TRUE = {
    "caveat.far-jit": "jit.far",
    "caveat.compiler": "kernels.unknown-to-compiler",
    "caveat.ceiling": "driver.ceiling",
}


def refusals(part: Part) -> list[Reason]:
    """Without those that rest on a guess at the driver, or that may be met only by an installer."""
    guessed = ("driver", "branch") if part.host.assumed else ()
    return [reason for reason in part.reasons if reason.rule not in ("python", "fault", *guessed)]


def weaknesses(part: Part) -> Iterator[Reason]:
    """What the solver only warns of."""
    for fault in part.with_effect("refuse", "avoid", "warn"):
        yield Reason("fault.known", fault.cause, found=fault)
    for reason in part.reasons:
        if reason.rule == "python":
            yield reason._replace(cause="unsupported-platform")
    knows_driver = not part.host.assumed and part.host.ceiling
    for caveat in sorted(part.caveats(), key=lambda caveat: caveat.gpu is None):
        if caveat.kind in _COME_TRUE and (caveat.gpu or knows_driver):
            yield caveat._replace(kind=_COME_TRUE[caveat.kind])


def uncapped(part: Part) -> Iterator[Reason]:
    """A plain install takes the newest cuDNN that is allowed, which may have dropped a GPU."""
    for choice in part.libraries:
        if choice.cap:
            card = min(part.host.cards, key=lambda card: card.capabilities)
            yield Reason(
                "libraries.newest", "gpu-too-old", part.artifact, found=choice, gpu=card.gpu
            )


_RULES = ((Force.BREAKS, refusals), (Force.EXPLAINS, uncapped), (Force.WEAKENS, weaknesses))


def of_rules(suspect: Suspect) -> list[Problem]:
    """One problem for each cause that some possible build shows, and one for each weakness."""
    possible = _judged(suspect, suspect.possible)
    probable = _judged(suspect, suspect.probable)
    problems = []
    for force, rule in _RULES:
        if rule is uncapped and suspect.facts.examined:  # its real cuDNN was read
            continue
        everywhere, likely = ([(v, list(rule(v))) for v in vs] for vs in (possible, probable))
        for cause in dict.fromkeys(r.cause for _, reasons in everywhere for r in reasons):
            hit, likely_hit = (
                [(v, found) for v, reasons in rows if (found := _of_cause(reasons, cause))]
                for rows in (everywhere, likely)
            )
            part, reasons = _telling(likely_hit or hit, cause)
            problem = _problem(suspect, part, reasons, holds_for_all=len(hit) == len(possible))
            problems.append(replace(problem, share=len(likely_hit) / len(likely), force=force))
    return problems


def _of_cause(reasons: Sequence[Reason], cause: str) -> list[Reason]:
    return [reason for reason in reasons if reason.cause == cause]


def _telling(hit: list[tuple[Part, list[Reason]]], cause: str) -> tuple[Part, list[Reason]]:
    """The build that comes nearest to running: the newest for a new GPU, else the oldest."""
    ordered = sorted(hit, key=lambda row: (row[0].artifact.cuda or row[0].artifact.version,))
    return ordered[-1 if cause == "gpu-too-new" else 0]


def _judged(suspect: Suspect, builds: Sequence[Artifact]) -> list[Part]:
    python = suspect.facts.python
    wanted = specifier(f"=={minor(python.value)}.*") if python else None
    hosts = _readings(suspect.machine, suspect.matrix)
    return [
        check(Stack((build,), wanted), host, suspect.matrix).parts[0]
        for build in builds
        for host in hosts
    ]


def _readings(machine: Machine, matrix: Matrix) -> list[Host]:
    """The machine with the oldest, and with the newest, chips that its GPUs' names can mean."""
    host = host_of(machine, matrix)
    cards = [card for card in host.cards if card.capabilities and card.gpu.visible]
    ends = (
        host.serving([card._replace(capabilities=(card.capabilities[end],)) for card in cards])
        for end in (0, -1)
    )
    return list(dict.fromkeys(ends))


def _problem(
    suspect: Suspect, part: Part, reasons: list[Reason], *, holds_for_all: bool
) -> Problem:
    facts = suspect.facts
    gpus = {fact.value: fact for fact in facts.gpus}
    device = facts.failed_device
    failed = facts.gpus[device.value].value if device and device.value < len(facts.gpus) else None
    reason = next((reason for reason in reasons if failed and reason.gpu == failed), reasons[0])
    used = [gpus.get(reason.gpu)] if reason.gpu else list(facts.gpus[: reason.rule == "jit"])
    kernels_read = suspect.install.targets if reason.rule == "kernels" else None
    about = [kernels_read, *used, device if failed and reason.gpu == failed else None]
    if reason.rule in ("driver", "branch"):
        about.append(facts.driver or facts.ceiling)
    known = [fact for fact in about if fact]

    # The rules name the release of the build that they judged, which the report may not.
    build = part.artifact
    cudas = {other.cuda for other in suspect.possible}
    whose = f" of {suspect.name}" if suspect.install.framework else ""
    if suspect.install.targets or (suspect.is_known and len(cudas) == 1):
        subject, doubt = suspect.name, ""
    elif holds_for_all:
        subject, doubt = f"The closest build{whose}", ""
    else:
        subject = f"That build{whose}"
        guess = "It looks like" if suspect.is_known else "The report names no build. It may be"
        doubt = f"{guess} a build for CUDA {minor(build.cuda)}. " if build.cuda else ""
    text = doubt + sentence(reason, suspect.matrix).replace(suspect.matrix.name_of(build), subject)
    if reason.rule == "driver" and not doubt and build.cuda:
        text = f"{subject} is on CUDA {minor(build.cuda)}. {text}"
    return Problem(
        reason.cause,
        text,
        (*suspect.evidence, *(fact.evidence for fact in known)),
        sure=holds_for_all and suspect.is_firm and all(fact.firm for fact in known),
        settled=holds_for_all,
        pins=tuple(str(cap) for cap in part.caps if reason.rule == "libraries"),
    )
