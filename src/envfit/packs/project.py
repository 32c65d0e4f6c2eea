"""The project's own files that go into a pack."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from envfit.files import MB
from envfit.indexes.backend import Progress, Step
from envfit.indexes.sources import files_of
from envfit.locks.config import find_config
from envfit.locks.lock import Lock, LockedStack
from envfit.tracing import Trace
from envfit.workspace import LOCK

# A larger file is data, or an earlier pack.
LARGEST = 20 * MB


def files(
    root: Path, lock: Lock, stacks: Sequence[LockedStack], progress: Progress
) -> Iterator[Path]:
    """The team's two files; and the project's, if it has any that an install reads."""
    found = find_config(root)
    yield from [root / LOCK, *([found.path] if found else [])]
    local = [p for stack in stacks for p in stack.resolution.pip if p.against and not p.files]
    for package in (package for package in local if package.url.startswith("file:")):
        progress(
            Step(
                f"{package.name} is outside this folder, so it is not packed. The other machine "
                f"needs it at {package.url}.",
                warning=True,
            )
        )
    if lock.inputs.project is None and not any(package.url.startswith(".") for package in local):
        return
    # A hidden file may hold a secret.
    every = [path for path in files_of(root) if not path.name.startswith(".")]
    ignored = _ignored(root, every)
    kept = [path for path in every if path not in ignored]
    left = [path for path in kept if not path.is_file() or path.stat().st_size > LARGEST]
    if left:
        names = ", ".join(sorted(path.relative_to(root).as_posix() for path in left)[:8])
        progress(Step(f"These look like data, and are not packed: {names}.", warning=True))
    yield from (path for path in kept if path not in left)


def _ignored(root: Path, paths: Sequence[Path]) -> set[Path]:
    if not shutil.which("git"):
        return set()
    trace = Trace(command := ["git", "-c", "core.fsmonitor=", "check-ignore", "--stdin", "-z"])
    names = b"\0".join(os.fsencode(path.relative_to(root)) for path in paths)
    done = subprocess.run(command, input=names, cwd=root, capture_output=True, check=False)
    trace.ended(done.returncode)
    return {root / os.fsdecode(name) for name in done.stdout.split(b"\0") if name}
