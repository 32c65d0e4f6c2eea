"""What a package's source says of itself and of its build. None of it runs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any, Literal, NamedTuple

from packaging.version import VERSION_PATTERN

from envfit.errors import InputError
from envfit.files import MB, read_text, read_toml
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.model.fields import AnyText
from envfit.model.versions import canonical_name, package_of
from envfit.projects.files import pyproject, requirements, setuptools

# What PEP 517 says of a project that names no backend.
_LEGACY = {"requires": ["setuptools>=40.8.0"], "build-backend": "setuptools.build_meta:__legacy__"}
_IMPORT = re.compile(r"^[ \t]*(?:from|import)[ \t]+(\w+)", re.MULTILINE)


class Source(NamedTuple):
    name: str
    # Empty if only its build tells.
    version: str
    # The framework that its build imports, and what it takes to compile it.
    against: str
    compiles: Literal["", "compiler", "nvcc"]
    tools: tuple[AnyText, ...]


def build_system(folder: Path) -> dict[str, Any]:
    path = folder / "pyproject.toml"
    declared = read_toml(path).get("build-system") if path.is_file() else None
    return _LEGACY | (declared if isinstance(declared, dict) else {})


def read_source(folder: Path, matrix: Matrix) -> Source:
    names, script = known_names(matrix), _text(folder / "setup.py")
    tools = tuple(map(str, build_system(folder)["requires"]))
    tools += tuple(
        line for line in setuptools.literals("setup_requires", script) if "runner" not in line
    )
    # Old ones import these without declaring them.
    tools += tuple(name.lower() for name in ("Cython", "numpy") if name in _IMPORT.findall(script))
    declared = (matrix.find_framework(package_of(line)) for line in tools)
    frameworks = [
        *(names.frameworks[m] for m in _IMPORT.findall(script) if m in names.frameworks),
        *(about.framework for about in declared if about),
    ]
    compiles: Literal["", "compiler", "nvcc"] = ""
    code = re.sub(r"(?m)^\s*#.*", "", script)
    if (
        re.search(r"Extension ?\(|= ?\w*Extension\b|cythonize", code)
        or (folder / "CMakeLists.txt").exists()
    ):
        kernels = re.search(r"CUDAExtension|\.cu\b|nvcc", code) and next(folder.rglob("*.cu"), None)
        compiles = "nvcc" if kernels or (frameworks and not script) else "compiler"
    name, version = (_stated(key, folder, script) for key in ("name", "version"))
    is_version = re.fullmatch(VERSION_PATTERN, version, re.VERBOSE | re.IGNORECASE)
    return Source(
        canonical_name(name or re.sub(r"[^A-Za-z0-9]+", "-", folder.resolve().name).strip("-")),
        version if is_version else "",
        next(iter(frameworks), ""),
        compiles,
        tools,
    )


def _stated(key: str, folder: Path, script: str) -> str:
    """Its name or its version, where one of its files has that as a literal."""
    value = r"([A-Za-z0-9][\w.+!-]*)"
    places = (
        (_text(folder / "PKG-INFO"), rf"(?mi)^{key}: *{value} *$"),
        (
            _text(folder / "pyproject.toml"),
            rf"""(?ms)^\[(?:project|tool\.poetry)\](?:(?!^\[).)*?^{key} *= *["']{value}["']""",
        ),
        (_text(folder / "setup.cfg"), rf"(?ms)^\[metadata\](?:(?!^\[).)*?^{key} *[=:] *{value} *$"),
    )
    found = (re.search(pattern, text) for text, pattern in places)
    words = [*(match[1] for match in found if match), *setuptools.literals(key, script)]
    return next((word for word in words if re.fullmatch(value, word, re.ASCII)), "")


def requirements_of(folder: Path) -> list[str]:
    """As its metadata has them, or else as far as its files are literal."""
    for record in (*folder.glob("*.egg-info"), *folder.glob("*/*.egg-info"), folder):
        if (record / "PKG-INFO").is_file() and (listed := PathDistribution(record).requires):
            return listed
    return list(dict.fromkeys(_declared(folder)))


def _declared(folder: Path) -> Iterator[str]:
    readers = {
        "pyproject.toml": pyproject.read,
        "setup.cfg": setuptools.read_cfg,
        "setup.py": setuptools.read_py,
    }
    if "requirements.txt" in _text(folder / "setup.py"):
        readers["requirements.txt"] = requirements.read
    for name, read in readers.items():
        with suppress(InputError):  # its build will say what is wrong
            for line in read(_text(folder / name), name).dependencies:
                if line.name != "python" and not (line.group or line.constraint):
                    yield str(line)


def _text(path: Path) -> str:
    return read_text(path, 2 * MB) if path.is_file() else ""


def is_package(folder: Path) -> bool:
    """Whether it is meant to be installed. Many a pyproject.toml only lists requirements."""
    text = _text(folder / "pyproject.toml")
    if re.search(r"(?m)^\s*package(-mode)?\s*=\s*false", text):
        return False
    tables = set(re.findall(r"(?m)^\s*\[([\w.-]+)\]", text))
    described = bool(tables & {"project", "tool.poetry"}) or "[metadata]" in _text(
        folder / "setup.cfg"
    )
    built = (
        tables & {"build-system", "project.scripts", "tool.setuptools"} or (folder / "src").is_dir()
    )
    return bool(re.search(r"\bsetup\s*\(", _text(folder / "setup.py")) or (described and built))


def commands_of(folder: Path) -> list[str]:
    """The programs that installing it makes."""
    path = folder / "pyproject.toml"
    document = read_toml(path) if path.is_file() else {}
    tables = (document.get("project"), document.get("tool", {}).get("poetry"))
    listed = [name for one in tables if isinstance(one, dict) for name in one.get("scripts", ())]
    others = _text(folder / "setup.py") + _text(folder / "setup.cfg")
    pattern = r"""(?m)(?:^\s*|["'])([\w-]+)["']? *= *["']?[\w.]+:[\w.]+"""
    return listed + re.findall(pattern, others.partition("console_scripts")[2])
