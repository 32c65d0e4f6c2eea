"""What a long step shows, in a log and on a terminal."""

import os
import subprocess
import sys
import time

import pytest

from envfit.cli import network
from envfit.indexes.backend import Step
from envfit.indexes.settings import Settings
from envfit.indexes.uv import Command


def test_a_log_gets_each_quarter_of_a_step_once(capsys):
    with network.progress() as progress:
        progress(Step("Compiling ops"))
        for percent in range(101):
            progress(Step("Compiling", percent))
    quarters = [f"  Compiling: {percent}%" for percent in (25, 50, 75, 100)]
    assert capsys.readouterr().err.splitlines() == ["Compiling ops", *quarters]


def test_a_log_is_not_silent_for_long(capsys, monkeypatch):
    monkeypatch.setattr(network, "_SILENCE", 0.05)
    said, deadline = "", time.monotonic() + 30
    with network.progress() as progress:
        progress(Step("Compiling", 7))
        while "Still working (Compiling: 7%, " not in said and time.monotonic() < deadline:
            time.sleep(0.02)
            said += capsys.readouterr().err
    assert "Still working (Compiling: 7%, 0:" in said


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_a_terminal_shows_the_share_and_a_running_clock():
    code = (
        "from envfit.cli.network import Step, progress\n"
        "with progress() as show:\n"
        "    show(Step('Installing')), show(Step('Downloading', 40)), input()"
    )
    screen, terminal = os.openpty()
    command, env = [sys.executable, "-c", code], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while b"Downloading: 40%, 0:" not in shown and len(shown) < 10_000:
            shown += os.read(screen, 1000)
        process.communicate(b"\n")
    os.close(screen)
    assert b"Installing\r\n" in shown and b"Downloading: 40%, 0:" in shown


def test_uvs_downloads_count_by_their_size(tmp_path):
    steps = []
    uv = Command(Settings(tmp_path), (), steps.append)
    for line in (
        "Downloading torch (1.5GiB)",
        "Downloading triton (512.0MiB)",
        "Downloaded triton",
        "Downloaded torch",
    ):
        uv._report(line)
    assert [step.percent for step in steps] == [None, None, 25, 100]
