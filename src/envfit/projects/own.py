"""A project's own packages and extensions, and the scripts that start it."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from envfit.files import MB, read_text
from envfit.matrices import Matrix
from envfit.model.requirement import Place, Requirement
from envfit.model.versions import canonical_name
from envfit.projects.files.pyproject import Reader
from envfit.projects.scan import Scan, is_side
from envfit.projects.source import commands_of, is_package, read_source

_SCRIPTS = 3
_USUAL = re.compile(r"(^|/)(train|main|run|infer|sample|generate|eval|test)[^/]*$")


def editable(folder: Path, line: Requirement, matrix: Matrix) -> Requirement:
    """The line that installs a folder, and none of its requirements."""
    source = read_source(folder, matrix)
    return line._replace(
        name=source.name,
        versions=Requirement("").versions,
        extras=(),
        url=folder.resolve().as_uri(),
        editable=True,
        extends=source.against if source.compiles == "nvcc" else "",
    )


def member(root: Path, name: str, matrix: Matrix) -> Path | None:
    """The folder of a package in the uv workspace that `root` is the top of, or lies in."""
    for top in (root, *root.resolve().parents):
        path = top / "pyproject.toml"
        reader = Reader(read_text(path, MB), path.name) if path.is_file() else None
        patterns = reader.get("tool.uv.workspace.members", list) if reader else []
        folders = (
            f for pattern in patterns if str(pattern)[:1] not in "/" for f in top.glob(str(pattern))
        )
        for folder in (top, *folders) if patterns else ():
            if (folder / "pyproject.toml").is_file() and read_source(folder, matrix).name == name:
                return folder
    return None


def extensions(root: Path, code: Scan, matrix: Matrix) -> Iterator[tuple[str, bool]]:
    """The subfolders that are compiled, and whether the code needs each."""
    for name in code.packages:
        source = read_source(root / name, matrix)
        if not (source.compiles and is_package(root / name)):
            continue
        if (root / name / "__init__.py").exists() and not is_side(f"{name}/"):
            yield name, True  # a part of the project's own code
        elif source.against:
            words = re.findall(
                r"""["']([A-Za-z_][\w.]*)["']""", read_text(root / name / "setup.py", 2 * MB)
            )
            modules = {
                word.partition(".")[0]
                for word in words
                if "_" in word or "." in word or canonical_name(word) == source.name
            }
            modules |= {m for m in code.every if canonical_name(m) == source.name}
            own = (m for m in modules if m in code.every and not matrix.find_framework(m))
            used = [
                m
                for m in own
                if code.every[m].kind != "side" and _is_provided(m, root / name, code, source.name)
            ]
            code.own.update(used)
            yield name, bool(used)


def _is_provided(module: str, folder: Path, code: Scan, name: str) -> bool:
    """By its name, by its package's folder, or as a module that no file is."""
    is_named = canonical_name(module) == name or (folder / module).is_dir()
    return is_named or (module not in code.own and bool(re.search(r"cuda|_C$|_ext|ops?$", module)))


def empty_submodules(root: Path) -> Iterator[tuple[Place, str]]:
    path = root / ".gitmodules"
    lines = read_text(path, MB).splitlines() if path.is_file() else []
    for number, line in enumerate(lines, 1):
        found = re.match(r"\s*path\s*=\s*(.+)", line)
        if found and not any((root / found[1].strip()).glob("*")):
            yield Place(path.name, number), found[1].strip()


def scripts(code: Scan, guided: Iterable[str]) -> tuple[str, ...]:
    """Those that its README starts; or else those with a usual name, or its only one."""
    near = sorted(code.programs, key=lambda name: (name.count("/"), "train" not in name, len(name)))
    usual = [name for name in near if _USUAL.search(name) and name.count("/") == near[0].count("/")]
    named = [name for name in guided if name in code.programs]
    return tuple((named or usual or (near if len(near) == 1 else []))[:_SCRIPTS])


def command(root: Path, own: tuple[str, ...], *, installed: bool) -> tuple[str, ...]:
    programs = commands_of(root) if installed else []
    if programs or not own:
        return tuple(programs[:1])
    is_module = (root / own[0]).with_name("__init__.py").exists() and "/" in own[0]
    module = own[0].removeprefix("src/").removesuffix(".py").replace("/", ".")
    return ("python", "-m", module) if is_module else ("python", own[0])
