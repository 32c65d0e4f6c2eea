"""Registers an environment with the user's Jupyter."""

import json
import os
import re
from pathlib import Path

from envfit.errors import InputError
from envfit.files import MARK, write_text
from envfit.indexes.backend import excerpt, interpreter, run

PACKAGE = "ipykernel"
_ASK = "import ipykernel, jupyter_core.paths as p; print(ascii(p.jupyter_data_dir()))"


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII):
        raise InputError(
            f"{name!r} cannot be a Jupyter kernel's name: use only letters, digits, '.', '_' and "
            "'-'."
        )


def register(name: str, prefix: Path) -> Path:
    """Write the kernel's file. A kernel of that name that envfit did not write is kept."""
    from ast import literal_eval

    python = interpreter(prefix)
    code, output = run([python, "-I", "-c", _ASK], os.environ)
    if code:
        raise InputError(
            f"The environment is installed, but has no working {PACKAGE}.",
            detail=excerpt(output),
        )
    path = Path(literal_eval(output.splitlines()[-1]), "kernels", name.lower(), "kernel.json")
    if path.exists() and MARK.encode() not in path.read_bytes():
        raise InputError(
            f"The environment is installed, but Jupyter already has a kernel named {name}.",
            hint=f"Choose another name, or first run: jupyter kernelspec remove {name.lower()}",
        )
    kernel = {
        "argv": [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "display_name": name,
        "language": "python",
        # So that `!pip` in a notebook is this environment's.
        "env": {"PATH": os.pathsep.join([str(python.parent), "${PATH}"])},
        "metadata": {"note": MARK},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, json.dumps(kernel, indent=2) + "\n")
    return path
