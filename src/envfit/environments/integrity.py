"""Holds an environment's files against their records: as it is built, and when it is met again."""

import os
import re
import shutil
import stat
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from envfit.environments.receipt import Receipt
from envfit.indexes.inventory import Entry, Installed, sha256
from envfit.paths import unlimited

NATIVE = re.compile(r"\.(so(\.\d+)*|dylib|dll|pyd|a|lib)$")
# uv changes these where it is asked for a release that conda has installed already.
_BOOKKEEPING = re.compile(r"\.dist-info/(RECORD|INSTALLER|REQUESTED|direct_url\.json)$")
ABSENT = ""
# File systems keep time no finer than this, in nanoseconds.
_TICK = 2 * 10**9


class Condition(NamedTuple):
    """What has become of the files that envfit installed."""

    # Sentences: what is missing, or was overwritten by another package.
    damage: list[str]
    # The files that someone has changed, each with the hashes that it had.
    edited: dict[str, set[str]]


def expected(packages: Iterable[Installed]) -> dict[str, list[Entry]]:
    """Several packages may bring one path, and only one's file is there."""
    entries = defaultdict(list)
    for package in packages:
        for path, entry in package.files.items():
            entries[path].append(entry)
    return entries


def detach(folder: Path, paths: Iterable[str]) -> None:
    """Installers link files to their caches, so an edit would reach every environment.

    Native libraries stay shared: they are most of the bytes, and nobody edits them in place.
    """
    for path in (unlimited(folder / path) for path in paths if not NATIVE.search(path)):
        if (found := _stat(path)) and _is_linked(found):
            own = f"{path}.envfit"
            shutil.copy2(path, own)
            os.replace(own, path)  # noqa: PTH105 - pathlib costs as much as the copy


def deviations(folder: Path, packages: Sequence[Installed]) -> dict[str, str]:
    """The real hash of each file that differs from its record, or whose record gives none."""
    found = {}
    for path, entries in expected(packages).items():
        status = _stat(file := unlimited(folder / path))
        if status is None:
            found[path] = ABSENT
        elif stat.S_ISREG(status.st_mode):
            # Reading gigabytes of libraries would double the time of an install.
            if NATIVE.search(path) and any(entry.size == status.st_size for entry in entries):
                continue
            if (real := sha256(file)) not in (entry.sha256 for entry in entries):
                found[path] = real
    return found


def spoilt(packages: Sequence[Installed], deviating: Mapping[str, str]) -> list[Installed]:
    """Of packages that were just installed, those that did not come out of the cache whole."""
    unrecorded = {path for p in packages for path, entry in p.files.items() if not entry.sha256}
    return [
        package
        for package in _standing(packages)
        if any(
            deviating[path] == ABSENT or path not in unrecorded
            for path in package.files.keys() & deviating.keys()
            if not (package.kind == "conda" and _BOOKKEEPING.search(path))
        )
    ]


def condition(folder: Path, receipt: Receipt, packages: Sequence[Installed]) -> Condition:
    """Reads only the files that were written after the install."""
    ours = _standing([package for package in packages if package.record in receipt.installed])
    others = [package for package in packages if package.record not in receipt.installed]
    claims = {path: (p.name, entry) for p in others for path, entry in p.files.items()}
    since, entries = receipt.built_at(folder) - _TICK, expected(ours)
    damage, edited = dict[str, str](), dict[str, set[str]]()
    for package in ours:
        for path in package.files:
            stated = (entry.sha256 for entry in entries[path])
            known = {receipt.files[path]} if path in receipt.files else set(filter(None, stated))
            status = _stat(file := unlimited(folder / path))
            if status is None:
                if known != {ABSENT}:
                    damage.setdefault(package.name, f"{package.name} lacks {path}")
                continue
            suspect = path in claims or status.st_mtime_ns >= since
            if not (known and suspect and stat.S_ISREG(status.st_mode)):
                continue
            if sha256(file) in known:
                continue
            if path in claims:
                damage[package.name] = f"{claims[path][0]} has overwritten {package.name}"
            elif NATIVE.search(path) or ".dist-info/" in path:
                damage.setdefault(package.name, f"{package.name} has another {path}")
            elif not path.startswith("conda-meta/"):
                edited[path] = known
    return Condition(list(damage.values()), edited)


def _standing(packages: Sequence[Installed]) -> list[Installed]:
    """Without conda's packages that pip's have replaced, whose records are left behind."""
    by_pip = {package.name for package in packages if package.kind == "pip"}
    return [p for p in packages if p.kind == "pip" or p.name.replace("_", "-") not in by_pip]


def _is_linked(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and status.st_nlink > 1


def _stat(path: Path) -> os.stat_result | None:
    try:
        return path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
