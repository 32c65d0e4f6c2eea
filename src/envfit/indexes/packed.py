"""A resolution's files in an unpacked `envfit pack`, which takes the place of every index."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from envfit.errors import EnvfitError
from envfit.indexes.backend import wrong_hash
from envfit.indexes.inventory import sha256
from envfit.indexes.records import File, PipPackage, Resolution
from envfit.indexes.settings import digest_of
from envfit.model.indexes import FurtherIndex

INDEX = "pack"


def built_folder(package: PipPackage, python: str) -> str:
    """Where the wheel is that was made of a source, under the hash that it has."""
    return (
        f"built/{digest_of([package.name, package.url, [f.sha256 for f in package.files], python])}"
    )


def python_of(resolution: Resolution) -> str:
    return next((one.version for one in resolution.conda if one.name == "python"), "")


def check_hashes(resolution: Resolution, pack: Path) -> None:
    """Before anything is installed: rattler takes a file in a folder on trust."""
    wheels = (
        file for one in from_pack(resolution, pack).pip if not one.against for file in one.files
    )
    hashes = {Path("conda", one.subdir, one.filename): one.sha256 for one in resolution.conda}
    for path, expected in (
        hashes | {Path("wheels", one.name): one.sha256 for one in wheels}
    ).items():
        if not (pack / path).is_file():
            raise _lacks(path.name)
        if sha256(pack / path) != expected:
            raise wrong_hash(str(pack / path))


def from_pack(resolution: Resolution, pack: Path) -> Resolution:
    """With a wheel of the pack for each package, and for each tool that builds one there."""

    def packed(package: PipPackage) -> PipPackage:
        if package.against:
            return replace(package, build=tuple(map(packed, package.build)), index="")
        files = [file for file in package.files if (pack / "wheels" / file.name).is_file()]
        notes = (pack / built_folder(package, python_of(resolution))).glob("*.whl.sha256")
        files += [File(note.stem, note.read_text("ascii").strip()) for note in notes]
        if not files:
            raise _lacks(package.name)
        return PipPackage(package.name, files[0].name.split("-")[1], tuple(files), index=INDEX)

    index = FurtherIndex(INDEX, (pack / "wheels").absolute().as_uri(), "", flat=True)
    return replace(resolution, pip=tuple(map(packed, resolution.pip)), indexes=(), further=(index,))


def _lacks(name: str) -> EnvfitError:
    return EnvfitError(
        f"The pack lacks {name}, because it was made for another machine or another lock.",
        hint="On a machine with a network, make a new pack: envfit pack --machine NAME",
        cause="not-cached",
    )
