"""Lays a cache of the user's own over one that they can only read. uv and rattler must write."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from envfit.model.versions import canonical_name

# What is never changed once it is there. rattler passes over a package that is itself a link.
_WHOLE = re.compile(r"(conda/[^/]+|pythons)/[^/]+|sources/[^/]+/[0-9a-f]{40}")
# uv's unpacked wheels, which it takes only as real folders.
_ARCHIVES = "uv/archive-v*"
_COPIED = 1_000_000


def lay_over(shared: Path, own: Path) -> None:
    """Links for what is whole, and copies of the notes that point to it. What `own` has stays."""
    for parent, folders, names in os.walk(shared):
        inside = Path(parent).relative_to(shared)
        (own / inside).mkdir(parents=True, exist_ok=True)
        whole = [
            name
            for name in folders
            if _WHOLE.fullmatch((inside / name).as_posix()) or Path(parent, name).is_symlink()
        ]
        folders[:] = [] if inside.match(_ARCHIVES) else [n for n in folders if n not in whole]
        for name in (*whole, *names):
            with suppress(OSError):  # what cannot be read, or has just gone, is fetched instead
                _bring(Path(parent, name), own / inside / name, shared, own)


def lay_wheels(shared: Path, own: Path, names: Collection[str]) -> None:
    """Those of these packages alone, since each of their files takes a link."""
    for record in shared.glob(f"{_ARCHIVES}/*/*.dist-info"):
        target = own / record.parent.relative_to(shared)
        if canonical_name(record.name.partition("-")[0]) in names and not target.exists():
            draft = target.with_name(f".{target.name}.{os.getpid()}")
            with suppress(OSError):
                shutil.copytree(record.parent, draft, copy_function=os.symlink)
                draft.rename(target)


def _bring(source: Path, target: Path, shared: Path, own: Path) -> None:
    if target.exists():
        return
    target.unlink(missing_ok=True)
    if source.is_symlink():
        leads = source.readlink()
        target.symlink_to(
            own / leads.relative_to(shared) if leads.is_relative_to(shared) else leads
        )
    elif source.is_dir() or (source.stat().st_size > _COPIED and source.suffix in (".whl", ".gz")):
        target.symlink_to(source)
    else:
        shutil.copyfile(source, target)
