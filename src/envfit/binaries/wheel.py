"""Reads the libraries of a wheel as they inflate. Nothing is unpacked, and nothing is run."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from envfit.binaries.kernels import Package
from envfit.binaries.library import read_binary
from envfit.binaries.members import open_member
from envfit.binaries.metadata import described
from envfit.binaries.names import is_library
from envfit.binaries.source import Corrupt, Progress
from envfit.binaries.summary import summarise
from envfit.errors import InputError
from envfit.files import MB
from envfit.matrices import Matrix

MEMBER_LIMIT = 8000 * MB
DIRECTORY_LIMIT = 16 * MB
# Real libraries inflate to 2 to 10 times their size.
RATIO_LIMIT = 100
_HARMLESS = 100 * MB
_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")


class _Archive(io.BufferedReader):
    """`zipfile` reads the list of members in one piece, however long the archive says it is."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > DIRECTORY_LIMIT:
            raise Corrupt(f"its list of files is over the limit of {DIRECTORY_LIMIT // MB} MB")
        return super().read(size)


def read_wheel(path: Path, matrix: Matrix, progress: Progress | None = None) -> Package:
    size = path.stat().st_size
    with _Archive(io.FileIO(path)) as file:
        with _refusing(path.name):
            members = {member.filename: member for member in _members(file)}.values()
        metadata = [member for member in members if _METADATA.fullmatch(member.filename)][:1]
        binaries = [member for member in members if is_library(member.filename)]
        _check_sizes(members, size, path.name)
        done, total = 0, sum(member.file_size for member in metadata + binaries)

        def advance(count: int) -> None:
            nonlocal done
            done += count
            if progress:
                progress(f"Reading {path.name}", done, total)

        text, libraries = b"", []
        for member in metadata + binaries:
            name = member.filename
            with (
                _refusing(f"{name} in {path.name}"),
                open_member(file, size, member, advance) as source,
            ):
                if member in metadata:
                    text = source.read(0, MB)
                elif library := read_binary(name, source):
                    libraries.append(library)
    package = described(text.decode(errors="replace"), path.name)
    return summarise(replace(package, libraries=tuple(libraries), compiled=bool(binaries)), matrix)


def _members(file: _Archive) -> list[zipfile.ZipInfo]:
    try:
        return zipfile.ZipFile(file).infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, OSError) as error:
        raise Corrupt("it is cut short or damaged, or is no zip archive") from error


def _check_sizes(members: Iterable[zipfile.ZipInfo], archive_size: int, archive: str) -> None:
    total = 0
    for member in members:
        total += member.file_size
        if member.file_size > MEMBER_LIMIT:
            limit = f"{MEMBER_LIMIT // MB:,} MB"
        elif total > max(_HARMLESS, RATIO_LIMIT * archive_size):
            limit = f"{RATIO_LIMIT} times the wheel's size"
        else:
            continue
        raise InputError(
            f"Cannot read {archive}: with {member.filename} it unpacks to {total // MB:,} MB, "
            f"over the limit of {limit}."
        )


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except Corrupt as problem:
        hint = "If a download was interrupted, fetch the file again."
        raise InputError(f"Cannot read {name}: {problem}.", hint=hint) from problem
