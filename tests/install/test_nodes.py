"""One folder that a login node and GPU nodes share, and the lock that moves under it."""

import json
import os
import subprocess
import sys

import pytest
import standin
from loopback import PYTHON

pytestmark = pytest.mark.slow
ON_CUDA = f"""
[[build]]
version = "2.0"
variant = "cu128"
platform = "linux-64"
released = 2024-01-01
python = "{PYTHON}"
pip = ["toy==2.0"]
cuda = "12.8"
targets = "sm_80"
"""
A100, V100 = ("NVIDIA A100", "8.0"), ("Tesla V100", "7.0")


@pytest.fixture
def on(server, driver, tmp_path):
    """Run envfit on a node with these GPUs."""
    with (tmp_path / "overlay/toy.toml").open("a") as overlay:
        overlay.write(ON_CUDA)

    def run(gpus, line, cwd=tmp_path, version="580.65.06", **more):
        cuda = "13.0" if version >= "580" else "11.4"
        variables = os.environ | (standin.environment(driver, gpus, version, cuda) if gpus else {})
        command = [sys.executable, "-m", "envfit", *line.split()]
        done = subprocess.run(command, env=variables | more, cwd=cwd, capture_output=True)
        return done.returncode, json.loads(done.stdout)

    return run


def test_a_login_node_never_swaps_in_the_cpu_build(on):
    install = "install --no-verify --json -f toy==2.0"
    assert on([A100], install)[0] == 0
    code, answer = on([], install)
    assert (code, answer["error"]["cause"]) == (1, "cpu-only-build")
    assert on([A100], install)[1]["action"] == "unchanged"
    assert on([], f"{install} --cpu")[1]["plans"][0]["cuda"] is None


def test_run_refuses_only_a_stack_that_cannot_serve_the_node(on):
    on([A100], "install --no-verify --json -f toy==2.0")
    for gpus in ([], [A100], [V100, A100]):
        assert on(gpus, "run --json toy")[1]["warnings"] == []
    assert on([V100], "run --json toy")[1]["error"]["cause"] == "gpu-too-old"
    assert (
        on([A100], "run --json toy", version="470.82.01")[1]["error"]["cause"] == "driver-too-old"
    )
    assert on([V100], "run --json toy", CUDA_VISIBLE_DEVICES="")[0] == 0


@pytest.mark.parametrize(("flag", "warnings"), [("", 1), ("--cpu", 0)])
def test_run_says_when_a_cpu_build_that_nobody_chose_meets_a_gpu(on, flag, warnings):
    on([], f"install --no-verify --json -f toy==2.0 {flag}")
    code, answer = on([A100], "run --json toy")
    assert (code, len(answer["warnings"])) == (0, warnings)


def test_a_job_outlives_a_pull_and_install_refuses_a_stale_lock(on, server, tmp_path):
    below = tmp_path / "src/deep"
    below.mkdir(parents=True)
    on([], "init --json -f toy==1.0")
    on([], "lock --json")
    assert on([], "install --no-verify --json", below)[1]["prefix"] == str(tmp_path / ".envfit")
    assert on([], "run --json toy", below)[1]["warnings"] == []

    config = tmp_path / "envfit.toml"
    config.write_text(config.read_text().replace("toy==1.0", "toy==2.0"))
    code, answer = on([], "install --no-verify --json")
    assert (code, answer["error"]["cause"]) == (1, "stale-lock")
    assert answer["error"]["hint"].endswith("envfit lock")

    on([], "lock --json")
    for word in ("behind", "could not be compared"):
        code, answer = on([], "run --json toy", below)
        assert (code, [word in warning for warning in answer["warnings"]]) == (0, [True])
        (tmp_path / "envfit.lock").write_text("<<<<<<< ours")
