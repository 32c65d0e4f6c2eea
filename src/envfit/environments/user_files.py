"""The files in an environment that no package owns, and how they reach the one that replaces it."""

import filecmp
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from envfit.environments.activation import STARTUP_FILES
from envfit.environments.receipt import NAME, Receipt
from envfit.indexes import inventory
from envfit.indexes.inventory import Installed, is_bytecode
from envfit.paths import unlimited

# What envfit and the installers keep at fixed places.
_BOOKKEEPING = (NAME, ".gitignore", ".lock", "CACHEDIR.TAG", "conda-meta/history")


def unowned(folder: Path, owned: Iterable[str]) -> Iterator[str]:
    """Files, links and empty folders, by their paths in `folder`."""
    known = {*owned, *_BOOKKEEPING}

    def walk(relative: str) -> Iterator[str]:
        with os.scandir(unlimited(folder / relative)) as found:
            entries = sorted(found, key=lambda entry: entry.name)
        # What an uninstall leaves empty would pass for a package.
        if relative and not entries and not re.search("site-packages/|__pycache__/", relative):
            yield relative[:-1]
        for entry in entries:
            path = relative + entry.name
            if entry.is_dir(follow_symlinks=False):
                yield from walk(f"{path}/")
            elif not (path in known or is_bytecode(path) or entry.name in STARTUP_FILES):
                yield path

    return walk("")


def find(folder: Path, packages: Iterable[Installed] | None = None) -> list[str]:
    """In a folder that envfit did not fill, everything."""
    receipt = Receipt.read(folder)
    if receipt is None:
        return [*unowned(folder, ()), *(n for n in _BOOKKEEPING if os.path.lexists(folder / n))]
    packages = inventory.read(folder, receipt.site) if packages is None else packages
    owned = {*receipt.unrecorded, *(path for package in packages for path in package.files)}
    return [path for path in unowned(folder, owned) if path not in owned]


class Passage:
    """From one environment to another, whose `site-packages` may be for another Python."""

    def __init__(self, old: Path, new: Path, old_site: str = "", new_site: str = "") -> None:
        self.old, self.new = unlimited(old), unlimited(new)
        self._sites = Path(old_site or new_site).as_posix(), Path(new_site or old_site).as_posix()

    def path(self, path: str) -> str:
        before, after = self._sites
        return after + path.removeprefix(before) if path.startswith(f"{before}/") else path

    def target(self, path: str) -> Path:
        return self.new / self.path(path)

    def is_blocked(self, path: str) -> bool:
        """Whether the new environment has something else there."""
        source, target = self.old / path, self.target(path)
        if not os.path.lexists(target):
            return not next(filter(os.path.lexists, target.parents)).is_dir()
        if source.is_symlink() or target.is_symlink():
            both = source.is_symlink() and target.is_symlink()
            return not (both and source.readlink() == target.readlink())
        if source.is_dir() or target.is_dir():
            return source.is_dir() != target.is_dir()
        return not (source.samefile(target) or filecmp.cmp(source, target, shallow=False))

    def share(self, paths: Iterable[str]) -> None:
        """Link them into the new one, so that they are in the prefix at every moment."""
        for path in paths:
            source, target = self.old / path, self.target(path)
            # Where there are no hard links, `move` brings them a moment later.
            with suppress(OSError):
                target.parent.mkdir(parents=True, exist_ok=True)
                if source.is_symlink():
                    target.symlink_to(source.readlink())
                elif source.is_dir():
                    target.mkdir()
                else:
                    os.link(source, target)

    def copy(self, path: str, suffix: str = "") -> Path:
        target = self.target(path + suffix)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        return Path(shutil.copy2(self.old / path, target, follow_symlinks=False))

    def move(self, paths: Iterable[str], suffix: str) -> None:
        """Those that are not there yet. One whose place is taken gets `suffix`."""
        for path in paths:
            target = self.target(path)
            if self.is_blocked(path):
                taken = next(filter(os.path.lexists, (target, *target.parents)))
                target = taken.with_name(taken.name + suffix) / target.relative_to(taken)
            if not os.path.lexists(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                (self.old / path).rename(target)
