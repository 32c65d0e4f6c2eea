"""What a user's project needs."""

from dataclasses import dataclass
from typing import NamedTuple

from envfit.model.indexes import FurtherIndex, merged
from envfit.model.machine import Json
from envfit.model.requirement import Place, Requirement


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
    dependencies: tuple[Requirement, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    uses: tuple[Use, ...] = ()
    # Outside modules that its code cannot start without, each where it is first imported.
    # The most imported comes first.
    imports: tuple[tuple[str, Place], ...] = ()
    index_lines: tuple[IndexLine, ...] = ()
    # Where its code compiles kernels as it runs, each with what that takes: `compiler` or `nvcc`.
    compiles: tuple[tuple[str, Place], ...] = ()

    @property
    def indexes(self) -> tuple[FurtherIndex, ...]:
        return merged(line.further for line in self.index_lines)

    def __hash__(self) -> int:
        # The solver looks a project up once for each build that it judges.
        return hash(self.path)

    def to_json(self) -> Json:
        uses = [{"place": str(use.place), "name": use.name, "api": use.api} for use in self.uses]
        return {"path": self.path, "files": list(self.files), "uses": uses}
