"""A grid as text, Markdown or CSV."""

import io
import itertools
from collections.abc import Iterable, Iterator
from csv import writer

import click

from envfit.cli import output
from envfit.model.versions import minor
from envfit.solver.grid import Cell, Column, Grid, Row

_WORDS = {"native": "yes", "jit": "jit", "none": "-"}
_COLOURS = {"native": "green", "jit": "yellow", "none": "red"}


def csv(grid: Grid) -> str:
    text = io.StringIO()
    table = writer(text, lineterminator="\n")
    head = ("version", "variant", "cuda", "min_driver", "evidence")
    table.writerow([*head, *(column.capability for column in grid.columns), "faults"])
    for row in grid.to_json()["rows"]:
        hit = _grouped((text, name) for name, texts in row["faults"].items() for text in texts)
        faults = " ".join(f"On {', '.join(names)}: {text}" for text, names in hit.items())
        table.writerow([*(row[key] for key in head), *row["support"].values(), faults])
    return text.getvalue()


def markdown(grid: Grid) -> str:
    shown = _shown(grid)
    head = [
        f"**{c.generation} [{c.capability}]**" if c.present else f"{c.generation} {c.capability}"
        for c in shown.values()
    ]
    rows = [
        [*_head(grid), *head],
        ["---"] * len(_head(grid)) + [":-:"] * len(head),
        *([*_lead(row), *(_word(row.cells[index]) for index in shown)] for row in grid.rows),
    ]
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    notes = [f"- {note}" for note in _legend(grid, shown)]
    return output.safe("\n".join([f"{_title(grid)}:", "", *lines, "", *notes, ""]))


def show(grid: Grid) -> None:
    shown = _shown(grid)
    leads = [_head(grid), *map(_lead, grid.rows)]
    sizes = [max(map(len, column)) + 1 for column in zip(*leads, strict=True)]
    for short in (False, True):
        labels = {i: _marked(_label(column, short), column) for i, column in shown.items()}
        cells = [
            {i: _marked(_word(row.cells[i], short), column) for i, column in shown.items()}
            for row in grid.rows
        ]
        widths = {i: 1 + max(len(line[i]) for line in [labels, *cells]) for i in shown}
        if sum(sizes) + sum(widths.values()) <= output.width() + 1:
            break
    spans = [
        (name, list(indices))
        for name, indices in itertools.groupby(shown, lambda index: shown[index].generation)
    ]
    # Generations get their whole names if the terminal has room, and are cut short if not.
    lacking = {
        indices[-1]: max(0, len(name) + 1 - sum(widths[index] for index in indices))
        for name, indices in spans
    }
    if sum(sizes) + sum(widths.values()) + sum(lacking.values()) <= output.width() + 1:
        widths = {index: size + lacking.get(index, 0) for index, size in widths.items()}

    def lead(texts: tuple[str, ...]) -> str:
        return "".join(text.ljust(size) for text, size in zip(texts, sizes, strict=True))

    output.line(f"{_title(grid)}\n", bold=True)
    rooms = [(name, sum(widths[index] for index in indices)) for name, indices in spans]
    names = (
        (name if len(name) < room else name[: min(3, room - 1)]).ljust(room) for name, room in rooms
    )
    output.line((" " * sum(sizes) + "".join(names)).rstrip())
    output.line((lead(_head(grid)) + "".join(labels[i].ljust(widths[i]) for i in shown)).rstrip())
    for row, texts in zip(grid.rows, cells, strict=True):
        line = output.styled(lead(_lead(row)))
        for index, column in shown.items():
            cell = row.cells[index]
            colour = "red" if cell.faults else _COLOURS[cell.support]
            line += output.styled(texts[index], fg=colour, bold=column.present)
            line += " " * (widths[index] - len(texts[index]))
        click.echo(line.rstrip())
    output.line()
    for note in _legend(grid, shown, short):
        output.paragraph(note)


def _head(grid: Grid) -> tuple[str, ...]:
    return "Release", "CUDA" if any(row.build.cuda for row in grid.rows) else "Build", "Driver"


def _title(grid: Grid) -> str:
    return f"{grid.title} on {grid.platform}"


def _shown(grid: Grid) -> dict[int, Column]:
    """By index. Left out are GPUs older than every build, and repeats within a generation."""
    shown: dict[int, Column] = {}
    last = None
    for index, column in enumerate(grid.columns):
        cells = [row.cells[index] for row in grid.rows]
        served = any(cell.support != "none" for cell in cells)
        this = (column.generation, cells)
        if column.present or ((shown or served) and this != last):
            shown[index] = column
        last = this if shown else None
    return shown or dict(enumerate(grid.columns))


def _lead(row: Row) -> tuple[str, ...]:
    build = row.build
    return (
        f"{build.version}{'' if build.evidence == 'measured' else '~'}",
        minor(build.cuda) if build.cuda and not build.from_conda else build.variant,
        f"{row.min_driver or '-'}{'^' if row.driver_fits is False else ''}",
    )


def _label(column: Column, short: bool) -> str:
    return str(column.capability).removeprefix("gfx").replace(".", "" if short else ".")


def _word(cell: Cell, short: bool = False) -> str:
    word = "no" if cell.barred else _WORDS[cell.support]
    return word[: 1 if short else None] + ("!" if cell.faults else "*" * cell.makeshift)


def _marked(text: str, column: Column) -> str:
    return f"[{text}]" if column.present else text


def _legend(grid: Grid, shown: dict[int, Column], short: bool = False) -> Iterator[str]:
    native, jit = ("y", "j") if short else ("yes", "jit")
    yield f"{native}: native kernels. {jit}: compiled by the driver at first use. -: does not run."
    yield "A column also stands for later GPUs of its generation, up to the next column."
    if any(column.present for column in shown.values()):
        yield "[ ]: this machine's GPU."
    if any(cell.barred for row in grid.rows for cell in row.cells):
        no = "n" if short else "no"
        yield f"{no}: has kernels, but this machine's driver or system cannot run it."
    if any(cell.makeshift for row in grid.rows for cell in row.cells):
        yield "*: only with HSA_OVERRIDE_GFX_VERSION, which AMD does not support."
    if any(row.driver_fits is False for row in grid.rows):
        yield "^: needs a newer driver than this machine's."
    if any(row.build.evidence != "measured" for row in grid.rows):
        yield "~: known from documentation; the others were read from the wheel."
    cells = ((row.build, row.cells[index]) for row in grid.rows for index in shown)
    hit = _grouped((fault, str(build.version)) for build, cell in cells for fault in cell.faults)
    for fault, versions in hit.items():
        yield f"! {' to '.join(dict.fromkeys((versions[-1], versions[0])))}: {fault}"


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups
