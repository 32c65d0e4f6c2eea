"""Reads the libraries of an environment, a folder or one file. Nothing of it is run."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from envfit.binaries import containers, linking
from envfit.binaries.identity import known_build
from envfit.binaries.kernels import Package
from envfit.binaries.library import read_binary, read_installed
from envfit.binaries.metadata import described, release
from envfit.binaries.names import is_library
from envfit.binaries.source import Corrupt, Plain, Progress
from envfit.binaries.summary import summarise
from envfit.errors import InputError
from envfit.indexes.records import local_path
from envfit.matrices import Matrix
from envfit.model.versions import canonical_name

_SITES = ("lib*/python*/*-packages", "local/lib/python*/*-packages", "Lib/site-packages")
# The first column of a RECORD, where it names a library.
_RECORDED = re.compile(r'^"?([^,\n]+\.(?:so[.\d]*|dll|pyd|fatbin))"?,', re.MULTILINE | re.I)


class _Unread(NamedTuple):
    package: Package
    files: dict[str, Path]


def is_environment(folder: Path) -> bool:
    return bool(sites(folder)) or (folder / "conda-meta").is_dir()


def read_environment(
    prefix: Path,
    matrix: Matrix,
    *,
    only: Callable[[str], bool] | None = None,
    extensions: bool = False,
    progress: Progress | None = None,
) -> tuple[Package, ...]:
    """The packages that use CUDA, and frameworks' CPU builds: pip's, conda's, or built in place.

    `only` picks by canonical name, and `extensions` adds a framework's extensions to those. A
    damaged library goes into its package's `unreadable`.
    """
    folders = sites(prefix)
    found = [
        *(unread for site in folders for unread in _recorded(site)),
        *_conda(prefix),
        *(unread for site in folders for unread in _unrecorded(site)),
    ]
    claimed, files = list(_claimed(found)), dict[str, dict[str, Path]]()
    for package, own in claimed:
        files.setdefault(package.name, {}).update(own)
    linked = linking.extensions(files, prefix, matrix)
    picked = [
        _Unread(replace(p, is_extension=p.name in linked, unloadable=linked.get(p.name)), own)
        for p, own in claimed
        if not only or only(p.name) or (extensions and p.name in linked)
    ]
    notable = (
        p
        for p in _read(picked, matrix, progress)
        if p.libraries
        or p.unreadable
        or p.unloadable
        or known_build(p, matrix)
        or (extensions and p.is_extension)
    )
    return tuple(sorted(notable, key=lambda package: package.name))


def read_folder(folder: Path, matrix: Matrix, progress: Progress | None = None) -> Package:
    """All the libraries under `folder`, as one package."""
    unread = _Unread(Package(folder.resolve().name), _libraries_under(folder))
    return next(_read(list(_claimed([unread])), matrix, progress))


def read_file(path: Path, matrix: Matrix) -> Package:
    with path.open("rb") as file:
        source = Plain(file, path.stat().st_size)
        if not containers.is_binary(source):
            what = "not a wheel, nor a 64-bit ELF or PE library" if source.size else "empty"
            raise InputError(f"{path} is {what}.")
        try:
            library = read_binary(path.name, source)
        except Corrupt as problem:
            raise InputError(f"Cannot read {path}: {problem}.") from problem
    return summarise(Package(path.name, libraries=(library,) if library else ()), matrix)


def _read(found: list[_Unread], matrix: Matrix, progress: Progress | None) -> Iterator[Package]:
    sizes = {path: path.stat().st_size for _, files in found for path in files.values()}
    done, total = 0, sum(sizes.values())
    for package, files in found:
        libraries, unreadable = [], []
        for name, path in files.items():
            if progress:
                progress("Reading the libraries", done, total)
            done += sizes[path]
            try:
                libraries.append(read_installed(name, path))
            except (Corrupt, OSError) as problem:
                why = problem.strerror if isinstance(problem, OSError) else problem
                unreadable.append(f"Cannot read {name}: {why}.")
        read = tuple(filter(None, libraries))
        facts = replace(package, libraries=read, compiled=bool(files), unreadable=tuple(unreadable))
        yield summarise(facts, matrix)


def _claimed(found: Iterable[_Unread]) -> Iterator[_Unread]:
    """Each file once, under its first name: conda lists pip's files too, and links abound."""
    seen = set()
    for package, files in found:
        own = {}
        for name, path in files.items():
            real = os.path.realpath(path)
            if real not in seen and os.path.isfile(real):  # noqa: PTH113 (it hides every OSError)
                seen.add(real)
                own[name] = path
        yield _Unread(package, own)


def sites(prefix: Path) -> list[Path]:
    if any(prefix.glob("*.dist-info")):  # site-packages itself, or `pip install --target`
        return [prefix]
    return sorted({site.resolve() for pattern in _SITES for site in prefix.glob(pattern)})


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return ""


def _record(path: Path) -> dict[str, object]:
    try:
        value = json.loads(_text(path))
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _recorded(site: Path) -> Iterator[_Unread]:
    for info in sorted(site.glob("*.dist-info")):
        files = {name: site / name for name in _RECORDED.findall(_text(info / "RECORD"))}
        origin = _record(info / "direct_url.json")
        # One that envfit made has its own libraries, whatever lies beside its source.
        if origin.get("dir_info") == {"editable": True} and not files:
            project = local_path(str(origin.get("url")))
            files |= _built_in_place(project) if project else {}
        if files:
            yield _Unread(described(_text(info / "METADATA"), info.stem), files)


def _conda(prefix: Path) -> Iterator[_Unread]:
    for path in sorted(prefix.glob("conda-meta/*.json")):
        record = _record(path)
        listed = record.get("files")
        names = filter(is_library, map(str, listed if isinstance(listed, list) else ()))
        package = Package(
            canonical_name(str(record.get("name", path.stem))), release(str(record.get("version")))
        )
        yield _Unread(package, {name: prefix / name for name in names})


def _unrecorded(site: Path) -> Iterator[_Unread]:
    """What `setup.py install` and `setup.py develop` leave, and what was copied in by hand."""
    for entry in sorted(site.iterdir()):
        if entry.suffix == ".egg-link":
            files = _built_in_place(site / _text(entry).partition("\n")[0].strip())
        elif entry.is_dir():
            files = {f"{entry.name}/{n}": path for n, path in _libraries_under(entry).items()}
        else:
            files = {entry.name: entry} if is_library(entry.name) else {}
        if files:
            name = canonical_name(re.split(r"[-.]", entry.name)[0])
            if entry.suffix == ".egg-link":
                name = canonical_name(entry.stem)
            yield _Unread(described(_text(entry / "EGG-INFO" / "PKG-INFO"), name), files)


def _built_in_place(project: Path) -> dict[str, Path]:
    """The libraries in a checkout's Python packages; the rest of it may be a data set."""
    files = {path.name: path for path in sorted(project.glob("*")) if is_library(path.name)}
    for marker in sorted([*project.glob("*/__init__.py"), *project.glob("src/*/__init__.py")]):
        folder = marker.parent
        files |= {f"{folder.name}/{n}": path for n, path in _libraries_under(folder).items()}
    return files


def _libraries_under(folder: Path) -> dict[str, Path]:
    paths = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__pycache__"))]
        paths += [Path(parent, name) for name in names if is_library(name)]
    return {path.relative_to(folder).as_posix(): path for path in sorted(paths)}
