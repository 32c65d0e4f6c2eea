"""Every file that a command reads, in every bad state: a clear error, and nothing changed."""

import random
import subprocess
import sys

import pytest

GPU = "--gpu 8.6 --platform linux-64"
READERS = [
    ("machine.json", "detect --machine machine.json"),
    ("machine.json", "solve -f torch --machine machine.json"),
    ("machine.json", "install -f torch --no-lock --dry-run --offline --machine machine.json"),
    ("machine.json", "machines add --machine machine.json"),
    ("overlay/lab.toml", f"matrix -f torch {GPU} --overlay overlay"),
    ("repo/requirements.txt", f"solve {GPU} --project repo/requirements.txt"),
    ("error.txt", "doctor error.txt"),
    ("ops.whl", f"inspect ./ops.whl {GPU}"),
    ("envfit.toml", "machines list"),
    ("envfit.toml", "lock --check"),
    ("envfit.lock", "export --format requirements --stack mac"),
    ("envfit.lock", f"install --dry-run --offline {GPU}"),
    ("envfit.lock", "onboard --source git+https://git.example/envfit"),
    ("error.txt", "verify --prefix error.txt"),
    ("error.txt", "run --prefix error.txt -- python"),
]


def make_huge(path):
    with path.open("wb") as stream:
        stream.truncate(3_000_000_000)  # sparse


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "folder": lambda path: (path.unlink(), path.mkdir()),
    "empty": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 7]),
    "binary": lambda path: path.write_bytes(random.Random(0).randbytes(3000)),
}

# The exit code and some words of the answer, where what is left is still of use. All else is 2.
OF_USE = {
    ("matrix", "overlay/lab.toml", "missing"): (0, "PyTorch on linux-64"),
    ("matrix", "overlay/lab.toml", "empty"): (0, "PyTorch on linux-64"),
    # The code beside it uses tf.contrib.
    ("solve", "repo/requirements.txt", "empty"): (1, "TensorFlow <2 cannot run"),
    ("solve", "repo/requirements.txt", "truncated"): (1, "TensorFlow <2 cannot run"),
    ("doctor", "error.txt", "truncated"): (1, "gpu-too-new"),
    ("inspect", "ops.whl", "folder"): (3, "has no CUDA kernels"),
    ("machines", "envfit.toml", "missing"): (0, "Machines in envfit.lock:"),
    ("machines", "envfit.toml", "empty"): (0, "Machines in envfit.toml:\n  none"),
    ("lock", "envfit.toml", "missing"): (0, "linux-64-cuda12.6"),
}


def contents(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and "cache" not in p.parts}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(("name", "command"), READERS)
def test_a_bad_file(envfit, desk, name, command, damage):
    DAMAGE[damage](desk / name)
    before = contents(desk)
    result = envfit(command)
    if expected := OF_USE.get((command.split()[0], name, damage)):
        assert (result.code, result.err) == (expected[0], "")
        assert expected[1] in result.out
    else:
        assert (result.code, result.err[:7]) == (2, "error: ")
    assert contents(desk) == before


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with ulimit")
@pytest.mark.parametrize(("name", "command"), READERS)
def test_a_huge_file_under_a_cap_on_memory_and_time(desk, name, command):
    make_huge(desk / name)
    capped = f'ulimit -v 1000000; ulimit -t 20; exec "$0" -m envfit {command}'
    done = subprocess.run(["sh", "-c", capped, sys.executable], cwd=desk, capture_output=True)
    assert (done.returncode, done.stderr[:7]) == (2, b"error: ")


@pytest.mark.skipif(sys.platform != "linux", reason="/proc is read-only even for root")
@pytest.mark.parametrize(
    "command",
    [
        f"solve -f torch {GPU} -o /proc/requirements.txt",
        f"install -f torch --no-lock --offline {GPU} --prefix /proc/env",
        "export --format requirements --stack mac -o /proc/requirements.txt",
    ],
)
def test_a_place_that_cannot_be_written(envfit, desk, command):
    result = envfit(command)
    assert result.code == 2
    assert "error: " in result.err


@pytest.mark.parametrize("command", ["solve", "install", "init", "lock"])
def test_a_package_typed_as_for_pip_is_shown_its_option(envfit, command):
    result = envfit(f"{command} torch")
    assert result.code == 2
    assert result.err.endswith(f"envfit {command} --framework torch --with pandas\n")


def test_add_in_an_empty_folder_says_how_to_start(envfit, tmp_path):
    result = envfit("add numpy")
    assert result.code == 2 and "envfit install --framework" in result.err
    assert not (tmp_path / "envfit.toml").exists()
