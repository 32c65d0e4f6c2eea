"""Asks an environment's own Python where it looks, and has it import each framework."""

import json
import re
import subprocess
import tempfile
from typing import NamedTuple

from envfit.environments.find import Environment
from envfit.errors import InputError, UndecidedError
from envfit.tracing import Trace
from envfit.verifier.activation import activate
from envfit.verifier.runner import Run, run_probe

_TIMEOUT = 120.0
_MARK = "envfit-survey "
_SCRIPT = f"""
import json, os, platform, sys
print("\\n{_MARK}" + json.dumps([
    platform.python_version(),
    [folder for folder in sys.path if folder],
    sorted(os.environ),
    os.environ.get("PATH" if os.name == "nt" else "LD_LIBRARY_PATH", "").split(os.pathsep),
]))
"""


class Survey(NamedTuple):
    python: str
    sites: list[str]
    # Their names only: the values may be secrets.
    variables: list[str]
    library_path: list[str]


def survey(environment: Environment) -> Survey:
    problem = f"{environment.python} does not run."
    hint = "Its base Python may have moved. Build a new environment with 'envfit install'."
    command = [str(environment.python), "-c", _SCRIPT]
    trace = Trace(command)
    try:
        # Not in the current folder, whose files could stand in for the modules above.
        with tempfile.TemporaryDirectory(prefix="envfit-") as folder:
            done = subprocess.run(
                command,
                cwd=folder,
                env=activate(environment).variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT,
            )
    except (OSError, subprocess.TimeoutExpired) as error:
        trace.ended(None)
        raise InputError(problem, detail=str(error).partition("\n")[0], hint=hint) from error
    # Without its answer, which holds a variable's value.
    trace.output(re.sub(f"(?m)^{_MARK}.*", "", done.stdout) + done.stderr)
    trace.ended(done.returncode)
    if not (answer := re.search(f"^{_MARK}(.*)", done.stdout, re.MULTILINE)):
        raise InputError(problem, detail="\n".join(done.stderr.splitlines()[-5:]), hint=hint)
    return Survey(*json.loads(answer[1]))


def load(environment: Environment, module: str, gpus: int) -> Run:
    """`verify`'s probe with nothing to compute: the import, and with a GPU its libraries."""
    job = {"module": module, "gpu": 0, "cuda_gpus": gpus, "cpu": False, "inputs": {}}
    variables = activate(environment).variables
    run = run_probe(environment.python, variables, job, _TIMEOUT, lambda stage, slow: None)
    if "import" in run.stages and run.stages["import"].hung:
        raise UndecidedError(
            f"Importing {module} gave no answer in {_TIMEOUT:g} s.",
            hint="'envfit verify --timeout SECONDS' waits longer, and shows where it stops.",
        )
    return run
