"""Brings a copy of an old source up to date, where its build failed only on a changed name."""

import re
from collections.abc import Iterator
from pathlib import Path

from envfit.matrices import Matrix
from envfit.matrices.tables.compiled import RENAME

_SUFFIXES = (".cu", ".cuh", ".cc", ".cpp", ".cxx", ".h", ".hpp")


def apply(copy: Path, output: str, matrix: Matrix) -> Iterator[str]:
    """Gives what was changed. Only files that the compiler complained of are touched."""
    for row in matrix.rows(RENAME):
        lines = "\n".join(line for line in output.splitlines() if re.search(row.sign, line))
        for path in sorted(copy.rglob("*")) if lines else ():
            is_named = re.search(rf"(?<![\w.-]){re.escape(path.name)}[:(]\d", lines)
            if is_named and path.suffix in _SUFFIXES and path.resolve().is_relative_to(copy):
                old = path.read_text("utf-8", "surrogateescape")
                new = re.sub(row.pattern, row.replacement, old)
                if new != old:
                    path.write_text(new, "utf-8", "surrogateescape")
                    yield f"{row.summary}, in {path.relative_to(copy).as_posix()}"
