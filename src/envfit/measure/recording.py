"""A file of measured rows. It is rewritten in one order, so that its diff is the review."""

from pathlib import Path
from typing import Any

import tomli
import tomli_w

from envfit import files
from envfit.errors import InputError, MatrixError
from envfit.formats import checksums
from envfit.matrices.schema import Document, Row, Table


def record(path: Path, table: Table[Any], row: Row, framework: str | None = None) -> None:
    """Put `row` in the file, in place of any with the same key."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.exclusive(path):
        try:
            content = tomli.loads(files.read_text(path)) if path.exists() else {}
        except tomli.TOMLDecodeError as error:
            raise MatrixError(f"{path} is not valid TOML: {error}.") from error
        rows = content.pop(table.name, [])
        head = {"framework": framework} if framework else {}
        # With no checksum, a file is envfit's own if its rows alone give its text.
        if checksums.state(path, _text(path, table, rows, head, content)) != "replaceable":
            raise InputError(
                f"{path} was edited after envfit wrote it.",
                hint="Undo the edit, or rename it: an overlay's files may have any name.",
            )
        files.write_text(path, checksums.sealed(_text(path, table, [*rows, row], head, content)))


def _text(path: Path, table: Table[Any], rows: list[Row], head: Row, rest: Row) -> str:
    def key(raw: Row) -> tuple[Any, ...]:
        """Checks the row too: what comes from an index must never leave a file unreadable."""
        merged = table.merge([Document(str(path), head | {table.name: [raw]})])
        return tuple(fields[name] for fields, _ in merged for name in table.key)

    keyed = {key(raw): raw for raw in rows}
    blocks = [block(table, keyed[found]) for found in sorted(keyed)]
    title = f"# {files.MARK}, from the wheels that the rows name.\n"
    return "\n".join([title + tomli_w.dumps(head | rest), *blocks])


def block(table: Table[Any], row: Row) -> str:
    """tomli_w would put a short row on one line, and each item of a list on its own."""
    return f"[[{table.name}]]\n{_fields(row)}"


def _fields(row: Row) -> str:
    return "".join(f"{name} = {_value(value)}\n" for name, value in row.items())


def _value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        return f"{{ {', '.join(_fields(value).splitlines())} }}"
    return tomli_w.dumps({"x": value}).removeprefix("x = ").rstrip()
