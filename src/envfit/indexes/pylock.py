"""Between uv's `pylock.toml` and records."""

import re
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import tomli
import tomli_w
from packaging.version import VERSION_PATTERN

from envfit import codec
from envfit.errors import EnvfitError
from envfit.indexes.records import File, PipPackage, local_path, portable
from envfit.indexes.uv import Command
from envfit.model.machine import Json


def preferring(pins: Mapping[str, str]) -> list[str]:
    """The lines of a `pylock.toml` that only lists versions."""
    packages = [
        {"name": name, "version": version}
        for name, version in pins.items()
        if re.fullmatch(VERSION_PATTERN, version, re.VERBOSE)
    ]
    document = {"lock-version": "1.0", "created-by": "envfit", "packages": packages}
    return tomli_w.dumps(document).splitlines()


def read(path: Path, public: Callable[[str], str], urls: dict[str, str]) -> Iterator[PipPackage]:
    """The packages in a file that uv wrote. Adds each file's address to `urls`.

    Not through `packaging.pylock`, which refuses the whole file for one old sdist's name.
    """

    def address(entry: Json) -> str:
        return str(entry.get("url") or (path.parent / entry["path"]).resolve().as_uri())

    def file(entry: Json) -> File:
        name = unquote(urlsplit(address(entry)).path.rpartition("/")[2])
        urls[name] = address(entry)
        if "sha256" not in entry["hashes"]:
            raise EnvfitError(f"The index gives no SHA-256 for {name}.", cause="hash-mismatch")
        return File(name, entry["hashes"]["sha256"], entry.get("size", 0))

    for package in tomli.loads(path.read_text("utf-8")).get("packages", ()):
        name, version = package["name"], package.get("version", "")
        source = package.get("vcs") or package.get("directory") or package.get("archive")
        if not source:
            files = sorted(map(file, package.get("wheels") or [package["sdist"]]), key=repr)
            yield _checked(PipPackage(name, version, tuple(files)))
            continue
        url = portable(public(address(source)))
        if "vcs" in package:
            url = f"{source['type']}+{public(source['url'])}@{source['commit-id']}"
        if source.get("subdirectory"):
            url += f"#subdirectory={quote(source['subdirectory'])}"
        archives = (file(source),) if "archive" in package else ()
        editable, revision = source.get("editable", False), source.get("requested-revision", "")
        yield _checked(PipPackage(name, version, archives, url, editable, revision))


def _checked(package: PipPackage) -> PipPackage:
    return codec.read(PipPackage, codec.plain(package))


def with_sizes(
    packages: list[PipPackage], urls: Mapping[str, str], uv: Command
) -> list[PipPackage]:
    """Fill in the sizes that an index left out of its pages, as HTML pages all do."""
    unknown = [file for package in packages for file in package.files if not file.size]
    if not unknown or uv.settings.offline:
        return packages
    import requests

    def measure(file: File) -> File:
        url = urls[file.name]
        if path := local_path(url):
            return replace(file, size=path.stat().st_size)
        try:
            response = session.head(url, allow_redirects=True)
        except requests.RequestException as error:
            raise uv.settings.unreachable(uv.index_of(url), str(error)) from error
        size = response.headers.get("Content-Length", "")
        return replace(file, size=int(size)) if response.ok and size.isdecimal() else file

    with uv.settings.session() as session, ThreadPoolExecutor(8) as pool:
        sized = dict(zip(unknown, pool.map(measure, unknown), strict=True))
    return [replace(p, files=tuple(sized.get(file, file) for file in p.files)) for p in packages]
