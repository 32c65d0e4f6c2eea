"""Finds AMD's and Intel's GPUs from the kernel alone, with none of their software; and Apple's."""

import os
import platform
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from envfit.hardware.other_gpus import BY_PCI_ID, TITLES, identify
from envfit.hardware.probes import system, tools
from envfit.hardware.probes.system import Device, text_of
from envfit.matrices import Matrix
from envfit.model.machine import Gpu, Trouble
from envfit.model.platforms import Platform
from envfit.model.versions import version

_INTEL_IGPU = "00:02.0"
_LIBRARY_FOLDERS = ("usr/lib*", "usr/lib/*", "usr/local/lib*", "opt/rocm*/lib")


def find(devices: Sequence[Device], found: Platform, root: Path, matrix: Matrix) -> tuple[Gpu, ...]:
    theirs = [device for device in devices if device.vendor in BY_PCI_ID]
    if found in ("win-64", "wsl"):
        return tuple(_on_windows(device, found, root, matrix) for device in theirs)
    intel = (
        _intel(device, root, matrix) for device in theirs if BY_PCI_ID[device.vendor] == "intel"
    )
    return *_amd([one for one in theirs if BY_PCI_ID[one.vendor] == "amd"], root, matrix), *intel


def _gpu(device: Device, root: Path, matrix: Matrix, arch: str = "") -> Gpu:
    vendor = BY_PCI_ID[device.vendor]
    name = device.name or _listed_name(device, root)
    gpu = identify(name, matrix, vendor, device.pci_id, arch)
    assert gpu
    own = (
        gpu.name if name or gpu.arch else f"{TITLES[vendor]} GPU ({device.vendor}:{device.pci_id})"
    )
    return replace(gpu, name=own, bus_id=device.bus_id)


def _listed_name(device: Device, root: Path) -> str:
    """From the system's own list of PCI ids, if it has one."""
    listed = text_of(root / "usr/share/hwdata/pci.ids") or text_of(root / "usr/share/misc/pci.ids")
    section = re.search(rf"\n{device.vendor}  .*((?:\n[\t#].*)*)", listed)
    entry = section and re.search(rf"\n\t{device.pci_id}  (?:.*\[)?([^]\n]+)", section[1])
    title = TITLES[BY_PCI_ID[device.vendor]]
    return f"{title} {entry[1].removeprefix(f'{title} ')}" if entry else ""


def _on_windows(device: Device, found: Platform, root: Path, matrix: Matrix) -> Gpu:
    # Until it has its maker's driver, Windows calls a card by the name of its own.
    bare = bool(re.search(r"(?i)microsoft|video controller", device.name))
    gpu = _gpu(device._replace(name="") if bare else device, root, matrix)
    needed = "librocdxg.so*" if gpu.vendor == "amd" else "libze_intel_gpu.so*"
    lacking = found == "wsl" and not _has(needed, root)
    trouble: Trouble = "no-driver" if bare else "no-runtime" if lacking else ""
    return replace(gpu, trouble=trouble) if gpu.arch else gpu


def _amd(devices: Sequence[Device], root: Path, matrix: Matrix) -> Iterator[Gpu]:
    """Those that ROCm's driver offers, in its order; then the rest."""
    rest = {device.bus_id: device for device in devices}
    nodes = [node for node in _kfd_nodes(root) if node.get("simd_count")]
    listed, number = os.environ.get("ROCR_VISIBLE_DEVICES"), 0
    troubles = [
        _access(root, "dev/kfd", f"dev/dri/renderD{n.get('drm_render_minor')}") for n in nodes
    ]
    for node, trouble in zip(nodes, troubles, strict=True):
        place = node.get("location_id", 0)
        bus_id = f"{node.get('domain', 0):04x}:{place >> 8:02x}:{place >> 3 & 31:02x}.{place & 7}"
        rest.pop(bus_id, None)
        if trouble and not all(troubles):  # another job's, or another container's
            continue
        device = Device("1002", f"{node.get('device_id', 0):04x}", bus_id)
        folder = root / "sys/bus/pci/devices" / bus_id
        device = device._replace(name=text_of(folder / "product_name"))
        gpu = _gpu(device, root, matrix, _arch(node.get("gfx_target_version", 0)))
        memory = text_of(folder / "mem_info_vram_total")
        names = {str(number), f"GPU-{node.get('unique_id', 0):016x}"}
        yield replace(
            gpu,
            memory_mib=int(memory) >> 20 if memory.isdigit() else None,
            visible=listed is None or not names.isdisjoint(map(str.strip, listed.split(","))),
            trouble=trouble,
        )
        number += 1
    for device in rest.values():
        gpu = _gpu(device, root, matrix)
        # Where the driver serves one of its kind, this one's node is only withheld.
        if not any(node.get("device_id") == int(device.pci_id, 16) for node in nodes):
            kept = device.module == "amdgpu" and _access(root, "dev/kfd")
            yield replace(gpu, trouble=kept or "no-driver") if gpu.arch else gpu


def _kfd_nodes(root: Path) -> Iterator[dict[str, int]]:
    folders = root.glob("sys/class/kfd/kfd/topology/nodes/[0-9]*")
    for folder in sorted(folders, key=lambda folder: (len(folder.name), folder.name)):
        pairs = re.findall(r"(?m)^(\w+) (\d+)$", text_of(folder / "properties"))
        yield {key: int(value) for key, value in pairs}


def _arch(number: int) -> str:
    """90010 is gfx90a. Kernels before 5.15 give no number."""
    return f"gfx{number // 10000}{number // 100 % 100:x}{number % 100:x}" if number else ""


def _access(root: Path, *files: str) -> Trouble:
    if not all((root / file).exists() for file in files):
        return "not-passed" if system.in_container(root) else "no-driver"
    return "" if all(map(_opens, (root / file for file in files))) else "no-access"


def _opens(device: Path) -> bool:
    """A job's control group forbids what the file's mode allows."""
    try:
        os.close(os.open(device, os.O_RDWR))
    except PermissionError:
        return False
    except OSError:
        pass
    return True


def _intel(device: Device, root: Path, matrix: Matrix) -> Gpu:
    gpu = _gpu(device, root, matrix)
    if not gpu.arch:
        return replace(gpu, integrated=str(device.bus_id).endswith(_INTEL_IGPU))
    nodes = list(root.glob(f"sys/bus/pci/devices/{device.bus_id}/drm/renderD*"))
    trouble = _access(root, f"dev/dri/{nodes[0].name}") if nodes else "no-driver"
    lacking: Trouble = "" if _has("libze_intel_gpu.so*", root) else "no-runtime"
    return replace(gpu, trouble=trouble or lacking)


def _has(library: str, root: Path) -> bool:
    return any(any(root.glob(f"{folder}/{library}")) for folder in _LIBRARY_FOLDERS)


def apple(matrix: Matrix, timeout: float) -> Gpu:
    """Every Mac on Apple silicon has one, which goes by the chip's name."""
    name = tools.ask(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], timeout).strip()
    gpu = identify(name if re.fullmatch(r"Apple [\w ]{2,30}", name) else "Apple GPU", matrix)
    assert gpu
    return gpu


def macos(timeout: float) -> Version | None:
    """A Python that was built for an old macOS is told 10.16 by every later one."""
    told = tools.ask(["/usr/sbin/sysctl", "-n", "kern.osproductversion"], timeout)
    found = re.match(r"(1[1-9]|[2-9]\d)\.\d+", told.strip() or platform.mac_ver()[0])
    return version(found[0]) if found else None
