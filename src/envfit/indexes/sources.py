"""Fetches a package's source: an sdist, an archive, a repository at a commit, or a folder."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from filelock import FileLock

from envfit import workspace
from envfit.credentials import redact
from envfit.errors import EnvfitError, InputError, UndecidedError
from envfit.files import MB
from envfit.indexes.backend import LARGE, Step, excerpt, run, wrong_hash
from envfit.indexes.inventory import sha256
from envfit.indexes.records import File, PipPackage, local_path
from envfit.indexes.settings import Settings, digest
from envfit.indexes.uv import Command
from envfit.projects.find import has_project
from envfit.projects.scan import DATA

# A larger file is data. A build may read it, and gets a link in place of a copy.
_COPIED = 2_000_000
_MADE = re.compile(r"\.(so|pyd|o|obj|pyc|egg-info)$|^(build|dist|__pycache__|node_modules)$")
_ENVIRONMENTS = ("conda-meta", "pyvenv.cfg", "CACHEDIR.TAG")


def subdirectory(url: str) -> str:
    return unquote(url.partition("#subdirectory=")[2].partition("&")[0])


def folder_of(url: str) -> Path | None:
    """The folder on this machine that an address means, if it means one."""
    address = url.partition("#")[0]
    path = workspace.root() / address if address.startswith(".") else local_path(address)
    return path / subdirectory(url) if path and path.is_dir() else None


def unpack(package: PipPackage, urls: Mapping[str, str], into: Path, uv: Command) -> Path:
    """A copy of it under `into`, so that a build leaves the original as it was."""
    target = into / "source"
    if package.files:
        file = package.files[0]
        address = package.url.partition("#")[0] or urls.get(file.name, "")
        shutil.unpack_archive(fetch(address, file, uv), target)
        first, *others = target.iterdir()
        return (target if others else first) / subdirectory(package.url)
    if package.url.startswith("git+"):
        _copy(checkout(package.url, uv.settings)[0], target)
        return target / subdirectory(package.url)
    folder = folder_of(package.url)
    if folder is None:
        raise InputError(f"The source of {package.name}, {package.url}, does not exist.")
    # An extension in a subfolder may include headers from above it.
    root = workspace.root().resolve()
    top = root if folder.resolve().is_relative_to(root) and has_project(root) else folder.resolve()
    _copy(top, target)
    return target / folder.resolve().relative_to(top)


def files_of(folder: Path) -> Iterator[Path]:
    """Those of a source tree, without what builds and environments have left in it."""
    for parent, folders, names in os.walk(folder):
        here = Path(parent)
        linked = [name for name in folders if _is_linked(here / name)]
        folders[:] = sorted(n for n in folders if n not in linked and _is_source(here / n))
        yield from (here / name for name in sorted([*names, *linked]) if not _MADE.search(name))


def _is_linked(folder: Path) -> bool:
    is_data = folder.name.lower() in DATA and not any(folder.glob("*.py")) and os.name != "nt"
    return folder.is_symlink() or (is_data and not _MADE.search(folder.name))


def _is_source(folder: Path) -> bool:
    if folder.name.startswith(".") or any((folder / sign).exists() for sign in _ENVIRONMENTS):
        return False
    return not _MADE.search(folder.name) or (folder / "__init__.py").exists()


def _copy(folder: Path, target: Path) -> None:
    target.mkdir()
    for path in files_of(folder):
        copy = target / path.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink():
            copy.symlink_to(path.readlink())
        elif (path.is_dir() or path.stat().st_size > _COPIED) and os.name != "nt":
            copy.symlink_to(path.absolute())
        elif path.is_file():
            shutil.copy2(path, copy)
    if (folder / ".git").is_dir():  # a version may come from its tags
        (target / ".git").write_text(f"gitdir: {(folder / '.git').absolute()}\n", "utf-8")


def kept(file: File, settings: Settings) -> Path:
    return settings.cache / "sources" / file.sha256 / file.name


def fetch(url: str, file: File, uv: Command) -> Path:
    """From the cache, if it is there with its hash."""
    path = kept(file, uv.settings)
    if not (path.exists() and sha256(path) == file.sha256):
        found = download(url, uv)
        if found.sha256 != file.sha256:
            raise wrong_hash(file.name)
        return kept(found, uv.settings)
    return path


def download(url: str, uv: Command) -> File:
    """Into the cache, where `kept` finds it."""
    name = unquote(urlsplit(url).path).replace("\\", "/").rpartition("/")[2]
    home = uv.settings.cache / "sources"
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".part", dir=home) as folder:
        draft = Path(folder, "file")
        if path := workspace.root() / url if url.startswith(".") else local_path(url):
            shutil.copyfile(path, draft)
        else:
            _stream(url, name, draft, uv)
        file = File(name, sha256(draft), draft.stat().st_size)
        kept(file, uv.settings).parent.mkdir(exist_ok=True)
        draft.replace(kept(file, uv.settings))
    return file


def _stream(url: str, name: str, target: Path, uv: Command) -> None:
    import requests

    if uv.settings.offline:
        raise uv.settings.unreachable(uv.index_of(url), url.rpartition("/")[2])
    try:
        with uv.settings.session() as session, target.open("wb") as stream:
            response = session.get(
                uv.mirrored(url), headers={"Accept-Encoding": "identity"}, stream=True
            )
            response.raise_for_status()
            size = response.headers.get("Content-Length", "")
            total = int(size) if size.isdecimal() else 0
            if total >= LARGE:
                uv.progress(Step(f"  Downloading {name} ({total // MB:,} MB)"))
            for chunk in response.iter_content(1 << 20):
                stream.write(chunk)
                if total >= LARGE:
                    uv.progress(Step("Downloading", 100 * stream.tell() // total))
    except requests.RequestException as error:
        raise uv.settings.unreachable(uv.index_of(url), str(error)) from error


def split(url: str) -> tuple[str, str]:
    """A repository's address as git takes it, and the revision that is asked for."""
    parts = urlsplit(url.removeprefix("git+").partition("#")[0])
    path, _, revision = parts.path.partition("@")
    return f"{parts.scheme}://{parts.netloc}{path}", revision


def checkout(url: str, settings: Settings) -> tuple[Path, str]:
    """A repository with its submodules, in the cache; and the commit that `url` stands for."""
    address, revision = split(url)
    home = settings.cache / "sources" / digest(address)
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "lock"):
        if not (re.fullmatch(r"[0-9a-f]{40}", revision) and (home / revision).is_dir()):
            revision = _clone(address, revision, home, settings)
    return home / revision, revision


def _clone(address: str, revision: str, home: Path, settings: Settings) -> str:
    def git(*words: str | Path) -> str:
        code, output = run(["git", *words], settings.variables() | {"GIT_TERMINAL_PROMPT": "0"})
        if code:
            raise UndecidedError(
                f"Cannot get {redact(address)}{revision and f' at {revision}'}.",
                detail=excerpt(output),
                hint="Check the URL and the network, or skip the package with --without.",
                cause="index-unreachable",
            )
        return output.strip()

    if settings.offline and not address.startswith("file:"):
        raise settings.unreachable(redact(address))
    if not shutil.which("git") or revision.startswith("-"):
        raise EnvfitError(
            f"Getting {redact(address)} needs git, and a valid branch, tag or commit."
        )
    draft = home / "draft"
    shutil.rmtree(draft, ignore_errors=True)
    git("clone", "--quiet", "--", address, draft)
    if revision:
        git("-C", draft, "checkout", "--quiet", revision, "--")
    commit = git("-C", draft, "rev-parse", "HEAD").split()[-1]
    if not (home / commit).is_dir():
        git("-C", draft, "submodule", "update", "--quiet", "--init", "--recursive")
        draft.rename(home / commit)
    shutil.rmtree(draft, ignore_errors=True)
    return commit
