"""Gathers a project's dependency files, with their includes, into one `Project`."""

import os
import re
from dataclasses import replace
from pathlib import Path

from envfit.errors import InputError
from envfit.files import MB, read_text
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.model.indexes import FurtherIndex, is_under
from envfit.model.project import IndexLine, LeftOut, Project
from envfit.model.requirement import Place, Requirement
from envfit.projects import find
from envfit.projects.files import conda, pyproject, requirements, setuptools
from envfit.projects.files.declared import COUNT_LIMIT, Declared, Local, broken, shown, with_wheel
from envfit.projects.scan import scan

SIZE_LIMIT = 1 * MB
_LINES_LIMIT = 20_000
_DEPTH_LIMIT = 50
_RIVALS = 20
_ELSEWHERE = re.compile(
    r"(?:^|[-_.])(cpu|tpu|xpu|npu|rocm|amd|mps|mac|macos|osx|apple|m1|win|windows|docs?|colab)[-_.]"
)
_SOURCE = "it is source code, of which only the dependencies are; use 'pip install --no-deps -e'"
_OWN_INDEX = "a framework's own index serves only the build that the plan chose"
# `pip freeze` in a conda environment names the folder where conda built each package.
_CONDA_BUILD = re.compile(r"[/\\][\w.-]+_\d{10,13}[/\\]work\b|[/\\](conda-bld|feedstock_root)[/\\]")
_ALONE = "to use it, give it to --project"


def read_project(path: str | Path, matrix: Matrix) -> Project:
    """A folder with all its dependency files, or one file; and the code beside them."""
    given = Path(path).expanduser()
    if not str(path) or not (given.is_dir() or given.is_file()):
        raise InputError(f"The project {str(path)!r} is neither a folder nor a file.")
    root = given if given.is_dir() else given.parent
    if given.is_file() and root.name.lower() == "requirements":
        root = root.parent
    gatherer = _Gatherer(root, matrix)
    if given.is_dir():
        gatherer.add_folder()
    else:
        gatherer.add(given)
    code = scan(root, matrix)
    return Project(
        str(path),
        tuple(gatherer.files),
        tuple(gatherer.dependencies),
        (*gatherer.left_out, *code.unread),
        code.uses,
        code.imports,
        tuple(gatherer.indexes),
        code.compiles,
    )


class _Gatherer:
    def __init__(self, root: Path, matrix: Matrix) -> None:
        self.root, self.names = root, known_names(matrix)
        self._own_indexes = matrix.index_urls.values()
        self.indexes: list[IndexLine] = []
        self.files: list[str] = []
        self.dependencies: list[Requirement] = []
        self.left_out: list[LeftOut] = []
        self._seen: set[tuple[Path, bool, tuple[str, ...]]] = set()

    def add_folder(self) -> None:
        for path in find.main_files(self.root):
            self.add(path)
        for path in find.further_files(self.root):
            # For another machine or job, or a second description of the whole environment.
            apart = _ELSEWHERE.search(path.name.lower()) or path.suffix.lower() != ".txt"
            if not (apart and self.dependencies):
                self.add(path, whole=True)
            elif self._name(path) not in self.files:
                why = f"it seems to describe another environment; {_ALONE}"
                self.left_out.append(LeftOut(Place(self._name(path)), "", why))
        for path in find.unread_files(self.root):
            self.left_out.append(LeftOut(Place(path.name), "", "envfit does not read its format"))

    def add(self, path: Path, *, whole: bool = False) -> None:
        """Add a file, less what an earlier one contradicts: those lines or, if `whole`, all."""
        declared = self._load(path, ())
        _refuse_contradictions(declared.dependencies)
        earlier = _by_name(self.dependencies)
        clashes = {d: rival for d in declared.dependencies if (rival := _rival(d, earlier))}
        if whole and clashes:
            why = f"it contradicts {next(iter(clashes.values())).place}; {_ALONE}"
            self.left_out.append(LeftOut(Place(self._name(path)), "", why))
            self.files = [name for name in self.files if name != self._name(path)]
            return
        self.dependencies += [d for d in declared.dependencies if d not in clashes]
        self.left_out += declared.left_out
        for one in declared.indexes:
            if is_under(one.further.address, self._own_indexes):
                self.left_out.append(LeftOut(one.place, one.written, _OWN_INDEX))
            else:
                self.indexes.append(one)
        for line, rival in clashes.items():
            self.left_out.append(LeftOut(line.place, line.written, f"it contradicts {rival.place}"))

    def _name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.root)).as_posix()

    def _load(
        self,
        path: Path,
        chain: tuple[Path, ...],
        constraint: bool = False,
        extras: tuple[str, ...] = (),
    ) -> Declared:
        """A file with all that it includes. `chain` holds the files that led here."""
        key = (path.resolve(), constraint, extras)
        if key in self._seen:
            return Declared()
        self._seen.add(key)
        declared = self._parse(path)
        declared.dependencies = [
            d._replace(
                constraint=d.constraint or constraint, group="" if d.group in extras else d.group
            )
            for d in declared.dependencies
        ]
        declared.indexes = [
            i._replace(further=_placed(i.further, path.parent)) for i in declared.indexes
        ]
        chain += (path.resolve(),)
        parts = []
        for include in declared.includes:
            target = find.existing(path.parent / include.path.replace("\\", "/"))
            self._check_include(target, include.place, chain)
            parts.append(self._load(target, chain, constraint or include.constraint))
        parts += [self._local(local, path.parent, chain) for local in declared.locals]
        for part in parts:
            declared.dependencies += part.dependencies
            declared.left_out += part.left_out
            declared.indexes += part.indexes
        if len(declared.dependencies) > COUNT_LIMIT:
            raise InputError(f"{path} is over the limit of {COUNT_LIMIT:,} requirements.")
        return declared

    def _parse(self, path: Path) -> Declared:
        name, text = self._name(path), read_text(path, SIZE_LIMIT)
        if text.count("\n") > _LINES_LIMIT:
            raise InputError(f"{path} is over the limit of {_LINES_LIMIT:,} lines.")
        suffix = path.suffix.lower()
        if suffix in (".yml", ".yaml"):
            declared = conda.read(text, name, self.names)
        elif reader := _READERS.get(suffix):
            declared = reader(text, name)
        elif conda.is_list(text):
            declared = conda.read_list(text, name, self.names)
        else:
            declared = requirements.read(text, name)
        if declared != Declared() and name not in self.files:
            self.files.append(name)
        return declared

    def _check_include(self, target: Path, place: Place, chain: tuple[Path, ...]) -> None:
        name = shown(self._name(target))
        if not target.is_file():
            raise broken(place, f"it includes {name}, which is not a file")
        if target.resolve() in chain:
            cycle = [path.name for path in chain[chain.index(target.resolve()) :]]
            raise broken(place, f"its includes form a cycle: {' -> '.join([*cycle, target.name])}")
        if len(chain) >= _DEPTH_LIMIT:
            raise broken(place, f"includes are nested over the limit of {_DEPTH_LIMIT}")

    def _local(self, local: Local, beside: Path, chain: tuple[Path, ...]) -> Declared:
        path, line, result = beside / local.path.replace("\\", "/"), local.dependency, Declared()
        if line.group:
            result.dependencies.append(line)
        elif os.path.isdir(path):  # noqa: PTH112 - unlike Path's, it takes any text for a name
            # Installed with the rest, it would bring back the pins that were refitted.
            result.leave(line.place, line.written, _SOURCE)
            for file in find.main_files(path):
                if file.name.lower() in find.PACKAGING and len(chain) < _DEPTH_LIMIT:
                    part = self._load(file, chain, extras=line.extras)
                    result.dependencies += part.dependencies
                    result.left_out += part.left_out
                    result.indexes += part.indexes
        elif os.path.isfile(path):  # noqa: PTH113
            result.dependencies.append(
                with_wheel(line, path.name)._replace(url=path.resolve().as_uri())
            )
        elif self.names.is_fitted(line.name) or (
            _CONDA_BUILD.search(local.path) and self.names.from_conda(line.name) == line.name
        ):
            result.dependencies.append(line)
            result.leave(line.place, line.name, "its path is not here, so it is taken by name")
        else:
            why = "its path does not exist, and its name on PyPI may be a stranger's"
            result.leave(line.place, line.written, why)
        return result


_READERS = {".toml": pyproject.read, ".cfg": setuptools.read_cfg, ".py": setuptools.read_py}


def _placed(index: FurtherIndex, beside: Path) -> FurtherIndex:
    if not index.address or "://" in index.address or index.address.startswith("$"):
        return index
    return replace(index, address=(beside / index.address.removeprefix("file:")).resolve().as_uri())


def _by_name(dependencies: list[Requirement]) -> dict[str, list[Requirement]]:
    named: dict[str, list[Requirement]] = {}
    for dependency in dict.fromkeys(dependencies):
        lines = named.setdefault(dependency.name, [])
        # Every pair is compared, and no real project limits one package so often.
        if dependency.versions and not dependency.group and len(lines) < _RIVALS:
            lines.append(dependency)
    return named


def _rival(line: Requirement, named: dict[str, list[Requirement]]) -> Requirement | None:
    """A line that can never hold together with `line`."""
    rivals = (
        other
        for other in ([] if line.group else named.get(line.name, []))
        if other.marker == line.marker and other.versions.is_disjoint(line.versions)
    )
    return next(rivals, None)


def _refuse_contradictions(dependencies: list[Requirement]) -> None:
    named = _by_name(dependencies)
    for line in reversed(dependencies):
        if rival := _rival(line, named):
            problem = f"contradicts {rival.written!r} at {rival.place}"
            problem = "allows no version" if rival == line else problem
            raise broken(line.place, f"{line.written!r} {problem}")
