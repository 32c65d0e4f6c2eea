"""Walks a project's sources and notebooks."""

import json
import os
import re
import stat
import sys
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import BytesIO
from itertools import accumulate, islice
from pathlib import Path

from envfit.files import MB, TEXT_LIMIT
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.matrices.tables.compiled import COMPILES
from envfit.matrices.tables.projects import API
from envfit.model.project import Import, LeftOut, Use
from envfit.model.requirement import Place
from envfit.projects.code import Reading, Watcher, asserted, notebook_cells

FILE_LIMIT = 50_000
# A notebook is mostly pictures; a source file this long is data.
_SIZE_LIMITS = {".py": 2 * MB, ".ipynb": TEXT_LIMIT}
_NEVER = {"site-packages", "dist-packages", "node_modules", "__pycache__"}
_ENVIRONMENT_SIGNS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}
# `data` is also a usual name for the code that loads it. What is made is never code.
_MADE = {"checkpoints", "ckpt", "weights", "logs", "runs", "wandb", "mlruns", "output", "outputs"}
_MADE |= {"results", "build", "dist", "venv", "env"}
DATA = {"data", "dataset", "datasets", *_MADE}
_CROWDED = 1000
# Code that the project runs without. Its imports are not installed, and it limits no release.
_SIDE = re.compile(
    r"(^|/)(tests?|testing|docs?|examples?|demos?|notebooks?|benchmarks?|tutorials?|third_?party|"
    r"external|extern|misc|contrib|colab|deploy\w*|docker|apps?|submodules)/"
    r"|^(scripts|tools)/(?!(dist_)?(train|main|run|infer|sample|generate|test|txt2img)[^/]*$)"
    r"|(^|/)(test_\w*|\w*_test|conftest|setup|hubconf|\w*gradio\w*|app|predict|\w*demo\w*)\.py$"
    r"|\.ipynb$",
    re.IGNORECASE,
)
_KINDS = ("hard", "lazy", "side")
# Gone from the standard library, or only ever a part of Python 2's, a notebook's or an installer's.
_NO_PACKAGE = """__future__ imp distutils cPickle cStringIO StringIO urllib2 urlparse Queue Tkinter
ConfigParser __builtin__ builtins commands setuptools pkg_resources pip google"""


@dataclass
class Scan:
    count: int
    uses: list[Use] = field(default_factory=list)
    unread: list[LeftOut] = field(default_factory=list)
    compiles: dict[str, Place] = field(default_factory=dict)
    # Each a module, its versions, and where the code insists on them.
    asserts: list[tuple[str, str, Place]] = field(default_factory=list)
    # The folders below the top that have a setup.py, and the files that look like programs.
    packages: list[str] = field(default_factory=list)
    programs: list[str] = field(default_factory=list)
    # Every module that is imported, the project's own too; and the names that are its own.
    every: dict[str, Import] = field(default_factory=dict)
    own: set[str] = field(default_factory=set)
    moves_path: bool = False
    # The files that import each module whatever happens.
    importers: dict[str, list[Place]] = field(default_factory=dict)

    @property
    def imports(self) -> tuple[tuple[str, Place], ...]:
        """The outside ones, the most imported first."""
        ranked = sorted(self.importers.items(), key=lambda item: -len(item[1]))
        return tuple((module, places[0]) for module, places in ranked if module not in self.own)

    @property
    def needs(self) -> tuple[Import, ...]:
        outside = self.every.keys() - self.own - set(_NO_PACKAGE.split())
        return tuple(self.every[m]._replace(share=self._share(m)) for m in sorted(outside))

    def _share(self, module: str) -> float:
        """Where programs lie at the top, a folder that none of the rest imports does not count."""
        tops = [place.file.rpartition("/")[0].partition("/")[0] for place in self._hard(module)]
        if any("/" not in name for name in self.programs):
            used = {top for top in {*tops} if top in ("", "src") or self._is_imported(top)}
            tops = [top for top in tops if top in used]
        return len(tops) / self.count

    def _is_imported(self, folder: str) -> bool:
        return any(not place.file.startswith(f"{folder}/") for place in self._hard(folder))

    def _hard(self, module: str) -> list[Place]:
        return self.importers.get(module, [])

    def note(self, one: Import) -> None:
        known = self.every.setdefault(one.module, one)
        if _KINDS.index(one.kind) < _KINDS.index(known.kind):
            self.every[one.module] = one


def scan(root: Path, matrix: Matrix) -> Scan:
    apis = {name: api.id for api in matrix.rows(API) for name in api.watched}
    compilers = {name: row.needs for row in matrix.rows(COMPILES) for name in row.names}
    # A part of one package that imports another, as `torch.utils.tensorboard` does.
    packages = known_names(matrix).packages.values()
    implied = {name: row.modules[0] for row in packages for name in row.modules if "." in name}
    names = list(islice(_sources(root), FILE_LIMIT + 1))
    # A `try` around a build only reports its failure, or falls back to something slower.
    builders = (name for name in compilers if compilers[name] == "nvcc")
    watcher, found = Watcher([*apis, *compilers, *implied], builders), Scan(len(names))
    found.own = {root.resolve().name, "__future__", *sys.stdlib_module_names}
    sides = {name for name in names if is_side(name) or _is_data(root, name)}
    sides = sides if len(sides) < len(names) else set()
    for name in names[:FILE_LIMIT]:
        found.own.update(name.rpartition(".")[0].split("/"))
        try:
            source = _Source(root, name)
        except (OSError, ValueError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            found.unread.append(LeftOut(Place(name), "", f"it could not be scanned: {why}"))
            continue
        reading = watcher.read(source.text)
        _add(found, source, reading, is_side=name in sides)
        for line, watched, written in () if name in sides else reading.mentions:
            if watched in apis:
                found.uses.append(Use(apis[watched], source.place(line), written))
            elif watched in implied:
                found.note(Import(implied[watched], source.place(line), "hard"))
            else:
                found.compiles.setdefault(compilers[watched], source.place(line))
    for rest in names[FILE_LIMIT:]:
        found.unread.append(LeftOut(Place(rest), "", f"the scan stops after {FILE_LIMIT:,} files"))
    known = (m for m in found.own & found.every.keys() if known_names(matrix).from_module(m))
    shadows = [module for module in known if not _is_local(module, found, names)]
    found.own -= {*shadows, *(about.module for about in matrix.frameworks.values())}
    return found


def is_side(name: str) -> bool:
    return _SIDE.search(name) is not None


def _is_local(module: str, found: Scan, names: list[str]) -> bool:
    """Whether its importers would get the project's own file of a known package's name."""
    homes = {m[1] for name in names if (m := re.match(rf"(.*?/|){module}(/|\.py$)", name))}
    files = [place.file for place in found.importers.get(module, [found.every[module].place])]
    if homes & {"", "src/"}:
        return True
    if any(file.endswith(f"/{module}.py") for file in files):  # as `backends/onnx.py`
        return False
    return found.moves_path or any(file.startswith(tuple(homes)) for file in files[:1])


def _add(found: Scan, source: "_Source", reading: Reading, *, is_side: bool) -> None:
    for module, line in reading.imports.items():
        place = source.place(line)
        found.importers.setdefault(module, []).append(place)
        if module not in found.every or not (is_side or found.every[module].kind == "hard"):
            found.note(Import(module, place, "side" if is_side else "hard"))
    for module, line in reading.lazy.items():
        found.note(Import(module, source.place(line), "side" if is_side else "lazy"))
    if source.name.endswith("/setup.py"):
        found.packages.append(source.name.removesuffix("/setup.py"))
    if not is_side:
        found.moves_path = found.moves_path or "sys.path." in source.text
        found.asserts += [(m, v, source.place(line)) for line, m, v in asserted(source.text)]
        is_program = "__main__" in source.text or "argparse" in source.text
        if is_program and source.name.count("/") < 3:
            found.programs.append(source.name)


def _is_data(root: Path, name: str) -> bool:
    """A script that prepares a data set."""
    top = name.partition("/")[0]
    is_deep = top.lower() in DATA and name.count("/") > 1
    return is_deep and not os.path.exists(f"{root}/{top}/__init__.py")  # noqa: PTH110


def _sources(root: Path) -> Iterator[str]:
    """Paths under `root`, with forward slashes, in the same order on every system."""
    for folder, folders, files in os.walk(root):
        relative = Path(folder).relative_to(root)
        # A data set's folder may hold its own few scripts, and a million files below them.
        parts = [part.lower() in DATA for part in relative.parts]
        is_data = any(parts) and "__init__.py" not in files and _is_in_data(root, relative, files)
        if relative.name and (is_data or not _ENVIRONMENT_SIGNS.isdisjoint(files + folders)):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NEVER)
        prefix = f"{relative.as_posix()}/" if relative.name else ""
        for name in sorted(files):
            if name.lower().endswith(tuple(_SIZE_LIMITS)) and name[0] != ".":
                yield prefix + name


def _is_in_data(root: Path, relative: Path, files: list[str]) -> bool:
    if relative.name.lower() in _MADE:
        return True
    has_code = any(name.endswith(".py") for name in files)
    is_top = relative.name.lower() in DATA
    under_top = (
        relative.parent.name.lower() in DATA
        and not (root / relative.parent / "__init__.py").exists()
    )
    return not has_code and (under_top or (is_top and len(files) > _CROWDED))


class _Source:
    """A file's code. A notebook's cells are joined, since they share their imports."""

    def __init__(self, root: Path, name: str) -> None:
        # pathlib would take a third of a scan's time.
        path, suffix = f"{root}/{name}", f".{name.rpartition('.')[2].lower()}"
        status = os.stat(path)  # noqa: PTH116
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("not a regular file")
        if status.st_size > _SIZE_LIMITS[suffix]:
            raise ValueError(f"over the limit of {_SIZE_LIMITS[suffix] // MB} MB")
        with open(path, "rb", buffering=0) if status.st_size else BytesIO() as file:  # noqa: PTH123
            data = file.read()
        # Only ASCII names matter here, so the encoding's family will do, and that is fast.
        text = data.decode(json.detect_encoding(data), "replace")
        text = text.replace("\r\n", "\n") if "\r" in text else text
        self.name = name
        self._cells = [(0, text)] if suffix == ".py" else notebook_cells(text or "{}")
        self.text = "\n".join(code for _, code in self._cells)
        self._starts = [0, *accumulate(code.count("\n") + 1 for _, code in self._cells[:-1])]

    def place(self, line: int) -> Place:
        index = bisect_left(self._starts, line) - 1
        return Place(self.name, line - self._starts[index], self._cells[index][0])
