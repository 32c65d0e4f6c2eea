"""The packages in an environment, and the files that conda's and pip's records give each."""

import base64
import csv
import hashlib
import json
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from envfit.model.machine import Json
from envfit.model.versions import canonical_name


class Entry(NamedTuple):
    """What a record says of a file. Both are None for one that the installer wrote or changed."""

    sha256: str | None = None
    size: int | None = None


class Installed(NamedTuple):
    kind: Literal["conda", "pip"]
    name: str
    version: str
    # The name of its record, as a receipt lists it.
    record: str
    # By their paths in the environment, with forward slashes. Bytecode is left out.
    files: dict[str, Entry]
    # Where conda fetched it from.
    channel: str = ""


def read(folder: Path, site: str = "") -> list[Installed]:
    """With no `site`, conda's alone. A Python package that conda installed counts once."""
    conda = [_conda(path) for path in sorted(folder.glob("conda-meta/*.json"))]
    site = Path(site).as_posix()
    records = sorted(folder.glob(f"{site}/*.dist-info")) if site != "." else []
    by_conda = {path for package in conda for path in package.files if path.endswith("/METADATA")}
    own = (record for record in records if f"{site}/{record.name}/METADATA" not in by_conda)
    return [*conda, *(_pip(record, site) for record in own)]


def is_bytecode(path: str) -> bool:
    return path.endswith(".pyc") and "__pycache__/" in path


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 18):
            digest.update(chunk)
    return digest.hexdigest()


def _conda(path: Path) -> Installed:
    name, version, _ = [*path.stem.rsplit("-", 2), "", ""][:3]
    record: Json = {}
    with suppress(ValueError):
        record = json.loads(path.read_bytes())
    files = dict.fromkeys([*record.get("files", ()), f"conda-meta/{path.name}"], Entry())
    for one in record.get("paths_data", {}).get("paths", ()):
        if one.get("path_type") == "hardlink" and not one.get("prefix_placeholder"):
            files[one["_path"]] = Entry(one.get("sha256"), one.get("size_in_bytes"))
    files = {p.replace("\\", "/"): entry for p, entry in files.items() if not is_bytecode(p)}
    return Installed("conda", name, version, path.name, files, record.get("channel") or "")


def _pip(record: Path, site: str) -> Installed:
    name, _, version = record.name.removesuffix(".dist-info").partition("-")
    # A record that is empty still claims its own folder, and so is seen to be incomplete.
    files = {f"{site}/{record.name}/RECORD": Entry(), **dict(_entries(record, site))}
    return Installed("pip", canonical_name(name), version, record.name, files)


def _entries(record: Path, site: str) -> Iterator[tuple[str, Entry]]:
    with suppress(OSError, csv.Error, ValueError):
        lines = (record / "RECORD").read_text("utf-8").splitlines()
        for path, digest, size in (row[:3] for row in csv.reader(lines) if len(row) > 2):
            inside = not path.startswith("..")
            path = f"{site}/{path}" if inside else posixpath.normpath(f"{site}/{path}")
            if is_bytecode(path) or path.endswith("/"):
                continue
            # Scripts lie outside site-packages, and are rewritten for their environment.
            if inside and digest.startswith("sha256=") and size.isdecimal():
                yield path, Entry(base64.urlsafe_b64decode(f"{digest[7:]}==").hex(), int(size))
            else:
                yield path, Entry()
