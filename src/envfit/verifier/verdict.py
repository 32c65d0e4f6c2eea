"""From all the checks to one status, one sentence, and what else the user should know."""

import os
from collections.abc import Sequence
from pathlib import Path

from envfit.explain.names import trouble
from envfit.matrices import Matrix
from envfit.model.machine import Host
from envfit.model.stack import VENDOR_RUNTIMES
from envfit.solver.candidates import has_build
from envfit.verifier import runner
from envfit.verifier.problems import problems
from envfit.verifier.result import Check, Device, Framework, Status

_CPU_ONLY = "is a CPU-only build, and leaves the GPU idle"


def idle_gpus(frameworks: Sequence[Framework], gpus: Sequence[Device], named: bool) -> list[Check]:
    """A failure for each CPU build on a machine with a GPU.

    Beside a GPU build it is only noted, unless it was named: it is often a mere dependency.
    """
    if not gpus or (not named and any(f.backend != "cpu" for f in frameworks)):
        return []
    detail = f"It {_CPU_ONLY}. If that is what you want, add --cpu."
    return [
        Check("devices", "failed", f.name, None, detail) for f in frameworks if f.backend == "cpu"
    ]


def other_vendors(
    frameworks: Sequence[Framework], gpus: Sequence[Device], hosts: Sequence[Host], matrix: Matrix
) -> list[Check]:
    """A failure for each build that has no GPU, on a machine with one that it should have."""
    cards = [host for host in hosts if not all(card.gpu.integrated for card in host.cards)]
    names = [gpu.name for gpu in gpus] + [host.cards[0].gpu.name for host in cards]
    on_cpu, found = not gpus and all(one.backend == "cpu" for one in frameworks), []
    for framework in (one for one in frameworks if one.backend and not one.gpus):
        vendor, detail = VENDOR_RUNTIMES.get(framework.backend), ""
        if own := next((host for host in hosts if host.vendor == vendor), None):
            gpu = own.cards[0].gpu
            why = trouble(gpu, own.machine.platform) if gpu.trouble else ""
            detail = f"It does not list the {gpu.name}. {why}".strip()
        elif vendor and names:
            detail = f"It is built for another vendor's GPUs than the {names[0]}."
        elif on_cpu and any(has_build(framework.name, host, matrix) for host in cards):
            detail = f"It {_CPU_ONLY}. If that is what you want, add --cpu."
        found += [Check("devices", "failed", framework.name, None, detail)] if detail else []
    return found


def conclude(frameworks: Sequence[Framework], checks: Sequence[Check]) -> tuple[Status, str]:
    by_name = {framework.name: framework for framework in frameworks}
    if failure := next((check for check in checks if check.status == "failed"), None):
        if failure.name.startswith("import:"):
            fails = "does not work" if failure.framework else "does not start"
            return "failed", f"{failure.name.partition(':')[2]} {fails}. {failure.detail}"
        if failure.framework is None:
            broken = failure.name == "driver"
            return "failed", "The NVIDIA driver does not work." if broken else failure.detail
        framework = by_name[failure.framework]
        where = "" if failure.gpu is None else f" on {framework.gpu_label(failure.gpu)}"
        return "failed", f"{framework.label} failed at the stage '{failure.name}'{where}."
    places = []
    for framework in frameworks:
        own = [check for check in checks if check.framework == framework.name]
        ran = [check for check in own if check.name in problems() and check.status == "passed"]
        if not ran:
            why = next(check.detail for check in own if check.status == "unverified")
            return "unverified", f"{framework.label} is installed, but nothing was computed. {why}"
        gpus = sorted({check.gpu for check in ran if check.gpu is not None})
        where = " and ".join(map(framework.gpu_label, gpus)) or "the CPU (no GPU was used)"
        places.append(f"{framework.label} computes correctly on {where}.")
    return "passed", " ".join(places)


def notes(
    frameworks: Sequence[Framework], checks: Sequence[Check], gpus: Sequence[Device], prefix: Path
) -> list[str]:
    found = []
    failed = {check.framework for check in checks if check.status == "failed"}
    for framework in frameworks:
        if gpus and framework.backend == "cpu" and framework.name not in failed:
            found.append(f"{framework.label} {_CPU_ONLY}.")
        paths = [Path(path) for path in framework.libraries]
        if outside := sorted({str(p.parent) for p in paths if not p.is_relative_to(prefix)}):
            folders = ", ".join(outside)
            found.append(f"{framework.title} loaded CUDA from outside the environment: {folders}.")
    found += dict.fromkeys(check.detail for check in checks if check.limit)
    slow = [c for c in checks if gpus and c.gpu is not None and c.seconds >= runner.PATIENCE]
    if slowest := max(slow, key=lambda check: check.seconds, default=None):
        advice = " If it needs longer, raise --timeout." if slowest.status == "failed" else ""
        found.append(
            f"The stage '{slowest.name}' took {slowest.seconds:.0f} s on GPU {slowest.gpu}. The "
            "driver may be compiling kernels for this GPU. It does that only once, if "
            f"CUDA_CACHE_MAXSIZE is large enough to keep them.{advice}"
        )
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and not gpus and any(c.status == "unverified" for c in checks):
        found.append(f"CUDA_VISIBLE_DEVICES is {visible!r}, which may hide the GPUs.")
    return found
