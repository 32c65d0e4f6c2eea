"""Runs a guide of the manual, as its reader would, with any copy of envfit.

A comment in the guide names the stand-in `machine`, and the `folder` of docs/examples to start in.
In a `console` block each command must print what is shown, where `...` stands for anything. In an
`sh` block each of envfit's must succeed, or end as its comment says; an install is only resolved.
"""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import standin

DOCS = Path(__file__).parent.parent / "docs"
GUIDES = {path.stem: path for path in sorted((DOCS / "guides").glob("*.md"))}


def steps(text):
    """Each command line, what it is shown to print, and its exit code if that is known."""
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text):
        if language == "console":
            for step in re.split(r"(?m)^\$ ", block)[1:]:
                yield *step.partition("\n")[::2], None
        elif language == "sh":
            for line, code in re.findall(r"(?m)^(envfit .*?)(?: +# exit (\d))?$", block):
                yield line + " --dry-run" * line.startswith("envfit install"), "...", int(code or 0)


def shows(shown, printed):
    """Line breaks depend on the terminal, so all spacing counts as one space."""
    pieces = (re.escape(" ".join(piece.split())) for piece in shown.split("..."))
    return re.fullmatch(".*".join(pieces), " ".join(printed.split())) is not None


def follow(name, envfit, folder, driver):
    """What went otherwise than the guide says. `envfit` is the command's words."""
    text, variables = GUIDES[name].read_text("utf-8"), {"COLUMNS": "80"}
    start = re.search(r"<!-- folder: (.*) -->", text)
    shutil.copytree(DOCS / "examples" / start[1], folder) if start else folder.mkdir()
    if machine := re.search(r"<!-- machine: (.*), (.*), (.*), (.*) -->", text):
        variables |= standin.environment(driver, [machine.group(1, 2)], *machine.group(3, 4))
    unset = ("PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX")
    variables = {name: value for name, value in os.environ.items() if name not in unset} | variables
    for line, shown, code in steps(text):
        done = subprocess.run(
            [*envfit, *shlex.split(line)[1:]],
            cwd=folder,
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if not shows(shown, done.stdout) or done.returncode not in (
            [0, 1] if code is None else [code]
        ):
            yield f"$ {line}\n{done.stdout}[exit {done.returncode}]"
