"""Asks NVML, the driver's own library, through pynvml."""

import ctypes
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from envfit.hardware.files.smi_failures import MISMATCH, NOT_LOADED
from envfit.hardware.probes.answer import Answer, driver_or_none, no_answer
from envfit.matrices import Matrix
from envfit.model.machine import Gpu
from envfit.model.versions import Capability, version

WSL_FOLDER = "/usr/lib/wsl/lib"


def loads(library: str) -> bool:
    """Whether a library of the Linux driver loads. WSL2 may keep it off the loader's path."""
    for path in (library, f"{WSL_FOLDER}/{library}"):
        try:
            ctypes.CDLL(path)
        except OSError:
            continue
        return True
    return False


def ask(matrix: Matrix, timeout: float) -> Answer | None:
    """None if there is no NVML here, or one too old to list GPUs."""
    # Importing pynvml takes longer than a whole solve, so first see whether it has any use.
    if sys.platform != "win32" and not loads("libnvidia-ml.so.1"):
        return None
    import pynvml

    answers: list[Answer | None] = []
    # Not a pool: its threads are joined at exit, which a stuck call would block.
    thread = threading.Thread(target=lambda: answers.append(_session(pynvml, matrix)), daemon=True)
    thread.start()
    thread.join(timeout)
    return answers[0] if answers else no_answer("nvml", "NVML", timeout)


def _session(nvml: Any, matrix: Matrix) -> Answer | None:
    try:
        nvml.nvmlInit()
        try:
            return _describe(nvml, matrix)
        finally:
            _optional(nvml.nvmlShutdown)
    except (nvml.NVMLError_LibraryNotFound, nvml.NVMLError_FunctionNotFound):
        return None
    except nvml.NVMLError_DriverNotLoaded:
        return Answer("nvml", state="missing", notes=(NOT_LOADED,))
    except nvml.NVMLError_LibRmVersionMismatch:
        return Answer("nvml", state="broken", notes=(MISMATCH,))
    except nvml.NVMLError as error:
        return Answer("nvml", state="broken", notes=(f"NVML failed: {error}.",))


def _optional(call: Callable[..., Any], *arguments: Any) -> Any:
    """None where the driver lacks the call, the GPU doesn't support it, or the user may not."""
    import pynvml

    try:
        return call(*arguments)
    except (pynvml.NVMLError, UnicodeDecodeError):  # some WSL2 drivers return garbage names
        return None


def _describe(nvml: Any, matrix: Matrix) -> Answer:
    gpus, notes = [], []
    for index in range(nvml.nvmlDeviceGetCount()):
        try:
            handle = nvml.nvmlDeviceGetHandleByIndex(index)
        except nvml.NVMLError_FunctionNotFound:
            raise
        except nvml.NVMLError as error:
            notes.append(f"The driver cannot open GPU {index}: {error}.")
            continue
        gpus.append(_gpu(nvml, handle, matrix))
        if (_optional(nvml.nvmlDeviceGetMigMode, handle) or [0])[0]:
            gpus[-1] = replace(gpus[-1], mig_uuids=_instances(nvml, handle))
            if not gpus[-1].mig_uuids:
                notes.append(
                    f"GPU {len(gpus) - 1} is set to be partitioned (MIG mode), but has no "
                    "instance to run on."
                )

    answer = Answer("nvml", tuple(gpus), driver_or_none(_optional(nvml.nvmlSystemGetDriverVersion)))
    try:
        # Only this form asks libcuda, which is what frameworks load.
        cuda = nvml.nvmlSystemGetCudaDriverVersion_v2()
    except nvml.NVMLError_LibraryNotFound:
        answer, cuda = answer._replace(state="broken"), None
        notes.append(
            "The driver's CUDA library, libcuda, is missing."
            " In a container, add 'compute' to NVIDIA_DRIVER_CAPABILITIES."
        )
    except nvml.NVMLError:
        cuda = _optional(nvml.nvmlSystemGetCudaDriverVersion)
    ceiling = version(f"{cuda // 1000}.{cuda % 1000 // 10}") if cuda else None
    return answer._replace(cuda_ceiling=ceiling, notes=tuple(notes))


def _gpu(nvml: Any, handle: Any, matrix: Matrix) -> Gpu:
    from envfit.hardware.files.smi_rows import bus_id
    from envfit.hardware.gpu_names import identify, pci_id_in

    pci = _optional(nvml.nvmlDeviceGetPciInfo, handle)
    memory = _optional(nvml.nvmlDeviceGetMemoryInfo, handle)
    major, minor = _optional(nvml.nvmlDeviceGetCudaComputeCapability, handle) or (0, 0)
    gpu = identify(
        _optional(nvml.nvmlDeviceGetName, handle) or "",
        matrix,
        Capability(major, minor) if major else None,
        pci and pci_id_in(f"{pci.pciDeviceId:#010x}"),
    )
    return replace(
        gpu,
        uuid=_optional(nvml.nvmlDeviceGetUUID, handle) or None,
        bus_id=pci and bus_id(f"{pci.domain:08x}:{pci.bus:02x}:{pci.device:02x}.0"),
        memory_mib=memory and memory.total >> 20,
    )


def _instances(nvml: Any, handle: Any) -> tuple[str, ...]:
    slots = range(_optional(nvml.nvmlDeviceGetMaxMigDeviceCount, handle) or 0)
    handles = (_optional(nvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, i) for i in slots)
    uuids = (_optional(nvml.nvmlDeviceGetUUID, one) for one in handles if one is not None)
    return tuple(filter(None, uuids))
