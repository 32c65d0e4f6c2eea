"""A resolved stack: every file by name and hash, with no trace of the mirror that listed it.

`to_json` leaves out empty fields, so its result is also valid TOML. Its values become
paths and lines of requirements, so what an index or a file says comes in through the codec.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from urllib.parse import urlsplit

from envfit import codec, workspace
from envfit.files import write_text
from envfit.indexes.settings import digest_of
from envfit.model.fields import AnyText, like
from envfit.model.indexes import FurtherIndex
from envfit.model.machine import Json
from envfit.model.plan import Index
from envfit.model.versions import Releases

_Name = Annotated[str, like(r"\w[\w.-]*", "a package's or an index's name")]
_Version = Annotated[str, like(r"\w[\w.!+]*", "a version")]
_FileName = Annotated[str, like(r"\w[\w.!+=-]*", "a file's name")]
_Sha256 = Annotated[str, like(r"[0-9a-f]{64}", "a SHA-256")]


def _not_negative(number: int) -> int:
    if number < 0:
        raise ValueError(f"{number} is negative")
    return number


_Count = Annotated[int, _not_negative]


@dataclass(frozen=True)
class CondaPackage:
    """A package of conda-forge, at `subdir/filename` under the channel."""

    name: _Name
    version: _Version
    build: _FileName
    subdir: _Name
    filename: _FileName
    sha256: _Sha256
    md5: Annotated[str, like("[0-9a-f]{32}", "an MD5")] = ""
    size: _Count = 0
    build_number: _Count = 0
    depends: tuple[str, ...] = ()
    noarch: str = ""
    license: AnyText = ""
    python_site_packages_path: str = ""


@dataclass(frozen=True)
class File:
    name: Annotated[str, like(r"[^/\\]+", "a file's name")]
    sha256: _Sha256
    # 0 when the index doesn't tell.
    size: _Count = 0


@dataclass(frozen=True)
class PipPackage:
    """A release on PyPI or on a page of the resolution's indexes, or whatever is at `url`."""

    name: _Name
    version: _Version = ""
    # The wheels that suit the platform, or else the sdist. None for a repository or a folder.
    files: tuple[File, ...] = ()
    # An archive, a repository at a commit, or a path, as a requirements file writes them.
    url: Annotated[str, like(r"[\w.](\S| (?!-))*", "an address or a path")] = ""
    editable: bool = False
    # The branch or tag of a repository that was asked for.
    revision: str = ""
    # What an sdist is built with.
    build: "tuple[PipPackage, ...]" = ()
    # The name of the further index that it comes from.
    index: _Name = ""
    # Of a source whose build imports a framework: that one, and what it takes to compile it.
    against: _Name = ""
    compiles: Literal["", "compiler", "nvcc"] = ""

    def __post_init__(self) -> None:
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
        stored = {
            "indexes": [index._asdict() | {"pages": list(index.pages)} for index in self.indexes],
            "conda": codec.plain(self.conda),
            "pip": codec.plain(self.pip),
        }
        return stored | ({"further_indexes": further} if further else {})

    @staticmethod
    def from_json(data: object) -> "Resolution":
        """Raises `ValueError`; the caller says where the text was."""
        return Resolution.from_stored(codec.read(_STORED_TABLE, data))

    @staticmethod
    def from_stored(row: Json) -> "Resolution":
        """From a table that was read with the keys of `STORED`."""
        conda, pip, indexes, further = (row.get(key, ()) for key in STORED)
        if unknown := {p.index for p in pip} - {"", *(index.name for index in further)}:
            raise ValueError(f"the index {min(unknown)!r} needs a url")
        return Resolution(conda, pip, indexes, further)


def _on_the_web(index: Index) -> Index:
    if not re.fullmatch(r"https?://\S+", "".join((index.url, *index.pages))):
        raise ValueError(f"{index.url!r} is not a valid url")
    return index


class _FurtherRow(NamedTuple):
    name: _Name
    url: Annotated[str, like(r"[^-\s].*", "an address")]
    flat: bool = False


def _further(row: _FurtherRow) -> FurtherIndex:
    return FurtherIndex(row.name, row.url, "", flat=row.flat)


STORED = {
    "conda": tuple[CondaPackage, ...],
    "pip": tuple[PipPackage, ...],
    "indexes": tuple[Annotated[Index, _on_the_web], ...],
    "further_indexes": tuple[Annotated[FurtherIndex, _further], ...],
}
_STORED_TABLE = codec.table(STORED)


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

    _, host, path, *_ = urlsplit(url)
    # A folder on a network drive has its server's name.
    is_share = os.name == "nt" and host not in ("", "localhost") and not host.endswith(":")
    return Path(url2pathname(f"//{host}{path}" if is_share else path))


def portable(url: str, root: Path | None = None) -> str:
    """A path in the workspace stays relative to it, so that a lock works in any checkout."""
    path, here = local_path(url), (root or workspace.root()).resolve()
    if path and path.is_relative_to(here):
        return f"./{path.relative_to(here).as_posix()}".removesuffix("/.")
    return url
