"""What an sdist needs in order to be built: what it declares, and what its backend then asks."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

import tomli

from envfit.errors import EnvfitError
from envfit.files import write_text
from envfit.indexes.backend import excerpt, run, wrong_hash
from envfit.indexes.records import File, PipPackage, local_path
from envfit.indexes.settings import digest
from envfit.indexes.uv import Command, variables

_HOOK = Path(__file__).parent / "standalone" / "build_hook.py"
# What PEP 517 says of a project that names no backend.
_LEGACY = {"requires": ["setuptools>=40.8.0"], "build-backend": "setuptools.build_meta:__legacy__"}


def build_requirements(
    sdist: PipPackage, urls: Mapping[str, str], python: Path, uv: Command
) -> tuple[str, ...]:
    """Runs the sdist's build backend, as resolving it has already done; the answer is kept."""
    file, subdirectory = sdist.files[0], unquote(sdist.url.partition("#subdirectory=")[2])
    answer = uv.settings.cache / "sdists" / digest(f"{file.sha256} {subdirectory} {python}")
    if not answer.exists():
        with tempfile.TemporaryDirectory(prefix="envfit-") as name:
            folder = Path(name)
            _download(urls[file.name], file, folder / file.name, uv)
            shutil.unpack_archive(folder / file.name, folder / "source")
            first, *others = (folder / "source").iterdir()
            source = (folder / "source" if others else first) / subdirectory
            wanted = _ask_backend(source, folder, python, uv)
        answer.parent.mkdir(parents=True, exist_ok=True)
        write_text(answer, json.dumps(wanted))
    return tuple(json.loads(answer.read_text("utf-8")))


def _download(url: str, file: File, target: Path, uv: Command) -> None:
    import requests

    if path := local_path(url):
        shutil.copyfile(path, target)
    elif uv.settings.offline:
        raise uv.settings.unreachable(uv.index_of(url), file.name)
    else:
        try:
            with uv.settings.session() as session:
                response = session.get(url, headers={"Accept-Encoding": "identity"})
                response.raise_for_status()
                target.write_bytes(response.content)
        except requests.RequestException as error:
            raise uv.settings.unreachable(uv.index_of(url), str(error)) from error
    if hashlib.sha256(target.read_bytes()).hexdigest() != file.sha256:
        raise wrong_hash(file.name)


def _ask_backend(source: Path, folder: Path, python: Path, uv: Command) -> list[str]:
    project = source / "pyproject.toml"
    declared = tomli.loads(project.read_text("utf-8")) if project.exists() else {}
    system = _LEGACY | declared.get("build-system", {})
    tools, answer = folder / "tools", folder / "answer.json"
    if system["requires"]:
        arguments = ["install", f"--python={python}", f"--target={tools}", "-r", "{}/wanted.txt"]
        uv(arguments, {"wanted.txt": [*uv.links, *system["requires"]]})
    # -S: the interpreter's own setuptools must not stand in for one that wasn't declared.
    command: list[str | Path] = [python, "-I", "-S", _HOOK, tools, json.dumps(system), answer]
    code, output = run(command, variables(uv.settings), cwd=source)
    if code:
        raise EnvfitError("A build backend failed.", detail=excerpt(output), cause="build-failed")
    return [*system["requires"], *json.loads(answer.read_text("utf-8"))]
