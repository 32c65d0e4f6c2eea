"""AMD's, Intel's and Apple's GPUs: found on a host, typed, and read from files."""

import json
import os
import platform
import sys

import pytest
from vendors.sysfs import MI210, RAPHAEL, RX_6600, RX_7900

from envfit.environments.standalone import startup
from envfit.hardware.probes import others, tools

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the trees are Linux's")


def found(envfit, *keys, flags=""):
    return [
        tuple(gpu[key] for key in keys) for gpu in envfit(f"detect {flags} --json").json["others"]
    ]


def plan(envfit, flags="-f torch"):
    return envfit(f"solve {flags} --json").json["plans"][0]


def test_the_kernel_tells_each_amd_gpus_target(tree, envfit):
    tree.amd(*MI210, kind="0x120000").amd("ffff", 130001).amd(*RAPHAEL)
    tree.write("sys/bus/pci/devices/0000:61:00.0/product_name", "AMD Instinct MI210\n")
    tree.write("sys/bus/pci/devices/0000:61:00.0/mem_info_vram_total", f"{64 << 30}\n")
    assert found(envfit, "arch", "integrated", "trouble", "bus_id") == [
        ("gfx90a", False, None, "0000:61:00.0"),
        ("gfx1301", False, None, "0000:62:00.0"),
        ("gfx1036", True, None, "0000:63:00.0"),
    ]
    assert "AMD Instinct MI210, CDNA 2 (gfx90a), 65536 MiB" in envfit("detect").out


def test_an_old_kernel_gives_no_target_and_the_id_does(tree, envfit):
    tree.amd("73bf", 0)
    assert found(envfit, "arch") == [("gfx1030",)]


def test_an_integrated_gpu_is_hidden_wherever_it_is_numbered(tree, envfit):
    tree.amd(*RAPHAEL).amd(*RX_7900)
    chosen = plan(envfit)
    assert (chosen["runtime"], chosen["env"]) == ("rocm", {"ROCR_VISIBLE_DEVICES": "1"})
    assert [gpu["hidden"] for gpu in chosen["gpus"]] == [True, False]


def test_no_right_to_open_kfd_is_named_with_the_way_to_get_it(tree, envfit, monkeypatch):
    tree.amd(*RX_7900)
    real = os.open

    def forbidding(path, *more, **keywords):
        if str(path).endswith("dev/kfd"):
            raise PermissionError
        return real(path, *more, **keywords)

    monkeypatch.setattr(os, "open", forbidding)
    assert found(envfit, "trouble") == [("no-access",)]
    (refusal,) = envfit("solve -f torch --json").json["rejections"]
    assert refusal["cause"] == "driver-broken"
    assert "/dev/kfd" in refusal["message"] and "usermod -aG render,video" in refusal["message"]
    assert plan(envfit, "-f tensorflow")["runtime"] is None


def test_a_container_has_the_cards_that_it_was_given(tree, envfit):
    tree.amd(*RX_7900).amd(*RX_7900).write(".dockerenv")
    (tree.root / "dev/dri/renderD128").unlink()
    assert found(envfit, "bus_id", "trouble") == [("0000:62:00.0", None)]
    (tree.root / "dev/kfd").unlink()
    assert "--device=/dev/kfd" in envfit("solve -f torch").out


def test_a_card_that_amdgpu_does_not_hold(tree, envfit):
    tree.card("1002", "7550", "vfio-pci")
    assert found(envfit, "arch", "trouble") == [("gfx1201", "no-driver")]


@pytest.mark.parametrize(
    ("listed", "visible"), [("1", [False, True]), ("GPU-000000000000abc1", [True, False])]
)
def test_the_users_own_choice_of_cards(tree, envfit, monkeypatch, listed, visible):
    tree.amd(*RX_6600).amd(*RX_7900)
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", listed)
    assert [one for (one,) in found(envfit, "visible")] == visible


def test_intel_goes_by_the_device_id(tree, envfit):
    tree.card("8086", "46a6", "i915", bus="00:02.0")
    tree.card("8086", "7d1d", "intel_vpu", kind="0x120000")
    chosen = plan(envfit)
    assert chosen["runtime"] is None
    assert not [text for text in chosen["warnings"] if "GPU" in text]
    tree.card("8086", "e20b", "xe")
    assert found(envfit, "arch", "integrated") == [(None, True), ("bmg", False)]
    assert "libze-intel-gpu1" in " ".join(plan(envfit)["warnings"])
    tree.write("usr/lib/x86_64-linux-gnu/libze_intel_gpu.so.1")
    chosen = plan(envfit)
    assert chosen["runtime"] == "xpu" and "libze" not in " ".join(chosen["warnings"])


LISTING = (
    "PCI\\VEN_1002&DEV_164E&SUBSYS_88771043&REV_C1\\4&16012499&0&0041|AMD Radeon(TM) Graphics\r\n"
    "PCI\\VEN_1002&DEV_744C&SUBSYS_0E3B1002&REV_C8\\6&2F5A1C3&0&00000009|{}\r\n"
    "PCI\\VEN_8086&DEV_9A49&SUBSYS_0A5C1028&REV_01\\3&115836&0&10|Intel(R) Iris(R) Xe Graphics\r\n"
)


@pytest.fixture
def windows(tree, monkeypatch):
    def listing(name="AMD Radeon RX 7900 XTX", *, wsl=False):
        monkeypatch.setattr(tools.shutil, "which", lambda n, path=None: n if ".exe" in n else None)
        monkeypatch.setattr(tools, "_run", lambda command, timeout: LISTING.format(name))
        if wsl:
            tree.write("dev/dxg")
        else:
            monkeypatch.setattr(platform, "system", lambda: "Windows")
            monkeypatch.setattr(platform, "machine", lambda: "AMD64")

    return listing


def test_windows_takes_amds_own_build(windows, envfit):
    windows()
    assert found(envfit, "arch") == [("gfx1036",), ("gfx1100",), (None,)]
    chosen = plan(envfit)
    assert chosen["pip"][0].startswith("torch[device-gfx1100]==") and not chosen["env"]
    assert "HIP_VISIBLE_DEVICES" in " ".join(chosen["warnings"])
    windows("Microsoft Basic Display Adapter")
    assert envfit("solve -f torch --json").json["rejections"][0]["cause"] == "driver-broken"


def test_wsl_needs_amds_bridge(windows, tree, envfit):
    windows(wsl=True)
    assert "librocdxg" in " ".join(plan(envfit)["warnings"])
    tree.write("opt/rocm/lib/librocdxg.so.1")
    assert "librocdxg" not in " ".join(plan(envfit)["warnings"])


def test_a_mac_tells_its_chip_and_its_macos(tree, envfit, monkeypatch):
    answers = {"machdep.cpu.brand_string": "Apple M2 Pro\n", "kern.osproductversion": "13.6.9\n"}
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    monkeypatch.setattr(others.tools, "ask", lambda command, timeout: answers[command[-1]])
    machine = envfit("detect --json").json
    assert (machine["macos"], machine["other_gpus"]) == ("13.6", ["Apple M2 Pro"])
    assert plan(envfit)["frameworks"][0]["version"] == "2.8.0"


@pytest.mark.parametrize(
    ("name", "arch"),
    [
        *[("7900xtx", "gfx1100"), ("AMD Radeon RX 7700S", "gfx1102"), ("RX 7700 XT", "gfx1101")],
        *[("Radeon RX 6800M", "gfx1031"), ("rx6800xt", "gfx1030"), ("RX 6800S", "gfx1032")],
        *[("AMD Radeon(TM) 780M", "gfx1103"), ("2x MI300X", "gfx942"), ("GFX90A", "gfx90a")],
        *[("1002:7550", "gfx1201"), ("New card=gfx1300", "gfx1300"), ("Radeon VII", "gfx906")],
        *[("Intel(R) Arc(TM) A770 Graphics", "dg2"), ("Arc Pro B60", "bmg"), ("bmg", "bmg")],
        *[("Intel Arc 140V GPU (16GB)", "lnl-m"), ("Intel UHD Graphics 770", None)],
        *[("Apple M4", "apple-silicon"), ("M3 Max", "apple-silicon"), ("Radeon R9 290", None)],
    ],
)
def test_names(envfit, name, arch):
    assert found(envfit, "arch", flags=f"--gpu '{name}'")[0] == (arch,)


@pytest.mark.parametrize("name", ["M4", "780M", "A100", "B200", "RTX 5070"])
def test_a_bare_name_stays_nvidias(envfit, name):
    assert envfit(f"detect --gpu '{name}' --json").json["others"] == []


@pytest.mark.parametrize(
    "flags", ["--gpu Radeon=gfx", "--gpu gfx1100 --macos 14", "--gpu 'Apple M4' --macos new"]
)
def test_what_cannot_be_meant(envfit, flags):
    assert envfit(f"detect {flags}").code == 2


def test_a_saved_machine_is_the_same_machine(tree, envfit, tmp_path):
    tree.amd(*RAPHAEL).amd(*RX_7900)
    saved = envfit("detect --json").json
    (tmp_path / "node.json").write_text(json.dumps(saved))
    assert envfit("detect --machine node.json --json").json["others"] == saved["others"]


@pytest.mark.parametrize("key", ["gpus", "other_gpus"])
def test_a_file_with_names_alone(envfit, tmp_path, key):
    (tmp_path / "node.json").write_text(json.dumps({"gpus": [], key: ["AMD Radeon RX 7900 XT"]}))
    assert plan(envfit, "-f torch --machine node.json")["runtime"] == "rocm"


@pytest.mark.parametrize(
    ("present", "given", "expected"),
    [
        (["gfx1036", "gfx1032"], {}, {"ROCR_VISIBLE_DEVICES": "1", startup.OVERRIDE: "10.3.0"}),
        (["gfx1032", "gfx1036"], {}, {"ROCR_VISIBLE_DEVICES": "0", startup.OVERRIDE: "10.3.0"}),
        (["gfx1036", "gfx1032"], {"ROCR_VISIBLE_DEVICES": "0"}, {startup.OVERRIDE: "10.3.0"}),
        (["gfx942"] * 8, {}, {}),
    ],
)
def test_a_shared_environment_sets_what_suits_the_node(monkeypatch, present, given, expected):
    monkeypatch.setattr(startup, "_amd_archs", lambda: present)
    env = {"ROCR_VISIBLE_DEVICES": "1", startup.OVERRIDE: "10.3.0"}
    amd = {"env": env, "archs": {"gfx1036": True, "gfx1032": False}}
    config = {"env": {}, "flags": {}, "path": [], "cards": [], "amd": amd}
    assert startup.variables(config, given) == expected
