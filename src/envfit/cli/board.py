"""A fleet's board as text, Markdown or a page."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import click

from envfit.cli import output
from envfit.explain.names import named
from envfit.model.board import Board, Cell

FORMATS = ("text", "markdown", "html")
_WORDS = {"yes": "yes", "cpu": "CPU", "no": "no", "unknown": "?", "absent": "-"}
_COLOURS = {"yes": "green", "no": "red", "unknown": "yellow"}
_MEANINGS = {
    "cpu": "CPU: runs without a GPU.",
    "unknown": "?: envfit cannot tell.",
    "absent": "-: not what this machine would get.",
}
_NAME_WIDTH = 30


def show(board: Board, format_: str | None) -> None:
    if format_ == "html":
        from envfit.formats.render import render

        page = render("board.html.j2", board=board, word=_word, legend=_legend(board), named=named)
        output.document(output.safe(page))
    elif format_ == "markdown":
        output.document(output.safe("\n".join(_markdown(board))))
    else:
        _text(board)


def _word(cell: Cell) -> str:
    return cell.detail or _WORDS[cell.state]


def _legend(board: Board) -> str:
    cells = {cell for row in board.rows for cell in row.cells}
    number = "A number is the CUDA version of the build that runs on the machine."
    said = [text for state, text in _MEANINGS.items() if any(c.state == state for c in cells)]
    return " ".join([number] * any(cell.detail for cell in cells) + said)


def _text(board: Board) -> None:
    output.paragraph(board.title, bold=True)
    labels = [_short(row.names) for row in board.rows]
    margin = max(map(len, labels)) + 4
    widths = [
        2 + max(map(len, (*column, *(_word(row.cells[n]) for row in board.rows))))
        for n, column in enumerate(board.columns)
    ]
    beside = margin + sum(widths) + max(len(row.hardware) for row in board.rows) <= output.width()
    for block in _blocks(widths, output.width() - margin):
        output.line()
        for depth in range(max(len(board.columns[n]) for n in block)):
            cells = ("".join(board.columns[n][depth : depth + 1]).ljust(widths[n]) for n in block)
            output.line((" " * margin + "".join(cells)).rstrip(), bold=True)
        for label, row in zip(labels, board.rows, strict=True):
            line = output.styled(f"  {label}".ljust(margin))
            for cell, width in ((row.cells[n], widths[n]) for n in block):
                line += output.styled(_word(cell), fg=_COLOURS.get(cell.state))
                line += " " * (width - len(_word(cell)))
            click.echo((line + output.styled(row.hardware if beside else "")).rstrip())
    if not beside:
        output.line()
        output.table((label, row.hardware) for label, row in zip(labels, board.rows, strict=True))
    if legend := _legend(board):
        output.line()
        output.paragraph(legend)
    for title, items in board.sections:
        output.line()
        output.line(f"{title}:", bold=True)
        for item in items:
            output.paragraph(item.text, "  - ")
            for line in item.lines.splitlines():
                output.line(f"      {line}".rstrip())
            if item.command:
                output.line(f"    {item.command}", fg="cyan")


def _short(names: Sequence[str]) -> str:
    whole = ", ".join(names)
    more = f" and {len(names) - 1} more" if names[1:] else ""
    return whole if len(whole) <= _NAME_WIDTH else names[0][:_NAME_WIDTH] + more


def _blocks(widths: Sequence[int], room: int) -> Iterator[list[int]]:
    """The columns, in as many tables as the terminal needs."""
    block: list[int] = []
    for number, width in enumerate(widths):
        if block and sum(widths[n] for n in block) + width > room + 2:
            yield block
            block = []
        block.append(number)
    yield block


def _plain(text: str) -> str:
    """Neither markup, nor a link, nor a mention of someone."""
    escaped = re.sub(r"[\\`*_\[\]<>|&~$!#]", r"\\\g<0>", " ".join(output.safe(text).split()))
    return re.sub(r"@|(?<=:)(?=//)|(?<=www)(?=\.)", "\\g<0>&#8203;", escaped)


def _markdown(board: Board) -> Iterator[str]:
    yield f"**{_plain(board.title)}**\n"
    heads = ["<br>".join(map(_plain, column)) for column in board.columns]
    rows = [["Machines", "Hardware", *heads], ["---", "---", *[":-:"] * len(heads)]]
    for row in board.rows:
        cells = (f"**{_word(c)}**" if c.state == "no" else _word(c) for c in row.cells)
        rows.append([_plain(named(row.names)), _plain(row.hardware), *cells])
    yield from (f"| {' | '.join(row)} |" for row in rows)
    yield from ["", _plain(legend)] if (legend := _legend(board)) else ()
    for title, items in board.sections:
        yield f"\n**{title}**\n"
        for item in items:
            yield f"- {_plain(item.text)}"
            for code in filter(None, (item.lines, item.command)):
                fence = "`" * max(3, 1 + max(map(len, re.findall("`*", code))))
                yield from (f"  {line}".rstrip() for line in (fence, *code.splitlines(), fence))
    yield ""
