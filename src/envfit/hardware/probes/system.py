"""Reads what the operating system knows: the platform, the PCI bus, /proc and Jetson's files."""

import os
import platform
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from envfit.hardware.other_gpus import BY_PCI_ID
from envfit.hardware.probes.answer import Answer, driver_or_none
from envfit.matrices import Matrix
from envfit.model.machine import Gpu
from envfit.model.platforms import Platform, platform_of
from envfit.model.versions import version

ROOT = Path("/")
NVIDIA = "10de"


class Device(NamedTuple):
    """A display card or an accelerator on the PCI bus."""

    vendor: str
    pci_id: str
    bus_id: str | None = None
    name: str = ""
    # The kernel module that has claimed it.
    module: str = ""

    def gpu(self, matrix: Matrix) -> Gpu:
        from envfit.hardware.gpu_names import identify

        return replace(identify("", matrix, pci_id=self.pci_id), bus_id=self.bus_id)


def text_of(path: Path) -> str:
    """These files come and go with drivers, and containers mask some."""
    try:
        return path.read_text("utf-8", errors="replace").strip()
    except OSError:
        return ""


def native_platform() -> Platform | None:
    """The platform whose packages run here. None on a system that no framework has wheels for."""
    system, cpu = platform.system(), platform.machine()
    if system == "Darwin" and "ARM64" in platform.version():
        cpu = "arm64"  # under Rosetta, Python sees an x86_64
    return platform_of(system, cpu)


def host_platform(root: Path) -> Platform | None:
    """The same, but that it tells WSL2 from Linux."""
    found = native_platform()
    kernel = text_of(root / "proc/sys/kernel/osrelease").lower()
    # A kernel that the user built may have any name, but it reaches the GPU through /dev/dxg.
    in_wsl = "microsoft" in kernel or (root / "dev/dxg").exists()
    return "wsl" if found == "linux-64" and in_wsl else found


def glibc() -> Version | None:
    library, number = platform.libc_ver()
    return version(".".join(number.split(".")[:2])) if library == "glibc" else None


def in_container(root: Path) -> bool:
    marks = (".dockerenv", "run/.containerenv", ".singularity.d")
    return "KUBERNETES_SERVICE_HOST" in os.environ or any((root / m).exists() for m in marks)


def pci_devices(root: Path) -> list[Device]:
    found = []
    for folder in sorted(root.glob("sys/bus/pci/devices/*")):
        vendor = text_of(folder / "vendor")[2:]
        # AMD's Instinct cards are accelerators; so are Intel's NPUs, which are no GPU.
        classes = ("0x03", "0x12") if vendor == "1002" else ("0x03",)
        if vendor in (NVIDIA, *BY_PCI_ID) and text_of(folder / "class").startswith(classes):
            link = folder / "driver"
            module = link.resolve().name if link.exists() else ""
            found.append(Device(vendor, text_of(folder / "device")[2:], folder.name, module=module))
    return found


def ask_proc(root: Path, devices: list[Device], matrix: Matrix) -> Answer | None:
    """What the kernel module says of itself; None if it isn't loaded."""
    folder = root / "proc/driver/nvidia"
    number = re.search(r"Kernel Module(?: for \w+)? +([\d.]+)", text_of(folder / "version"))
    if number is None:
        return None

    from envfit.hardware.gpu_names import identify

    gpus, ids = [], {device.bus_id: device.pci_id for device in devices}
    for card in sorted(folder.glob("gpus/*")):
        text = text_of(card / "information")
        # Until something has opened the GPU, old drivers print "Unknown" and "GPU-????".
        name = re.search(r"Model:[ \t]*(?!Unknown)(\S.*)", text)
        uuid = re.search(r"GPU-[0-9a-f-]{36}", text)
        gpu = identify(name[1] if name else "", matrix, pci_id=ids.get(card.name))
        gpus.append(replace(gpu, uuid=uuid and uuid[0], bus_id=card.name))
    return Answer("proc", tuple(gpus), driver_or_none(number[1]))


def ask_tegra(root: Path, matrix: Matrix) -> Answer | None:
    """A Jetson's GPU is not on the PCI bus, and before JetPack 6 it has no NVML."""
    compatible = text_of(root / "proc/device-tree/compatible").split("\0")
    release = re.match(r"# R(\d+) .*?REVISION: (\d+)", text_of(root / "etc/nv_tegra_release"))
    if not release and not any(word.startswith("nvidia,tegra") for word in compatible):
        return None

    from envfit.matrices.tables.gpus import CHIP, GPU, JETSON

    gpu = Gpu("Jetson", ())
    for chip in matrix.rows(CHIP):
        if chip.device_tree in compatible:
            names = (name for row in matrix.rows(GPU) if row.chip == chip.name for name in row.arm)
            model = text_of(root / "proc/device-tree/model").strip("\0")
            gpu = Gpu(model or next(names, chip.name), (chip.capability,))
    if not release:
        note = "Jetson Linux, which holds the driver, was not found: no /etc/nv_tegra_release."
        return Answer("tegra", (gpu,), state="missing", notes=(note,))
    l4t = version(f"{release[1]}.{release[2]}")
    ceiling = max((row.cuda for row in matrix.rows(JETSON) if row.l4t <= l4t), default=None)
    return Answer("tegra", (gpu,), cuda_ceiling=ceiling, notes=(f"Jetson Linux {l4t}.",))
