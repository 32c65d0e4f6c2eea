"""The shipped rows, once validated, kept beside the bytecode. Without it envfit is only slower."""

import os
import pickle
import sys
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

import packaging

T = TypeVar("T")
_HERE = Path(__file__).parent
# Whoever can write there can already change the code. None where Python keeps no bytecode.
FOLDER = Path(__spec__.cached).with_suffix(".rows") if __spec__ and __spec__.cached else None


def cached(name: str, sources: Iterable[Path], read: Callable[[], T]) -> T:
    """What `read` gives. It runs only if `sources`, or the code that reads them, have changed."""
    if FOLDER is None:
        return read()
    path, stamp = FOLDER / name, _code() + _stamp(sources)
    with suppress(OSError):
        if _is_private(FOLDER):
            data = path.read_bytes()
            if data[:4] == _checksum(stamp, data[4:]):
                return cast(T, pickle.loads(data[4:]))
    value = read()
    with suppress(OSError):
        FOLDER.parent.mkdir(parents=True, exist_ok=True)
        FOLDER.mkdir(0o755, exist_ok=True)
        if _is_private(FOLDER):
            data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
            _replace(path, _checksum(stamp, data) + data)
    return value


def _checksum(stamp: str, data: bytes) -> bytes:
    """One check for a stale file and for a damaged one."""
    return zlib.crc32(data, zlib.crc32(stamp.encode())).to_bytes(4, "big")


@cache
def _code() -> str:
    folders = (_HERE, _HERE / "tables", _HERE.parent / "model")
    modules = [path for folder in folders for path in folder.iterdir() if path.suffix == ".py"]
    return packaging.__version__ + _stamp([_HERE.parent / "codec.py", *modules])


def _stamp(paths: Iterable[Path]) -> str:
    """By time and size, as bytecode tells that its source has changed."""
    found = []
    for path in paths:
        with suppress(OSError):  # a table's files are optional
            status = path.stat()
            found.append((str(path), status.st_mtime_ns, status.st_size))
    return ascii(sorted(found))


def _is_private(folder: Path) -> bool:
    """Loading a pickle runs code, so only this user or envfit's owner may have written it."""
    if sys.platform == "win32":  # it inherits the permissions of the bytecode's folder
        return True
    status = folder.lstat()
    return not status.st_mode & 0o022 and status.st_uid in (os.geteuid(), _HERE.stat().st_uid)


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f"{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o644)) as stream:
            stream.write(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
