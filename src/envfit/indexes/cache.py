"""envfit's cache: what it holds, what can go, and how one that is read-only is used."""

from __future__ import annotations

import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from uv import find_uv_bin

from envfit.errors import InputError
from envfit.indexes.backend import run
from envfit.indexes.records import Resolution, recall
from envfit.indexes.settings import Settings
from envfit.indexes.uv import cache_folder, variables
from envfit.model.machine import Json
from envfit.paths import unlimited

# Nothing else in the folder is envfit's.
_PARTS = {
    "conda": "conda-forge's packages",
    "uv": "wheels",
    "wheels": "wheels that were built here",
    "sources sdists": "sources",
    "pythons": "Pythons, for resolving",
    "downloads": "wheels that were inspected",
    "repodata solved installed on-pypi as-published": "listings and notes",
}
_DAY = 86_400


@dataclass(frozen=True)
class Cache:
    folder: Path
    # In bytes, by what they are.
    sizes: dict[str, int]
    # uv's, if that is the user's own, which envfit uses and never prunes.
    shared_with_uv: Path | None = None
    # The read-only cache that this one lies over.
    under: Path | None = None
    freed: int | None = None

    def to_json(self) -> Json:
        return {
            "schema": 1,
            "path": str(self.folder),
            "size": sum(self.sizes.values()),
            "parts": self.sizes,
            "uv_cache": self.shared_with_uv and str(self.shared_with_uv),
            "read_only": self.under and str(self.under),
            "freed": self.freed,
        }


def survey(settings: Settings, freed: int | None = None) -> Cache:
    folder, uv = settings.cache, cache_folder(settings)
    sizes = {what: _size(folder / name for name in names.split()) for names, what in _PARTS.items()}
    theirs = None if uv == folder / "uv" else uv
    return Cache(folder, sizes, theirs, settings.read_only, freed)


def _size(folders: Iterable[Path]) -> int:
    walked = (step for folder in folders for step in os.walk(unlimited(folder)))
    files = (Path(parent, name) for parent, _, names in walked for name in names)
    return sum({info.st_ino: info.st_size for info in map(Path.lstat, files)}.values())


def prune(settings: Settings, days: int) -> Cache:
    """Drop what no install has used in so many days. Environments have copies of their own."""
    folder, before = settings.cache, sum(survey(settings).sizes.values())
    if not (folder / "installed").is_dir() and not (folder / "repodata").is_dir():
        return survey(settings, 0)  # a folder that envfit never used has nothing of envfit's
    limit = time.time() - days * _DAY
    records = {path: recall(path) or Resolution() for path in folder.glob("installed/*")}
    used = [found for path, found in records.items() if path.stat().st_mtime > limit]
    conda = {f"{p.name}-{p.version}-{p.build}" for one in used for p in one.conda}
    pip = {one.name for found in used for p in found.pip for one in (p, *p.build)}
    (folder / "conda").mkdir(exist_ok=True)
    # rattler holds this while it installs.
    with FileLock(folder / "conda" / ".cache.lock"):
        for path in _entries(folder):
            is_used = path.parent.name == "conda" and path.name.removesuffix(".lock") in conda
            if not is_used and _touched(path) <= limit:
                _delete(path)
    if cache_folder(settings) == folder / "uv" and (folder / "uv").is_dir():
        old = sorted({p.name for found in records.values() for p in found.pip} - pip)
        for words in [["clean", *old]] * bool(old) + [["prune"]] if days else [["clean"]]:
            code, output = run([find_uv_bin(), "cache", *words], variables(settings))
            if code:
                raise InputError(f"uv cannot prune {folder / 'uv'}.", detail=output.strip())
    return survey(settings, max(0, before - sum(survey(settings).sizes.values())))


def _entries(folder: Path) -> Iterator[Path]:
    for name in " ".join(_PARTS).split():
        if name != "uv" and (folder / name).is_dir():
            own = (folder / name).iterdir()
            yield from (path for path in own if not re.match(r"\.|CACHEDIR", path.name))


def _touched(path: Path) -> float:
    inside = path.iterdir() if path.is_dir() and not path.is_symlink() else ()
    return max(one.lstat().st_mtime for one in (path, *inside))


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(unlimited(path))
    else:
        path.unlink()
