"""From what was typed to a target."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from envfit.checker.targets import docker, lists, locks, uv
from envfit.checker.targets.pinned import Reading, Target
from envfit.errors import InputError
from envfit.files import read_text
from envfit.model.versions import allows, specifier
from envfit.projects.files import locks as lock_files
from envfit.workspace import CONFIG, LOCK

# What a folder means, in order.
_IN_A_FOLDER = (
    re.escape(LOCK),
    r"uv\.lock",
    r"poetry\.lock",
    r"pixi\.lock",
    r"conda-lock\.ya?ml",
    r"pylock\.toml",
    r"pipfile\.lock",
    r"requirements\.txt",
    r"environment\.ya?ml",
    r"dockerfile|containerfile",
)
_LOCKS = 7
_DOCKERFILE = re.compile(r"(?i)(.*\.)?(docker|container)file([._-].*)?")
_KINDS = "Name a lock, a requirements file, a Dockerfile, an image, an environment or a folder."


def is_environment(path: Path) -> bool:
    return (path / "conda-meta").is_dir() or (path / "pyvenv.cfg").is_file()


def locate(typed: str | Path) -> tuple[Path, list[Path]]:
    """The file or the environment that is meant, and the other locks beside it."""
    path = Path(typed).expanduser()
    is_manifest = path.name.lower() in (CONFIG, "pyproject.toml", "pixi.toml") and path.is_file()
    if not is_manifest and (not path.is_dir() or is_environment(path)):
        return path, []
    files = sorted(one for one in (path.parent if is_manifest else path).iterdir() if one.is_file())
    found = [[f for f in files if re.fullmatch(one, f.name.lower())] for one in _IN_A_FOLDER]
    locked = [file for kind in found[:_LOCKS] for file in kind]
    if is_manifest:
        own = {CONFIG: LOCK, "pixi.toml": "pixi.lock"}.get(path.name.lower())
        locked = [file for file in locked if own in (None, file.name.lower())]
        if own and not locked:
            raise InputError(
                f"There is no {own} next to {path}.",
                hint="Create the lock with your tool, then check the lock.",
            )
        return (locked[0], locked[1:]) if locked else (path, [])
    if first := next((kind[0] for kind in found if kind), None):
        return first, locked[1:]
    from envfit.binaries.installed import sites

    if sites(path):
        return path, []
    raise InputError(f"{path} has no lock file and no list of requirements.", hint=_KINDS)


def read(path: Path, typed: str, reading: Reading) -> Target:
    if path.is_dir():
        from envfit.checker.targets import installed

        return installed.read(path, reading)
    if not path.exists():
        if docker.image_row(typed, reading.matrix) or re.fullmatch(r"[\w./-]{2,}:[\w.-]+", typed):
            return docker.read_image(typed, reading)
        raise InputError(f"{typed} is neither a file nor an image that envfit knows.", hint=_KINDS)
    if _DOCKERFILE.fullmatch(path.name):
        text = read_text(path, lists.SIZE_LIMIT)
        return replace(docker.read(text, path, reading, _read_lock), contained=True)
    reading = _with_python_file(path.with_name(".python-version"), reading)
    return _read_lock(path, reading) if lock_files.is_lock(path.name) else lists.read(path, reading)


def _read_lock(path: Path, reading: Reading) -> Target:
    text = read_text(path, lock_files.SIZE_LIMIT)
    reader = uv.read if lock_files.kind_of(path.name) == "uv" else locks.read
    return reader(text, path, reading)


def _with_python_file(path: Path, reading: Reading) -> Reading:
    found = re.search(r"(?m)^[^#\n]*?(3\.\d+)", read_text(path)) if path.is_file() else None
    own = reading.within(partial(allows, specifier(f"=={found[1]}.*"))) if found else reading
    return own if own.pythons else reading
