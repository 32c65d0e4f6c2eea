"""Another build of the framework, in the same environment."""

from collections.abc import Callable, Iterator

from envfit.doctor.faults import fault_of
from envfit.doctor.fixes.search import nearest
from envfit.doctor.fixes.steps import moved
from envfit.doctor.meanings import GPU_CAUSES
from envfit.doctor.misfits import weaknesses
from envfit.doctor.problem import Force, Hypothesis
from envfit.doctor.shell import Shell
from envfit.doctor.suspect import Suspect
from envfit.fit import Part, host_of
from envfit.matrices.tables.vendors import Arch
from envfit.model.diagnosis import Fix
from envfit.model.stack import Artifact
from envfit.model.versions import gfx_version
from envfit.solver.history import releases
from envfit.solver.idle import served_by

_OF_THE_BUILD = (*GPU_CAUSES, "driver-too-old", "cpu-only-build", "wrong-vendor-build")
# PyTorch's name for each vendor's GPUs, where it is not "cuda".
_DEVICES = {"intel": "xpu", "apple": "mps"}


def replaced(hypothesis: Hypothesis) -> Iterator[Fix]:
    suspect, problem = hypothesis.suspect, hypothesis.problem
    if suspect.vendor != "nvidia":
        yield from _as_it_is(hypothesis)
    elif not suspect.install.framework and problem.cause in GPU_CAUSES and problem.rebuild:
        yield from _any_build(suspect, newer=problem.cause == GPU_CAUSES[0])
    if not (suspect.install.framework and problem.rebuild) or problem.mend == "extension":
        return
    is_mac = suspect.vendor == "apple"
    if problem.row and problem.row.fault:
        fault = fault_of(problem.row, suspect)
        last = max(fault.versions.filter(releases(fault.framework, suspect.matrix)), default=None)

        def is_spared(part: Part) -> bool:
            build = part.artifact
            return build.version not in fault.versions or build.variant not in (
                fault.variants or [build.variant]
            )

        plan = nearest(
            suspect,
            is_spared,
            around=None if suspect.install.version else last,
            cpu=bool(suspect.cpu_only),
        )
    elif problem.cause in _OF_THE_BUILD:
        plan = nearest(suspect, _differs(hypothesis))
    elif (
        problem.cause == "unsupported-platform"
        and not problem.fixes
        and (suspect.is_known or is_mac)
    ):
        plan = nearest(suspect) or (nearest(suspect, cpu=True) if is_mac else None)
    elif (
        problem.cause == "library-mismatch"
        and problem.row
        and problem.row.framework
        and not problem.mend
    ):
        plan = nearest(suspect, cpu=suspect.is_on_cpu)  # its own parts differ
    else:
        return
    if plan:
        yield moved(suspect, plan, note=_device(suspect))
    elif suspect.vendor != "nvidia" and suspect.machine.main_gpus:
        yield from _other_frameworks(suspect)


def _any_build(suspect: Suspect, *, newer: bool) -> Iterator[Fix]:
    """Where the report does not say which framework it is."""
    rows = suspect.matrix.architectures
    for gpu in suspect.machine.gpus[:1]:
        row = rows.get(gpu.capabilities[-1]) if gpu.capabilities else None
        if row and (cuda := row.first_cuda if newer else row.last_cuda):
            yield Fix(
                f"Install a build of the framework for CUDA {cuda} or "
                f"{'later' if newer else 'earlier'} "
                f"that has kernels for the {gpu.name}. 'envfit solve --framework NAME' names one."
            )


def _differs(hypothesis: Hypothesis) -> Callable[[Part], bool]:
    """From what failed, in what it failed for. With the machine unknown, the rules cannot tell."""
    suspect, cause = hypothesis.suspect, hypothesis.cause
    facts = suspect.facts
    known = suspect.is_known and suspect.vendor == "nvidia" and not suspect.install.runtime
    failed = ([suspect.build] if suspect.build else list(suspect.probable)) if known else []

    def accepts(part: Part) -> bool:
        build = part.artifact
        # A driver runs a later CUDA of its own major release, unless that is what just failed.
        is_new = bool(failed) and _major(build) < min(map(_major, failed))
        excused = (
            ("driver.ceiling",) if is_new and hypothesis.problem.force != Force.WEAKENS else ()
        )
        if any(why.cause == cause and why.kind not in excused for why in weaknesses(part)):
            return False
        if cause in GPU_CAUSES and failed and not facts.gpus:
            return any(
                _reaches_further(build, other, newer=cause == GPU_CAUSES[0]) for other in failed
            )
        if cause == "driver-too-old" and not (facts.driver or facts.ceiling):
            return bool(failed) and all(_major(build) < _major(other) for other in failed)
        is_unmoved = [_named(build)] == [*map(_named, failed)]
        return cause in ("cpu-only-build", "wrong-vendor-build") or not is_unmoved

    return accepts


def _named(build: Artifact) -> tuple[object, ...]:
    return build.name, build.version, build.variant


def _major(build: Artifact) -> int:
    return build.cuda.major if build.cuda else 0


def _reaches_further(build: Artifact, other: Artifact, *, newer: bool) -> bool:
    ours, theirs = ([target.capability for target in one.targets] for one in (build, other))
    if not (ours and theirs):
        return _major(build) > _major(other) if newer else _major(build) < _major(other)
    return max(ours) > max(theirs) if newer else min(ours) < min(theirs)


def _device(suspect: Suspect) -> str:
    device = _DEVICES.get(suspect.vendor) if suspect.install.framework == "torch" else None
    return f'In the program, the device is "{device}", and not "cuda".' if device else ""


def _as_it_is(hypothesis: Hypothesis) -> Iterator[Fix]:
    """What makes the installed build use another vendor's GPU."""
    suspect, problem = hypothesis.suspect, hypothesis.problem
    archs = suspect.matrix.archs
    if problem.cause in GPU_CAUSES and suspect.vendor == "amd" and not Shell.of(suspect).windows:
        own = [archs[gpu.arch] for gpu in suspect.machine.main_gpus if gpu.arch in archs]
        yield from _override(
            [row for row in own or archs.values() if row.runs_as], bool(own), suspect
        )
    elif problem.cause in ("wrong-vendor-build", "unsupported-platform") and not problem.rebuild:
        yield Fix(
            f"{_device(suspect)} Leave out each package and option that needs CUDA, or take its "
            "variant for this GPU.".strip()
        )


def _override(rows: list[Arch], is_known: bool, suspect: Suspect) -> Iterator[Fix]:
    shell = Shell.of(suspect)
    values = {
        row.generation: gfx_version(row.runs_as) for row in rows if is_known or not row.integrated
    }
    if is_known and values:
        summary = (
            "Keep the build, and make the GPU report itself as a "
            f"{rows[0].runs_as}, whose kernels it runs."
        )
        yield shell.fix(
            summary, shell.export({"HSA_OVERRIDE_GFX_VERSION": gfx_version(rows[0].runs_as)})
        )
    elif values:
        listed = ", ".join(f"{value} for {generation}" for generation, value in values.items())
        yield Fix(
            "Make the GPU report itself as a similar one whose kernels it runs: set "
            f"HSA_OVERRIDE_GFX_VERSION to {listed}."
        )


def _other_frameworks(suspect: Suspect) -> Iterator[Fix]:
    matrix, host = suspect.matrix, host_of(suspect.machine, suspect.matrix)
    others = served_by(host, matrix)
    if suspect.install.framework not in others:
        title = matrix.framework(suspect.install.framework).title
        listed = " and ".join(matrix.framework(name).title for name in others)
        rest = f" There are builds of {listed} for it." if others else ""
        yield Fix(
            f"envfit knows no build of {title} for the {host.cards[0].gpu.name}, so it "
            f"can only run on the CPU.{rest}"
        )
