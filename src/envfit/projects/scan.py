"""Walks a project's sources and notebooks."""

import json
import os
import stat
import sys
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, islice
from pathlib import Path
from typing import NamedTuple

from envfit.files import MB, TEXT_LIMIT
from envfit.matrices import Matrix
from envfit.matrices.tables.compiled import COMPILES
from envfit.matrices.tables.projects import API
from envfit.model.project import LeftOut, Use
from envfit.model.requirement import Place
from envfit.projects.code import Watcher, notebook_cells

FILE_LIMIT = 50_000
# A notebook is mostly pictures; a source file this long is data.
_SIZE_LIMITS = {".py": 2 * MB, ".ipynb": TEXT_LIMIT}
_NEVER = {"site-packages", "dist-packages", "node_modules", "__pycache__"}
_ENVIRONMENT_SIGNS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}
# Skipped unless it is a package: `data` is also a usual name for the code that loads it.
_DATA = {"data", "dataset", "datasets", "checkpoints", "ckpt", "weights", "logs", "runs", "wandb"}
_DATA |= {"mlruns", "output", "outputs", "results", "build", "dist", "venv", "env"}


class Scan(NamedTuple):
    uses: tuple[Use, ...]
    imports: tuple[tuple[str, Place], ...]
    unread: tuple[LeftOut, ...]
    compiles: tuple[tuple[str, Place], ...]


def scan(root: Path, matrix: Matrix) -> Scan:
    apis = {name: api.id for api in matrix.rows(API) for name in api.watched}
    compilers = {name: row.needs for row in matrix.rows(COMPILES) for name in row.names}
    watcher = Watcher([*apis, *compilers])
    compiles: dict[str, Place] = {}
    uses, unread = [], []
    counts: Counter[str] = Counter()
    first: dict[str, Place] = {}
    own = {root.resolve().name, "__future__", *sys.stdlib_module_names}
    names = _sources(root)
    for name in islice(names, FILE_LIMIT):
        own.update(name.rpartition(".")[0].split("/"))
        try:
            source = _Source(root, name)
        except (OSError, ValueError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            unread.append(LeftOut(Place(name), "", f"it could not be scanned: {why}"))
            continue
        imports, mentions = watcher.read(source.text)
        uses += [
            Use(apis[m.watched], source.place(m.line), m.written)
            for m in mentions
            if m.watched in apis
        ]
        for mention in mentions:
            if mention.watched in compilers:
                compiles.setdefault(compilers[mention.watched], source.place(mention.line))
        counts.update(imports.keys())
        first |= {m: source.place(line) for m, line in imports.items() if m not in first}
    if rest := next(names, None):
        unread.append(LeftOut(Place(rest), "", f"the scan stops after {FILE_LIMIT:,} files"))
    # A file named after what it imports, such as `backends/torch.py`, does not stand in for it.
    own -= {about.module for about in matrix.frameworks.values()}
    outside = tuple((m, first[m]) for m, _ in counts.most_common() if m not in own)
    return Scan(tuple(uses), outside, tuple(unread), tuple(sorted(compiles.items())))


def _sources(root: Path) -> Iterator[str]:
    """Paths under `root`, with forward slashes, in the same order on every system."""
    for folder, folders, files in os.walk(root):
        relative = Path(folder).relative_to(root)
        is_data = relative.name.lower() in _DATA and "__init__.py" not in files
        if relative.name and (is_data or not _ENVIRONMENT_SIGNS.isdisjoint(files + folders)):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NEVER)
        prefix = f"{relative.as_posix()}/" if relative.name else ""
        for name in sorted(files):
            if name.lower().endswith(tuple(_SIZE_LIMITS)) and name[0] != ".":
                yield prefix + name


class _Source:
    """A file's code. A notebook's cells are joined, since they share their imports."""

    def __init__(self, root: Path, name: str) -> None:
        path = root / name
        suffix, status = path.suffix.lower(), path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("not a regular file")
        if status.st_size > _SIZE_LIMITS[suffix]:
            raise ValueError(f"over the limit of {_SIZE_LIMITS[suffix] // MB} MB")
        data = path.read_bytes()
        # Only ASCII names matter here, so the encoding's family will do, and that is fast.
        text = data.decode(json.detect_encoding(data), "replace").replace("\r\n", "\n")
        self._name = name
        self._cells = [(0, text)] if suffix == ".py" else notebook_cells(text or "{}")
        self.text = "\n".join(code for _, code in self._cells)
        self._starts = [0, *accumulate(code.count("\n") + 1 for _, code in self._cells[:-1])]

    def place(self, line: int) -> Place:
        index = bisect_left(self._starts, line) - 1
        return Place(self._name, line - self._starts[index], self._cells[index][0])
