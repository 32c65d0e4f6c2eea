"""Judges one run of the probe. Nothing here touches a process or a file."""

import re
from collections.abc import Iterable
from pathlib import PurePath

from packaging.version import Version

from envfit.matrices import Matrix
from envfit.model.machine import Json
from envfit.model.versions import Capability, minor
from envfit.verifier.problems import problems
from envfit.verifier.result import Check, Device, Status
from envfit.verifier.runner import Run, Stage

_DETAIL_LIMIT = 600
_CUDA = r"(?:cublas|cudart|cudnn|cufft|curand|cusolver|cusparse|nccl|nvrtc|nvJitLink)"
_FILE = rf"(?:lib)?{_CUDA}\w{{0,40}}\.(?:so(?:\.\d+){{0,3}}|dll)"
# How the loader, TensorFlow, ONNX Runtime on Windows and JAX say that a library is missing.
_MISSING = re.compile(
    rf"({_FILE})(?:: cannot open shared object| not found|\" which is missing)"
    rf"|Could not (?:load dynamic|dlopen) library '({_FILE})'"
    rf"|Unable to load ((?i:{_CUDA}))"
)
_NO_DRIVER = re.compile(r"libcuda\.so(\.1)?: cannot open|nvcuda\.dll")
_NO_GPU = re.compile(
    rf"{_NO_DRIVER.pattern}|no NVIDIA driver|No CUDA GPUs|0 active drivers|not compiled with CUDA"
    r"|driver version is insufficient|CUDA Setup failed|Unknown compute capability"
)


def cuda_libraries(paths: Iterable[str]) -> tuple[str, ...]:
    pattern = re.compile(rf"lib{_CUDA}|(?i:{_CUDA}[\w-]*\.dll$)")
    return tuple(sorted({path for path in paths if pattern.match(PurePath(path).name)}))


def read_run(run: Run, framework: str, gpu: int | None, cpu: bool) -> list[Check]:
    """The checks of a run that was given `gpu`, none if there is none, or was told `cpu`."""

    def check(name: str, status: Status, detail: str = "", on: int | None = gpu) -> Check:
        seconds = round(run.stages.get(name, Stage(0)).seconds, 2)
        return Check(name, status, framework, on, _brief(detail), seconds)

    start = run.stages.get("import") or run.stages["python"]
    if start.error:
        if gpu is None and _NO_DRIVER.search(start.error):
            detail = "This release cannot be imported without NVIDIA's driver."
            return [check("import", "unverified", detail, None)]
        return [check("import", "failed", start.error, None)]

    on_cpu = cpu or start.value["backend"] == "cpu"
    checks = [check("import", "passed", on=None)]
    if not on_cpu and gpu is not None:
        checks += [check(name, *verdict) for name, verdict in _setup(run).items()]
    elif (error := run.stages.get("cpu", Stage(0)).error) is not None:
        checks.append(check("devices", "failed", error, None))
    for name in start.value["checks"]:
        if name in run.stages:
            verdict = _computed(name, run.stages[name], on_cpu, name in start.value["optional"])
        else:
            verdict = "unverified", _why_not_run(start, on_cpu, gpu)
        checks.append(check(name, *verdict, on=None if on_cpu else gpu))
    return checks


def read_import(name: str, stage: Stage, framework: str | None, job: Json) -> Check:
    check = Check(f"import:{name}", "passed", framework, seconds=round(stage.seconds, 2))
    if not stage.error:
        return check._replace(detail="It also computes correctly." if stage.value else "")
    if job["device"] != "cuda" and _NO_GPU.search(stage.error):
        return check._replace(status="unverified", detail="It cannot be imported without a GPU.")
    return check._replace(status="failed", detail=_brief(stage.error))


def read_count(run: Run, framework: str, expected: int) -> list[Check]:
    """A failure if a run that saw the GPUs as a user's program does lists another number."""
    stage = run.stages.get("devices", Stage(0))
    if stage.error:
        detail = f"With all its GPUs visible: {stage.error}"
    elif stage.value not in (None, expected):
        detail = f"Its count of GPUs is {stage.value}, and should be {expected}."
    else:
        return []
    return [Check("devices", "failed", framework, None, _brief(detail), round(stage.seconds, 2))]


def within_limits(check: Check, run: Run, gpu: Device, matrix: Matrix) -> Check:
    """A compiler that predates the GPU is a limit that plans accept, so its refusal is no failure.

    Where ordinary programs depend on that compiler, the other checks fail.
    """
    stage = run.stages.get(check.name)
    if not (check.name == "kernel" and stage and stage.raised and gpu.capability):
        return check
    cuda = toolkit(run.stages["import"].value["cuda"])
    if cuda is None or matrix.compiler_knows(cuda, Capability.parse(gpu.capability)):
        return check
    detail = (
        f"A known limit: the compilers of CUDA {minor(cuda)} do not support the {gpu.name}, so "
        "kernels that are compiled at run time fail."
    )
    return check._replace(status="unverified", detail=detail, limit=True)


def toolkit(stated: str | None) -> Version | None:
    """`11.2`, which TensorFlow for Windows gives as `64_112`."""
    found = re.match(r"(\d+)\.(\d+)|64_(\d+)(\d)$", stated or "")
    return Version(".".join(filter(None, found.groups()))) if found else None


def _setup(run: Run) -> dict[str, tuple[Status, str]]:
    errors = {
        name: run.stages[name].error for name in ("libraries", "devices") if name in run.stages
    }
    # Most frameworks only log a library that is missing, and then list no GPU.
    missing = sorted({"".join(groups) for groups in _MISSING.findall(run.log)})
    if missing and any(errors.values()):
        errors["libraries"] = f"It cannot load {', '.join(missing)}."
    return {name: ("failed", error) if error else ("passed", "") for name, error in errors.items()}


def _computed(name: str, stage: Stage, on_cpu: bool, optional: bool) -> tuple[Status, str]:
    if stage.error and optional and not stage.hung:
        cause = stage.error.splitlines()[0].split(". ")[0]
        return (
            "unverified",
            f"It could not compile a kernel at run time, which it does only on request. {cause}",
        )
    if stage.error:
        return "failed", stage.error
    values, device = stage.value
    if device != "gpu" and not on_cpu:
        return "failed", "It fell back to the CPU."
    fault = problems()[name].fault(values)
    if fault and name == "training":
        fault = f"Its loss does not fall as it does on the CPU. {fault}"
    return ("failed", fault) if fault else ("passed", "")


def _why_not_run(start: Stage, on_cpu: bool, gpu: int | None) -> str:
    if on_cpu and not start.value["has_cpu"]:
        return "This framework has no CPU mode."
    return "There is no GPU." if gpu is None and not on_cpu else "An earlier stage failed."


def _brief(text: str) -> str:
    """One line. A long error keeps its start and its end, where the cause tends to be."""
    text, half = " ".join(text.split()), _DETAIL_LIMIT // 2
    return text if len(text) <= _DETAIL_LIMIT else f"{text[:half]} ... {text[-half:]}"
