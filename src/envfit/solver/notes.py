"""What a plan says of itself: why it is this one (`why.*`), and what to beware of."""

from collections.abc import Iterator

from packaging.version import Version

from envfit.fit import Fit, Part
from envfit.matrices.compiled import compiles
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.model.requirement import Requirement
from envfit.model.stack import VENDOR_RUNTIMES, Artifact
from envfit.model.versions import minor, specifier
from envfit.solver import idle
from envfit.solver.candidates import Tier, builds_for, closest, effort, fitting, tier
from envfit.solver.history import releases
from envfit.solver.proven import data_day, trial_of

_LAST_RESORT = {
    Tier.SOUND: "passed.second",
    Tier.REPACKAGED: "passed.repackaged",
    Tier.UNOFFICIAL: "passed.unofficial",
    Tier.MAKESHIFT: "passed.makeshift",
    Tier.FAULTY: "passed.faulty",
    Tier.FAR_JIT: "passed.far-jit",
}


def reasons(fit: Fit, request: Request, python: Version) -> Iterator[Reason]:
    for wanted, part in zip(request.frameworks, fit.parts, strict=True):
        build, matrix = part.artifact, part.matrix
        yield from _why_not_newer(wanted, part, fit, request)
        yield from (Reason("why.cap", found=choice) for choice in part.libraries if choice.cap)
        yield from (Reason("why.remedy", found=fault) for fault in part.remedies(python))
        yield from [Reason("why.packager", artifact=build)] * bool(build.packager)
        yield Reason("why.evidence", artifact=build)
        if request.as_of == "today" or build.from_conda:
            continue
        if trial := trial_of(build, matrix):
            yield Reason("why.proven", artifact=build, found=trial.version)
        else:
            yield Reason("why.untried", artifact=build, found=max(data_day(matrix), build.released))


def _why_not_newer(
    wanted: Requirement, chosen: Part, fit: Fit, request: Request
) -> Iterator[Reason]:
    """What stands in the way of the next release."""
    host, matrix = chosen.host, chosen.matrix
    later = wanted.versions & specifier(f">{chosen.artifact.version.public}")
    builds = builds_for(wanted._replace(versions=later), request, host, matrix)
    if not builds:
        newer = [release for release in releases(wanted.name, matrix) if release in later]
        if newer and chosen.artifact.archs:
            said = (Reason("known.unserved", found=row) for row in idle.unserved(newer[0], chosen))
            yield Reason("why.last-build", "", chosen.artifact, host=host, because=tuple(said))
        return
    following = wanted._replace(versions=specifier(f"=={builds[-1].version}"))
    part = next(fitting(following, request, host, matrix), None) or closest(
        following, request, host, matrix
    )
    why = passed_over(part, fit) if part.fits else part.reasons[0]
    yield Reason("why.not-newer", artifact=part.artifact, because=(why,))


def passed_over(part: Part, fit: Fit) -> Reason:
    """Why a build that fits by itself is not in the stack."""
    for other in (other for other in fit.parts if other.artifact.name != part.artifact.name):
        for conflict in Fit((part, other)).conflicts:
            return conflict._replace(kind="passed.conflict", cause="passed-over")
    if tier(part) <= tier(*fit.parts) and effort([part]) > effort(fit.parts):
        python = min(part.pythons, key=lambda one: effort([part], one))
        built = [one.name for one in part.compiled(python) if compiles(one, part.matrix)]
        return Reason("passed.compiles", "passed-over", found=built)
    return Reason(_LAST_RESORT[tier(part)], "passed-over", part.artifact)


def warnings(fit: Fit, request: Request, python: Version) -> Iterator[Reason]:
    yield from idle.left_idle(fit, request)
    yield from _about_cards(fit, request)
    for wanted, part in zip(request.frameworks, fit.parts, strict=True):
        build = part.artifact
        if build.runtime in VENDOR_RUNTIMES and not fit.host.cards:
            yield Reason("warning.no-card", artifact=build)
        else:
            yield from part.caveats()
        yield from _about_row(build)
        yield from _about_platform(wanted, part, request)
        for fault in part.with_effect("warn", "avoid", "jit"):
            if python in fault.python:
                yield Reason("warning.fault", fault.cause, build, found=fault)
    fixed = {minor(p.artifact.cudnn) for p in fit.parts if p.artifact.cudnn and _brings_cudnn(p)}
    if len(fixed) > 1:
        yield Reason("warning.two-cudnns", found=sorted(fixed))


def _brings_cudnn(part: Part) -> bool:
    """Whether its cuDNN is bundled or from conda, so that no wheel of it is shared."""
    shared = {choice.package for choice in part.libraries if choice.name == "cuDNN"}
    return not any(pin.name in shared for pin in part.artifact.requires)


def _about_cards(fit: Fit, request: Request) -> Iterator[Reason]:
    host, machine, matrix = fit.host, fit.host.machine, fit.parts[0].matrix
    if not fit.uses_gpu:
        return
    if host.cards and not any(card.gpu.visible for card in host.cards):
        yield Reason("warning.invisible", host=host)
    for card in host.present if host.cards else ():
        if card not in host.cards and card.number not in request.hide_gpus:
            why = [r for part in fit.on(host.serving([card])).parts for r in part.reasons]
            why = [Reason("kernels.integrated")] if card.gpu.integrated else why
            yield Reason("warning.hidden", found=card.number, gpu=card.gpu, because=tuple(why[:1]))
    for capability in host.capabilities:
        if capability not in matrix.architectures:
            yield Reason("warning.new-capability", capability=capability)
    newest = matrix.toolkits[-1].driver(host.windows).numbers[0]
    if host.capabilities and machine.driver and machine.driver.numbers[0] >= newest + 5:
        yield Reason("warning.new-driver", driver=machine.driver)


def _about_row(build: Artifact) -> Iterator[Reason]:
    for kind, holds in (
        ("warning.note", build.note),
        ("warning.unofficial", not build.official),
        ("warning.unchecked", "exists" in build.unverified),
        ("warning.failed-trial", build.trial == "failed"),
    ):
        if holds:
            yield Reason(kind, artifact=build)


def _about_platform(wanted: Requirement, part: Part, request: Request) -> Iterator[Reason]:
    """Says so when later releases left this platform behind."""
    build, matrix = part.artifact, part.matrix
    newest = next((v for v in releases(wanted.name, matrix) if v in wanted.versions), build.version)
    # A vendor's builds follow a release by some weeks, which is not leaving it behind.
    for last in builds_for(wanted, request, part.host, matrix)[: not build.archs]:
        if last.version.release[:2] < newest.release[:2]:
            yield Reason("warning.left-behind", artifact=build, found=last.version, host=part.host)
