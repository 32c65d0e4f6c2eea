"""What a user's project needs."""

from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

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


class Import(NamedTuple):
    """An outside module, where the project depends on it most."""

    module: str
    place: Place
    # `lazy` is inside a function or a branch; `side` is in a test, an example or a helper script.
    kind: Literal["hard", "lazy", "side"]
    # Of the project's files, those that import it whatever happens.
    share: float = 0


class MissingImport(NamedTuple):
    module: str
    # None unless it is known.
    package: str | None
    where: Place

    def to_json(self) -> Json:
        return {"module": self.module, "package": self.package, "where": str(self.where)}


class Dated(NamedTuple):
    """The day that a project is from, and how that is known."""

    day: date
    basis: Literal["pin", "git", "lock"]
    # The pin, or the file whose last change it was.
    line: Requirement = Requirement("")


class Parts(NamedTuple):
    """Which of a project's optional parts are wanted, and whether the project itself is."""

    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    no_self: bool = False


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
    needs: tuple[Import, ...] = ()
    parts: Parts = Parts()  # noqa: RUF009 - it is frozen
    # None for one that is current, or whose age nothing tells.
    dated: Dated | None = None
    # Its folder; the scripts in it that start it; and the command to suggest.
    root: str = ""
    scripts: tuple[str, ...] = ()
    command: tuple[str, ...] = ()

    @property
    def indexes(self) -> tuple[FurtherIndex, ...]:
        return merged(line.further for line in self.index_lines)

    def __hash__(self) -> int:
        # The solver looks a project up once for each build that it judges.
        return hash(self.path)

    def to_json(self) -> Json:
        uses = [{"place": str(use.place), "name": use.name, "api": use.api} for use in self.uses]
        dated = self.dated and {"day": self.dated.day.isoformat(), "basis": self.dated.basis}
        return {"path": self.path, "files": list(self.files), "uses": uses, "dated": dated}
