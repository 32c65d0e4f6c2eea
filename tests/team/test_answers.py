"""Commands that mean the team's own files, and say what they assumed."""

import json
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import pytorch_index
import tomli
import yaml
from loopback import PYTHON
from pytorch_index import plans
from team import lab
from team.lab import H100, OLD, V100

from envfit.api.solve import solve
from envfit.formats.addresses import addressed
from envfit.formats.plans import generate
from envfit.indexes.backend import Step
from envfit.locks.text import read_lock
from envfit.model.machine import NO_DEVICES

LOCK = Path("envfit.lock")


def offered(result):
    lines = (line.strip() for line in result.out.splitlines())
    return [line for line in lines if line.startswith(("envfit install", "envfit lock"))]


def test_machine_takes_the_teams_file_or_a_listed_name(frozen, envfit, monkeypatch):
    Path("src").mkdir()
    monkeypatch.chdir("src")
    for source in ("envfit.toml", "../envfit.lock"):
        found = envfit(f"solve -f '{lab.TORCH}' --machine {source} --json").json["plans"]
        old = [plan["machines"] for plan in found if plan["cuda"] == "11.8"]
        assert old == [["old"]] and sum(len(plan["machines"]) for plan in found) == 7
    one = envfit("detect --machine v100-b --json").json
    assert (one["name"], one["driver"], len(one["gpus"])) == ("v100-b", "535.161.08", 4)
    assert "Did you mean laptop?" in envfit("detect --machine laptp").err
    assert offered(envfit("solve -f torch --machine envfit.toml"))[-1] == (
        "envfit lock --framework torch --machine envfit.toml"
    )


def test_a_later_envfits_keys_are_named(envfit):
    Path("a.json").write_text(json.dumps(V100.to_json() | {"later": 1}))
    result = envfit("solve -f torch --machine a.json --json")
    assert result.code == 0 and result.json["warnings"][0].endswith("not read: 'later'.")


def test_a_file_by_hand_with_a_windows_driver_is_not_taken_for_linux(envfit):
    Path("a.json").write_text('{"gpus": ["RTX 3060"], "driver": "552.22"}')
    assert envfit("detect --machine a.json --json").json["platform"] == "win-64"


def test_every_command_means_the_same_folder_from_below(frozen, envfit, monkeypatch):
    Path("src/deep").mkdir(parents=True)
    monkeypatch.chdir("src/deep")
    for line in ("lock --check", "export --format requirements --stack mac", "onboard"):
        assert envfit(line).code == 0
    assert envfit("init -f jax").code == 2
    assert envfit("machines remove mac").code == envfit("machines add --gpu H100").code == 0
    assert (frozen / "setup.sh").exists() and '"mac"' not in (frozen / "envfit.toml").read_text()
    assert list(Path().iterdir()) == []


@pytest.mark.slow
def test_a_lock_is_the_same_from_any_subfolder(server, envfit, monkeypatch, tmp_path):
    Path("requirements.txt").write_text("torch==2.14.1\n")
    envfit(f"init --python {PYTHON} --gpu H100 --driver 580.65.06")
    envfit("lock")
    first = LOCK.read_bytes()
    LOCK.unlink()
    Path("src").mkdir()
    monkeypatch.chdir("src")
    assert envfit("lock --project ..").code == 0 and (tmp_path / LOCK).read_bytes() == first


@pytest.mark.slow
def test_what_is_offered_runs_beside_a_config_and_a_lock(server, envfit, saved):
    envfit(f"init {server.request} {saved(V100)}")
    Path("error.txt").write_text(
        "torch 2.14.1+cu130, Tesla V100, Driver Version: 580.65.06, Ubuntu 22.04\n"
        "RuntimeError: CUDA error: no kernel image is available for execution on the device\n"
    )
    assert "envfit lock  " in envfit().out
    for _ in ("beside a config", "beside a lock"):
        (next_,) = offered(envfit(f"solve {server.request} --machine v100"))
        fix = offered(envfit("doctor error.txt"))[0]
        for command in (next_, fix):
            result = envfit(shlex.join(shlex.split(command)[1:]), "--dry-run", "--python", PYTHON)
            assert result.code == 0 and "2.14.1+cu126" in result.out, result.err
        assert envfit("lock").code == 0
    assert "envfit install   " in envfit().out


@pytest.mark.slow
def test_with_no_driver_a_lock_takes_the_lower_build_and_says_so(server, envfit):
    request = f"lock -f torch==2.14.1 --python {PYTHON} --json"
    result = envfit(f"{request} --gpu A100 --name a").json
    assert [stack["cuda"] for stack in result["stacks"]] == ["12.6"]
    assert "No driver is listed for a, so the lock assumes 525.60.13" in result["warnings"][0]
    result = envfit("lock --name a --driver 580.65.06 --upgrade --json").json
    moved = "a: linux-64-cuda12.6 -> linux-64-cuda13.0 (PyTorch 2.14.1 on CUDA 13.0)"
    assert moved in result["changes"]
    assert result["warnings"] == []
    LOCK.unlink()
    (stack,) = envfit(f"{request} --gpu 5090").json["stacks"]
    assert stack["cuda"] == "13.0"


@pytest.mark.slow
def test_a_split_fleet_is_told_every_package_that_differs(server, envfit, saved):
    server.wheel("six", "2.0")
    parts = {"tag": "py3-none-manylinux_2_28_x86_64", "requires": ["six<2"]}
    server.wheel(
        "torch",
        "2.7.1+cu118",
        page="cu118/torch/",
        **parts | {"tag": f"cp{PYTHON.replace('.', '')}-none-manylinux_2_28_x86_64"},
    )
    warnings = envfit(f"lock {server.request} {saved(H100, OLD)} --json").json["warnings"]
    assert warnings == [
        "These packages differ between machines: six 2.0 / 1.0, torch 2.16.0 / 2.7.1."
    ]


def test_a_warning_on_the_way_is_in_the_json(frozen, envfit, monkeypatch):
    def locate(stack, settings, progress):
        progress(Step("The mirror is slow.", warning=True))
        return {file.name: "https://a.example" for p in stack.resolution.pip for file in p.files}

    monkeypatch.setattr("envfit.formats.export._locate", locate)
    assert (
        "The mirror is slow."
        in envfit("export --format pylock --stack mac --json").json["warnings"]
    )


def test_export_on_a_login_node_takes_no_cpu_stack_unasked(frozen, envfit, monkeypatch):
    LOCK.write_text(LOCK.read_text().replace("osx-arm64", "linux-64"))
    monkeypatch.setattr(
        "envfit.formats.export.detect_host", lambda matrix: lab.machine("host", "none")
    )
    result = envfit("export --format requirements")
    assert result.code == 2 and read_lock(LOCK).stacks[0].name in result.err


@pytest.mark.parametrize(
    ("state", "note"), [("missing", "Install it in Windows."), ("broken", NO_DEVICES)]
)
def test_a_refusal_gives_the_machines_own_advice(state, note):
    one = replace(V100, driver=None, driver_state=state, notes=(note,))
    (rejection,) = solve("torch", one).rejections
    assert rejection.reasons[0] == note and "reboot" not in rejection.message


@pytest.mark.slow
def test_pixi_imports_the_pytorch_file(program, tmp_path, monkeypatch):
    monkeypatch.setenv("PIXI_HOME", str(tmp_path / "pixi/home"))
    (plan,) = solve(
        "torch==2.7.1", OLD, packages=["torchvision", "torchaudio"], python="3.12"
    ).plans
    (tmp_path / "environment.yml").write_text(generate(plan, "conda"))
    subprocess.run(
        [program("pixi"), "init", "--import", "environment.yml"], cwd=tmp_path, check=True
    )
    wanted = tomli.loads((tmp_path / "pixi.toml").read_text())["pypi-dependencies"]
    assert wanted["torch"]["url"].endswith(
        "/cu118/torch-2.7.1%2Bcu118-cp312-cp312-manylinux_2_28_x86_64.whl"
    )
    assert "/cu118/torchvision-0.22.1%2Bcu118-" in wanted["torchvision"]["url"]


@pytest.mark.slow
def test_every_address_that_is_put_together_is_on_the_stand_in_index(matrix):
    there = {
        f"{w.folder}/{w.name}-{w.version}%2B{w.variant}-{w.tag}.whl"
        for w in pytorch_index.wheels()
        if "plain" not in w.traits
    }
    cases = (case for case in plans.cases(matrix) if case.python == case.build.python[1])
    solved = filter(None, (case.plan(matrix) for case in cases if case.build.index))
    made = {
        line.partition("/whl/")[2]
        for plan in solved
        for line in addressed(plan)
        if " @ " in line and line not in plan.pip
    }
    assert len(made) > 200 and made - there == set()


def test_a_wheel_of_unknown_name_keeps_its_page():
    (plan,) = solve("torch==2.6.0+cu126", H100).plans
    text = generate(plan, "conda")
    assert yaml.safe_load(text)["dependencies"][-1]["pip"][0].endswith("/cu126/torch/")
    assert "[pypi-options]" in text
