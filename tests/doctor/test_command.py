"""`envfit doctor FILE`."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
import standin

REPORTS = Path(__file__).parent.parent / "reports"
STORY = REPORTS / "story-a-tf22-rtx3090" / "report.txt"


def test_the_text_names_the_cause_the_lines_and_a_command(envfit):
    result = envfit("doctor", STORY)
    assert (result.code, result.err) == (1, "")
    assert "The GPU is newer than the build (gpu-too-new, certain)." in result.out
    assert "line 2: Installed: tensorflow-gpu 2.2" in result.out
    assert "\n    envfit install --framework tensorflow==2.5.3 --gpu 8.6 " in result.out


def test_json_has_the_keys_of_the_contract(envfit):
    found = envfit("doctor --json", STORY).json
    assert list(found) == ["schema", "facts", "findings", "questions"]
    assert found["facts"]["gpus"][0]["capability"] == "8.6"
    assert found["findings"][0]["evidence"][0].startswith("line 4: ")
    assert list(found["findings"][0]["fixes"][0]) == ["summary", "command"]


@pytest.mark.slow
def test_standard_input(envfit, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"It does not work.")))
    result = envfit("doctor -")
    assert result.code == 3
    assert "What does nvidia-smi print?" in result.out
    assert "run doctor again" in result.out and "--here" in result.out


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(envfit, encoding):
    Path("saved.txt").write_text(STORY.read_text("utf-8"), encoding, newline="\r\n")
    assert envfit("doctor --json saved.txt").json == envfit("doctor --json", STORY).json


@pytest.mark.parametrize(
    ("content", "message"),
    [(b" \n", "is empty"), (b"\x7fELF\0\0\1\0\xff" * 99, "not a text file"), (None, "Cannot read")],
)
def test_bad_input(envfit, content, message):
    if content is not None:
        Path("report").write_bytes(content)
    result = envfit("doctor report")
    assert (result.code, result.out) == (2, "")
    assert message in result.err


@pytest.mark.slow
def test_over_50_mb_is_refused(envfit):
    with Path("huge").open("wb") as file:
        file.truncate(50_000_001)
    result = envfit("doctor huge")
    assert (result.code, "limit of 50 MB" in result.err) == (2, True)


@pytest.mark.parametrize("flags", ["", "--format markdown"])
def test_control_characters_never_reach_the_terminal(envfit, flags):
    hostile = "\x1b]0;title\x07\x1b[2J\x9b\u202e CUDA out of memory \x08\x08\x1b"
    Path("log").write_text(hostile, "utf-8")
    out = envfit(f"doctor log {flags}").out
    assert "out of memory" in out
    assert out.replace("\n", "").isprintable()


def test_markdown_names_no_user_and_no_host(envfit):
    Path("log").write_text(
        "ann@node17:~$ python -m torch.utils.collect_env | grep torch==1.7.1+cu101 on RTX 3090\n"
        "node17 /home/ann/env/torch/x.py: CUDA error: no kernel image is available for ann\n"
        "AttributeError: module C:\\Users\\ann lee\\x on node17 has no attribute 'y'\n"
    )
    out = envfit("doctor log --format markdown").out
    assert out.startswith("**The GPU is newer than the build**")
    assert "```\n   envfit install --framework torch==1.7.1" in out
    assert not any(name in out for name in ("ann@", "ann/", "ann ", "ann`", "node17"))


def test_json_and_markdown_contradict(envfit):
    assert envfit("doctor --json --format markdown", STORY).code == 2


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in driver is for Linux")
def test_here_holds_the_report_against_this_host(driver):
    variables = standin.environment(driver, gpus=[("NVIDIA GeForce RTX 3090", "8.6")])
    report = REPORTS / "story-e-tf1-contrib-no-gpu-named" / "report.txt"
    command = [sys.executable, "-m", "envfit", "doctor", report, "--here"]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 1
    assert "(gpu-too-new, certain)" in done.stdout
    assert "envfit install --framework nvidia-tensorflow\n" in done.stdout


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the shim is a shell script")
def test_fix_examines_a_python_that_is_only_a_shim_on_the_path(envfit, monkeypatch, tmp_path):
    (shim := tmp_path / "shims/python").parent.mkdir()
    shim.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    shim.chmod(0o755)
    monkeypatch.setenv("PATH", f"{shim.parent}{os.pathsep}{os.environ['PATH']}")
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    assert envfit("doctor --fix --json").json["action"] in ("none", "shown")


def test_a_finding_with_no_fix_asks_one_question_once(envfit, tmp_path):
    error = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
    (tmp_path / "error.txt").write_text(error)
    out = " ".join(envfit("doctor error.txt").out.split())
    assert out.count("?") == 1 and "What does nvidia-smi print?" in out
