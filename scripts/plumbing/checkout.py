"""Sets up `.venv` for this checkout, with nothing but Python."""

import hashlib
import os
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parents[2]
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
# The variable that holds the user's own Python, which may be the one with the frameworks.
STARTED_BY = "ENVFIT_SCRIPT_PYTHON"


def use_test_helpers() -> None:
    """Let the stand-ins and other helpers in tests/ be imported."""
    sys.path.append(str(ROOT / "tests"))


def set_up(*groups: str) -> None:
    """Install envfit and dependency groups, unless this pyproject.toml is installed already."""
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit(
            "envfit needs Python 3.10 or later. The environments that it builds go back to 3.6."
        )
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + os.fsencode(ROOT)).hexdigest()
    stamps = [VENV / f"installed-{name}" for name in ("envfit", *groups)]
    if all(stamp.exists() and stamp.read_text() == digest for stamp in stamps):
        return
    print(f"Setting up {VENV} ...", file=sys.stderr)
    pip = [BIN / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    steps = [
        [sys.executable, "-m", "venv", VENV],
        *([[*pip, "pip>=25.1"]] if groups else []),  # the first with --group
        [*pip, "--editable", ".", *(f"--group={group}" for group in groups)],
    ]
    for step in steps:
        # Stdout is for the command's result, which may be on its way to a file.
        if subprocess.call(step, cwd=ROOT, stdout=sys.stderr):
            sys.exit("Set-up failed; the lines above say why.")
    for stamp in stamps:
        stamp.write_text(digest)


def run_from_venv(program: str, *arguments: str) -> NoReturn:
    """Set up `.venv`, run one of its programs, and exit with its code."""
    set_up()
    variables = {**os.environ, STARTED_BY: sys.executable}
    with subprocess.Popen([BIN / program, *arguments], env=variables) as child:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the child's to answer
        sys.exit(child.wait())


def need_envfit() -> None:
    """Start this script again in `.venv`, if this Python lacks envfit."""
    if not find_spec("envfit") and STARTED_BY not in os.environ:
        run_from_venv("python", *sys.argv)
