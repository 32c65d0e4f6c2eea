"""What is wrong before any kernel runs: the kind of build, the machine's CUDA, the driver."""

from packaging.version import Version

from envfit.doctor.problem import Force, Problem
from envfit.doctor.suspect import Suspect
from envfit.model.diagnosis import Fix
from envfit.model.facts import Evidence
from envfit.model.platforms import SYSTEMS
from envfit.model.versions import minor


def of_build_kind(suspect: Suspect) -> list[Problem]:
    """A release with no GPU build for the platform, or a CPU build where there is one."""
    facts, install = suspect.facts, suspect.install
    if not install.framework or (facts.examined and facts.examined.meant_for_cpu):
        return []
    # Without a sign of an NVIDIA GPU, a CPU build may be just what was wanted.
    force = Force.BREAKS if facts.gpus or facts.driver or facts.ceiling else Force.EXPLAINS
    gpu = tuple(fact.evidence for fact in facts.gpus[:1])
    releases = {build.version for build in suspect.release_builds}
    lacking = _lacking(suspect)
    cpu = suspect.cpu_only
    problems = []
    # One that is known to use CUDA came from elsewhere: JetPack, conda, a build from source.
    if lacking and facts.platform and not (install.cuda or install.targets):
        place = SYSTEMS[suspect.machine.platform].title
        told = install.version or (install.ranges[0] if install.ranges else None)
        firm = facts.platform.firm and not install.custom and (told is None or told.firm)
        some = f"Some releases of {suspect.name}, such as {max(lacking)}, have"
        subject = f"{suspect.name} has" if lacking == releases else some
        problem = Problem(
            "unsupported-platform",
            f"{subject} no GPU build for {place}.",
            (*suspect.evidence, facts.platform.evidence),
            share=len(lacking) / len(releases),
            sure=firm and lacking == releases,
            force=force,
        )
        if lacking == releases:
            return [problem]
        problems.append(problem)
    if cpu:
        text = f"{suspect.name} is installed as a CPU build, which never uses the GPU."
        evidence = (cpu.evidence, *gpu)
        problems.append(Problem("cpu-only-build", text, evidence, sure=cpu.firm, force=force))
    elif install.pinned and not suspect.is_firm_on_cuda and _plain_is_cpu(suspect):
        text = f"A plain 'pip install' of {suspect.name} gives a CPU build on this platform."
        if install.package and suspect.is_gpu_build:
            text += f" It overwrites the files of {install.package.value}."
        problems.append(Problem("cpu-only-build", text, (install.pinned, *gpu), Force.EXPLAINS))
    return problems


def _lacking(suspect: Suspect) -> set[Version]:
    """The releases that have no GPU build because of the platform."""
    builds = suspect.release_builds
    if any(
        build.uses_gpu and not build.archs and build.built_for(suspect.machine.platform)
        for build in suspect.matrix.builds(suspect.install.framework)
    ):
        # Of some releases the matrices hold the CPU package alone, whatever the platform.
        builds = [build for build in builds if build.uses_gpu]
    served = {build.version for build in suspect.platform_builds if build.uses_gpu}
    return {build.version for build in builds} - served


def _plain_is_cpu(suspect: Suspect) -> bool:
    plain = f"{suspect.install.framework}=="
    builds = [b for b in suspect.platform_builds if b.pip[0].startswith(plain) and not b.index]
    return bool(builds) and not any(build.uses_gpu for build in builds)


def of_toolkit(suspect: Suspect) -> list[Problem]:
    """A build that takes CUDA from the machine, which has another version."""
    builds, facts = suspect.possible, suspect.facts
    if not (builds and suspect.install.version and all(build.conda for build in builds)):
        return []
    for name, has, needs in (
        ("CUDA", facts.toolkit, {_series(build.cuda) for build in builds if build.cuda}),
        ("cuDNN", facts.cudnn, {str(build.cudnn.major) for build in builds if build.cudnn}),
    ):
        series = has and (_series(has.value) if name == "CUDA" else str(has.value.major))
        if has and needs and series not in needs:
            text = (
                f"{suspect.name} loads {name} {' or '.join(sorted(needs))} from the machine, "
                f"which has {name} {has.value}."
            )
            evidence = (*suspect.evidence, has.evidence)
            return [Problem("missing-library", text, evidence, Force.WEAKENS)]
    return []


def _series(cuda: Version) -> str:
    """The toolkits whose libraries have the same file names."""
    return minor(cuda) if cuda.major <= 10 else str(cuda.major)


def of_driver(suspect: Suspect) -> list[Problem]:
    """A driver that is missing, fails, or is of two versions."""
    facts, machine = suspect.facts, suspect.machine
    if machine.driver_state == "broken" or (machine.driver_state == "missing" and machine.gpus):
        state = "does not work" if machine.driver_state == "broken" else "is not installed"
        evidence = tuple(Evidence("this host", note) for note in machine.notes)
        evidence += tuple(gpu.evidence for gpu in facts.gpus)
        return [Problem("driver-broken", f"The NVIDIA driver {state}.", evidence, sure=True)]
    module, library = facts.driver, facts.libcuda
    if module and library and module.value.numbers[:2] != library.value.numbers[:2]:
        text = f"The driver's kernel module is {module.value}, and its library is {library.value}."
        fix = Fix("Restart the machine. In a container, remove the image's own libcuda.")
        return [Problem("driver-broken", text, (module.evidence, library.evidence), fixes=(fix,))]
    return []
