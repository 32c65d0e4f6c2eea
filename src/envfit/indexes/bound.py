"""Sources whose build imports a framework. uv cannot build them, as the framework is not yet there.

So what they require is read from their files. uv is told that of an sdist, and still chooses its
release and its index. A repository or a folder is kept from uv, which gets its requirements.
"""

import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from envfit import codec
from envfit.errors import EnvfitError
from envfit.files import write_text
from envfit.indexes import sources
from envfit.indexes.backend import BuildFailed
from envfit.indexes.records import PipPackage, portable
from envfit.indexes.settings import digest
from envfit.indexes.uv import Command
from envfit.matrices import load_matrix
from envfit.matrices.names import known_names
from envfit.model.fields import AnyText
from envfit.model.plan import Plan
from envfit.model.versions import canonical_name, package_of
from envfit.projects.source import Source, read_source, requirements_of

_DIRECT = re.compile(
    r"(?P<editable>-e\s+)?(?:(?P<name>[\w.-]+)(?:\[[^]]*\])?\s*@\s*)?(?P<url>(?:[\w+]+://|\.)\S*)"
)


class _Read(NamedTuple):
    source: Source
    requires: tuple[AnyText, ...]


class Bound:
    """Those of one resolution. `urls` has the address of each file that uv has found."""

    def __init__(self, plan: Plan, uv: Command, urls: Mapping[str, str]) -> None:
        self._uv, self._urls, self._matrix = uv, urls, load_matrix()
        families = (self._matrix.family(build.name) for build in plan.builds)
        self._frameworks = list(families)
        # By name; and the lines that they were asked for by.
        self.direct: dict[str, PipPackage] = {}
        self._replaced: dict[str, Sequence[str]] = {}
        self._read: dict[tuple[str, str], _Read] = {}
        # The sdists that are known to be such, whatever their files show.
        self._named: set[str] = set()
        for one in plan.compiled if self._frameworks else ():
            if one.origin == "build":
                self._name(one.name)
        # A build must never get a framework of its own, which would not be the environment's.
        uv.tool_limits += [f"{name}<0" for name in self._frameworks]

    def _name(self, name: str) -> None:
        self._named.add(name)
        self._uv.metadata.append({"name": name})

    def lines(self, asked: Iterable[str]) -> Iterator[str]:
        for line in asked:
            yield from self._replaced.get(line, [line])

    def read_direct(self, lines: Iterable[str]) -> None:
        for line in lines if self._frameworks else ():
            self._take(line)

    def _take(self, line: str, *, surely: bool = False) -> bool:
        found = _DIRECT.fullmatch(line)
        if not found or line in self._replaced or found["url"].partition("#")[0].endswith(".whl"):
            return False
        package = self._pinned(canonical_name(found["name"] or "unnamed"), found["url"])
        if package is None:
            return False
        source, requires = read = self._reading(package)
        name = package.name if found["name"] else source.name
        # A project's own, whose requirements the plan has fitted already.
        is_own = bool(found["editable"] and found["name"] and sources.folder_of(package.url))
        is_clone = bool(found["editable"] and package.url.startswith("git+"))
        if not (
            surely
            or is_own
            or is_clone
            or name in self._named
            or source.against in self._frameworks
        ):
            return False
        self._read[name, source.version] = read
        self._named.add(name)
        package = replace(package, name=name, version=source.version)
        self.direct[name] = replace(package, editable=bool(found["editable"]))
        self._replaced[line] = [one for one in requires if "extra ==" not in one and not is_own]
        self.read_direct(self._replaced[line])
        return True

    def _pinned(self, name: str, url: str) -> PipPackage | None:
        folder = (
            "#subdirectory=" + url.partition("subdirectory=")[2] if "subdirectory=" in url else ""
        )
        if url.startswith("git+"):
            address, revision = sources.split(url)
            commit = sources.checkout(url, self._uv.settings)[1]
            return PipPackage(name, url=f"git+{address}@{commit}{folder}", revision=revision)
        address = url.partition("#")[0]
        if sources.folder_of(url):
            return PipPackage(name, url=portable(address) + folder)
        if not re.search(r"\.(zip|tar\.gz|tgz|tar\.bz2)$", address):
            return None
        file = sources.download(address, self._uv)
        return PipPackage(name, files=(file,), url=portable(address) + folder)

    def _reading(self, package: PipPackage) -> _Read:
        def read(folder: Path) -> _Read:
            return _Read(read_source(folder, self._matrix), tuple(requirements_of(folder)))

        if package.url.startswith("git+"):
            top = sources.checkout(package.url, self._uv.settings)[0]
            return read(top / sources.subdirectory(package.url))
        if not package.files:
            return read(sources.folder_of(package.url) or Path())
        key = digest(f"{package.files[0].sha256} {sources.subdirectory(package.url)}")
        note = self._uv.settings.cache / "sdists" / f"{key}.json"
        if not note.exists():
            with tempfile.TemporaryDirectory(prefix="envfit-") as name:
                source, requires = read(sources.unpack(package, self._urls, Path(name), self._uv))
            note.parent.mkdir(parents=True, exist_ok=True)
            write_text(note, json.dumps({"source": source._asdict(), "requires": requires}))
        return codec.read(_Read, json.loads(note.read_bytes()))

    def learns_from(self, error: EnvfitError, lines: list[str]) -> bool:
        """Whether a build failed for want of what the environment will have, and is now put off."""
        names = "|".join(self._frameworks)
        lacks = rf"No module named '({names}|numpy|Cython)\b|\b({names})<0"
        if not (isinstance(error, BuildFailed) and names and re.search(lacks, error.detail)):
            return False
        if found := _DIRECT.fullmatch(error.source):
            line = next((line for line in lines if found["url"] in line), error.source)
            lines += [line] if line not in lines else []
            return self._take(line, surely=True)
        is_new = package_of(error.source) not in self._named
        if is_new:
            self._name(package_of(error.source))
        return is_new

    def knows_all(self, found: Iterable[PipPackage]) -> bool:
        """Whether uv was told what each of these requires. If not, it will be the next time."""
        told = len(self._uv.metadata)
        for package in found:
            is_new = (package.name, package.version) not in self._read
            if package.name in self._named and not package.is_sdist:
                # A wheel speaks for itself.
                self._named.remove(package.name)
                self._uv.metadata[:] = [r for r in self._uv.metadata if r["name"] != package.name]
                told = -1
            elif package.is_sdist and is_new and self._frameworks:
                read = self._read[package.name, package.version] = self._reading(package)
                if package.name in self._named:
                    extras = re.findall(r"""extra == ["']([\w.-]+)""", " ".join(read.requires))
                    row = {"name": package.name, "version": package.version}
                    stated = {"requires-dist": read.requires, "provides-extra": sorted({*extras})}
                    self._uv.metadata.append(row | stated)
        return told == len(self._uv.metadata)

    def marked(self, found: Iterable[PipPackage]) -> list[PipPackage]:
        """With the repositories and folders, and with what each such source is built against."""
        return sorted(map(self._marked, (*found, *self.direct.values())), key=lambda p: p.name)

    def _marked(self, package: PipPackage) -> PipPackage:
        read = self._read.get((package.name, package.version))
        if not (read and (package.is_sdist or package.name in self.direct)):
            return package
        against, compiles = read.source.against, read.source.compiles
        if against not in self._frameworks and package.name not in self._named:
            return package
        if known := known_names(self._matrix).compiled.get(package.name):
            compiles = compiles if package.url else "" if known.packed else "nvcc"
        against = against if against in self._frameworks else self._frameworks[0]
        return replace(package, against=against, compiles=compiles)

    def needs_compiler(self, package: PipPackage) -> bool:
        """Of an ordinary sdist."""
        read = self._read.get((package.name, package.version)) if package.is_sdist else None
        return bool(read and read.source.compiles and not self._marked(package).against)

    def tools(self, package: PipPackage) -> tuple[str, ...]:
        return self._read[package.name, package.version].source.tools
