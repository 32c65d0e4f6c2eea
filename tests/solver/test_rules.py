from dataclasses import replace
from datetime import date

import pytest
from packaging.version import Version

from envfit.fit import drivers, host_of, kernels, platforms
from envfit.model.machine import Gpu, Machine
from envfit.model.versions import Capability, Driver, Target


def machine(capability="8.6", driver=None, **more):
    gpu = Gpu("card", tuple(map(Capability.parse, capability.split())))
    return Machine(gpus=(gpu,), driver=driver and Driver.parse(driver), **more)


@pytest.mark.parametrize(
    ("targets", "gpu", "cuda", "support"),
    [
        ("sm_86", "8.9", "12.1", "native"),
        ("sm_37", "3.5", "10.1", "none"),
        ("sm_100", "12.0", "12.8", "none"),
        ("sm_75 compute_75", "8.0", "10.1", "jit"),
        ("compute_90", "8.9", "12.1", "none"),
        ("sm_90a", "9.0", "12.1", "native"),
        ("sm_100a compute_100a", "10.3", "12.9", "none"),
        ("sm_100f", "10.3", "12.9", "native"),
        ("compute_100f", "10.3", "12.9", "jit"),
        ("compute_100f", "12.0", "12.9", "none"),
        ("sm_80", "8.7", "12.6", "none"),
        ("sm_80", "8.7", "13.2", "native"),
        ("sm_87", "8.7", "12.6", "native"),
        ("sm_87", "8.9", "12.6", "none"),
        ("sm_101", "11.0", "12.9", "native"),
        ("sm_101", "10.3", "12.9", "none"),
    ],
)
def test_which_gpus_a_target_serves(matrix, targets, gpu, cuda, support):
    built = map(Target.parse, targets.split())
    assert kernels.reach(built, Capability.parse(gpu), Version(cuda), matrix).support == support


@pytest.mark.parametrize(
    ("driver", "platform", "cuda", "runs"),
    [
        ("418.67", "linux-64", "10.1", True),
        ("418.67", "linux-64", "10.2", False),
        ("418.30", "linux-64", "10.1", False),
        ("450.51", "linux-64", "11.2", False),
        ("450.102.04", "linux-64", "11.8", True),  # as a float, it would be under 450.80
        ("450", "linux-64", "11.8", True),
        ("520.61.05", "linux-64", "12.0", False),
        ("526.98", "wsl", "12.1", False),
        ("526.98", "linux-64", "12.1", True),
        ("340.108", "linux-64", "9.0", False),
        ("620.10", "linux-64", "14.0", False),
    ],
)
def test_which_toolkits_a_driver_runs(matrix, driver, platform, cuda, runs):
    host = host_of(machine(driver=driver, platform=platform), matrix)
    assert (drivers.runs_toolkit(Version(cuda), host, matrix, strict=False) is None) == runs


def test_a_reported_ceiling_wins_over_the_drivers_number(matrix):
    with_compat = machine("8.0", "470.82.01", cuda_ceiling=Version("12.2"), probe="nvml")
    host = host_of(with_compat, matrix)
    assert drivers.runs_toolkit(Version("12.4"), host, matrix, strict=False) is None


def test_a_ceiling_alone_stands_for_its_driver(matrix):
    host = host_of(machine(cuda_ceiling=Version("11.4")), matrix)
    refusal = drivers.runs_toolkit(Version("12.1"), host, matrix, strict=False)
    assert refusal.text.endswith("The driver stops at CUDA 11.4.")


def test_a_driver_that_reported_a_gpu_is_believed(matrix):
    typed = host_of(machine("8.9", "470.82.01"), matrix)
    detected = host_of(replace(typed.machine, probe="nvml"), matrix)
    assert drivers.knows_gpu(typed.cards[0], typed, matrix).cause == "driver-too-old"
    assert drivers.knows_gpu(detected.cards[0], detected, matrix) is None


@pytest.mark.parametrize(("capability", "branch"), [("3.7", 470), ("6.1", 580), ("2.1 3.5", 390)])
def test_the_assumed_driver_is_the_last_for_the_gpu(matrix, capability, branch):
    assert host_of(machine(capability), matrix).branch == branch


@pytest.mark.parametrize(
    ("released", "python"),
    [(date(2021, 5, 13), "3.9"), (date(2020, 12, 14), "3.8"), (date(2018, 1, 1), "3.7")],
)
def test_python_is_the_newest_that_was_six_months_old(matrix, released, python):
    wheels = map(Version, ["3.7", "3.8", "3.9"])
    assert str(platforms.choose_python(wheels, released, matrix)) == python
