"""Gathers a project's dependency files, with their includes and the folders that they name."""

import os
import re
from dataclasses import replace
from pathlib import Path

from envfit.errors import InputError
from envfit.files import MB, read_text
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.model.indexes import FurtherIndex, is_under
from envfit.model.project import IndexLine, LeftOut
from envfit.model.requirement import Place, Requirement
from envfit.model.versions import canonical_name
from envfit.paths import relative
from envfit.projects import find, own
from envfit.projects.files import conda, locks, pyproject, requirements, setuptools, tables
from envfit.projects.files.declared import COUNT_LIMIT, Declared, Local, broken, shown, with_wheel

SIZE_LIMIT = 1 * MB
_LINES_LIMIT = 20_000
_DEPTH_LIMIT = 50
_RIVALS = 20
_ELSEWHERE = re.compile(
    r"(?:^|[-_.])(cpu|tpu|xpu|npu|rocm|amd|mps|mac|macos|osx|apple|m1|win|windows|docs?|colab)[-_.]"
)
# What a further file is called if it is not needed in order to run the project.
_OPTIONAL = re.compile(
    r"dev\w*|tests?|testing|docs?|lint\w*|extras?|optional|build|ci|readthedocs|notebooks?|demo|all"
)
_OWN_INDEX = "envfit itself picks the matching build from the framework's own index"
# `pip freeze` in a conda environment names the folder where conda built each package.
_CONDA_BUILD = re.compile(r"[/\\][\w.-]+_\d{10,13}[/\\]work\b|[/\\](conda-bld|feedstock_root)[/\\]")
_ALONE = "To use it, give it to --project"


class Gatherer:
    def __init__(self, root: Path, matrix: Matrix) -> None:
        self.root, self.matrix, self.names = root, matrix, known_names(matrix)
        self.groups: dict[str, list[str]] = {}
        self._own_indexes = matrix.index_urls.values()
        self.indexes: list[IndexLine] = []
        self.files: list[str] = []
        self.dependencies: list[Requirement] = []
        self.left_out: list[LeftOut] = []
        self._seen: set[tuple[Path, bool, tuple[str, ...]]] = set()

    def add_folder(self) -> None:
        for path in find.main_files(self.root):
            self.add(path)
        listed = self.lists_packages
        further = {path: _label(path) for path in find.further_files(self.root)}
        for path in sorted(further, key=lambda one: bool(_OPTIONAL.fullmatch(further[one]))):
            # For another machine or job, or a second description of the whole environment.
            apart = _ELSEWHERE.search(path.name.lower()) or path.suffix.lower() != ".txt"
            optional = listed or (self.dependencies and _OPTIONAL.fullmatch(further[path]))
            if not (apart and self.dependencies):
                self.add(path, whole=True, group=further[path] if optional else "")
            elif self._name(path) not in self.files:
                why = f"it seems to describe another environment. {_ALONE}"
                self.left_out.append(LeftOut(Place(self._name(path)), "", why))
        for path in find.unread_files(self.root):
            self.left_out.append(LeftOut(Place(path.name), "", "envfit does not read its format"))

    @property
    def lists_packages(self) -> bool:
        return any(
            line.name != "python" and not (line.group or line.constraint or line.editable)
            for line in self.dependencies
        )

    def add_package(self, folder: Path, place: Place) -> None:
        """One of the project's own, with what it requires."""
        line = Requirement("", place=place, written=self._name(folder), basis="code")
        found = self._local(Local(str(folder.absolute()), line), Path(), ())
        self.dependencies += [one._replace(basis="code") for one in found.dependencies]

    def add(self, path: Path, *, whole: bool = False, group: str = "") -> None:
        """Add a file, less what an earlier one contradicts: those lines or, if `whole`, all."""
        declared = self._load(path, ())
        self.groups |= declared.groups
        # All that one machine happened to hold says which versions, and not which packages.
        if self.lists_packages and path.suffix.lower() != ".txt" and self._is_export(path):
            declared.dependencies = [
                d._replace(constraint=True, basis="lock")
                for d in declared.dependencies
                if not d.conda
            ]
        _refuse_contradictions(declared.dependencies)
        earlier = _by_name(self.dependencies)
        clashes = {d: rival for d in declared.dependencies if (rival := _rival(d, earlier))}
        if whole and clashes:
            why = f"it contradicts {next(iter(clashes.values())).place}. {_ALONE}"
            self.left_out.append(LeftOut(Place(self._name(path)), "", why))
            self.files = [name for name in self.files if name != self._name(path)]
            return
        kept = (line for line in declared.dependencies if line not in clashes)
        self.dependencies += [line._replace(group=line.group or group) for line in kept]
        self.left_out += declared.left_out
        for one in declared.indexes:
            if is_under(one.further.address, self._own_indexes):
                self.left_out.append(LeftOut(one.place, one.written, _OWN_INDEX))
            else:
                self.indexes.append(one)
        for line, rival in clashes.items():
            self.left_out.append(LeftOut(line.place, line.written, f"it contradicts {rival.place}"))

    def _is_export(self, path: Path) -> bool:
        return conda.is_export(read_text(path, SIZE_LIMIT))

    def _name(self, path: Path) -> str:
        return relative(path, self.root)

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
            if include.guessed and not target.is_file():
                continue
            self._check_include(target, include.place, chain)
            parts.append(self._load(target, chain, constraint or include.constraint))
        parts += [self._local(local, path.parent, chain) for local in declared.locals]
        for part in parts:
            declared.dependencies += part.dependencies
            declared.left_out += part.left_out
            declared.indexes += part.indexes
        if sum(not line.basis for line in declared.dependencies) > COUNT_LIMIT:
            raise InputError(f"{path} is over the limit of {COUNT_LIMIT:,} requirements.")
        return declared

    def _parse(self, path: Path) -> Declared:
        name, is_lock = self._name(path), locks.is_lock(path.name)
        text = read_text(path, locks.SIZE_LIMIT if is_lock else SIZE_LIMIT)
        if text.count("\n") > _LINES_LIMIT and not is_lock:
            raise InputError(f"{path} is over the limit of {_LINES_LIMIT:,} lines.")
        declared = self._read(text, name)
        if declared != Declared() and name not in self.files:
            self.files.append(name)
        return declared

    def _read(self, text: str, name: str) -> Declared:
        base, suffix = Path(name).name.lower(), Path(name).suffix.lower()
        if locks.is_lock(base):
            return locks.read(text, name, self.names)
        if base in ("pipfile", "pixi.toml"):
            return (
                tables.read_pixi(text, name, self.names)
                if suffix
                else tables.read_pipfile(text, name)
            )
        if suffix in (".yml", ".yaml"):
            return conda.read(text, name, self.names)
        if reader := _READERS.get(suffix):
            declared = reader(text, name)
            if "[tool.pixi" in text and suffix == ".toml":
                pixi = tables.read_pixi(text, name, self.names, "tool.pixi.")
                declared.dependencies += [d._replace(basis="code") for d in pixi.dependencies]
            return declared
        return (
            conda.read_list(text, name, self.names)
            if conda.is_list(text)
            else requirements.read(text, name)
        )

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
        if local.path == pyproject.WORKSPACE:
            path = own.member(beside, line.name, self.matrix) or path
        if os.path.isdir(path):  # noqa: PTH112 - unlike Path's, it takes any text for a name
            result = self._folder(path, line, chain)
        elif os.path.isfile(path):  # noqa: PTH113
            result.dependencies.append(
                with_wheel(line, path.name)._replace(url=path.resolve().as_uri())
            )
        elif line.group:
            result.dependencies.append(line._replace(name="", url=local.path))
        elif self.names.is_fitted(line.name) or (
            _CONDA_BUILD.search(local.path) and self.names.from_conda(line.name) == line.name
        ):
            result.dependencies.append(line)
            result.leave(
                line.place,
                line.name,
                "its path does not exist here. The package is installed by name instead",
            )
        else:
            why = "its path does not exist, and PyPI's package of that name may be unrelated"
            result.leave(line.place, line.written, why)
        return result

    def _folder(self, path: Path, line: Requirement, chain: tuple[Path, ...]) -> Declared:
        """Its requirements are carried with the project's, as they may have to be refitted."""
        result = Declared()
        if not any(path.iterdir()) and not line.group:
            hint = "If it is a submodule, run: git submodule update --init --recursive"
            raise broken(line.place, f"the folder {self._name(path)} is empty", hint)
        files = [file for file in find.main_files(path) if file.name.lower() in find.PACKAGING]
        if not files:
            result.leave(line.place, line.written, "its folder holds no package")
            return result
        result.dependencies.append(own.editable(path, line, self.matrix))
        for file in files if len(chain) < _DEPTH_LIMIT else ():
            part = self._load(file, chain, extras=line.extras)
            is_top = path.resolve() == self.root.resolve()
            lines = (one for one in part.dependencies if is_top or not one.group)
            result.dependencies += [one._replace(group=one.group or line.group) for one in lines]
            result.left_out += part.left_out
            result.indexes += part.indexes
        return result


def _label(path: Path) -> str:
    """`dev`, for `requirements-dev.txt` and for `requirements/dev.txt`."""
    return canonical_name(re.sub(r"(?i)[-_.]*requirements?[-_.]*", "", path.stem)) or "more"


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
        if (
            dependency.versions
            and not (dependency.group or dependency.override)
            and len(lines) < _RIVALS
        ):
            lines.append(dependency)
    return named


def _rival(line: Requirement, named: dict[str, list[Requirement]]) -> Requirement | None:
    """A line that can never hold together with `line`."""
    rivals = (
        other
        for other in ([] if line.group or line.override else named.get(line.name, []))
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
