"""Add one release to the user's overlay, measured from its wheels."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from envfit.credentials import redact
from envfit.errors import InputError
from envfit.matrices import Matrix, load_matrix
from envfit.matrices.tables.frameworks import BUILD
from envfit.matrices.tables.wheels import Series
from envfit.measure import builds
from envfit.measure.builds import Candidate
from envfit.measure.downloads import Downloads
from envfit.measure.recording import record
from envfit.model.machine import Json
from envfit.model.platforms import Platform, wheel_platform
from envfit.model.stack import Artifact
from envfit.projects.specs import read_framework

_LISTED = 6


@dataclass(frozen=True)
class AddedBuild:
    build: Artifact
    # False if its row already said all that its wheel can.
    written: bool
    # Where the wheel contradicts the row that it had.
    differences: tuple[str, ...] = ()

    def to_json(self) -> Json:
        build = self.build
        return {
            "variant": build.variant,
            "platform": build.platform,
            "cuda": build.cuda and str(build.cuda),
            "targets": [str(target) for target in build.targets],
            "evidence": build.evidence,
            "unverified": list(build.unverified),
            "written": self.written,
            "differences": list(self.differences),
        }


@dataclass(frozen=True)
class Addition:
    framework: str
    version: Version
    builds: tuple[AddedBuild, ...]
    # None if there was nothing to write.
    file: Path | None
    # The command that solves for this release.
    command: str
    notes: tuple[str, ...] = ()

    def to_json(self) -> Json:
        return {
            "schema": 1,
            "framework": self.framework,
            "version": str(self.version),
            "builds": [added.to_json() for added in self.builds],
            "file": self.file and str(self.file),
            "command": self.command,
            "notes": list(self.notes),
        }


def measure_release(
    release: str,
    platforms: Sequence[Platform],
    folder: Path,
    downloads: Downloads,
    flags: Sequence[str],
    matrix: Matrix,
) -> Addition:
    """Into the overlay `folder`, which `flags` name in a command."""
    spec, _, label = release.lower().partition("+")
    wanted = read_framework(spec, matrix)
    everywhere = _series(wanted.name, platforms, matrix)
    variant = label.strip() or wanted.variant or None
    elsewhere = [series for series in everywhere if series.index]
    searched = elsewhere if label and elsewhere else [s for s in everywhere if not s.index]

    offered = [
        candidate
        for series in searched
        for candidate in builds.candidates(series, matrix, downloads)
        if variant is None or candidate.may_be(variant)
    ]
    allowed = [candidate for candidate in offered if candidate.version in wanted.versions]
    if not allowed:
        raise _not_offered(release, platforms, offered)
    # A release's CPU wheels may be out days before its GPU wheels.
    version = max(allowed, key=lambda candidate: (candidate.uses_gpu, candidate.version)).version

    path = folder / f"{wanted.name}-measured.toml"
    added = []
    for candidate in (c for c in offered if c.version == version):
        if candidate.known and not candidate.measurable:
            added.append(AddedBuild(candidate.known, written=False))
            continue
        row, differences = builds.measure(candidate, matrix, downloads)
        record(path, BUILD, row, wanted.name)
        matrix = load_matrix(folder)
        keyed = {(b.version, b.variant, b.platform): b for b in matrix.builds(wanted.name)}
        build = keyed[version, row["variant"], row["platform"]]
        added.append(AddedBuild(build, written=True, differences=tuple(differences)))

    command = shlex.join(["envfit", "solve", "--framework", f"{wanted.name}=={version}", *flags])
    notes = () if label else _other_index(elsewhere, version, matrix)
    file = path if any(item.written for item in added) else None
    return Addition(wanted.name, version, tuple(added), file, command, notes)


def _series(framework: str, platforms: Sequence[Platform], matrix: Matrix) -> list[Series]:
    known = builds.all_series(framework, matrix)
    if not known:
        raise InputError(
            f"envfit does not know where to find new releases of {framework}.",
            hint="Add a [[series]] row for it to your --overlay folder, or write its [[build]] "
            "row there.",
        )
    asked = {*platforms, *map(wheel_platform, platforms)}
    return [series for series in known if series.platform in asked]


def _not_offered(release: str, platforms: Sequence[str], offered: list[Candidate]) -> InputError:
    newest = sorted({candidate.version for candidate in offered})[-_LISTED:]
    return InputError(
        f"Found no build of {redact(release.strip())} to add for {', '.join(platforms)}.",
        detail=f"The newest on the index: {', '.join(map(str, newest))}." if newest else "",
        hint="Name another version or --platform. 'envfit matrix' lists what is already known.",
    )


def _other_index(elsewhere: list[Series], version: Version, matrix: Matrix) -> tuple[str, ...]:
    """Says that there are more builds than PyPI has, which on Windows are all the GPU builds."""
    for series in elsewhere:
        there = [b for b in matrix.builds(series.framework) if b.index == series.index and b.cuda]
        if series.index and there:
            example = max(there, key=lambda build: (min(build.version, version), build.variant))
            return (
                f"Other builds are on {matrix.index(series.index).title}. To add one, name it: "
                f"envfit matrix add {series.package}=={version}+{example.variant}",
            )
    return ()
