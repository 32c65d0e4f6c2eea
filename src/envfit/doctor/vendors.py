"""What is wrong where the GPU, or the build, is not NVIDIA's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from envfit.doctor.meanings import DRIVER_CAUSES, GPU_CAUSES
from envfit.doctor.no_gpu import names_cuda
from envfit.doctor.problem import Force, Hypothesis, Problem, Sign
from envfit.doctor.suspect import Suspect
from envfit.explain import names
from envfit.explain.sentences import sentence
from envfit.fit import check, host_of
from envfit.hardware.other_gpus import TITLES
from envfit.model.diagnosis import Fix
from envfit.model.stack import VENDOR_RUNTIMES, Stack

_OF_THE_GPU = ("driver-broken", "wrong-vendor-build", "cpu-only-build", *GPU_CAUSES)
_RUNTIMES = {"rocm": "AMD's GPUs", "xpu": "Intel's GPUs"}
_GROUPS = (
    "Check that you are in the groups render and video, and that a container "
    "was given /dev/kfd and /dev/dri."
)


def of_vendor(suspect: Suspect) -> Iterator[Problem]:
    """The rules that hold in place of CUDA's."""
    facts, install = suspect.facts, suspect.install
    for gpu in facts.others:
        if gpu.value.trouble not in ("", "no-runtime"):
            advice = names.trouble(gpu.value, suspect.machine.platform)
            text = f"This process cannot use the {gpu.value.name}."
            yield Problem(
                "driver-broken",
                text,
                (gpu.evidence,),
                sure=True,
                fixes=(Fix(advice),),
                rebuild=False,
            )
    if not install.framework or (facts.examined and facts.examined.meant_for_cpu):
        return
    # Nobody expects an integrated GPU to compute, until an error shows that they do.
    is_card = any(not gpu.value.integrated for gpu in facts.others)
    force = Force.BREAKS if is_card else Force.EXPLAINS
    gpus = tuple(gpu.evidence for gpu in facts.others)
    if install.runtime and VENDOR_RUNTIMES[install.runtime.value] == suspect.vendor:
        yield from _lacking_kernels(suspect)
    elif suspect.vendor == "apple":  # its one build has the GPU
        return
    elif other := install.runtime or (install.cuda if suspect.is_firm_on_cuda else None):
        yield replace(
            _wrong_vendor(suspect), evidence=(other.evidence, *gpus), sure=other.firm, force=force
        )
    elif cpu := suspect.cpu_only:
        text = f"{suspect.name} is installed as a CPU build, which never uses the {_gpu(suspect)}."
        yield Problem("cpu-only-build", text, (cpu.evidence, *gpus), force, sure=cpu.firm)


def on_nvidia(suspect: Suspect) -> Iterator[Problem]:
    if (runtime := suspect.install.runtime) and (gpus := suspect.facts.gpus):
        text = (
            f"{suspect.name} is built for {_RUNTIMES[runtime.value]}, and cannot "
            f"use the {gpus[0].value.name}."
        )
        yield Problem(
            "wrong-vendor-build",
            text,
            (runtime.evidence, gpus[0].evidence),
            sure=runtime.firm and gpus[0].firm,
        )


def _gpu(suspect: Suspect) -> str:
    others = suspect.facts.others
    return others[0].value.name if others else f"{TITLES[suspect.vendor]} GPU"


def _wrong_vendor(suspect: Suspect) -> Problem:
    runtime = suspect.install.runtime
    whose = _RUNTIMES[runtime.value] if runtime else "NVIDIA's GPUs"
    return Problem(
        "wrong-vendor-build",
        f"{suspect.name} is built for {whose}, and cannot use the {_gpu(suspect)}.",
    )


def _lacking_kernels(suspect: Suspect) -> Iterator[Problem]:
    install, matrix = suspect.install, suspect.matrix
    listed, host = suspect.facts.package(install.framework), host_of(suspect.machine, matrix)
    if not (listed and listed.value.local and host.cards):
        return
    for build in matrix.builds(install.framework):
        is_it = (build.version.public, build.variant) == (listed.value.public, listed.value.local)
        if is_it and build.built_for(host.machine.platform):
            (part,) = check(Stack((build,)), host, matrix).parts
            reasons = [*part.gpu_reasons(), *part.caveats()]
            for reason in filter(lambda one: one and one.cause in GPU_CAUSES, reasons):
                assert reason
                # A GPU that can pass for another is served, if its variable is set.
                force = Force.EXPLAINS if part.is_makeshift else Force.BREAKS
                evidence = (listed.evidence, *(gpu.evidence for gpu in suspect.facts.others))
                yield Problem(
                    reason.cause, sentence(reason, matrix), evidence, force, sure=listed.firm
                )


def explains(sign: Sign, suspect: Suspect, problems: Sequence[Problem]) -> Hypothesis | None:
    """An error about CUDA or NVIDIA's driver, on a machine that has neither."""
    causes, install = sign.row.causes, suspect.install
    lacks_cuda = causes[0] in ("missing-library", "build-toolchain") and names_cuda(
        sign, suspect.matrix
    )
    if suspect.vendor == "nvidia" or not (
        lacks_cuda or causes[0] in (*DRIVER_CAUSES, "cpu-only-build")
    ):
        return None
    evidence = (sign.evidence, *(gpu.evidence for gpu in suspect.facts.others))
    is_own = install.runtime and VENDOR_RUNTIMES[install.runtime.value] == suspect.vendor
    if known := next((one for one in problems if one.cause in _OF_THE_GPU), None):
        problem = replace(known, evidence=(sign.evidence, *known.evidence))
    elif is_own and suspect.vendor == "amd" and not lacks_cuda:
        text = f"{suspect.name} is a ROCm build, and does not see the {_gpu(suspect)}."
        problem = Problem("driver-broken", text, evidence, fixes=(Fix(_GROUPS),), rebuild=False)
    elif is_own or suspect.vendor == "apple" or not install.framework:
        text = (
            "The program asks for CUDA, which runs only on NVIDIA's GPUs, and "
            f"not on the {_gpu(suspect)}."
        )
        cause = "unsupported-platform" if suspect.vendor == "apple" else "wrong-vendor-build"
        problem = Problem(cause, text, evidence, rebuild=False)
    elif causes[0] == "cpu-only-build" and not (suspect.build and suspect.build.cuda):
        problem = Problem(
            "cpu-only-build", f"{suspect.name} is not the build for the {_gpu(suspect)}.", evidence
        )
    else:
        problem = replace(_wrong_vendor(suspect), evidence=evidence)
    unnamed = not any(gpu.value.arch for gpu in suspect.facts.others)
    question = (
        (f"Which {TITLES[suspect.vendor]} GPU is it? 'envfit detect' prints its name.")
        if unnamed
        else ""
    )
    return Hypothesis(
        suspect, replace(problem, row=sign.row), "likely", max(sign.row.rank, 6), question
    )
