"""How the commands behave in a terminal. `ENVFIT_SNAPSHOTS=update` rewrites the snapshots."""

import os
import re
import signal
import subprocess
import sys
import time
from collections import defaultdict
from importlib.metadata import entry_points
from pathlib import Path

import pytest

from envfit.cli.main import COMMANDS
from envfit.hardware.probes.system import native_platform

SNAPSHOTS = sorted((Path(__file__).parent.parent / "snapshots").glob("*.txt"))
ENVFIT = [sys.executable, "-m", "envfit"]
SUBCOMMANDS = ["matrix add", "machines add", "machines list", "machines remove"]
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")


@pytest.mark.parametrize("path", SNAPSHOTS, ids=lambda path: path.stem)
def test_wording(envfit, desk, path):
    """A snapshot's first line is its command."""
    prompt = path.read_text("utf-8").splitlines()[0]
    result = envfit(prompt.removeprefix("$ envfit"))
    printed = f"{prompt}\n{result.out}--- stderr\n{result.err}--- exit {result.code}\n"
    printed = re.sub(r"\d{4}-\d\d-\d\d", "YYYY-MM-DD", printed)  # of the latest trial
    if native_platform() != "linux-64":  # where the snapshots are made
        printed = printed.replace("Next, on linux-64:", "Next:")
    if os.environ.get("ENVFIT_SNAPSHOTS") == "update":
        path.write_text(printed, "utf-8")
    assert printed == path.read_text("utf-8")
    # Only a command to copy may run past the edge.
    prose = [line for line in printed.splitlines() if not re.search("envfit |export ", line)]
    assert [line for line in prose if len(line) > 80] == []


@pytest.mark.parametrize("command", ["", *COMMANDS, *SUBCOMMANDS])
def test_help_has_examples_and_fits_80_columns(envfit, command):
    result = envfit(f"{command} --help")
    assert (result.code, "Examples:" in result.out) == (0, True)
    assert [line for line in result.out.splitlines() if len(line) > 80] == []
    assert ("\n  --json " in result.out) == bool(command)


def test_many_flags_stand_under_headings_that_every_command_shares(envfit):
    under = defaultdict(set)
    for command in (*COMMANDS, *SUBCOMMANDS):
        sections = re.findall(r"^(\w+):\n((?:  .*\n)+)", envfit(f"{command} --help").out, re.M)
        for heading, text in sections:
            flags = re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.M)
            assert len(flags) <= 8, (command, heading)
            under[heading].update(flags)
    del under["Options"], under["Commands"]
    assert " ".join(sorted(under)) == "Downloads Environment How Other Output Project What Where"
    assert under["Other"] == {"--overlay", "--help"}  # a new flag needs a heading
    assert sum(map(len, under.values())) == len(set().union(*under.values()))


def test_bare_envfit_shows_the_machine_and_what_fits(envfit):
    result = envfit()
    assert result.code == 0
    assert all(word in result.out for word in ("platform", "What fits:", "PyTorch", "Next:"))


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("envfit do", "doctor"),
        ("envfit solve --str", "--strict-driver"),
        ("envfit solve -f ten", "tensorflow"),
    ],
)
def test_shell_completion(envfit, monkeypatch, capfd, words, offered):
    monkeypatch.setenv("_ENVFIT_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", words)
    monkeypatch.setenv("COMP_CWORD", str(words.count(" ")))
    with pytest.raises(SystemExit):
        envfit()
    assert f"plain,{offered}\n" in capfd.readouterr().out


def test_a_windows_code_page_takes_any_name():
    command = [*ENVFIT, "solve", "-f", "torch", "--gpu", "显卡=8.6"]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "cp437"}, capture_output=True
    )
    assert (done.returncode, b"fits this ??" in done.stdout) == (0, True)


@posix_only
def test_a_closed_pipe_leaves_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*ENVFIT, "matrix", "-f", "torch"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == b""


@posix_only
def test_ctrl_c_leaves_no_traceback(tmp_path):
    os.mkfifo(tmp_path / "report")
    process = subprocess.Popen([*ENVFIT, "doctor", tmp_path / "report"], stderr=subprocess.PIPE)
    with (tmp_path / "report").open("w"):  # opens once envfit is reading
        time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[1]
    assert (said.strip(), process.returncode) == (b"Interrupted.", 130)


def test_ctrl_c_while_envfit_is_being_imported_leaves_no_traceback(tmp_path):
    (tmp_path / "click.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\n")
    (script,) = entry_points(group="console_scripts", name="envfit")
    code = f"from {script.module} import {script.attr} as start; start()"
    for command in ([sys.executable, "-m", "envfit"], [sys.executable, "-c", code]):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True)
        assert (done.stderr.strip(), done.returncode) == (b"Interrupted.", 130)
