"""Lists of requirements: pip's, conda's and a `pyproject.toml`'s."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.checker.targets.pinned import Base, Pinned, Reading, Selection, Target, Tool, release
from envfit.errors import UndecidedError
from envfit.files import MB, read_text
from envfit.matrices.names import known_names
from envfit.model.indexes import FurtherIndex
from envfit.model.platforms import Platform
from envfit.model.requirement import Place, Requirement
from envfit.model.versions import allows, canonical_name
from envfit.projects.files import conda, locks, pyproject, requirements
from envfit.projects.files.declared import Declared, broken, with_wheel

SIZE_LIMIT = 5 * MB
_DEEPEST = 20
_TOOLS: dict[str, Tool] = {".toml": "uv", ".yml": "conda", ".yaml": "conda"}
_DEFAULT_INDEX = re.compile(r"/simple/?$")


@dataclass
class Listing:
    """What one install after another leaves. A later one replaces a package, if it says which."""

    reading: Reading
    packages: list[Pinned] = field(default_factory=list)
    base: Base | None = None

    def add(self, packages: Iterable[Pinned]) -> None:
        new = list(packages)
        there = {one.name for one in self.packages}
        new = [one for one in new if one.version or one.sources or one.name not in there]
        replaced = {one.name for one in new if not one.marker}
        # An installer leaves a release that is there, whichever index it was told of.
        kept = [
            old
            for old in self.packages
            for one in new
            if (one.name, one.marker) == (old.name, "") and _is_met(one, old)
        ]
        new = [one for one in new if all(one.name != old.name for old in kept)]
        self.packages = [*(o for o in self.packages if o in kept or o.name not in replaced), *new]

    def add_pip(self, declared: Declared, folder: Path) -> None:
        """With the files that it includes, which are sought in `folder`."""
        parts = list(_with_includes(declared, folder, ()))
        indexes = [line.further for part, _ in parts for line in part.indexes]
        wanted = {"", *self.reading.extras, *self.reading.groups}
        lines = [
            line._replace(constraint=line.constraint or limits)
            for part, limits in parts
            for line in (*part.dependencies, *(_local(*one) for one in part.locals))
            if line.name and line.group in wanted
        ]
        for line in (line for line in lines if line.name == "python"):
            self.reading = self.reading.within(partial(allows, line.versions))
        self.add(_pinned(line, lines, indexes) for line in lines if not line.constraint)

    def add_conda(self, specs: Sequence[conda.Spec], channels: Sequence[str] = ()) -> None:
        own = [one for one in channels if one.lower() not in ("nvidia", "nodefaults")]
        for spec in (spec for spec in specs if spec.name == "python"):
            self.reading = self.reading.within(partial(allows, spec.versions))
        self.add(
            Pinned(
                canonical_name(spec.name),
                _exact(spec.versions, series=self._is_library(spec.name)),
                spec.place,
                channel=None if spec.build.startswith("pypi") else spec.channel or "".join(own[:1]),
                build=spec.build,
            )
            for spec in specs
        )

    def _is_library(self, name: str) -> bool:
        """Of CUDA and cuDNN, the series tells all."""
        return known_names(self.reading.matrix).is_stack(name)

    def add_file(self, path: Path) -> None:
        self.add_text(read_text(path, SIZE_LIMIT), path)

    def add_text(self, text: str, path: Path) -> None:
        file = str(path)
        lines = [(Place(file, number), line) for number, line in requirements.logical_lines(text)]
        if path.suffix.lower() in (".yml", ".yaml"):
            declared, specs, channels = conda.listed(text, file)
            self.add_conda(specs, channels)
            self.add_pip(declared, path.parent)
        elif path.suffix.lower() == ".toml":
            if re.search(r"(?m)index *=.*\b(marker|extra|group) *=|\bmarkers? *=.*source *=", text):
                message = (
                    f"{file} uses several indexes, and without a lock envfit cannot tell what "
                    "would be installed."
                )
                raise UndecidedError(
                    message, hint="Create the lock with your tool, then check the lock."
                )
            self.add_pip(pyproject.read(text, file), path.parent)
        elif re.search(r"(?mi)^@EXPLICIT", text):
            self.add(_explicit(line, place) for place, line in lines if line[0] != "@")
        elif conda.is_list(text):
            self.add_conda([conda.parse_spec(line, place) for place, line in lines])
        else:
            self.add_pip(requirements.read(text, file), path.parent)

    def select(self, platform: Platform) -> list[Selection]:
        return self.reading.selections(self.packages, platform, base=self.base)


def read(path: Path, reading: Reading) -> Target:
    listing = Listing(reading)
    listing.add_file(path)
    return Target(str(path), _TOOLS.get(path.suffix.lower(), "pip"), listing.select, str(path))


def _is_met(new: Pinned, old: Pinned) -> bool:
    if new.version is None or old.version is None:
        return not new.wheels and not new.buildable and new.version is None
    return not (new.wheels or new.is_conda) and old.version in SpecifierSet(f"=={new.version}")


def _with_includes(
    declared: Declared, folder: Path, above: tuple[Path, ...], limits: bool = False
) -> Iterator[tuple[Declared, bool]]:
    """Each file's lines, and whether they are only constraints."""
    yield declared, limits
    for include in declared.includes:
        path = folder / include.path.replace("\\", "/")
        if path.resolve() in above or len(above) > _DEEPEST:
            raise broken(include.place, f"{include.path} includes itself")
        if path.is_file():
            included = requirements.read(read_text(path, SIZE_LIMIT), str(path))
            deeper = (*above, path.resolve())
            yield from _with_includes(included, path.parent, deeper, limits or include.constraint)
        elif not include.guessed:
            raise broken(include.place, f"{include.path} does not exist")


def _local(path: str, line: Requirement) -> Requirement:
    return with_wheel(line, locks.file_name(path))._replace(url=path)


def _exact(versions: SpecifierSet, *, series: bool = False) -> Version | None:
    exact = (part.version for part in versions if part.operator in ("==", "==="))
    return next(filter(None, (release(v.removesuffix(".*") if series else v) for v in exact)), None)


def _pinned(
    line: Requirement, lines: Sequence[Requirement], indexes: Sequence[FurtherIndex]
) -> Pinned:
    kin = (one for one in lines if one.name == line.name and one.marker in ("", line.marker))
    stating = next((one for one in (line, *kin) if _exact(one.versions)), line)
    exact = _exact(stating.versions)
    exact = release(f"{exact}+{stating.variant}") if exact and stating.variant else exact
    pin = Pinned(line.name, exact, line.place, line.extras, line.marker)
    if line.url:
        file = locks.file_name(line.url)
        wheels = (file,) if file.endswith(".whl") else ()
        return pin._replace(sources=(line.url,), wheels=wheels, buildable=not wheels)
    tied = [index for index in indexes if line.name in index.packages]
    asked = tied or [index for index in indexes if index.role != "explicit"]
    return pin._replace(
        sources=tuple(index.url for index in asked if not _DEFAULT_INDEX.search(index.url)),
        or_pypi=not tied and not any(i.role == "default" and "/whl" in i.url for i in asked),
    )


def _explicit(line: str, place: Place) -> Pinned:
    with locks.laid_out(place.file):
        entry = locks.conda_file(line.partition("#")[0], "")
    exact = release(entry.version)
    return Pinned(canonical_name(entry.name), exact, place, channel=entry.home, build=entry.build)
