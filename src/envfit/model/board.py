"""A fleet at a glance: machines against builds or releases, and what there is to say below."""

from __future__ import annotations

from typing import Literal, NamedTuple

from envfit.model.machine import Json

# `absent` is for a column that is no concern of the row's.
State = Literal["yes", "cpu", "no", "unknown", "absent"]


class Cell(NamedTuple):
    state: State
    # The CUDA of the build that serves, where the column does not tell it.
    detail: str = ""


class Row(NamedTuple):
    names: tuple[str, ...]
    hardware: str
    cells: tuple[Cell, ...]


class Item(NamedTuple):
    text: str
    # To copy: lines for a file, then a command.
    lines: str = ""
    command: str | None = None


class Board(NamedTuple):
    title: str
    # Each has a heading of one or more lines.
    columns: tuple[tuple[str, ...], ...]
    rows: tuple[Row, ...]
    sections: tuple[tuple[str, tuple[Item, ...]], ...] = ()

    def to_json(self) -> Json:
        return {
            "columns": [" ".join(column) for column in self.columns],
            "rows": [
                {
                    "machines": list(row.names),
                    "hardware": row.hardware,
                    "cells": [cell._asdict() for cell in row.cells],
                }
                for row in self.rows
            ],
            "notes": {title: [item.text for item in items] for title, items in self.sections},
        }
