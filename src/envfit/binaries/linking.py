"""Whether a framework's extensions can be loaded beside it, on Linux. Nothing is run.

That one loads proves little: symbols say nothing of how a structure is laid out.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from envfit.binaries import names
from envfit.binaries.kernels import Unloadable
from envfit.binaries.symbols import Elf
from envfit.matrices import Matrix

# The driver's, which a login node lacks; and what the interpreter itself provides.
_DRIVER = re.compile(r"lib(cuda|nvidia-ml)\.so")
_PROVIDED = re.compile(rb"_?Py|cu[A-Z]|nvml")
_SYSTEM = ("lib/*-linux-gnu", "usr/lib/*-linux-gnu", "lib64", "usr/lib64", "usr/lib")

Files = Mapping[str, Path]


def extensions(
    packages: Mapping[str, Files], prefix: Path, matrix: Matrix
) -> dict[str, Unloadable | None]:
    """The packages that link to a framework, each with what keeps it from loading."""
    frameworks = {name: files for name, files in packages.items() if matrix.find_framework(name)}
    owners = {
        path.name: name
        for name, files in frameworks.items()
        for path in files.values()
        if re.search(name.partition("-")[0] + "|c10", path.name)
    }
    loader = _Loader(packages, frameworks, prefix)
    found = {}
    for name, files in packages.items() if owners else ():
        if name not in frameworks and not name.startswith("nvidia-"):
            libraries = filter(None, map(loader.open, files.values()))
            linked = [one for one in libraries if not owners.keys().isdisjoint(one.needed)]
            if linked:
                # The smaller ones are often optional.
                main = max(linked, key=lambda one: one.path.stat().st_size)
                with suppress(*Elf.DAMAGE):
                    found[name] = loader.obstacle(main, files.values(), owners)
    return found


class _Loader:
    def __init__(self, packages: Mapping[str, Files], first: Iterable[str], prefix: Path) -> None:
        self._opened: dict[Path, Elf | None] = {}
        # Importing the framework has loaded these, so the loader takes them by name.
        loaded = (f for n, f in packages.items() if n in first or n.startswith("nvidia-"))
        self._loaded = {path.name: path for files in loaded for path in files.values()}
        given = map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
        system = (folder for pattern in _SYSTEM for folder in Path("/").glob(pattern))
        self._folders = [prefix / "lib", *given, *system, *_configured(Path("/etc/ld.so.conf.d"))]

    def open(self, path: Path) -> Elf | None:
        if path not in self._opened:
            self._opened[path] = None
            with suppress(*Elf.DAMAGE):
                found = Elf(path)
                self._opened[path] = found if found.needed or found.exported else None
        return self._opened[path]

    def _find(self, name: str, user: Elf, own: Mapping[str, Path]) -> Elf | None:
        known = [self._loaded.get(name), own.get(name)]
        paths = [*filter(None, known), *(f / name for f in (*user.search_path, *self._folders))]
        return next(filter(None, map(self.open, paths)), None)

    def obstacle(
        self, library: Elf, siblings: Iterable[Path], owners: Mapping[str, str]
    ) -> Unloadable | None:
        own, file = {path.name: path for path in siblings}, library.path.name
        found = {name: self._find(name, library, own) for name in library.needed}
        missing = [name for name in found if not found[name] and not _DRIVER.match(name)]
        if missing:
            # Any other may be optional, or be found in a way that the package arranges itself.
            vital = [
                name for name in missing if names.is_nvidias(name) or re.search("torch|c10", name)
            ]
            return Unloadable(file, "library", vital[0]) if vital else None
        for name, version in library.versions_needed:
            provider = found.get(name)
            if provider and provider.versions_defined and version not in provider.versions_defined:
                return Unloadable(file, "version", version, name)
        lacking = {symbol for symbol in library.imported if not _PROVIDED.match(symbol)}
        for provider in self._closure(library, own):
            lacking -= provider.exported
            if not lacking:
                return None
        framework = next(owners[name] for name in library.needed if name in owners)
        return Unloadable(file, "symbol", min(lacking, key=len).decode(errors="replace"), framework)

    def _closure(self, library: Elf, own: Mapping[str, Path]) -> Iterator[Elf]:
        """All that it needs, nearest first; then the rest of its package."""
        queue, seen = [library], set[str]()
        for one in queue:
            yield one
            fresh = [name for name in one.needed if name not in seen]
            seen.update(fresh)
            queue += filter(None, (self._find(name, one, own) for name in fresh))
        yield from filter(None, map(self.open, own.values()))


def _configured(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.glob("*.conf")):
        with suppress(OSError):
            yield from map(Path, re.findall(r"(?m)^\s*(/\S+)", path.read_text("utf-8", "replace")))
