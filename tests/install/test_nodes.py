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
    for word in ("older than", "could not be compared"):
        code, answer = on([], "run --json toy", below)
        assert (code, [word in warning for warning in answer["warnings"]]) == (0, [True])
        (tmp_path / "envfit.lock").write_text("<<<<<<< ours")


OLDER = ON_CUDA.replace('"2.0"', '"1.0"').replace("==2.0", "==1.0").replace("sm_80", "sm_70 sm_80")


@pytest.fixture
def cluster(on, tmp_path):
    """A lock in which the V100 stays on an older release."""
    with (tmp_path / "overlay/toy.toml").open("a") as overlay:
        overlay.write(OLDER.replace("2024-01-01", "2022-01-01"))
    on([], "init --json -f toy --name v100 --gpu V100 --driver 580.65.06")
    on([], "machines add --json --name a100 --gpu A100 --driver 580.65.06")
    assert len(on([], "lock --json")[1]["stacks"]) == 2


def picked(on, gpus):
    code, answer = on(gpus, "run --json toy")
    return answer["command"][0].split("/")[-3] if code == 0 else answer["error"]["cause"]


def test_stacks_stand_side_by_side_and_run_picks_this_nodes(on, cluster, server):
    for name in ("a100", "v100", "a100"):
        code, answer = on([], f"install --no-verify --json --machine {name}")
        assert (code, answer["verify_on"]) == (0, name)
    assert answer["action"] == "unchanged"
    nodes = ([A100], [V100], [], [("NVIDIA H100", "9.0")])
    assert [picked(on, gpus) for gpus in nodes] == [
        ".envfit",
        ".envfit-v100",
        ".envfit",
        "gpu-too-new",
    ]
    assert on([V100], "install --no-verify --json")[1]["action"] == "unchanged"

    server.wheel("extra", "1.0")
    code, answer = on([], "add extra --no-verify --json")
    assert [one["action"] for one in answer["installations"]] == ["installed"] * 2
    assert [on(gpus, "run --json toy")[1]["warnings"] for gpus in nodes[:2]] == [[], []]


def test_a_node_that_installs_for_itself_leaves_the_others_alone(on, cluster):
    for gpus in ([V100], [A100]):
        assert on(gpus, "install --no-verify --json")[1]["verify_on"] is None
    assert [picked(on, [A100]), picked(on, [V100])] == [".envfit-linux-64-cuda12.8", ".envfit"]


def test_add_and_remove_with_no_lock(on, server, tmp_path):
    def has(module):
        return bool(list(tmp_path.glob(f".envfit/lib/*/site-packages/{module}.py")))

    for name in ("first", "second"):
        server.wheel(name, "1.0")
    on([], "install --no-verify --json -f toy==1.0 --with first")
    assert on([], "add second --no-verify --json")[0] == 0
    assert (has("first"), has("second")) == (True, True)
    assert on([], "remove first --no-verify --json")[0] == 0
    assert (has("first"), has("second")) == (False, True)
    assert 'frameworks = ["toy==1.0"]' in (tmp_path / "envfit.toml").read_text()
