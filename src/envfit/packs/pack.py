"""Writes a pack: a shell script, and a tar archive after it."""

from __future__ import annotations

import hashlib
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from packaging.version import Version

from envfit.errors import InputError
from envfit.files import MARK
from envfit.formats.render import render
from envfit.hardware.probes.system import native_platform
from envfit.indexes.backend import Progress, Step, noting
from envfit.indexes.packages import GLIBC, open_packages
from envfit.indexes.settings import Settings
from envfit.locks.lock import Lock, LockedStack
from envfit.matrices import Matrix
from envfit.model.machine import Json
from envfit.model.platforms import SYSTEMS
from envfit.packs import project, tool
from envfit.packs.contents import Contents, Member

# The script is padded to this many bytes, so that it can say where the archive starts.
_SCRIPT = 8192


@dataclass(frozen=True)
class Pack:
    path: Path
    stacks: tuple[str, ...]
    size: int
    # How many of the project's own files it holds, with the team's two.
    project_files: int
    warnings: tuple[str, ...] = ()

    def to_json(self) -> Json:
        lists = {"stacks": list(self.stacks), "warnings": list(self.warnings)}
        return {"schema": 1, **vars(self), "path": str(self.path), **lists}


def write_pack(
    path: Path,
    root: Path,
    lock: Lock,
    stacks: Sequence[LockedStack],
    settings: Settings,
    progress: Progress,
    matrix: Matrix,
    *,
    force: bool,
) -> Pack:
    _check(path, stacks, force)
    warnings: list[str] = []
    progress = noting(progress, warnings)
    own = [
        one
        for one in dict.fromkeys(project.files(root, lock, stacks, progress))
        if one.resolve() != path.resolve()
    ]
    with (
        tempfile.TemporaryDirectory(prefix=".envfit-", dir=path.parent) as work,
        open_packages(settings, progress) as packages,
    ):
        rest = (packages, settings, Path(work).resolve(), progress, matrix)
        contents = [Contents(stack.plan, stack.resolution, *rest) for stack in stacks]
        for one in contents:
            one.refuse_compiling()

        def members() -> Iterator[Member]:
            yield from (
                (f"project/{one.relative_to(root).as_posix()}", one.resolve()) for one in own
            )
            for stack, one in zip(stacks, contents, strict=True):
                progress(Step(f"Packing {stack.name}"))
                yield from ((f"tool/pack/{name}", file) for name, file in one.members())
            progress(Step("Packing envfit"))
            for document in matrix.overlay:
                yield f"tool/pack/overlay/{Path(document.path).name}", Path(document.path)
            yield from (
                (f"tool/{n}", f) for n, f in tool.members(contents[0], _glibc(lock, stacks))
            )

        draft = Path(work, "pack")
        with draft.open("w+b") as stream:
            digest = _archive(stream, members())
            system = SYSTEMS[stacks[0].plan.platform]
            script = render(
                "pack/pack.sh.j2", stacks=stacks, system=system, digest=digest, start=_SCRIPT
            )
            stream.seek(0)
            stream.write(script.encode().ljust(_SCRIPT, b"\n"))
        draft.chmod(0o755)
        draft.replace(path)
    return Pack(path, tuple(s.name for s in stacks), path.stat().st_size, len(own), tuple(warnings))


def _check(path: Path, stacks: Sequence[LockedStack], force: bool) -> None:
    platforms = {stack.plan.platform for stack in stacks}
    if len(platforms) > 1:
        raise InputError(
            "A pack is for one platform.", hint="Make a pack for each platform, with --machine."
        )
    if platforms == {"win-64"}:
        raise InputError("Packs do not work on native Windows, because they need a POSIX shell.")
    if platforms == {"osx-arm64"} and native_platform() != "osx-arm64":
        raise InputError(
            "A pack for a Mac must be made on a Mac, because its Python has to be signed."
        )
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
    if path.exists() and not force:
        with path.open("rb") as stream:
            if f"{MARK}: a pack".encode() not in stream.read(200):
                hint = "Move it away, or add --force to replace it."
                raise InputError(f"{path} exists, and is not a pack.", hint=hint)


def _glibc(lock: Lock, stacks: Sequence[LockedStack]) -> Version:
    names = {name for stack in stacks for name in stack.plan.machines}
    listed = (Version(m.glibc) for m in lock.inputs.machines if m.glibc and names & {*m.names})
    return min([GLIBC, *listed])


def _archive(stream: BinaryIO, members: Iterable[Member]) -> str:
    """Gives its SHA-256."""
    seen = set()

    def wanted(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if entry.name in seen or tool.UNNEEDED.search(entry.name):
            return None
        seen.add(entry.name)
        entry.uid = entry.gid = 0
        entry.uname = entry.gname = ""
        # A zip file, or Windows, has lost which files are programs.
        entry.mode |= (
            0o755 if entry.name.startswith("tool/env/") and "/bin/" in entry.name else 0o600
        )
        return entry

    stream.seek(_SCRIPT)
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, file in members:
            if file.exists():
                archive.add(file.resolve(), name, filter=wanted)
    stream.seek(_SCRIPT)
    digest = hashlib.sha256()
    while chunk := stream.read(1 << 20):
        digest.update(chunk)
    return digest.hexdigest()
