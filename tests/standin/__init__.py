"""A stand-in for NVIDIA's driver: enough to list GPUs, never to run a kernel.

    build(folder)
    variables = environment(folder, gpus=[("NVIDIA GeForce RTX 3090", "8.6")], driver="535.161.08")
    subprocess.run(command, env=os.environ | variables)

The loader reads `LD_LIBRARY_PATH` when a process starts, so the variables need a new process.
"""

import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).with_name("driver.c")


class Card(NamedTuple):
    name: str
    capability: str
    pci_id: str = "ffff"
    memory_mib: int = 16384
    # The number of instances in MIG mode; None outside it.
    migs: int | None = None


def uuid(index: int) -> str:
    """The UUID of the stand-in's GPU `index`."""
    return f"GPU-{0xA0 + index:02x}000000-0000-4000-8000-000000000000"


def build(folder: Path, without: Iterable[str] = ()) -> Path:
    """Compile the libraries into `folder`, `without` the calls that an old driver would lack."""
    folder.mkdir(parents=True, exist_ok=True)
    library = folder / "libcuda.so.1"
    renamed = [f"-D{call}=absent_{call}" for call in without]
    subprocess.run(["cc", "-shared", "-fPIC", *renamed, "-o", library, SOURCE], check=True)
    for name in ("libcuda.so", "libnvidia-ml.so.1"):
        shutil.copy(library, folder / name)
    return folder


def build_dlls(folder: Path, compiler: str) -> None:
    """Compile the libraries of Windows into `folder`, with a MinGW `compiler`."""
    subprocess.run([compiler, "-shared", "-o", folder / "nvcuda.dll", SOURCE], check=True)
    shutil.copy(folder / "nvcuda.dll", folder / "nvml.dll")


def environment(
    folder: Path,
    gpus: Iterable[Card | tuple[str, str]] = (("NVIDIA GeForce RTX 3090", "8.6"),),
    driver: str = "580.65.06",
    cuda: str = "13.0",
    faults: Mapping[str, int | str] | None = None,
) -> dict[str, str]:
    """The variables to add to a process's own. `faults` maps a call to an error code or "hang"."""
    cards = [Card(*gpu) for gpu in gpus]
    described = (
        f"{c.name}|{c.capability}|{uuid(index)}|{c.pci_id}|{c.memory_mib}|"
        f"{-1 if c.migs is None else c.migs};"
        for index, c in enumerate(cards)
    )
    search = [str(folder.resolve()), os.environ.get("LD_LIBRARY_PATH", "")]
    return {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, search)),
        "STANDIN_GPUS": "".join(described),
        "STANDIN_DRIVER": driver,
        "STANDIN_CUDA": cuda,
        "STANDIN_FAULTS": "".join(f" {call}={code}" for call, code in (faults or {}).items()),
    }
