"""`check` for what another tool pinned."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from envfit.checker.advice import Adviser, Case
from envfit.checker.judge import Judge, Outcome
from envfit.checker.report import Judged, report
from envfit.checker.result import Check, Objection, Verdict
from envfit.checker.targets.pinned import Pinned, Target
from envfit.explain.names import named
from envfit.explain.sentences import sentence, sentences
from envfit.fit import driverless
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.model.board import Item
from envfit.model.machine import Machine
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.model.requirement import Requirement
from envfit.model.versions import minor
from envfit.solver.fleet.kinds import collapse


def check_pins(target: Target, fleet: Sequence[Machine], terms: Request, matrix: Matrix) -> Check:
    judge, kinds = Judge(target, terms, matrix), collapse(fleet)
    choices = [judge.choices(kind.machine) for kind in kinds]
    cases = [
        Case(kind.names, max(own, key=lambda outcome: outcome.rank))
        for kind, own in zip(kinds, choices, strict=True)
    ]
    judged = [
        Judged(
            kind,
            _verdict(case.outcome, matrix),
            [_verdict(one, matrix) for one in own if one.rank[0] >= 0 or one is case.outcome],
        )
        for kind, case, own in zip(kinds, cases, choices, strict=True)
    ]
    if target.tool == "environment":
        from envfit.checker.binaries import with_binaries

        judged = with_binaries(Path(target.name), judged, cases, matrix)
    fixes = list(_fixes(target, cases, terms, matrix))
    found = (one for c in cases if c.outcome.contents for one in c.outcome.contents.frameworks)
    main = max(found, key=lambda one: bool(one.build and one.build.uses_gpu), default=None)
    framework = matrix.framework(main.pin.name).framework if main else None
    return report(
        target.name, judged, fleet, fixes, framework, lambda one: judge.best(one).fits, matrix
    )


def _verdict(outcome: Outcome, matrix: Matrix) -> Verdict:
    contents, reasons = outcome.contents, outcome.reasons
    objections = (Objection(r.cause, _package(r), sentence(r, matrix)) for r in reasons)
    builds = [one.build for one in contents.frameworks if one.build] if contents else []
    base = contents and contents.selection.base
    names = [
        matrix.name_of(one.build) if one.build else str(one.pin)
        for one in (contents.frameworks if contents else ())
    ] or ([base.name] if base else [])
    cuda = max((build.cuda for build in builds if build.cuda), default=base and base.demands)
    variant = next(
        (build.variant for build in builds if build.uses_gpu), "the CPU" if builds else ""
    )
    runtime = f"CUDA {minor(cuda)}" if cuda else variant
    return Verdict(
        "",
        outcome.fits,
        tuple(dict.fromkeys(objections)),
        tuple(sentences((one for one in outcome.said if not one.cause), matrix))
        if not reasons
        else (),
        " on ".join(filter(None, [" and ".join(names), runtime])),
        contents.selection.choice if contents else "",
        bool(outcome.host.cards and runtime not in ("", "the CPU")),
    )


def _package(reason: Reason) -> str | None:
    if isinstance(reason.found, Pinned | Requirement):
        return reason.found.name
    return reason.artifact.name if reason.artifact else None


def _fixes(target: Target, cases: Sequence[Case], terms: Request, matrix: Matrix) -> Iterator[Item]:
    failing = [case for case in cases if case.outcome.fits is False]
    yield from _for_doubts(cases)
    if not failing:
        return
    from envfit.checker.terms import fixes, older_base

    yield from older_base(failing, matrix)
    if absent := sorted({case.platform for case in failing if case.outcome.contents is None}):
        yield Item(
            f"Add {' and '.join(absent)} to the platforms of {target.manifest}, and lock again."
        )
    stuck: dict[str, list[str]] = {}
    for case in failing:
        if why := driverless(case.host, matrix):
            stuck.setdefault(sentence(why, matrix), []).extend(case.names)
    for cause, names in stuck.items():
        where = "this machine" if names == ["host"] else named(names)
        yield Item(f"No other build would help on {where}. {cause}")
    advisers: dict[str, Adviser] = {}
    # One that is not locked for its platform has its own fix, above.
    present = [
        case for case in cases if case.outcome.contents and not driverless(case.host, matrix)
    ]
    for case in failing:
        contents = case.outcome.contents
        for one in contents.frameworks if contents else ():
            adviser = Adviser(one, contents, present, terms, matrix)  # type: ignore[arg-type]
            if any(_blames(reason, adviser, matrix) for reason in case.outcome.reasons):
                advisers.setdefault(adviser.framework, adviser)
    for adviser in advisers.values():
        yield from fixes(adviser.proposal(), target, matrix)


def _blames(reason: Reason, adviser: Adviser, matrix: Matrix) -> bool:
    """Whether another build of the adviser's framework could lift it."""
    if (
        reason.cause in ("unknown", "unknown-gpu", "driver-broken", "no-gpu")
        and reason.rule != "packages"
    ):
        return reason.rule == "compiled"
    if reason.kind == "pinned.image-driver":
        return adviser.old.pin.build == "image"
    name, names = _package(reason) or "", known_names(matrix)
    owner = matrix.find_framework(name) or names.compiled.get(name) or names.companions.get(name)
    framework = reason.artifact.name if reason.artifact else owner and owner.framework
    return framework in (None, adviser.framework)


def _for_doubts(cases: Sequence[Case]) -> Iterator[Item]:
    reasons = [reason for case in cases for reason in case.outcome.reasons]
    kinds = {reason.kind for reason in reasons}
    if loose := sorted(
        {r.found.name for r in reasons if r.kind in ("pinned.loose", "pinned.which")}
    ):
        yield Item(f"Pin {', '.join(loose)} to one build, or check the lock that your tool writes.")
    if "pinned.by-python" in kinds:
        yield Item("Say which Python the team uses, in .python-version or with --python.")
    if kinds & {"pinned.unknown", "pinned.foreign"}:
        yield Item(
            "To see which GPUs an unknown build supports, run 'envfit inspect' on its wheel."
        )
