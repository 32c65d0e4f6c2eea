"""What a user's project needs."""

from dataclasses import dataclass
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from envfit.model.indexes import FurtherIndex, merged
from envfit.model.machine import Json


class Place(NamedTuple):
    """A line of a file, or of a notebook's cell. Line 0 is the file as a whole."""

    file: str
    line: int = 0
    cell: int = 0

    def __str__(self) -> str:
        cell = f", cell {self.cell}" if self.cell else ""
        return f"{self.file}{cell}:{self.line}" if self.line else self.file


class Dependency(NamedTuple):
    """One thing that a project asks for. Python itself is the one named `python`."""

    # Canonical; empty for an address that names no package.
    name: str
    place: Place
    # As the file has it, less any credentials.
    written: str
    versions: SpecifierSet = SpecifierSet()
    extras: tuple[str, ...] = ()
    marker: str = ""
    url: str = ""
    # The label cut from a pin: `cu113` in `==1.10.0+cu113`.
    local: str = ""
    # Whether it only limits a package that something else installs.
    constraint: bool = False
    # The extra or group that it belongs to, if it is optional.
    group: str = ""
    # Whether it comes from conda-forge and not from PyPI.
    conda: bool = False

    def __str__(self) -> str:
        """The requirement as pip, or conda, reads it."""
        name = self.name + (f"[{','.join(self.extras)}]" if self.extras else "")
        if self.url:
            address = f"{name} @ {self.url}" if name else self.url
            return f"{address} ; {self.marker}" if self.marker else address
        return f"{name}{self.versions}" + (f"; {self.marker}" if self.marker else "")


class LeftOut(NamedTuple):
    """A line that the plan does not carry as it is written."""

    place: Place
    written: str
    # Ends the sentence "Not carried, because ...".
    why: str

    def to_json(self) -> Json:
        return {"place": str(self.place), "text": self.written, "why": self.why}


class IndexLine(NamedTuple):
    place: Place
    written: str
    further: FurtherIndex


class Use(NamedTuple):
    """A line of code that only some releases can run."""

    # The id of an `[[api]]` row.
    api: str
    place: Place
    name: str


class Change(NamedTuple):
    """A pin that was moved. `new` is empty if it was dropped."""

    place: Place
    old: str
    new: str

    def to_json(self) -> Json:
        return {"file": self.place.file, "line": self.place.line, "old": self.old, "new": self.new}


@dataclass(frozen=True)
class Project:
    """All that was read from a project, before any machine is considered."""

    # As the user gave it, for printed commands.
    path: str
    files: tuple[str, ...] = ()
    dependencies: tuple[Dependency, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    uses: tuple[Use, ...] = ()
    # Outside modules that its code cannot start without, each where it is first imported.
    # The most imported comes first.
    imports: tuple[tuple[str, Place], ...] = ()
    index_lines: tuple[IndexLine, ...] = ()

    @property
    def indexes(self) -> tuple[FurtherIndex, ...]:
        return merged(line.further for line in self.index_lines)

    def __hash__(self) -> int:
        # The solver looks a project up once for each build that it judges.
        return hash(self.path)

    def to_json(self) -> Json:
        uses = [{"place": str(use.place), "name": use.name, "api": use.api} for use in self.uses]
        return {"path": self.path, "files": list(self.files), "uses": uses}
