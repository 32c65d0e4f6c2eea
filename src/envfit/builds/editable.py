"""Turns a built wheel into an editable one: its source stays where it is, and gains no file.

What the build made, compiled or written, goes into the environment.
"""

import base64
import hashlib
import json
import os
import re
import shutil
import zipfile
from pathlib import Path, PurePosixPath

from packaging.version import Version

from envfit.files import write_text
from envfit.indexes import sources
from envfit.indexes.records import PipPackage
from envfit.indexes.settings import Settings

BUILT = "_envfit_built"
_FINDER = Path(__file__).parent / "standalone" / "finder.py"
_MODULE = re.compile(r"([\w/]+?)(?:/__init__)?(?:\.py|(?:\.[\w-]+)?\.(?:so|pyd))")
_NATIVE = re.compile(r"\.(so[.\d]*|pyd|dll|dylib)$")


def home_of(package: PipPackage, prefix: Path, settings: Settings) -> Path:
    """A repository is cloned beside the environment, where an edit outlives every rebuild."""
    if folder := sources.folder_of(package.url):
        return folder.resolve()
    checkout, commit = sources.checkout(package.url, settings)
    clone = prefix.with_name(f"{prefix.name}-src") / f"{package.name}-{commit[:7]}"
    if not clone.exists():
        draft = clone.with_name(f".{clone.name}")
        shutil.rmtree(draft, ignore_errors=True)
        shutil.copytree(checkout, draft, symlinks=True)
        write_text(clone.parent / ".gitignore", "*\n")
        write_text(clone.parent / "CACHEDIR.TAG", "")  # lest it pass for the project's code
        draft.rename(clone)
    return clone / sources.subdirectory(package.url)


def bare(package: PipPackage, into: Path) -> Path:
    """A wheel that holds nothing."""
    stem = f"{package.name.replace('-', '_')}-{Version(package.version or '0')}"
    metadata = f"Metadata-Version: 2.1\nName: {package.name}\nVersion: {stem.partition('-')[2]}\n"
    tag = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    into.mkdir()
    with zipfile.ZipFile(wheel := into / f"{stem}-py3-none-any.whl", "w") as archive:
        for name, content in (("METADATA", metadata), ("WHEEL", tag), ("RECORD", "")):
            archive.writestr(f"{stem}.dist-info/{name}", content)
    return wheel


def rewritten(wheel: Path, source: Path, into: Path) -> Path:
    stem = wheel.name.partition("-")[0].lower()
    with zipfile.ZipFile(wheel) as archive:
        members = {n: archive.read(n) for n in archive.namelist() if not n.endswith("/")}
    info = next(name for name in members if name.endswith(".dist-info/WHEEL")).partition("/")[0]
    kept = {n: members.pop(n) for n in list(members) if re.match(r"[^/]+\.(dist-info|data)/", n)}
    roots = _roots(list(members), source)
    made = [n for n in members if _NATIVE.search(n) or not any((r / n).exists() for r in roots)]
    kept |= {f"{BUILT}/{stem}/{name}": members[name] for name in made}
    found = ((_MODULE.fullmatch(name), name) for name in made)
    modules = {m[1].replace("/", "."): f"{BUILT}/{stem}/{name}" for m, name in found if m}
    lines = [*map(_on_path, roots)]
    if (source / "__init__.py").exists():
        # A package's own setup.py is run with `build_ext --inplace`, which builds into the package.
        lines, package = [], ".".join(_packages(source))
        modules |= {f"{package}.{name}": path for name, path in modules.items()}
        modules |= {
            f"{package}.{top}": "" for top in {n.partition("/")[0] for n in made if "/" in n}
        }
    if modules:
        finder = f"_envfit_finder_{stem}"
        kept[f"{finder}.py"] = _FINDER.read_bytes()
        lines += [f"{BUILT}/{stem}", f"import {finder}; {finder}.install({modules!a})"]
    kept[f"__editable__.{stem}.pth"] = "".join(f"{line}\n" for line in lines).encode()
    tops = {m[1].partition("/")[0] for name in members if (m := _MODULE.fullmatch(name))}
    kept[f"{info}/top_level.txt"] = "".join(f"{name}\n" for name in sorted(tops)).encode()
    kept.pop(f"{info}/RECORD")
    record = "".join(_recorded(name, content) for name, content in kept.items())
    with zipfile.ZipFile(into / wheel.name, "w") as archive:
        for name, content in (
            kept | {f"{info}/RECORD": f"{record}{info}/RECORD,,\n".encode()}
        ).items():
            archive.writestr(name, content)
    return into / wheel.name


def _on_path(folder: Path) -> str:
    """A line in ASCII: Python may read a .pth file in a Windows code page, or in the C locale."""
    if str(folder).isascii():
        return str(folder)
    return f"import os, sys; sys.path.append(os.fsdecode({os.fsencode(folder)!r}))"


def _roots(names: list[str], source: Path) -> list[Path]:
    """The folders that its packages lie in. With none packaged, its own, as pip once took it."""
    tops = {name.partition("/")[0]: name for name in reversed(names) if name.endswith(".py")}
    near = [
        source,
        source / "src",
        *sorted(source.glob("[!.]*/")),
        *sorted(source.glob("[!.]*/src")),
    ]
    found = (next((one for one in near if (one / name).is_file()), None) for name in tops.values())
    return list(dict.fromkeys(filter(None, found))) or [source, *source.glob("src")]


def _packages(folder: Path) -> list[str]:
    return [*_packages(folder.parent), folder.name] if (folder / "__init__.py").exists() else []


def _recorded(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(content)}\n"


def state_origin(wheel: Path, package: PipPackage, source: Path | None, site: Path) -> None:
    """PEP 610. The installer has named the cache's wheel, which tells nobody anything."""
    name, version = wheel.name.lower().split("-")[:2]
    info = next(
        p for p in site.glob("*.dist-info") if p.name.lower() == f"{name}-{version}.dist-info"
    )
    path = PurePosixPath(info.name, "direct_url.json")
    lines = (info / "RECORD").read_text("utf-8").splitlines(keepends=True)
    lines = [line for line in lines if not line.startswith(f"{path},")]
    (site / path).unlink(missing_ok=True)
    if origin := _origin(package, source):
        (site / path).write_bytes(content := json.dumps(origin).encode())
        lines.append(_recorded(str(path), content))
    write_text(info / "RECORD", "".join(lines))


def _origin(package: PipPackage, source: Path | None) -> dict[str, object]:
    if folder := source or sources.folder_of(package.url):
        return {"url": folder.resolve().as_uri(), "dir_info": {"editable": bool(source)}}
    if not package.url.startswith("git+"):
        return {"url": package.url, "archive_info": {}} if "://" in package.url else {}
    address, commit = sources.split(package.url)
    inside = (
        {"subdirectory": folder_name} if (folder_name := sources.subdirectory(package.url)) else {}
    )
    return {"url": address, "vcs_info": {"vcs": "git", "commit_id": commit}, **inside}
