"""Finds the files of a table, and reads each when it is first needed."""

import bisect
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from packaging.version import Version

from envfit import resources
from envfit.errors import InputError, MatrixError, did_you_mean
from envfit.matrices.cache import cached
from envfit.matrices.schema import Document, Table
from envfit.matrices.tables.frameworks import ABOUT, BUILD, ERA, FAULT, INDEX, About, IndexRow
from envfit.matrices.tables.hardware import (
    ARCHITECTURE,
    LIBRARY,
    TOOLKIT,
    Architecture,
    Library,
    Toolkit,
)
from envfit.matrices.tables.vendors import ARCH, Arch
from envfit.model.stack import UNVERSIONED, Artifact, Fault
from envfit.model.versions import Capability, Driver, canonical_name

T = TypeVar("T")


class Matrix:
    """Rows from `root`, with the `overlay` documents laid over them."""

    def __init__(
        self,
        root: Path = resources.MATRICES,
        overlay: Sequence[Document] = (),
        folder: str | None = None,
    ) -> None:
        self.root = root
        self.overlay = tuple(overlay)
        # The overlay's, if the user named it.
        self.folder = folder
        self._rows: dict[tuple[str, str | None], tuple[Any, ...]] = {}

    def rows(self, table: Table[T], framework: str | None = None) -> tuple[T, ...]:
        """All of a table's values, or those of one framework."""
        key = (table.name, framework)
        if key not in self._rows:
            self._rows[key] = self._load(table, framework)
        return self._rows[key]

    def _load(self, table: Table[T], framework: str | None) -> tuple[T, ...]:
        paths = [
            self.root / path.format(framework=name)
            for path in table.files
            for name in (([framework] if framework else self._folders) if "{" in path else [""])
        ]

        def read() -> tuple[T, ...]:
            documents = [parse_document(p, p.read_text("utf-8")) for p in paths if p.is_file()]
            documents += [_about(document, table, framework) for document in self.overlay]
            return table.read(documents)

        is_shipped = self.root == resources.MATRICES and (
            not framework or framework in self._folders
        )
        if self.overlay or not is_shipped:
            return read()
        return cached(f"{table.name}-{framework}" if framework else table.name, paths, read)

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

    def builds(self, framework: str) -> tuple[Artifact, ...]:
        return self.rows(BUILD, framework)

    def name_of(self, build: Artifact) -> str:
        """`PyTorch 2.7.1`."""
        if build.version == UNVERSIONED:
            return build.name
        return f"{build.title or self.frameworks[build.name].title} {build.version}"

    def faults(self, framework: str) -> tuple[Fault, ...]:
        return self.rows(FAULT, framework)

    def family(self, framework: str) -> str:
        """The framework that this one stands in for, or itself."""
        return next((e.framework for e in self.rows(ERA) if framework in e.substitutes), framework)

    def filled(self, text: str, build: Artifact, python: Version) -> str:
        """A row's text, with the fields that docs/maintainers/matrices.md lists filled in."""
        if "{" not in text:
            return text
        tag = f"cp{python.major}{python.minor}"
        windows = build.platform == "win-64"
        values = {
            "version": str(build.version),
            "variant": build.variant,
            "index": self.index(build.index).url if build.index else "",
            "devices": ",".join(f"device-{arch}" for arch in build.archs),
            "tag": tag,
            "abi": f"{tag}m" if python.release < (3, 8) else tag,
            "site": "Lib/site-packages" if windows else f"lib/python{python}/site-packages",
        }
        for name, value in values.items():
            text = text.replace(f"{{{name}}}", value)
        return text

    def pages(self, pages: Iterable[str], build: Artifact, python: Version) -> list[str]:
        """Filled in. One with `{arch}` stands for a page for each of the build's."""
        each = (page.replace("{arch}", arch) for page in pages for arch in build.archs or [""])
        return [self.filled(page, build, python) for page in dict.fromkeys(each)]

    @cached_property
    def architectures(self) -> dict[Capability, Architecture]:
        return {row.capability: row for row in sorted(self.rows(ARCHITECTURE))}

    @cached_property
    def archs(self) -> dict[str, Arch]:
        return {row.name: row for row in self.rows(ARCH)}

    def shortfall(self, arch: str, served: Sequence[str]) -> str:
        """The cause of kernels not serving an arch. Its vendor's rows run from old to new."""
        order = [*self.archs, arch]
        first = min((order.index(one) for one in served if one in order), default=0)
        return "gpu-too-old" if order.index(arch) < first else "gpu-too-new"

    def is_jetson(self, capability: Capability) -> bool:
        return capability in self.architectures and self.architectures[capability].jetson

    def branch_knows(self, branch: int, capability: Capability) -> bool:
        row = self.architectures.get(capability)
        return row is None or (row.first_branch or 0) <= branch <= (row.last_branch or branch)

    def compiler_knows(self, cuda: Version, capability: Capability) -> bool:
        """Whether NVRTC and ptxas of toolkit `cuda` can compile for a GPU."""
        row = self.architectures.get(capability)
        if row is None:
            return False
        rows = [row, self.architectures[row.same_as]] if row.same_as else [row]
        return any(
            r.first_cuda <= cuda and cuda.release[:2] <= (r.last_cuda or cuda).release for r in rows
        )

    def first_driver(self, capability: Capability, windows: bool) -> Driver | None:
        """The first driver whose branch knows a GPU."""
        row = self.architectures.get(capability)
        if not (row and row.first_branch):
            return None
        toolkit = next((t for t in self.toolkits if t.branch >= row.first_branch), None)
        return toolkit and toolkit.driver(windows)

    def libraries(self, name: str, cuda: int) -> list[Library]:
        """The rows of cuBLAS or cuDNN for one major CUDA, oldest first."""
        rows = (row for row in self.rows(LIBRARY) if (row.name, row.cuda) == (name, cuda))
        return sorted(rows, key=lambda row: row.version)

    def library(self, name: str, version: Version, cuda: Version) -> Library | None:
        """The row that holds for a release; the first, for one that is older than them all."""
        rows = self.libraries(name, cuda.major)
        return next((r for r in reversed(rows) if r.version <= version), rows[0] if rows else None)

    @cached_property
    def toolkits(self) -> tuple[Toolkit, ...]:
        """Oldest first."""
        return tuple(sorted(self.rows(TOOLKIT)))

    def toolkit(self, cuda: Version) -> Toolkit:
        """The row of `cuda`, or the nearest one below it."""
        later = bisect.bisect(self.toolkits, cuda, key=lambda toolkit: toolkit.version)
        return self.toolkits[max(later - 1, 0)]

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


def parse_document(path: Path, text: str) -> Document:
    import tomli

    try:
        return Document(str(path), tomli.loads(text))
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise MatrixError(f"{path} is not valid TOML: {error}.") from error
