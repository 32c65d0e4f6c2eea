"""A resolved stack: every file by name and hash, with no trace of the mirror that listed it.

`to_json` leaves out empty fields, so its result is also valid TOML. `from_json` raises
`ValueError`; the caller says where the text was.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from envfit import workspace
from envfit.files import write_text
from envfit.indexes.settings import digest_of
from envfit.model.indexes import FurtherIndex
from envfit.model.machine import Json
from envfit.model.plan import Index
from envfit.model.versions import Releases

T = TypeVar("T")
_NAME = r"\w[\w.-]*"
_VERSION = r"\w[\w.!+]*"
_FILE = r"\w[\w.!+=-]*"
_SHA256 = r"[0-9a-f]{64}"
_STORED = ("indexes", "conda", "pip")


def _check(record: object, **patterns: str) -> None:
    """These values become paths and lines of requirements, and may come from an edited lock."""
    for name, pattern in patterns.items():
        value = getattr(record, name)
        if not re.fullmatch(pattern, str(value)) or isinstance(value, str) == (pattern == r"\d+"):
            raise ValueError(f"{value!r} is not a valid {name}")


@dataclass(frozen=True)
class CondaPackage:
    """A package of conda-forge, at `subdir/filename` under the channel."""

    name: str
    version: str
    build: str
    subdir: str
    filename: str
    sha256: str
    md5: str = ""
    size: int = 0
    build_number: int = 0
    depends: tuple[str, ...] = ()
    noarch: str = ""
    license: str = ""
    python_site_packages_path: str = ""

    def __post_init__(self) -> None:
        _check(self, name=_NAME, version=_VERSION, build=_FILE, subdir=_NAME, filename=_FILE)
        _check(self, sha256=_SHA256, md5="([0-9a-f]{32})?", size=r"\d+", build_number=r"\d+")


@dataclass(frozen=True)
class File:
    name: str
    sha256: str
    # 0 when the index doesn't tell.
    size: int = 0

    def __post_init__(self) -> None:
        _check(self, name=r"[^/\\\n]+", sha256=_SHA256, size=r"\d+")


@dataclass(frozen=True)
class PipPackage:
    """A release on PyPI or on a page of the resolution's indexes, or whatever is at `url`."""

    name: str
    version: str = ""
    # The wheels that suit the platform, or else the sdist. None for a repository or a folder.
    files: tuple[File, ...] = ()
    # An archive, a repository at a commit, or a path, as a requirements file writes them.
    url: str = ""
    editable: bool = False
    # The branch or tag of a repository that was asked for.
    revision: str = ""
    # What an sdist is built with.
    build: tuple["PipPackage", ...] = ()
    # The name of the further index that it comes from.
    index: str = ""

    def __post_init__(self) -> None:
        _check(self, index=f"({_NAME})?")
        _check(self, name=_NAME, version=f"({_VERSION})?", url=r"([\w.](\S| (?!-))*)?")
        if not self.url and not (self.version and self.files):
            raise ValueError(f"{self.name} needs a version and files, or a url")

    @property
    def is_sdist(self) -> bool:
        return bool(self.files) and not self.files[0].name.endswith(".whl")

    @property
    def requirement(self) -> str:
        """The line of a requirements file, without hashes."""
        if not self.url:
            return f"{self.name}=={self.version}"
        if self.editable:
            return f"-e {self.url}"
        return self.url if self.url.startswith(".") else f"{self.name} @ {self.url}"


@dataclass(frozen=True)
class Resolution:
    """Sorted by name, so that equal input gives an equal value."""

    conda: tuple[CondaPackage, ...] = ()
    pip: tuple[PipPackage, ...] = ()
    indexes: tuple[Index, ...] = ()
    # Those that its packages name, with no secret in their addresses.
    further: tuple[FurtherIndex, ...] = ()
    # The caps under which it was sought. They are no part of a lock.
    proven: Releases = field(default=(), compare=False)

    def without(self, *names: str) -> "Resolution":
        """What to prefer when the packages `names` may move."""
        conda = tuple(package for package in self.conda if package.name not in names)
        pip = tuple(package for package in self.pip if package.name not in names)
        return replace(self, conda=conda, pip=pip)

    def downloads(self) -> Iterator[tuple[str, int]]:
        """The hash and size of one file for each package."""
        yield from ((package.sha256, package.size) for package in self.conda)
        yield from ((file.sha256, file.size) for p in self.pip for file in p.files[:1])

    @property
    def digest(self) -> str:
        return digest_of(self.to_json())

    def to_json(self) -> Json:
        further = [
            {"name": index.name, "url": index.url} | ({"flat": True} if index.flat else {})
            for index in self.further
        ]
        stored = {name: _plain(getattr(self, name)) for name in _STORED}
        return stored | ({"further_indexes": further} if further else {})

    @staticmethod
    def from_json(data: Any) -> "Resolution":
        try:
            stored = {key: value for key, value in data.items() if key in _STORED}
            found = _record(Resolution, stored, conda=_conda, pip=_pip, indexes=_index)
            further = tuple(map(_further, data.get("further_indexes", ())))
            if unknown := {p.index for p in found.pip} - {"", *(i.name for i in further)}:
                raise ValueError(f"the index {min(unknown)!r} needs a url")
            return replace(found, further=further)
        except (TypeError, AttributeError, KeyError) as error:
            raise ValueError(f"a package or an index is malformed ({error})") from error


def _plain(value: Any) -> Any:
    if isinstance(value, Index):
        return {name: _plain(item) for name, item in value._asdict().items()}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, CondaPackage | PipPackage | File):
        items = ((one.name, getattr(value, one.name)) for one in fields(value))
        return {name: _plain(item) for name, item in items if item}
    return value


def _record(kind: type[T], data: Json, **lists: Callable[[Any], object]) -> T:
    """Keys that a later envfit has added are passed over."""
    known = {key: value for key, value in data.items() if key in kind.__annotations__}
    return kind(**{k: tuple(map(lists[k], v)) if k in lists else v for k, v in known.items()})


def _conda(data: Json) -> CondaPackage:
    return _record(CondaPackage, data, depends=str)


def _pip(data: Json) -> PipPackage:
    return _record(PipPackage, data, files=lambda file: _record(File, file), build=_pip)


def _index(data: Json) -> Index:
    index = _record(Index, data, pages=str)
    if not re.fullmatch(r"https?://\S+", "".join((index.url, *index.pages))):
        raise ValueError(f"{index.url!r} is not a valid url")
    return index


def _further(data: Json) -> FurtherIndex:
    index = FurtherIndex(data["name"], data["url"], "", flat=data.get("flat") is True)
    _check(index, name=_NAME, address=r"[^-\s][^\n\r]*")
    return index


def remember(path: Path, resolution: Resolution) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, json.dumps(resolution.to_json()))


def recall(path: Path) -> Resolution | None:
    """What `remember` put in the cache, if it is still there."""
    with suppress(FileNotFoundError, ValueError):
        return Resolution.from_json(json.loads(path.read_bytes()))
    return None


def local_path(url: str) -> Path | None:
    if not url.startswith("file:"):
        return None
    from urllib.request import url2pathname

    return Path(url2pathname(urlsplit(url).path))


def portable(url: str, root: Path | None = None) -> str:
    """A path in the workspace stays relative to it, so that a lock works in any checkout."""
    path, here = local_path(url), (root or workspace.root()).resolve()
    if path and path.is_relative_to(here):
        return f"./{path.relative_to(here).as_posix()}".removesuffix("/.")
    return url
