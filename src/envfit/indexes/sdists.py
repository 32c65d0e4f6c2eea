"""What an sdist needs in order to be built: what it declares, and what its backend then asks."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

from envfit.errors import EnvfitError
from envfit.files import write_text
from envfit.indexes import sources
from envfit.indexes.backend import excerpt, run
from envfit.indexes.records import PipPackage
from envfit.indexes.settings import digest
from envfit.indexes.uv import Command, variables
from envfit.matrices import load_matrix
from envfit.matrices.compiled import older_tools
from envfit.projects.source import build_system

HOOK = Path(__file__).parent / "standalone" / "build_hook.py"


def build_requirements(
    sdist: PipPackage, urls: Mapping[str, str], python: Path, uv: Command
) -> tuple[str, ...]:
    """Runs the sdist's build backend, as resolving it has already done; the answer is kept."""
    file, subdirectory = sdist.files[0], sources.subdirectory(sdist.url)
    answer = uv.settings.cache / "sdists" / digest(f"{file.sha256} {subdirectory} {python}")
    if not answer.exists():
        with tempfile.TemporaryDirectory(prefix="envfit-") as name:
            source = sources.unpack(sdist, urls, Path(name), uv)
            wanted = _ask_backend(source, Path(name), python, uv)
        answer.parent.mkdir(parents=True, exist_ok=True)
        write_text(answer, json.dumps(wanted))
    return tuple(json.loads(answer.read_text("utf-8")))


def _ask_backend(source: Path, folder: Path, python: Path, uv: Command) -> list[str]:
    """With the limits without which its backend does not run."""
    system, answer = build_system(source), folder / "answer.json"
    limits: list[str] = []
    while True:
        tools = folder / f"tools-{len(limits)}"
        if system["requires"]:
            arguments = [
                "install",
                f"--python={python}",
                f"--target={tools}",
                "-r",
                "{}/wanted.txt",
            ]
            uv(arguments, {"wanted.txt": [*uv.links, *system["requires"], *limits]})
        # -S: the interpreter's own setuptools must not stand in for one that wasn't declared.
        command: list[str | Path] = [python, "-I", "-S", HOOK, tools, json.dumps(system), answer]
        code, output = run(command, variables(uv.settings), cwd=source)
        if not code:
            return [*system["requires"], *limits, *json.loads(answer.read_text("utf-8"))]
        older = [line for line in older_tools(output, load_matrix()) if line not in limits]
        if not older:
            message = "A build backend failed."
            raise EnvfitError(message, detail=excerpt(output), cause="build-failed")
        limits += older
