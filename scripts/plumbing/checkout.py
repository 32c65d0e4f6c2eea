"""Sets up `.venv` for this checkout, with nothing but Python."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")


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
