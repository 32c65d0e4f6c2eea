"""What a driver's own report, and a virtual GPU's profile, mean for the rules."""

from pathlib import Path

import pytest

from envfit.fit import host_of
from envfit.fit.drivers import knows_gpu, runs_toolkit
from envfit.hardware.gpu_catalogue import catalogue
from envfit.hardware.gpu_names import identify
from envfit.model.machine import Machine
from envfit.model.versions import Driver, version

THOR = Path(__file__).with_name("files") / "table-thor.txt"


def reported(matrix, name, driver="580.65.06", ceiling=None):
    gpus, ceiling = (identify(name, matrix),), ceiling and version(ceiling)
    machine = Machine(gpus=gpus, driver=Driver.parse(driver), cuda_ceiling=ceiling, probe="nvml")
    return host_of(machine, matrix)


@pytest.mark.parametrize(
    ("name", "driver", "ceiling", "cuda", "runs"),
    [
        ("NVIDIA Thor", "580.00", "13.0", "13.0", True),
        ("NVIDIA Thor", "580.00", "13.0", "13.2", True),
        ("NVIDIA Thor", "580.00", None, "13.0", True),
        ("NVIDIA Thor", "580.00", "13.0", "12.9", False),
        ("Orin (nvgpu)", "540.4.0", "12.6", "12.9", True),
        ("Orin (nvgpu)", "540.4.0", "12.6", "13.0", False),
        ("NVIDIA A100", "580.10", "13.0", "13.0", True),
        ("NVIDIA A100", "580.10", None, "13.0", False),
        ("NVIDIA A100", "470.82.01", "12.2", "12.4", True),
        # It reports 11.0, and is from before later minors could run on that.
        ("NVIDIA A100", "450.51.06", "11.0", "11.2", False),
    ],
)
def test_a_reported_ceiling_is_believed(matrix, name, driver, ceiling, cuda, runs):
    host = reported(matrix, name, driver, ceiling)
    assert (runs_toolkit(version(cuda), host, matrix, strict=False) is None) == runs


@pytest.mark.parametrize("framework", ["torch", "jax", "cupy", "onnxruntime"])
def test_thor_gets_cuda_13(envfit, framework):
    [plan] = envfit(f"solve --json -f {framework} --machine", THOR).json["plans"]
    assert plan["cuda"].startswith("13.")


@pytest.mark.parametrize(
    ("name", "capability", "has_cuda"),
    [
        ("GRID A100D-2-20C", "8.0", True),
        ("NVIDIA H100XM-1-10CME", "9.0", True),
        ("NVIDIA A10-8Q", "8.6", True),
        ("GRID M60-8Q", "5.2", True),
        ("GRID M60-4Q", "5.2", False),
        ("GRID T4-2B4", "7.5", False),
        ("NVIDIA L40S-48A", "8.9", False),
        ("NVIDIA RTX6000-Ada-2B", "8.9", False),
        ("NVIDIA RTX Pro 6000 Blackwell DC-1-2A", "12.0", False),
        # As a Kubernetes label is read.
        ("NVIDIA A16 1B", "8.6", False),
    ],
)
def test_virtual_gpus(matrix, name, capability, has_cuda):
    host = reported(matrix, name)
    assert str(host.cards[0].gpu.capability) == capability
    assert (knows_gpu(host.cards[0], host, matrix) is None) == has_cuda


def test_no_card_is_taken_for_a_profile(matrix):
    names = {card.name for card in catalogue(matrix).cards if card.name[-1:] in "ABQ4"}
    hosts = {name: reported(matrix, name) for name in names}
    assert "GeForce 940A" in names
    assert [name for name, host in hosts.items() if knows_gpu(host.cards[0], host, matrix)] == []
