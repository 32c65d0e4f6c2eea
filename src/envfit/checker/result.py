"""What `check` answers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from envfit.model.board import Board, Item
from envfit.model.machine import Json


class Objection(NamedTuple):
    cause: str
    package: str | None
    message: str


class Verdict(NamedTuple):
    """For one machine. None is for "envfit cannot tell"."""

    name: str
    fits: bool | None
    reasons: tuple[Objection, ...] = ()
    warnings: tuple[str, ...] = ()
    # What it would get, and the installer's flags that choose that: `--extra cu126`.
    stack: str = ""
    choice: str = ""
    uses_gpu: bool = False

    def to_json(self) -> Json:
        lists = {"reasons": [one._asdict() for one in self.reasons], "warnings": [*self.warnings]}
        return self._asdict() | lists


@dataclass(frozen=True)
class Check:
    target: str
    machines: tuple[Verdict, ...]
    fixes: tuple[Item, ...]
    board: Board
    warnings: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        answers = {one.fits for one in self.machines}
        return 1 if False in answers else 3 if None in answers else 0

    def to_json(self) -> Json:
        fixes = [
            {
                "summary": f"{one.text}\n{one.lines}".strip(),
                "lines": one.lines,
                "command": one.command,
            }
            for one in self.fixes
        ]
        return {
            "schema": 1,
            "target": self.target,
            "machines": [one.to_json() for one in self.machines],
            "fixes": fixes,
            "fleet": self.board.to_json(),
            "warnings": list(self.warnings),
        }
