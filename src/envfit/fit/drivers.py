"""Rule 3: what a driver runs."""

import re

from packaging.version import Version

from envfit.fit.host import Card, Host, branch_knows, branch_of
from envfit.fit.reason import Reason
from envfit.matrices import Matrix
from envfit.model.versions import Capability, Driver, minor

# A virtual GPU's name ends in its memory and its series: A10-8Q, RTX6000-Ada-2B, M10-2B4.
_PROFILE = re.compile(r"(?:\d[A-Z]{0,2}|ADA|DC)[- ](\d{1,2})([ABQ])4?$", re.ASCII)


def driver_name(host: Host) -> str:
    """The driver, as the subject of a sentence."""
    if host.assumed:
        return f"Driver {host.branch}, the newest for this machine,"
    return f"Driver {host.machine.driver}" if host.machine.driver else "The driver"


def inside_ceiling(cuda: Version, host: Host) -> bool:
    return host.ceiling is not None and cuda.release[:2] <= host.ceiling.release


def driver_for(cuda: Version, host: Host, matrix: Matrix, *, strict: bool = False) -> Driver:
    """The first driver that runs a toolkit."""
    toolkit = matrix.toolkit(cuda)
    return toolkit.driver(host.windows) if strict else toolkit.floor(host.windows)


def runs_toolkit(cuda: Version, host: Host, matrix: Matrix, *, strict: bool) -> Reason | None:
    """Up to CUDA 10 the ceiling is hard; later, a major's floor will do unless `strict`."""
    if reason := _before_its_number(cuda, host, matrix):
        return reason
    if cuda < matrix.toolkits[0].version:  # the matrices do not say what it needs
        return None
    floor = driver_for(cuda, host, matrix)
    inside = inside_ceiling(cuda, host)
    compatible = (
        matrix.toolkit(cuda).linux_floor is not None
        and host.ceiling is not None
        and host.ceiling.major == cuda.major
    )
    if (inside or (compatible and not strict)) and _reaches(floor, host, matrix):
        return None
    needed = driver_for(cuda, host, matrix, strict=strict)
    if inside or host.ceiling is None:
        has = f"{driver_name(host)} is older."
    else:
        has = f"{driver_name(host)} stops at CUDA {minor(host.ceiling)}."
    forbidden = " with --strict-driver" if needed != floor else ""
    # A toolkit that is newer than the data needs a driver that is newer than the data too.
    known = matrix.toolkit(cuda).version.major == cuda.major
    wanted = f"driver {needed} or later" if known else "a newer driver"
    text = f"CUDA {minor(cuda)} needs {wanted}{forbidden}. {has}"
    return Reason("driver", "driver-too-old", text, driver=needed if known else None)


def _reaches(floor: Driver, host: Host, matrix: Matrix) -> bool:
    driver = host.machine.driver
    if driver is None or driver.reaches(floor):
        return True
    # A driver that reports a CUDA, or is a Jetson's, counts as the one that came with that CUDA.
    # Its number may say less: cuda-compat keeps an old one, and Thor's is 580.00.
    rows = (matrix.architectures.get(c) for gpu in host.machine.gpus for c in gpu.capabilities)
    believed = host.machine.cuda_ceiling or (any(r and r.jetson for r in rows) and host.ceiling)
    return bool(believed and matrix.toolkit(believed).driver(host.windows).reaches(floor))


def _before_its_number(cuda: Version, host: Host, matrix: Matrix) -> Reason | None:
    """A GPU that was given a new number got a new driver with it, which older CUDAs never met."""
    for card in host.cards:
        for capability in card.capabilities:
            row = matrix.architectures.get(capability)
            if row and row.same_as and cuda < row.first_cuda:
                text = (
                    f"{card.described(capability, matrix)}, whose JetPack supports CUDA "
                    f"{row.first_cuda} and later, not {minor(cuda)}."
                )
                return Reason("kernels", "gpu-too-new", text, card.gpu)
    return None


def driver_for_ptx(ptx: Version, host: Host, matrix: Matrix) -> Driver:
    toolkit = next((t for t in matrix.toolkits if t.ptx >= ptx), matrix.toolkits[-1])
    return toolkit.driver(host.windows)


def reads_ptx(ptx: Version, card: Card, host: Host, matrix: Matrix) -> Reason | None:
    """Minor-version compatibility does not cover JIT: the driver must know the PTX version."""
    if host.ceiling is None or host.ceiling > matrix.toolkits[-1].version:
        return None
    reads = matrix.toolkit(host.ceiling).ptx
    if ptx <= reads:
        return None
    needed = driver_for_ptx(ptx, host, matrix)
    text = (
        f"Its kernels for the {card.gpu.name} are PTX {ptx}, which needs driver {needed} or "
        f"later. {driver_name(host)} reads PTX up to {reads}."
    )
    return Reason("driver", "driver-too-old", text, card.gpu, needed)


def first_driver(capability: Capability, host: Host, matrix: Matrix) -> Driver | None:
    """The first driver whose branch knows a GPU."""
    row = matrix.architectures.get(capability)
    if not (row and row.first_branch):
        return None
    toolkit = next((t for t in matrix.toolkits if branch_of(t) >= row.first_branch), None)
    return toolkit and toolkit.driver(host.windows)


def _graphics_only(card: Card) -> Reason | None:
    """By NVIDIA's vGPU user guide: series A and B have no CUDA, and on Maxwell only 8Q has."""
    profile = _PROFILE.search(card.gpu.name.upper())
    if profile is None:
        return None
    maxwell = any(capability.major == 5 for capability in card.capabilities)
    if profile[2] == "Q" and (profile[1] == "8" or not maxwell):
        return None
    wanted = "the 8Q profile" if maxwell else "a profile of the Q or C series"
    text = f"The {card.gpu.name} is a virtual GPU whose profile has no CUDA. It needs {wanted}."
    return Reason("branch", "unsupported-platform", text, card.gpu)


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
        gpu = card.described(capability, matrix)
        if host.machine.platform == "wsl" and not row.wsl:
            text = f"{gpu}, which WSL2 does not support."
            return Reason("branch", "unsupported-platform", text, card.gpu)
        if branch_knows(host.branch, capability, matrix):
            continue
        if host.branch > (row.last_branch or host.branch):
            text = f"{gpu}, which drivers dropped after branch {row.last_branch}."
            return Reason("branch", "gpu-too-old", text, card.gpu)
        needed = first_driver(capability, host, matrix)
        text = f"{gpu}, which needs driver {needed} or later. {driver_name(host)} is older."
        return Reason("branch", "driver-too-old", text, card.gpu, needed)
    return None
