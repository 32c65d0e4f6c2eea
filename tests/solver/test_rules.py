from dataclasses import replace
from datetime import date

import pytest
from packaging.version import Version

from envfit.explain.sentences import sentence
from envfit.fit import check, host_of, reach
from envfit.model.machine import Gpu, Machine
from envfit.model.request import Request
from envfit.model.stack import Artifact, Stack
from envfit.model.versions import Capability, Driver, Target
from envfit.solver.carry import best_python


def machine(capability="8.6", driver=None, **more):
    gpu = Gpu("card", tuple(map(Capability.parse, capability.split())))
    return Machine(gpus=(gpu,), driver=driver and Driver.parse(driver), **more)


def extension(cuda):
    targets = (Target.parse("sm_80"),)
    return Artifact(
        "ops", Version("1"), "cuda", "linux-64", cuda=Version(cuda), targets=targets, title="ops"
    )


def against(matrix, machine, cuda, rule):
    reasons = check(Stack((extension(cuda),)), machine, matrix).reasons
    return [reason for reason in reasons if reason.rule == rule]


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
    assert reach(built, Capability.parse(gpu), Version(cuda), matrix).support == support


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
    assert (
        against(matrix, machine(driver=driver, platform=platform), cuda, "driver") == []
    ) == runs


def test_a_reported_ceiling_wins_over_the_drivers_number(matrix):
    with_compat = machine("8.0", "470.82.01", cuda_ceiling=Version("12.2"), probe="nvml")
    assert against(matrix, with_compat, "12.4", "driver") == []


def test_a_ceiling_alone_stands_for_its_driver(matrix):
    (reason,) = against(matrix, machine(cuda_ceiling=Version("11.4")), "12.1", "driver")
    assert sentence(reason, matrix).endswith("The driver supports CUDA up to 11.4.")


def test_a_driver_that_reported_a_gpu_is_believed(matrix):
    typed = machine("8.9", "470.82.01")
    assert [r.cause for r in against(matrix, typed, "11.3", "branch")] == ["driver-too-old"]
    assert against(matrix, replace(typed, probe="nvml"), "11.3", "branch") == []


@pytest.mark.parametrize(
    ("parts", "on", "verdict", "causes"),
    [
        ({}, machine(), "fits", []),
        ({"cuda": None, "variant": "cuda"}, machine(), "fits", []),
        ({}, machine(""), "unknown", ["unknown-gpu"]),
        ({}, machine(driver_state="missing"), "misfit", ["driver-broken"]),
        ({}, machine(platform="win-64"), "misfit", ["unsupported-platform"]),
        ({"cuda": None, "variant": "rocm6.4"}, machine(), "misfit", ["wrong-vendor-build"]),
        ({"cuda": None, "variant": "directml"}, machine(), "fits", []),
        ({"cuda": None, "variant": "cpu"}, machine(driver_state="missing"), "fits", []),
    ],
)
def test_the_verdict(matrix, parts, on, verdict, causes):
    fit = check(Stack((replace(extension("12.1"), **parts),)), on, matrix)
    assert (fit.verdict, [reason.cause for reason in fit.reasons]) == (verdict, causes)
    assert fit.fits == (verdict == "fits")


def test_artifacts_on_two_major_cudas_do_not_fit_together(matrix):
    fit = check(Stack((extension("12.1"), extension("11.8"))), machine(), matrix)
    assert [sentence(reason, matrix) for reason in fit.reasons] == [
        "ops 1 (cuda) needs CUDA 12, and ops 1 (cuda) needs CUDA 11."
    ]


@pytest.mark.parametrize(("gpu", "variant"), [("4090", "cu"), ("none", "cpu")])
def test_another_vendors_row_is_never_chosen(envfit, tmp_path, gpu, variant):
    (tmp_path / "amd.toml").write_text(
        'framework = "torch"\n[[build]]\nversion = "9.0"\nvariant = "rocm6.4"\n'
        'platform = "linux-64"\nreleased = 2026-12-01\n'
        'python = "3.12"\npip = ["torch"]\nsource = "x"'
    )
    flags = f"--gpu {gpu} --platform linux-64 --overlay . --json"
    assert (
        envfit(f"solve -f torch {flags}")
        .json["plans"][0]["frameworks"][0]["variant"]
        .startswith(variant)
    )
    if gpu != "none":
        assert (
            envfit(f"solve -f torch==9.0 {flags}").json["rejections"][0]["cause"]
            == "wrong-vendor-build"
        )


@pytest.mark.parametrize(("capability", "branch"), [("3.7", 470), ("6.1", 580), ("2.1 3.5", 390)])
def test_the_assumed_driver_is_the_last_for_the_gpu(matrix, capability, branch):
    assert host_of(machine(capability), matrix).branch == branch


@pytest.mark.parametrize(
    ("released", "python"),
    [(date(2021, 5, 13), "3.9"), (date(2020, 12, 14), "3.8"), (date(2018, 1, 1), "3.7")],
)
def test_python_is_the_newest_that_was_six_months_old(matrix, released, python):
    build = replace(
        extension("12.1"), released=released, python=tuple(map(Version, ["3.7", "3.8", "3.9"]))
    )
    assert (
        str(best_python(check(Stack((build,)), machine(), matrix), Request(()), matrix)) == python
    )
