"""Real environments, broken as people break them. doctor gets the error and a `pip list`."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import tomli

from envfit.api.doctor import diagnose

HERE = Path(__file__).parent
OURS = f"{sys.version_info.major}.{sys.version_info.minor}"
UV = f"{shlex.quote(sys.executable)} -m uv"


class Case(NamedTuple):
    name: str
    cause: str
    # Each line is one `pip install`, which may undo the one before it.
    install: list[str]
    # A shell command that fails; and one that must work after the fix, if it is another.
    fails: str
    works: str = ""
    python: str = "3.11"
    # With any, the environment is conda's.
    conda: list[str] | None = None
    # Run once before it fails; and in each shell, as a .bashrc would.
    prepare: str = ""
    profile: str = ":"
    gpu: bool = False
    quick: bool = False


class Outcome(NamedTuple):
    report: str
    cause: str | None
    command: str | None
    works: bool
    log: str


def cases():
    rows = tomli.loads((HERE / "cases.toml").read_text())["case"]
    return {row["name"]: Case(**row) for row in rows}


def shell(script, folder, variables):
    return subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=os.environ | {"PIP_DISABLE_PIP_VERSION_CHECK": "1"} | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )


def conda_create(prefix, specs):
    if not prefix.exists():
        words = ["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix", prefix]
        subprocess.run(["micromamba", *words, *specs], check=True)


def create(case, folder, tools):
    """The command that activates it, and its folder."""
    if case.conda is not None:
        conda_create(base := tools / "miniforge3", ["conda"])
        prefix = base / "envs" / case.name
        shutil.rmtree(prefix, ignore_errors=True)
        conda_create(prefix, [f"python={case.python}", "pip", *case.conda])
        return f". {base}/etc/profile.d/conda.sh && conda activate {prefix}", prefix
    python = Path(sys.executable)
    if case.python != OURS:
        conda_create(tools / case.python, [f"python={case.python}"])
        python = tools / case.python / "bin/python"
    words = ["venv", "--quiet", "--seed", "--python", python, folder / "venv"]
    subprocess.run([sys.executable, "-m", "uv", *words], check=True)
    return ". venv/bin/activate", folder / "venv"


def attempt(case, folder, tools, variables=None):
    """Breaks it in `folder`, and runs doctor's first fix and then the program, in one shell."""
    variables = variables or {}
    shutil.copytree(HERE / "files", folder)
    activate, prefix = create(case, folder, tools)
    steps = [f"{UV} pip install --quiet --python {prefix} {line}" for line in case.install]
    made = shell(" && ".join([activate, *steps, case.prepare or ":"]), folder, variables)
    assert made.returncode == 0, made.stdout
    start = f"{activate} && {case.profile}"
    failed = shell(f"{start} && {case.fails}", folder, variables)
    assert failed.returncode, f"{case.name} is not broken:\n{failed.stdout}"
    report = failed.stdout + shell(f"{start} && python -m pip list", folder, variables).stdout
    first = next(iter(diagnose(report).findings), None)
    command = first and first.fixes[0].command
    after = shell(
        (f"{start} && {command or 'false'} && {case.works or case.fails}"), folder, variables
    )
    shutil.rmtree(prefix)
    return Outcome(report, first and first.cause, command, after.returncode == 0, after.stdout)
