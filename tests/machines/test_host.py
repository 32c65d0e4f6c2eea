"""Detection through the real pynvml and a stand-in driver, on a made-up /proc and /sys."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
import standin
from standin import Card

from envfit.api.machines import detect
from envfit.errors import EnvfitError
from envfit.hardware import visibility
from envfit.hardware.detect import detect_host
from envfit.hardware.probes import nvml
from envfit.model.machine import Gpu
from envfit.model.versions import Capability

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in driver is Linux's")

FILES = Path(__file__).with_name("files")
RTX_3090 = Card("NVIDIA GeForce RTX 3090", "8.6", "2204", 24576)
GT_710 = Card("GeForce GT 710", "3.5", "128b", 2048)
# The loader's path is fixed when a process starts, and a library once loaded stays.
CHILD = """
import json, pathlib, sys
from envfit.hardware.detect import detect_host
from envfit.matrices import Matrix
found = detect_host(Matrix(), root=pathlib.Path(sys.argv[1]), timeout=float(sys.argv[2]))
print(json.dumps(found.to_json()))
"""


class Host:
    """A machine to furnish, then to detect."""

    def __init__(self, root, matrix):
        self.root, self.matrix, self.cards = root, matrix, 0

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def card(self, device, vendor="10de", kind="0x030000", module=None):
        self.cards += 1
        folder = f"sys/bus/pci/devices/0000:0{self.cards}:00.0"
        for name, value in {
            "vendor": f"0x{vendor}",
            "device": f"0x{device}",
            "class": kind,
        }.items():
            self.write(f"{folder}/{name}", f"{value}\n")
        if module:
            (self.root / folder / "driver").symlink_to(self.write(f"sys/drivers/{module}", ""))

    def module(self, version, *models):
        self.write("proc/driver/nvidia/version", f"NVRM version: NVIDIA UNIX {version}  Release\n")
        for number, model in enumerate(models):
            text = f"Model: \t\t {model}\nIRQ:   \t\t 140\nGPU UUID: \t {standin.uuid(number)}\n"
            self.write(f"proc/driver/nvidia/gpus/0000:0{number + 1}:00.0/information", text)

    def program(self, name, script):
        self.write(f"bin/{name}", f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n").chmod(0o755)

    def detect(self, timeout=30.0):
        return detect_host(self.matrix, root=self.root, timeout=timeout).to_json()

    def under(self, folder, *gpus, timeout=30.0, **settings):
        variables = os.environ | standin.environment(folder, gpus, **settings)
        command = [sys.executable, "-c", CHILD, self.root, str(timeout)]
        return json.loads(subprocess.check_output(command, env=variables, timeout=60))


@pytest.fixture(scope="module")
def old_driver(cc, tmp_path_factory):
    calls = ["nvmlDeviceGetCudaComputeCapability", "nvmlSystemGetCudaDriverVersion_v2"]
    return standin.build(tmp_path_factory.mktemp("old"), [*calls, "nvmlDeviceGetMigMode"])


@pytest.fixture
def host(tmp_path, matrix, monkeypatch):
    """With no driver, even where the tests run on a real one."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setattr(nvml, "loads", lambda library: False)
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    return Host(tmp_path, matrix)


def gpus(found, key="capability"):
    return [(gpu["name"], gpu[key]) for gpu in found["gpus"]]


def verdict(found):
    return found["probe"], found["driver_state"], found["driver"]


def test_command_prints_one_line_of_what_nvml_says(driver):
    variables = standin.environment(driver, [RTX_3090], driver="455.23.04", cuda="11.1")
    command = [sys.executable, "-m", "envfit", "detect", "--json"]
    [line] = subprocess.check_output(command, env=os.environ | variables).splitlines()
    found = json.loads(line)
    assert (*verdict(found), found["cuda_ceiling"]) == ("nvml", "ok", "455.23.04", "11.1")
    assert (found["name"], found["hostname"]) == ("host", platform.node())
    assert found["gpus"] == [
        {
            "name": "NVIDIA GeForce RTX 3090",
            "capability": "8.6",
            "candidates": [],
            "uuid": standin.uuid(0),
            "bus_id": "0000:01:00.0",
            "pci_id": "2204",
            "memory_mib": 24576,
            "mig_uuids": [],
            "visible": True,
            "data_centre": False,
        }
    ]


def test_mig_and_a_gpu_that_is_refused(driver, host, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-a0")
    split, empty = (Card("NVIDIA A100", "8.0", migs=count) for count in (1, 0))
    found = host.under(driver, split, empty, split, faults={"gpu2": 4})
    assert [(len(g["mig_uuids"]), g["visible"]) for g in found["gpus"]] == [(1, True), (0, False)]
    assert "GPU 1 is set to be partitioned (MIG mode)" in found["notes"][0]
    assert "cannot open GPU 2: Insufficient Permissions" in found["notes"][1]


def test_nvml_that_lacks_calls(old_driver, host):
    host.card("128b")
    host.card("104d")
    faults = {"nvmlDeviceGetMemoryInfo": 3}
    found = host.under(old_driver, GT_710, driver="410.48", cuda="10.0", faults=faults)
    assert (gpus(found), found["cuda_ceiling"]) == ([("GeForce GT 710", "3.5")], "10.0")
    assert found["notes"] == [
        "The GeForce GT 710 is on the PCI bus, but the driver does not list it."
    ]


def test_mismatch_names_the_card_and_the_loaded_module(driver, host):
    host.card("2204", module="nvidia")
    host.module("x86_64 Kernel Module  535.161.08", "Unknown")
    found = host.under(driver, faults={"nvmlInitWithFlags": 18})
    assert verdict(found) == ("proc", "broken", "535.161.08")
    assert gpus(found, "uuid") == [("GeForce RTX 3090", standin.uuid(0))]
    assert "reboot" in found["notes"][0]


@pytest.mark.parametrize(
    ("faults", "state", "names"),
    [
        ({"nvmlInitWithFlags": 9}, "missing", []),
        ({"nvmlInitWithFlags": 17}, "broken", ["NVIDIA GPU"]),
        ({"nvmlSystemGetCudaDriverVersion_v2": 12}, "broken", [RTX_3090.name]),
    ],
    ids=["login node", "blocked", "container without libcuda"],
)
def test_nvml_failure(driver, host, faults, state, names):
    found = host.under(driver, RTX_3090, faults=faults)
    assert (found["driver_state"], [gpu["name"] for gpu in found["gpus"]]) == (state, names)


def test_nvml_that_hangs_gives_way_to_proc(driver, host):
    host.module("Open Kernel Module for x86_64  580.65.06", "NVIDIA H200")
    found = host.under(driver, faults={"nvmlInitWithFlags": "hang"}, timeout=0.2)
    assert (verdict(found), gpus(found)) == (("proc", "ok", "580.65.06"), [("NVIDIA H200", "9.0")])
    assert "did not answer" in found["notes"][0]


def test_nvidia_smi_without_compute_cap(host):
    host.program(
        "nvidia-smi",
        f"""case "$1" in
        *compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2;;
        --query*) echo '0, GeForce RTX 2060, [N/A], [N/A], 0x1F0810DE, 5934 MiB, 440.33.01'
                  echo '1, GeForce GT 710, [N/A], [N/A], 0x128B10DE, 2001 MiB, 440.33.01';;
        '') cat '{FILES / "table-440-name-spans-chips.txt"}';;
        esac""",
    )
    found = host.detect()
    assert (*verdict(found), found["cuda_ceiling"]) == ("nvidia-smi", "ok", "440.33.01", "10.2")
    assert gpus(found) == [("GeForce RTX 2060", "7.5"), ("GeForce GT 710", "3.5")]


@pytest.mark.parametrize(
    ("script", "note"),
    [("exec sleep 60", "did not answer"), ("echo No devices were found; exit 6", "lists no GPU")],
)
def test_nvidia_smi_that_fails_is_no_cpu_machine(host, script, note):
    host.program("nvidia-smi", script)
    found = host.detect(timeout=1)
    assert (found["driver_state"], gpus(found)) == ("broken", [("NVIDIA GPU", None)])
    assert note in found["notes"][0]


def test_card_with_no_driver(host):
    host.card("2204", module="nouveau")
    host.card("1aef", kind="0x040300")
    host.card("7fff", kind="0x030200")
    found = host.detect()
    assert verdict(found) == ("pci", "missing", None)
    assert gpus(found) == [("GeForce RTX 3090", "8.6"), ("NVIDIA device 7fff", None)]
    assert "nouveau" in found["notes"][0]


def test_container_that_was_not_given_the_gpu(host):
    host.write(".dockerenv", "")
    host.module("x86_64 Kernel Module  550.54.14", "NVIDIA L4")
    found = host.detect()
    assert verdict(found) == ("proc", "broken", "550.54.14")
    assert "--gpus all" in found["notes"][0]


def test_other_makers_are_named(host):
    host.card("744c", vendor="1002")
    host.card("46a6", vendor="8086")
    host.card("7d1d", vendor="8086", kind="0x120000")
    host.write("usr/share/misc/pci.ids", "#\n1002  AMD\n\t744c  Navi 31 [Radeon RX 7900 XT]\n")
    found = host.detect()
    assert (verdict(found), found["gpus"]) == (("none", "missing", None), [])
    assert found["other_gpus"] == ["AMD Radeon RX 7900 XT", "Intel GPU (8086:46a6)"]


def test_wsl_asks_windows_for_a_card_with_no_driver(host):
    host.write("proc/sys/kernel/osrelease", "5.15.153.1-microsoft-standard-WSL2\n")
    host.program(
        "powershell.exe",
        r"""printf '%s\r\n' 'PCI\VEN_10DE&DEV_2208&SUBSYS_0\4&1|3D Video Controller' \
        'PCI\VEN_8086&DEV_46A6&SUBSYS_0\3&1|Intel(R) Iris(R) Xe Graphics'""",
    )
    found = host.detect()
    assert (found["platform"], verdict(found)) == ("wsl", ("pci", "missing", None))
    assert gpus(found) == [("GeForce RTX 3080 Ti", "8.6")]
    assert found["other_gpus"] == ["Intel(R) Iris(R) Xe Graphics"]


def test_wsl_with_a_linux_drivers_package(driver, host):
    host.write("dev/dxg", "")
    host.program("nvidia-smi", "echo Failed to initialize NVML: Driver Not Loaded; exit 9")
    host.program("powershell.exe", r"printf '%s\n' 'PCI\VEN_10DE&DEV_2208|3D Video Controller'")
    found = host.under(driver, faults={"nvmlInitWithFlags": 9})
    assert (found["platform"], verdict(found)) == ("wsl", ("pci", "missing", None))
    assert [note[:28] for note in found["notes"]] == ["WSL2 uses the Windows driver"]

    script = f"#!/bin/sh\n/bin/cat '{FILES / 'table-wsl.txt'}'\n"
    host.write("usr/lib/wsl/lib/nvidia-smi", script).chmod(0o755)
    found = host.under(driver, faults={"nvmlInitWithFlags": 9})
    assert verdict(found) == ("nvidia-smi", "ok", "552.22")
    assert "Remove the Linux driver's packages" in found["notes"][0]


@pytest.mark.parametrize(
    ("number", "listed", "noted"),
    [("550.54.14", None, True), ("550.54.14", "MIG-a0", False), ("570.86.15", None, False)],
)
def test_mig_beside_a_whole_gpu(driver, host, monkeypatch, number, listed, noted):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if listed:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    found = host.under(driver, Card("NVIDIA A100", "8.0", migs=1), RTX_3090, driver=number)
    assert any("sees no other instance or GPU" in note for note in found["notes"]) == noted


def test_slurm_job_that_asked_for_no_gpu():
    [gpu], notes = visibility.apply((Gpu("GPU", ()),), {"CUDA_VISIBLE_DEVICES": "NoDevFiles"})
    assert not gpu.visible
    assert "--gres" in notes[-1]


def test_jetson_whose_driver_gives_no_version(host, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    host.write("etc/nv_tegra_release", "# R36 (release), REVISION: 4.3, BOARD: generic\n")
    host.program("nvidia-smi", "echo 'GPU 0: Orin (nvgpu) (UUID: 0000)'")
    found = host.detect()
    assert (*verdict(found), found["cuda_ceiling"]) == ("nvidia-smi", "ok", None, "12.6")


def test_jetson_before_nvml(host, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    host.write("proc/device-tree/compatible", "nvidia,p3450-0000\0nvidia,tegra210\0")
    assert host.detect()["driver_state"] == "missing"
    host.write("etc/nv_tegra_release", "# R32 (release), REVISION: 7.1, BOARD: t210ref\n")
    found = host.detect()
    assert (*verdict(found), found["cuda_ceiling"]) == ("tegra", "ok", None, "10.2")
    assert (found["platform"], gpus(found)) == ("linux-aarch64", [("Jetson Nano", "5.3")])


def test_mac_under_rosetta_and_an_unknown_platform(host, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "version", lambda: "Darwin Kernel/RELEASE_ARM64_T6020")
    machine = detect()
    assert (machine.platform, machine.others[0].vendor) == ("osx-arm64", "apple")
    monkeypatch.setattr(platform, "version", lambda: "Darwin Kernel/RELEASE_X86_64")
    with pytest.raises(EnvfitError, match="Darwin on x86_64"):
        detect()


@pytest.mark.parametrize(
    ("listed", "order", "visible"),
    [
        ("", "", []),
        ("-1", "", []),
        ("0", "PCI_BUS_ID", [0]),
        ("0", "", [1]),
        ("2, 1", "", [0, 2]),
        ("1,7,0", "PCI_BUS_ID", [1]),
        ("GPU-a2,GPU-a0", "", [0, 2]),
        ("GPU-a", "", []),
        ("MIG-GPU-a1/1/0", "", [1]),
    ],
)
def test_cuda_visible_devices(listed, order, visible):
    old, new = (Capability(3, 5),), (Capability(8, 6),)
    cards = tuple(Gpu("GPU", c, uuid=standin.uuid(i)) for i, c in enumerate([old, new, old]))
    variables = {"CUDA_VISIBLE_DEVICES": listed, "CUDA_DEVICE_ORDER": order}
    marked, notes = visibility.apply(cards, variables)
    assert [i for i, gpu in enumerate(marked) if gpu.visible] == visible
    assert notes[0].startswith("CUDA_VISIBLE_DEVICES=")
