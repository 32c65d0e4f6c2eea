"""Makes conda-forge's compilers and NVIDIA's wheels look like a CUDA toolkit that is installed.

All of it is links and scripts in one folder of the environment, which may be renamed afterwards.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from envfit.errors import EnvfitError
from envfit.explain.names import tools
from envfit.indexes.backend import run
from envfit.model.platforms import Platform

FOLDER = "toolchain"
_WRAPPER = Path(__file__).parent / "standalone" / "wrapper.sh"
_FLAGS = '-specs="$here/../specs" -idirafter "$here/../../include"'
_STANDARDS = (11, 14, 17, 20)


class Nvcc(NamedTuple):
    path: Path
    release: Version


def machine_nvcc(cuda: Version) -> Nvcc | None:
    """The one on this machine that suits a framework best. Another major release does not."""
    homes = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")]
    folders = [*(Path(home, "bin") for home in homes if home), *map(Path, os.get_exec_path())]
    folders += sorted(Path("/usr/local").glob("cuda*/bin"))
    paths = filter(None, (shutil.which("nvcc", path=folder) for folder in folders))
    found = filter(None, map(_nvcc, dict.fromkeys(Path(path).resolve() for path in paths)))
    fitting = [one for one in found if one.release.major == cuda.major]
    return min(fitting, key=lambda one: abs(one.release.minor - cuda.minor), default=None)


def _nvcc(path: Path) -> Nvcc | None:
    code, output = run([path, "--version"], os.environ)
    release = re.search(r"release (\d+\.\d+)", output)
    return Nvcc(path, Version(release[1])) if release and not code else None


def require(names: Iterable[str], cuda: Version | None, platform: Platform) -> None:
    """Refuse unless this machine has what envfit cannot supply."""
    visual_studio = Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio")
    has_compiler = platform != "win-64" or shutil.which("cl") or visual_studio.is_dir()
    if not has_compiler or (cuda and not machine_nvcc(cuda)):
        raise EnvfitError(
            f"{' and '.join(names)} must be compiled, and this machine lacks the tools for that.",
            hint=f"Install {tools(cuda, platform)}. A cluster may have it as a module.",
            cause="build-toolchain",
        )


def assemble(folder: Path, site: Path, cuda: Version | None) -> None:
    """If the environment in `folder` has a compiler."""
    gxx = next(folder.glob("bin/*-conda*-linux-gnu-g++"), None)
    if gxx is None:
        return
    home = folder / FOLDER
    (home / "bin").mkdir(parents=True)
    standard = _standard(site)
    for names, program in (("gcc cc", "gcc"), ("g++ c++", "g++")):
        real = f'"$here/../../bin/{gxx.name.removesuffix("g++")}{program}"'
        for name in names.split():
            _script(home / "bin" / name, f"{real} {_FLAGS}", standard)
    (home / "specs").write_text(_specs(gxx), "utf-8")
    own = (folder / "bin" / "nvcc").exists()
    found = machine_nvcc(cuda) if cuda and not own else None
    if not (own or found):
        return
    program = shlex.quote(str(found.path)) if found else '"$here/../../bin/nvcc"'
    _script(home / "bin" / "nvcc", program, standard)
    roots = [found.path.parent.parent] if found else sorted(folder.glob("targets/*"))
    roots += sorted(site.glob("nvidia/*"))
    # A distribution's toolkit keeps its headers among the C library's.
    taken = {path.name for path in folder.glob("*/sysroot/usr/include/*")}
    headers = (p for root in roots for p in sorted(root.glob("include/*")) if p.name not in taken)
    _link(((path.name, path) for path in headers), home / "include", folder)
    _link(_libraries(roots), home / "lib64", folder)


def _standard(site: Path) -> int:
    """The C++ that the framework's headers are written in."""
    path = site / "torch" / "utils" / "cpp_extension.py"
    found = re.search(r"-std=c\+\+(\d\d)", path.read_text("utf-8")) if path.is_file() else None
    return int(found[1]) if found else _STANDARDS[0]


def _script(path: Path, program: str, standard: int) -> None:
    older = [f"{dashes}std=c++{n}" for n in _STANDARDS if n < standard for dashes in ("-", "--")]
    values = {"OLDER": " | ".join(older) or "-std=", "STANDARD": str(standard), "PROGRAM": program}
    path.write_text(re.sub(r"@([A-Z]+)@", lambda m: values[m[1]], _WRAPPER.read_text("utf-8")))
    path.chmod(0o755)


def _specs(gxx: Path) -> str:
    """conda's gcc would tie all that it links to this very environment's folder."""
    path = Path(run([gxx, "-print-file-name=specs"], os.environ)[1].strip())
    text = path.read_text("utf-8") if path.is_absolute() and path.is_file() else ""
    return re.sub(r"%\{!static:-rpath [^}]*\}", "", text)


def _libraries(roots: Iterable[Path]) -> Iterator[tuple[str, Path]]:
    """The linker asks for `libcublas.so`, and a wheel has only `libcublas.so.12`."""
    for root in roots:
        for path in sorted([*root.glob("lib*/lib[cn][uvcp]*"), *root.glob("lib/*/libcu*")]):
            yield from (
                (name, path) for name in (path.name, re.sub(r"(?<=\.so)\..*", "", path.name))
            )


def _link(entries: Iterable[tuple[str, Path]], into: Path, environment: Path) -> None:
    """The first of each name wins."""
    into.mkdir()
    for name, path in entries:
        if not os.path.lexists(into / name):
            inside = path.is_relative_to(environment)
            (into / name).symlink_to(os.path.relpath(path, into) if inside else path)


def variables(folder: Path, prefix: Path) -> dict[str, str]:
    """What makes a build take the toolchain in `folder`, once that is at `prefix`."""
    programs = folder / FOLDER / "bin"
    found = {"CC": "gcc", "CXX": "g++"} if programs.is_dir() else {}
    if (programs / "nvcc").exists():
        found |= dict.fromkeys(("CUDA_HOME", "CUDA_PATH"), str(prefix / FOLDER))
    return found
