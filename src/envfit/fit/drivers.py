"""What an NVIDIA driver runs."""

import re
from functools import lru_cache

from packaging.version import Version

from envfit.matrices import Matrix
from envfit.model.machine import Card, Host
from envfit.model.reason import Reason
from envfit.model.versions import Driver

# A virtual GPU's name ends in its memory and its series: A10-8Q, RTX6000-Ada-2B, M10-2B4.
_PROFILE = re.compile(r"(?:\d[A-Z]{0,2}|ADA|DC)[- ](\d{1,2})([ABQ])4?$", re.ASCII)


def inside_ceiling(cuda: Version, host: Host) -> bool:
    return host.ceiling is not None and cuda.release[:2] <= host.ceiling.release


def for_toolkit(cuda: Version, host: Host, matrix: Matrix, *, strict: bool = False) -> Driver:
    """The first driver that runs a toolkit."""
    toolkit = matrix.toolkit(cuda)
    return toolkit.driver(host.windows) if strict else toolkit.floor(host.windows)


@lru_cache(maxsize=4096)
def runs_toolkit(cuda: Version, host: Host, matrix: Matrix, *, strict: bool) -> Reason | None:
    """Up to CUDA 10 the ceiling is hard; later, a major's floor will do unless `strict`."""
    if reason := _before_its_number(cuda, host, matrix):
        return reason
    if cuda < matrix.toolkits[0].version:  # the matrices do not say what it needs
        return None
    toolkit, inside = matrix.toolkit(cuda), inside_ceiling(cuda, host)
    floor = toolkit.floor(host.windows)
    compatible = toolkit.linux_floor and host.ceiling and host.ceiling.major == cuda.major
    if (inside or (compatible and not strict)) and _reaches(floor, host, matrix):
        return None
    needed = for_toolkit(cuda, host, matrix, strict=strict)
    return Reason(
        "driver.toolkit" if needed == floor else "driver.strict",
        "driver-too-old",
        needed=cuda,
        found=None if inside else host.ceiling,
        host=host,
        # A toolkit that is newer than the data needs a driver that is newer than the data too.
        driver=needed if toolkit.version.major == cuda.major else None,
    )


def _reaches(floor: Driver, host: Host, matrix: Matrix) -> bool:
    driver = host.machine.driver
    if driver is None or driver.reaches(floor):
        return True
    # A driver that reports a CUDA, or is a Jetson's, counts as the one that came with that CUDA.
    # Its number may say less: cuda-compat keeps an old one, and Thor's is 580.00.
    jetson = any(matrix.is_jetson(c) for gpu in host.machine.gpus for c in gpu.capabilities)
    believed = host.machine.cuda_ceiling or (jetson and host.ceiling)
    return bool(believed and matrix.toolkit(believed).driver(host.windows).reaches(floor))


def _before_its_number(cuda: Version, host: Host, matrix: Matrix) -> Reason | None:
    """A GPU that was given a new number got a new driver with it, which older CUDAs never met."""
    for card in host.kinds:
        for capability in card.capabilities:
            row = matrix.architectures.get(capability)
            if row and row.same_as and cuda < row.first_cuda:
                return Reason(
                    "kernels.renumbered",
                    "gpu-too-new",
                    None,
                    row.first_cuda,
                    cuda,
                    card.gpu,
                    capability,
                )
    return None


def for_ptx(ptx: Version, host: Host, matrix: Matrix) -> Driver:
    toolkit = next((t for t in matrix.toolkits if t.ptx >= ptx), matrix.toolkits[-1])
    return toolkit.driver(host.windows)


def reads_ptx(ptx: Version, card: Card, host: Host, matrix: Matrix) -> Reason | None:
    """Minor-version compatibility does not cover JIT: the driver must know the PTX version."""
    if host.ceiling is None or host.ceiling > matrix.toolkits[-1].version:
        return None
    reads = matrix.toolkit(host.ceiling).ptx
    if ptx <= reads:
        return None
    driver = for_ptx(ptx, host, matrix)
    return Reason(
        "driver.ptx", "driver-too-old", None, ptx, reads, card.gpu, host=host, driver=driver
    )


def _graphics_only(card: Card) -> Reason | None:
    """By NVIDIA's vGPU user guide: series A and B have no CUDA, and on Maxwell only 8Q has."""
    profile = _PROFILE.search(card.gpu.name.upper())
    if profile is None:
        return None
    maxwell = any(capability.major == 5 for capability in card.capabilities)
    if profile[2] == "Q" and (profile[1] == "8" or not maxwell):
        return None
    kind = "branch.profile-8q" if maxwell else "branch.profile"
    return Reason(kind, "unsupported-platform", gpu=card.gpu)


def knows_gpu(card: Card, host: Host, matrix: Matrix) -> Reason | None:
    """A driver that reported the GPU is believed; one that was typed or assumed is checked."""
    if reason := _graphics_only(card):
        return reason
    if host.machine.probe != "flags" and not host.assumed:
        return None
    for capability in card.capabilities:
        row = matrix.architectures.get(capability)
        if row is None:
            continue
        if host.machine.platform == "wsl" and not row.wsl:
            reason = Reason("branch.wsl", "unsupported-platform")
        elif matrix.branch_knows(host.branch, capability):
            continue
        elif host.branch > (row.last_branch or host.branch):
            reason = Reason("branch.late", "gpu-too-old", needed=row.last_branch)
        else:
            driver = matrix.first_driver(capability, host.windows)
            reason = Reason("branch.early", "driver-too-old", driver=driver)
        return reason._replace(gpu=card.gpu, capability=capability, host=host)
    return None
