"""A prefix, held by one install at a time and only ever replaced whole.

The new environment is built in a hidden folder beside the prefix, and the two trade places.
"""

import errno
import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from envfit.environments import user_files
from envfit.environments.receipt import Receipt
from envfit.environments.user_files import Passage
from envfit.errors import InputError
from envfit.indexes.backend import Progress, Step
from envfit.paths import unlimited

# Seconds between tries of a rename: about ten in all.
_PAUSES = [0.01 * 2**n for n in range(10)] if os.name == "nt" else []


class Staging:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self._stem = f".{prefix.name}.envfit-"
        self._aside = self.beside("old")

    def beside(self, name: str) -> Path:
        return self.prefix.with_name(self._stem + name)

    def check(self) -> Receipt | None:
        """Refuse a place that isn't envfit's to fill. Gives the receipt of what is there."""
        prefix, elsewhere = self.prefix, "Name a new folder with --prefix."
        if prefix.is_symlink():  # every link that leads anywhere has been followed
            raise InputError(f"{prefix} is a link that leads back to itself.", hint=elsewhere)
        receipt = Receipt.read(prefix)
        if receipt is None and prefix.exists() and (not prefix.is_dir() or any(prefix.iterdir())):
            raise InputError(f"{prefix} exists, and envfit did not create it.", hint=elsewhere)
        if os.pathsep in str(prefix) or not str(prefix).isprintable():
            raise InputError(f"{str(prefix)!r} could not be put on PATH.", hint=elsewhere)
        if os.name != "nt" and set(str(prefix)) & set("'\"\\"):
            # Its path is written into Python's own source files, unescaped.
            raise InputError(
                f"Python cannot be installed in {prefix}: the path has a quote or a backslash.",
                hint=elsewhere,
            )
        if os.path.ismount(prefix):
            raise InputError(f"{prefix} is a mount point.", hint="Name a folder inside it.")
        if Path.cwd().is_relative_to(prefix) or Path(sys.prefix).resolve() == prefix:
            raise InputError(
                f"envfit is running in {prefix}, so it cannot replace that folder.",
                hint="Run it from elsewhere, or name another --prefix.",
            )
        return receipt

    def stage(self) -> Path:
        """A new name each time: a killed install's uv may still be writing to the last one."""
        folder = self.beside(f"new{secrets.token_hex(3)}")
        folder.mkdir()
        return folder

    def swap(self, folder: Path) -> None:
        """Put `folder` at the prefix. `tidy` deals with whatever was there."""
        try:
            if not self.prefix.exists():
                _rename(folder, self.prefix)
                return
            if Receipt.read(self.prefix) is None:  # these files came during the install
                Passage(self.prefix, folder).share(user_files.find(self.prefix))
            elif _exchange(folder, self.prefix):
                return
            _rename(self.prefix, self._aside)
            _rename(folder, self.prefix)
        except PermissionError as error:
            raise InputError(
                f"Cannot replace {self.prefix}: {error.strerror}.",
                hint="Close the programs that use it, and run the same command again.",
            ) from error

    def tidy(self) -> None:
        """Finish whatever this or a killed install left: put back, rescue, then delete."""
        if self._aside.exists() and not self.prefix.exists():
            _rename(self._aside, self.prefix)
        for folder in list(self.prefix.parent.iterdir()):
            if folder == self._aside or folder.name[:-6] == f"{self._stem}new":
                self._rescue(folder)
                # Half deleted, its packages' files would pass for the user's.
                with suppress(PermissionError):  # Windows, while a program of it runs
                    folder = folder.rename(self.beside(f"bin{secrets.token_hex(3)}"))
            if folder.name[:-6] == f"{self._stem}bin":
                shutil.rmtree(unlimited(folder), ignore_errors=True)

    def _rescue(self, folder: Path) -> None:
        """Carry over the user's files that an environment has gained since it was last read."""
        old, new = Receipt.read(folder), Receipt.read(self.prefix)
        was_in_use = folder == self._aside or (old is not None and old.staged_as != folder.name)
        if was_in_use and new:
            passage = Passage(folder, self.prefix, old.site if old else "", new.site)
            passage.move(user_files.find(folder), f".{secrets.token_hex(3)}")


@contextmanager
def hold(prefix: Path, progress: Progress) -> Iterator[Staging]:
    from filelock import FileLock, Timeout

    staging = Staging(prefix)
    staging.check()
    lock = FileLock(staging.beside("lock"))
    try:
        # filelock takes some failures to create its file for a held lock, and would wait for ever.
        prefix.parent.mkdir(parents=True, exist_ok=True)
        staging.beside("lock").touch()
        lock.acquire(blocking=False)
    except Timeout:
        progress(Step(f"Waiting for another install into {prefix}"))
        lock.acquire()
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(
            f"Cannot write in {prefix.parent}: {error.strerror}.",
            hint="envfit needs to write next to --prefix. Choose one in a folder of your own.",
        ) from error
    with ExitStack() as finish:
        finish.callback(lock.release)
        # Deleted while it is held: filelock starts again if it wins a file that has gone.
        finish.callback(_unlink, staging.beside("lock"))
        staging.tidy()
        finish.callback(staging.tidy)
        yield staging


def _rename(source: Path, target: Path) -> None:
    """On Windows, a virus scanner that is reading a new file makes this fail for a while."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            source.rename(target)
            return
        time.sleep(pause)
    source.rename(target)


def _unlink(path: Path) -> None:
    with suppress(OSError):  # Windows deletes no open file
        path.unlink()


def _exchange(one: Path, other: Path) -> bool:
    """Trade two names in one step. False where that can't be done: Windows, NFS, old kernels."""
    if sys.platform == "win32":
        return False
    import ctypes

    libc, here, swap = ctypes.CDLL(None), -100, 2
    names = os.fsencode(one), os.fsencode(other)
    if hasattr(libc, "renameat2"):
        return not libc.renameat2(here, names[0], here, names[1], swap)
    return hasattr(libc, "renamex_np") and not libc.renamex_np(*names, swap)
