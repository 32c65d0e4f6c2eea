"""`--verbose` with real programs: uv, the conda worker and an environment's Python."""

import base64
import re
import subprocess
import sys

import pytest

INSTALL = "install -f toy==1.0 --cpu --no-verify --json"


def commands(err):
    """Each command's first line, and all else that was said of it."""
    started = re.findall(r"^\[(\d+)\] \$ (.*)", err, re.M)
    return [
        (line, "\n".join(re.findall(rf"^\[{n}\] (?!\$)(.*)", err, re.M))) for n, line in started
    ]


def said(err, word):
    return "\n".join(text for line, text in commands(err) if word in line)


def test_an_install_shows_its_tools_and_no_secret(server, envfit, prefix, monkeypatch):
    server.login = "ann:S3CRET"
    mirrors = [flag.replace("//", f"//{server.login}@") for flag in server.flags]
    monkeypatch.setenv("SOME_TOKEN", "V4LUE")
    result = envfit(f"{INSTALL} --verbose --prefix", prefix, *mirrors)
    assert (result.code, result.json["action"]) == (0, "installed")
    assert re.search(r"asked to solve .*\n\| .*result", said(result.err, "conda_worker.py"), re.S)
    assert re.search(r"\| +\+ toy==1.0\nexit 0", said(result.err, "pip install"))
    assert "site-packages\nexit 0" in said(result.err, "bin/python' -I -B -c")
    secrets = ("S3CRET", base64.b64encode(server.login.encode()).decode(), "V4LUE")
    assert [secret for secret in secrets if secret in result.err] == []


def test_a_tool_that_fails_shows_why(server, envfit):
    quiet, loud = (envfit(f"{INSTALL} --dry-run --with absent {f}") for f in ("", "--verbose"))
    assert (loud.code, loud.json["error"]["cause"]) == (1, "unresolvable")
    assert (loud.out, commands(quiet.err)) == (quiet.out, [])
    assert re.search(r"\| .*absent.*\nexit 1", said(loud.err, "pip compile"), re.S)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(["--verbose", "--"], []), (["--"], ["--verbose"]), ([], ["--verbose"])],
)
@pytest.mark.slow
def test_run_leaves_a_programs_flag_to_the_program(install, plan, prefix, ours, theirs):
    install(plan("six"))
    program = ["python", "-c", "import sys; print(sys.argv[1:])", *theirs]
    command = [sys.executable, "-m", "envfit", "run", "--prefix", prefix, *ours, *program]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, f"{theirs}\n")
    assert done.stderr == ("" if theirs else f"[1] $ '{prefix}/bin/python' -c '{program[2]}'\n")
