"""Real uv and rattler, on indexes that are served on loopback."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import standin
from loopback import PYTHON, Loopback, make_wheel
from team import lab
from team.lab import H100, MAC, OLD, TEAM, V100

from envfit.locks.follow import stale_changes
from envfit.locks.text import read_lock

pytestmark = pytest.mark.slow
LOCK = Path("envfit.lock")


def pins(package):
    return {stack.name: stack.versions.get(package) for stack in read_lock(LOCK).stacks}


def test_each_linux_machine_installs_its_own_stack_and_a_new_one_adds_itself(
    server, envfit, saved, driver
):
    assert envfit(f"lock {server.request} {saved(*TEAM, OLD)}").code == 0
    assert pins("torch") == {
        "linux-64-cuda12.6": "2.14.1+cu126",
        "win-64-cuda12.6": "2.14.1+cu126",
        "osx-arm64-cpu": "2.14.1",
        "linux-64-cuda11.8": "2.7.1+cu118",
    }
    server.wheel("six", "2.0")

    def on(gpu, capability, version, cuda, *words):
        variables = standin.environment(driver, [(gpu, capability)], version, cuda)
        command = [sys.executable, "-m", "envfit", *words]
        return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)

    def installed(*host):
        done = on(*host, "install", "--no-verify", "--prefix", host[1])
        assert done.returncode == 0, done.stderr
        code = "import gast, six, torch; print(torch.__version__, six.__version__)"
        return subprocess.check_output([f"{host[1]}/bin/python", "-c", code], text=True).strip()

    assert installed("Tesla V100-SXM2-32GB", "7.0", "535.161.08", "12.2") == "2.14.1+cu126 1.0"
    assert installed("NVIDIA GeForce RTX 4090", "8.9", "550.54.14", "12.4") == "2.14.1+cu126 1.0"
    assert installed("NVIDIA H100 80GB HBM3", "9.0", "580.65.06", "13.0") == "2.14.1+cu126 1.0"
    assert installed("NVIDIA A100-SXM4-80GB", "8.0", "470.82.01", "11.4") == "2.7.1+cu118 1.0"

    newcomer = ("NVIDIA GeForce RTX 5090", "12.0", "580.65.06", "13.0")
    turned_away = on(*newcomer, "install")
    assert turned_away.returncode == 1 and turned_away.stderr.endswith("envfit lock --add\n")
    assert on(*newcomer, "lock", "--add").returncode == 0
    assert installed(*newcomer) == "2.14.1 1.0"


def test_equal_input_gives_equal_bytes_behind_any_mirror(server, envfit, saved, tmp_path_factory):
    envfit(f"lock {server.request} --with six --with numpy {saved(V100, MAC)}")
    first = LOCK.read_text()
    LOCK.unlink()
    with Loopback(tmp_path_factory.mktemp("other")) as other:
        other.answer = server.answer
        other.login = "user:secret"
        mirrors = [*other.mirrors, f"pytorch={other.extra}"]
        flags = " ".join(f"--mirror {m.replace('://', '://user:secret@')}" for m in mirrors)
        envfit(f"init {server.request} --with numpy --with six {saved(MAC, V100)}")
        assert envfit(f"lock {flags} --cache-dir other").code == 0
        assert other.requests
    assert LOCK.read_text() == first and "secret" not in first and "127.0.0.1" not in first
    # From a login node, through the first mirror.
    assert envfit(f"install --no-verify {saved(V100)}").code == 0


def test_relocking_keeps_pins_until_they_are_upgraded(server, envfit, saved):
    lab.publish_torch(server, "2.13.0", "cpu", "cu126", "cu130")
    envfit(f"init -f torch==2.13.0 --python {PYTHON} --with numpy {saved(H100)}")
    assert envfit("lock").code == 0
    server.wheel("six", "2.0")
    server.wheel("numpy", "2.0")
    config = Path("envfit.toml")
    config.write_text(config.read_text().replace("torch==2.13.0", "torch<=2.14.1"))

    def after(command):
        assert envfit(command).code == 0
        return [set(pins(name).values()) for name in ("torch", "six", "numpy")]

    assert after(f"lock --add {saved(MAC)}") == [{"2.13.0"}, {"1.0"}, {"1.0"}]
    assert envfit("lock --check").code == 0 and '"mac"' in config.read_text()
    assert after("lock --upgrade Six") == [{"2.13.0"}, {"2.0"}, {"1.0"}]
    assert after("lock --upgrade pytorch") == [{"2.14.1"}, {"2.0"}, {"1.0"}]
    assert "Did you mean numpy" in envfit("lock --upgrade nunpy").err
    changes = envfit("lock --upgrade --json").json["changes"]
    assert changes == ["numpy 1.0 -> 2.0"]
    assert envfit("lock --upgrade --json").json["status"] == "unchanged"


def test_a_kept_cudnn_moves_only_for_a_card_that_it_does_not_serve(server, envfit, saved):
    server.wheel("jax", "0.4.38", requires=["nvidia-cudnn-cu12>=9.1,<10"])
    server.wheel("nvidia-cudnn-cu12", "9.1.0")
    assert envfit(f"lock -f jax==0.4.38 --python {PYTHON} {saved(H100)}").code == 0
    server.wheel("nvidia-cudnn-cu12", "9.20.0")
    envfit("lock --add --gpu A100 --driver 580.65.06")
    assert set(pins("nvidia-cudnn-cu12").values()) == {"9.1.0"}
    assert envfit("lock --add --gpu 5090 --driver 580.65.06").code == 0
    assert set(pins("nvidia-cudnn-cu12").values()) == {"9.20.0"}


def test_a_package_that_one_platform_lacks_has_one_version_for_all(server, envfit, saved):
    for tag in ("manylinux_2_28_x86_64", "macosx_11_0_arm64"):
        server.wheel("scipy", "1.0", tag=f"py3-none-{tag}")
    server.wheel("scipy", "2.0", tag="py3-none-manylinux_2_28_x86_64")
    assert envfit(f"lock {server.request} --with scipy {saved(H100, MAC)}").code == 0
    assert set(pins("scipy").values()) == {"1.0"}


def test_a_stack_says_the_glibc_that_its_wheels_need(server, envfit):
    server.wheel("modern", "1.0", tag="py3-none-manylinux_2_34_x86_64")
    result = envfit(f"lock {server.request} --with modern --gpu H100 --glibc 2.35 --json")
    assert result.json["stacks"][0]["glibc"] == "2.34"
    result = envfit("install --gpu H100 --glibc 2.31 --dry-run")
    assert result.code == 1 and "needs glibc 2.34" in result.err


def test_a_projects_lines_are_inputs_and_its_comments_are_not(server, envfit, saved):
    requirements = Path("requirements.txt")
    index = f"--extra-index-url {server.pypi.replace('//', '//me:secret@')}\n"
    requirements.write_text(f"{index}torch==2.14.1\nnumpy\n")
    assert envfit(f"lock --python {PYTHON} {saved(V100)}").code == 0
    assert "secret" not in LOCK.read_text()
    requirements.write_text(f"{index}# ours\nnumpy  # arrays\ntorch==2.14.1\n")
    assert envfit("lock --check").code == 0
    requirements.write_text(f"{index}torch==2.14.1\nnumpy<2\n")
    assert envfit("lock --check").code == 1


def test_a_changed_file_is_not_installed(server, envfit, saved):
    envfit(f"lock {server.request} {saved(V100)}")
    six = next(p for p in read_lock(LOCK).stacks[0].resolution.pip if p.name == "six")
    LOCK.write_text(LOCK.read_text().replace(six.files[0].sha256, "0" * 64))
    result = envfit(f"install --no-verify --json {saved(V100)}")
    assert result.json["error"]["cause"] == "hash-mismatch" and not Path(".envfit").exists()


def test_a_failure_names_the_stack_and_changes_no_file(server, envfit, saved):
    server.wheel("scipy", "2.0", tag="py3-none-manylinux_2_28_x86_64")
    envfit(f"init {server.request} --with scipy {saved(V100)}")
    envfit("lock")
    before = LOCK.read_bytes(), Path("envfit.toml").read_bytes()
    result = envfit(f"lock --add {saved(MAC)} --json")
    assert result.code == 1 and json.loads(result.out)["error"]["message"].startswith("For mac")
    assert (LOCK.read_bytes(), Path("envfit.toml").read_bytes()) == before


def test_check_sees_an_import_that_needs_a_package_and_no_other(server, envfit, saved, matrix):
    code = Path("train.py")
    code.write_text("import torch\n")
    assert envfit(f"lock {server.request} --project . {saved(V100)}").code == 0
    code.write_text("import torch, os, labs_own\n")
    assert envfit("lock --check").code == 0
    code.write_text("import torch, numpy\n")
    assert envfit("lock --check --json").json["changes"] == ["imports: added numpy"]
    assert stale_changes(read_lock(LOCK), Path(), matrix) == ["imports: added numpy"]

    # A lock that recorded no imports is not judged by them, and still takes them up.
    LOCK.write_text(re.sub(r"(?s)\n(imports|recorded) = \[.*?\]", "", LOCK.read_text()))
    assert envfit("lock --check").code == 0
    assert envfit("lock").code == 0 and set(pins("numpy").values()) == {"1.0"}


def test_a_folder_of_wheels_changes_nothing_that_it_lacks(
    server, envfit, saved, monkeypatch, tmp_path
):
    envfit(f"lock {server.request} {saved(V100, MAC)}")
    plain = LOCK.read_text()
    (tmp_path / "wheels").mkdir()
    name, body = make_wheel("torch", "2.13.0+cpu")
    (tmp_path / "wheels" / name).write_bytes(body)
    monkeypatch.setenv("PIP_FIND_LINKS", "wheels")
    monkeypatch.setenv("ENVFIT_CACHE_DIR", str(tmp_path / "second"))
    assert envfit("lock --upgrade --json").json["warnings"] == []
    assert LOCK.read_text() == plain
