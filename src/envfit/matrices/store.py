"""Finds the files of a table, and reads each when it is first needed."""

from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

import tomli
from packaging.version import Version

from envfit import files, resources
from envfit.errors import InputError, MatrixError, did_you_mean
from envfit.matrices.schema import Document, Table
from envfit.matrices.tables.faults import FAULT, Fault
from envfit.matrices.tables.frameworks import ABOUT, BUILD, INDEX, About, IndexRow
from envfit.matrices.tables.hardware import ARCHITECTURE, TOOLKIT, Architecture, Toolkit
from envfit.model.build import Build
from envfit.model.versions import Capability, canonical_name

T = TypeVar("T")
OVERLAY_LIMIT = 5 * files.MB


class Matrix:
    """Rows from `root`, with the `overlay` documents laid over them."""

    def __init__(
        self,
        root: Path = resources.MATRICES,
        overlay: Sequence[Document] = (),
        arguments: tuple[str, ...] = (),
    ) -> None:
        self.root = root
        self.overlay = tuple(overlay)
        # The flags with which a printed command loads the same rows.
        self.arguments = arguments
        self._documents: dict[str, list[Document]] = {}
        self._rows: dict[tuple[str, str | None], tuple[Any, ...]] = {}

    def rows(self, table: Table[T], framework: str | None = None) -> tuple[T, ...]:
        """All of a table's values, or those of one framework."""
        key = (table.name, framework)
        if key not in self._rows:
            paths = [
                path.format(framework=name)
                for path in table.files
                for name in (([framework] if framework else self._folders) if "{" in path else [""])
            ]
            documents = [document for path in paths for document in self._shipped(path)]
            documents += [_about(document, table, framework) for document in self.overlay]
            self._rows[key] = table.read(documents)
        return self._rows[key]

    def _shipped(self, name: str) -> list[Document]:
        if name not in self._documents:
            path = self.root / name
            found = [_parse(path, path.read_text("utf-8"))] if path.is_file() else []
            self._documents[name] = found
        return self._documents[name]

    @cached_property
    def _folders(self) -> list[str]:
        return sorted(path.name for path in (self.root / "frameworks").iterdir() if path.is_dir())

    @cached_property
    def frameworks(self) -> dict[str, About]:
        return {about.framework: about for about in self.rows(ABOUT)}

    def find_framework(self, name: str) -> About | None:
        """The framework that goes by `name`: its own, an alias, or one of its packages."""
        name = canonical_name(name)
        others = (a for a in self.frameworks.values() if name in a.aliases + a.packages)
        return self.frameworks.get(name) or next(others, None)

    def framework(self, name: str) -> About:
        if about := self.find_framework(name):
            return about
        raise InputError(f"Unknown framework {name!r}.", hint=did_you_mean(name, self.frameworks))

    def builds(self, framework: str) -> tuple[Build, ...]:
        return self.rows(BUILD, framework)

    def name_of(self, build: Build) -> str:
        """`PyTorch 2.7.1`."""
        return f"{self.frameworks[build.framework].title} {build.version}"

    def faults(self, framework: str) -> tuple[Fault, ...]:
        return self.rows(FAULT, framework)

    @cached_property
    def architectures(self) -> dict[Capability, Architecture]:
        return {row.capability: row for row in sorted(self.rows(ARCHITECTURE))}

    @cached_property
    def toolkits(self) -> tuple[Toolkit, ...]:
        """Oldest first."""
        return tuple(sorted(self.rows(TOOLKIT)))

    def toolkit(self, cuda: Version) -> Toolkit:
        """The row of `cuda`, or the nearest one below it."""
        return next((t for t in reversed(self.toolkits) if t.version <= cuda), self.toolkits[0])

    @property
    def index_urls(self) -> dict[str, str]:
        return {row.name: row.url for row in self.rows(INDEX)}

    def index(self, name: str) -> IndexRow:
        indexes = {row.name: row for row in self.rows(INDEX)}
        if name not in indexes:
            raise MatrixError(f"No index is named {name!r}.", hint=did_you_mean(name, indexes))
        return indexes[name]


def _about(document: Document, table: Table[Any], framework: str | None) -> Document:
    """An overlay's document if it is about `framework`: a file holds one framework's rows."""
    if framework and "framework" in table.fields and document.content.get("framework") != framework:
        return Document(document.path, {})
    return document


def _parse(path: Path, text: str) -> Document:
    try:
        return Document(str(path), tomli.loads(text))
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise MatrixError(f"{path} is not valid TOML: {error}.") from error


@cache
def _shipped_matrix() -> Matrix:
    return Matrix()


def load_matrix(overlay: str | Path | None = None) -> Matrix:
    """envfit's matrices under the `.toml` files of `overlay`, or of the user's own folder."""
    folder = resources.default_overlay() if overlay is None else Path(overlay)
    if overlay is not None and not folder.is_dir():
        raise InputError(f"The overlay {folder} is not a folder.")
    paths = sorted(folder.rglob("*.[tT][oO][mM][lL]")) if folder.is_dir() else []
    if not paths:
        return _shipped_matrix()

    from envfit.matrices.audit import audit_overlay

    documents = [_parse(path, files.read_text(path, OVERLAY_LIMIT)) for path in paths]
    arguments = () if overlay is None else ("--overlay", str(overlay))
    matrix = Matrix(overlay=documents, arguments=arguments)
    audit_overlay(matrix)
    return matrix
