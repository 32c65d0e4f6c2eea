"""`--verbose`. Its tests with uv and the conda worker are in tests/install."""

import ast
import os
import sys
import venv
from pathlib import Path

import click
import pytest

from envfit import tracing
from envfit.cli import main
from envfit.cli.verbose import Printer
from envfit.indexes import backend

SOURCE = Path(tracing.__file__).parent
STARTERS = (
    "subprocess.Popen",
    "subprocess.run",
    "subprocess.c",
    "os.exec",
    "os.spawn",
    "os.system",
)
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs a shell script, or bin/python")


def paths(command, words=()):
    yield " ".join(words)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from paths(command.get_command(context, name), (*words, name))


@pytest.mark.parametrize("command", list(paths(main.envfit)))
def test_every_command_has_the_flag(envfit, command):
    result = envfit(f"{command} --verbose --help")
    assert (result.code, "\n  --verbose " in result.out) == (0, True)


def test_whatever_starts_a_process_traces_it():
    traced = {}
    for path in SOURCE.rglob("*.py"):
        text = path.read_text("utf-8")
        if "standalone" in path.parts or not any(name in text for name in STARTERS):
            continue
        for function in (n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.FunctionDef)):
            calls = [ast.unparse(n.func) for n in ast.walk(function) if isinstance(n, ast.Call)]
            if any(call.startswith(STARTERS) for call in calls):
                traced[f"{path.stem}.{function.name}"] = "Trace" in calls
    assert traced["backend.run"]
    assert traced == dict.fromkeys(traced, True)


@posix_only
@pytest.mark.parametrize("line", ["--verbose detect --json", "detect --json --verbose"])
def test_nvidia_smi_is_shown_and_stdout_is_unchanged(envfit, monkeypatch, tmp_path, line):
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho 'No devices were found'\nexit 6\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("envfit.hardware.probes.nvml.ask", lambda *_, **__: None)
    loud, quiet = envfit(line), envfit("detect --json")
    assert f"[3] $ {tool} -L\n[3] | No devices were found\n[3] exit 6\n" in loud.err
    assert (loud.code, loud.out, quiet.err) == (0, quiet.out, "")


@posix_only
def test_an_environments_python_is_shown_without_its_variables(envfit, monkeypatch, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    site = next(tmp_path.glob("env/lib/*/site-packages"))
    (site / "torch.py").write_text("print('starting')\nraise ImportError('broken')\n")
    (site / "greet.pth").write_text("import sys; sys.stderr.write('hello\\n')\n")
    monkeypatch.setenv("LD_LIBRARY_PATH", "/V4LUE")
    verified = envfit("verify --cpu --verbose --prefix env").err
    for part in (
        "probe.py job.json\n",
        "] stage import\n",
        "] | starting\n",
        "| ImportError: broken",
    ):
        assert part in verified
    examined = envfit("doctor --verbose --prefix env").err
    assert "] | hello\n" in examined and "] > import json" in examined
    assert "V4LUE" not in verified + examined


@pytest.mark.parametrize(
    ("word", "shown"),
    [
        ("https://ann:S3CRET@x.example/simple", "https://x.example/simple"),
        ("https://x.example/a.whl?token=S3CRET", "https://x.example/a.whl"),
        ("\x1b[2Jclear", " [2Jclear"),
        # The limit falls within the password.
        ("." * 982 + " https://a:S3CRET@x.example", " https://x.example"),
        ("." * 1500, "... (500 more characters)"),
    ],
    ids=["login", "token", "escape", "cut", "long"],
)
def test_a_command_and_its_output_are_made_safe(capfd, word, shown):
    tracing.listen(Printer())
    try:
        backend.run([sys.executable, "-c", "import sys; print(sys.argv[1])", word], os.environ)
    finally:
        tracing.listen(None)
    out, err = capfd.readouterr()
    _, printed, ended = err.splitlines()
    assert (out, printed.endswith(shown), ended) == ("", True, "[1] exit 0")
    assert "S3C" not in err and "\x1b" not in err
