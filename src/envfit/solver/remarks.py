"""What a plan says of itself: why it is this one, and what to beware of."""

from collections.abc import Iterator
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.fit import Verdict, drivers, host_of, judge, kernels
from envfit.fit.sharing import conflict
from envfit.matrices import Matrix
from envfit.model.build import Build
from envfit.model.request import Request, Wanted
from envfit.model.versions import minor
from envfit.solver.candidates import Tier, builds_for, fitting, lacks_gpu, releases, tier
from envfit.solver.proven import data_day, trial_of
from envfit.solver.refusal import PLATFORM_NAMES, closest
from envfit.solver.stacks import Stack

_LAST_RESORT = {
    Tier.UNOFFICIAL: "It fits only as a build outside its maker's release matrix.",
    Tier.FAULTY: "It has a known fault here.",
    Tier.FAR_JIT: "It would reach this GPU only by JIT from an earlier generation.",
}


def reasons(stack: Stack, request: Request, python: Version, matrix: Matrix) -> Iterator[str]:
    for wanted, verdict in zip(request.frameworks, stack.verdicts, strict=True):
        yield from _why_not_newer(wanted, verdict, stack, request)
        for choice in verdict.libraries:
            if choice.cap:
                yield f"{choice.cap}: later {choice.row.name} has no kernels for this GPU."
        for fault in verdict.with_effect("remedy"):
            if python in fault.python:
                yield f"{', '.join(fault.pip + fault.conda) or 'Remedied'}: {fault.summary}"
        yield _evidence(verdict)
        if request.as_of != "today":
            yield _dependencies(verdict)


def _why_not_newer(
    wanted: Wanted, chosen: Verdict, stack: Stack, request: Request
) -> Iterator[str]:
    """What stands in the way of the next release."""
    host, matrix = chosen.host, chosen.matrix
    newer = replace(
        wanted, versions=wanted.versions & SpecifierSet(f">{chosen.build.version.public}")
    )
    builds = builds_for(newer, request, host.machine, matrix)
    if not builds:
        return
    following = replace(wanted, versions=SpecifierSet(f"=={builds[-1].version}"))
    if fit := next(fitting(following, request, host, matrix), None):
        yield f"Not {fit.name}. {passed_over(fit, stack)}"
    else:
        verdict = closest(following, request, host, matrix)
        yield f"Not {verdict.name}. {verdict.refusals[0].text}"


def passed_over(verdict: Verdict, stack: Stack) -> str:
    """Why a build that fits by itself is not in the stack."""
    for other in stack.verdicts:
        if other.build.framework != verdict.build.framework and (needs := conflict(verdict, other)):
            return f"It needs {needs[0]}, and {other.name} needs {needs[1]}."
    return _LAST_RESORT.get(tier(verdict), "It fits, but another build suits this machine better.")


def _evidence(verdict: Verdict) -> str:
    build = verdict.build
    if build.evidence == "measured":
        basis = "its kernels were read from the wheel"
    else:
        basis = "published facts, not read from the wheel"
    if build.trial == "passed":
        basis += f"; it was installed and run on a CPU on {build.trial_date}"
    return f"Evidence for {verdict.name}: {basis}."


def _dependencies(verdict: Verdict) -> str:
    matrix = verdict.matrix
    if trial := trial_of(verdict.build, matrix):
        which = "it" if trial.version == verdict.build.version else str(trial.version)
        return f"What {verdict.name} needs is held at the versions with which {which} was run."
    day = max(data_day(matrix), verdict.build.released)
    return f"{verdict.name} was never tried, so what it needs resolves as of {day}."


def warnings(stack: Stack, request: Request, python: Version, matrix: Matrix) -> Iterator[str]:
    yield from _about_cards(stack, request, matrix)
    for wanted, verdict in zip(request.frameworks, stack.verdicts, strict=True):
        yield from _about_fit(verdict, matrix)
        yield from _about_row(verdict.build, verdict.name, matrix)
        yield from _about_platform(wanted, verdict, request, matrix)
        for fault in verdict.with_effect("warn", "avoid", "jit"):
            if python in fault.python:
                yield f"{verdict.name} has a known fault here. {fault.summary}"
    fixed = {minor(v.build.cudnn) for v in stack.verdicts if v.build.cudnn and _brings_cudnn(v)}
    if len(fixed) > 1:
        yield (
            f"These frameworks bring cuDNN {' and '.join(sorted(fixed))}. In one process, the "
            "first to load serves both; import the one with the newer cuDNN first."
        )


def _brings_cudnn(verdict: Verdict) -> bool:
    """Whether its cuDNN is bundled or from conda, so that no wheel of it is shared."""
    shared = {choice.row.package for choice in verdict.libraries if choice.row.name == "cuDNN"}
    return not any(pin.name in shared for pin in verdict.build.requires)


def _about_cards(stack: Stack, request: Request, matrix: Matrix) -> Iterator[str]:
    host, machine = stack.host, stack.host.machine
    if not any(verdict.build.uses_gpu for verdict in stack.verdicts):
        if lacks_gpu(machine) and not request.cpu:
            others = " or ".join(machine.other_gpus)
            but = f" envfit has no build for the {others}." if others else ""
            yield f"No NVIDIA GPU was found, so this is the plain CPU build.{but}"
        return
    if host.cards and not any(card.gpu.visible for card in host.cards):
        yield "CUDA_VISIBLE_DEVICES hides these GPUs now; the plan is for when it shows them."
    for card in host_of(machine, matrix).cards:
        if card in host.cards or card.number in request.hide_gpus:
            continue
        alone = [judge(v.build, host.serving([card]), matrix, v.terms) for v in stack.verdicts]
        why = next((v.refusals[0].text for v in alone if not v.fits), "")
        yield f"GPU {card.number}, the {card.gpu.name}, is hidden. {why}".strip()
    for capability in host.capabilities:
        if capability not in matrix.architectures:
            yield f"Capability {capability} is not in envfit's data, so only the rules judge it."
    newest = matrix.toolkits[-1].driver(host.windows).numbers[0]
    if machine.driver and machine.driver.numbers[0] >= newest + 5:
        yield f"Driver {machine.driver} is newer than envfit's data, so only the rules judge it."


def _about_fit(verdict: Verdict, matrix: Matrix) -> Iterator[str]:
    cuda, host = verdict.build.cuda, verdict.host
    if cuda is None:
        return
    if not host.cards:
        yield f"{verdict.name} is a CUDA build, as asked, and no NVIDIA GPU was found."
    elif not verdict.inside_ceiling:
        yield (
            f"{drivers.driver_name(host)} stops at CUDA {host.ceiling}. CUDA {minor(cuda)} runs on "
            "it by minor-version compatibility, which --strict-driver forbids."
        )
    for card, service in zip(host.cards, verdict.services, strict=True):
        if service.whole.across_majors:
            yield (
                f"{verdict.name} reaches the {card.gpu.name} only by compiling an earlier "
                "generation's PTX. The first run can take many minutes, and may fail."
            )
        elif not all(kernels.compiler_knows(cuda, c, matrix) for c in card.capabilities):
            yield (
                f"The compilers of CUDA {minor(cuda)} do not know the {card.gpu.name}. Prebuilt "
                "kernels run; those compiled at run time, and your own extensions, may not."
            )


def _about_row(build: Build, name: str, matrix: Matrix) -> Iterator[str]:
    if build.note:
        yield build.note
    if not build.official:
        yield f"This build of {name} is outside its maker's release matrix."
    if "exists" in build.unverified:
        index = matrix.index(build.index).title if build.index else "its index"
        yield f"This build of {name} is taken from documents; it was not checked against {index}."
    if build.trial == "failed":
        yield f"{name} failed a trial install on {build.trial_date}. {build.trial_note}"


def _about_platform(
    wanted: Wanted, verdict: Verdict, request: Request, matrix: Matrix
) -> Iterator[str]:
    """Says so when later releases left this platform behind."""
    machine, build = verdict.host.machine, verdict.build
    newest = next(
        v for v in releases(wanted.name, matrix) if v in wanted.versions or v == build.version
    )
    last = builds_for(wanted, request, machine, matrix)[0].version
    if last.release[:2] < newest.release[:2]:
        kind = "GPU build" if build.uses_gpu else "build"
        title, place = matrix.frameworks[wanted.name].title, PLATFORM_NAMES[machine.platform]
        wsl = "; newer releases need WSL2" if machine.platform == "win-64" else ""
        yield f"{title} has no {kind} for {place} after {last}{wsl}."
