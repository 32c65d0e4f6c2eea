import platform
from pathlib import Path

import pytest

from envfit.api.machines import machines
from envfit.explain.commands import machine_flags

FILES = Path(__file__).with_name("files")


@pytest.fixture(autouse=True)
def _on_linux(monkeypatch):
    pretend(monkeypatch, "Linux", "x86_64")


def pretend(monkeypatch, system, cpu):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: cpu)


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ("--gpu 3090", {"driver": None, "driver_state": "ok", "probe": "flags", "glibc": None}),
        ("--gpu 3090 --driver None", {"driver": None, "driver_state": "missing"}),
        ("--gpu 3090 --driver R535 --glibc 2.17", {"driver": "535", "glibc": "2.17"}),
        ("--gpu 3090 --platform WSL", {"platform": "wsl"}),
        ("--gpu none", {"gpus": [], "other_gpus": []}),
        ("--gpu 'Radeon RX 580'", {"gpus": [], "other_gpus": ["Radeon RX 580"]}),
        ("--gpu 'Apple M4'", {"gpus": [], "platform": "osx-arm64"}),
        ("--gpu GH200", {"platform": "linux-aarch64"}),
        ("--gpu 8.7", {"platform": "linux-aarch64"}),
    ],
)
def test_typed_machine(envfit, flags, wanted):
    assert envfit(f"detect --json {flags}").json.items() >= wanted.items()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--gpu 'RTX 3009'", "Did you mean"),
        ("--gpu 3090 --driver 12.2", "--driver: '12.2' is not a driver version"),
        ("--gpu 3090 --driver ''", "--driver: '' is not a driver version"),
        ("--gpu 3090 --glibc new", "--glibc: 'new'"),
        ("--gpu none --driver 535", "needs an NVIDIA GPU"),
        ("--gpu 3090 --machine a.txt", "one or the other"),
        ("--machine absent.txt", "Cannot read absent.txt"),
    ],
)
def test_bad_flags(envfit, flags, message):
    result = envfit(f"detect {flags}")
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_a_count_repeats_the_gpu():
    assert [gpu.name for gpu in machines(gpus=["2xA100", "T4"])[0].gpus] == [
        "A100",
        "A100",
        "Tesla T4",
    ]


@pytest.mark.parametrize(
    ("system", "cpu", "driver", "wanted"),
    [
        ("Windows", "AMD64", "552.22", "win-64"),
        ("Windows", "AMD64", "535.161.08", "linux-64"),
        ("Darwin", "arm64", None, "linux-64"),
        ("Linux", "ppc64le", None, "linux-64"),
    ],
)
def test_platform_is_this_hosts_where_it_can_be(monkeypatch, system, cpu, driver, wanted):
    pretend(monkeypatch, system, cpu)
    assert machines(gpus=["A100"], driver=driver)[0].platform == wanted


def test_flags_override_a_file():
    path = str(FILES / "table-440-name-spans-chips.txt")
    [machine] = machines([path], driver="470.256.02", platform="wsl")
    assert (str(machine.driver), machine.cuda_ceiling) == ("470.256.02", None)
    assert (machine.platform, machine.probe, len(machine.gpus)) == ("wsl", "flags", 2)
    assert machine_flags(machine) == (
        "--machine",
        path,
        "--driver",
        "470.256.02",
        "--platform",
        "wsl",
    )
    assert machines([path], platform="osx-arm64")[0].gpus == ()


def test_a_typed_driver_leaves_cpu_nodes_alone():
    cpu, t4, *_ = machines([FILES / "kubectl.json"], driver="580")
    assert (cpu.driver, str(t4.driver), t4.stated) == (None, "580", None)


def test_machines_get_distinct_names(tmp_path):
    (tmp_path / "f.json").write_text(
        "".join(f'{{"name": "{name}", "gpus": []}}' for name in ("a", "a", "a-2", "a"))
    )
    assert [m.name for m in machines([tmp_path / "f.json"])] == ["a", "a-3", "a-2", "a-4"]
