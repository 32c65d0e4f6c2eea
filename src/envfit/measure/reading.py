"""What the wheels of one build hold, declare and require."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from packaging.metadata import parse_email
from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from envfit.binaries.kernels import Package, in_order
from envfit.binaries.source import Progress
from envfit.binaries.summary import summarise
from envfit.binaries.wheel import read_wheel
from envfit.errors import InputError
from envfit.files import MB
from envfit.indexes.inventory import sha256
from envfit.matrices import Matrix
from envfit.matrices.tables.wheels import Declaration
from envfit.model.versions import Target

# A declaration in a library is found with a window of this size, and is shorter than the overlap.
_WINDOW, _OVERLAP = 8 * MB, 4096
# `sm_86`, or a bare capability, `8.6` or `86`. After `arch=`, nvcc names only a step on the way.
_TARGET = re.compile(r"(?<!arch=)\b(sm_|compute_)?([1-9]\d?)\.?(\d[af]?)\b")


class Reading(NamedTuple):
    file: str
    sha256: str
    package: Package
    requirements: tuple[Requirement, ...]
    cuda: Version | None
    declared: tuple[Target, ...]


def read_build(
    paths: Sequence[Path],
    declarations: Sequence[Declaration],
    matrix: Matrix,
    progress: Progress | None = None,
) -> Reading:
    """`paths` are the build's own wheel, then those of its parts."""
    packages = [read_wheel(path, matrix, progress) for path in paths]
    libraries = tuple(library for package in packages for library in package.libraries)
    try:
        requirements = tuple(found for path in paths for found in _requirements(path))
        cuda = re.match(r"\d+\.\d+", _declared("cuda", paths, declarations))
        targets = _TARGET.findall(_declared("targets", paths, declarations))
    except (zipfile.BadZipFile, zlib.error, InvalidRequirement) as error:
        raise InputError(f"Cannot read {paths[0].name}: {error}.") from error
    return Reading(
        paths[0].name,
        sha256(paths[0]),
        summarise(replace(packages[0], libraries=libraries), matrix),
        requirements,
        Version(cuda[0]) if cuda else None,
        in_order(Target.parse(f"{kind or 'sm_'}{major}{minor}") for kind, major, minor in targets),
    )


def _requirements(path: Path) -> list[Requirement]:
    metadata = next(_members(path, "*.dist-info/METADATA"), b"")
    return [Requirement(line) for line in parse_email(metadata)[0].get("requires_dist", [])]


def _declared(fact: str, paths: Iterable[Path], declarations: Iterable[Declaration]) -> str:
    """The text of the first declaration of `fact` that the wheels have."""
    for declaration in declarations:
        for path in paths if declaration.fact == fact else ():
            for window in _members(path, declaration.member):
                match = declaration.pattern.search(window)
                # One that the window cuts short is whole in the next.
                if match and (match.end() < len(window) or len(window) < _WINDOW):
                    return match[1].decode(errors="replace")
    return ""


def _members(path: Path, pattern: str) -> Iterator[bytes]:
    """The members whose names match, in windows that overlap."""
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if fnmatchcase(name, pattern):
                with archive.open(name) as member:
                    window = b""
                    while block := member.read(_WINDOW):
                        window = window[-_OVERLAP:] + block
                        yield window
