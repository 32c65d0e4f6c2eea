"""What an index offers: a project's wheels, gathered by release."""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple

from packaging.version import Version

from envfit.indexes.index import Wheel
from envfit.indexes.lookup import for_platform, serves
from envfit.model.platforms import Platform

_NAMED_GLIBC = {"manylinux1": "2.5", "manylinux2010": "2.12", "manylinux2014": "2.17"}


class Offer(NamedTuple):
    """One release's wheels for one platform."""

    # With its local part, if the wheels have one.
    version: Version
    # The one to measure: the builds for other Pythons hold the same kernels.
    wheel: Wheel
    python: tuple[Version, ...]
    glibc: Version | None
    released: date | None


def offers(wheels: Iterable[Wheel], platform: Platform, pythons: Sequence[Version]) -> list[Offer]:
    """Oldest first. `pythons` are those that envfit can install."""
    releases: dict[Version, list[tuple[list[Version], Wheel]]] = {}
    for wheel in for_platform(wheels, platform):
        served = [python for python in pythons if any(serves(t, python) for t in wheel.tags)]
        if served and not wheel.yanked and not wheel.version.is_prerelease:
            releases.setdefault(wheel.version, []).append((served, wheel))
    return [_offer(version, found) for version, found in sorted(releases.items())]


def _offer(version: Version, found: list[tuple[list[Version], Wheel]]) -> Offer:
    wheels = [wheel for _, wheel in found]
    return Offer(
        version,
        max(found, key=lambda pair: (max(pair[0]), pair[1].filename))[1],
        tuple(sorted({python for served, _ in found for python in served})),
        max(filter(None, map(_glibc, wheels)), default=None),
        min((wheel.uploaded for wheel in wheels if wheel.uploaded), default=None),
    )


def _glibc(wheel: Wheel) -> Version | None:
    """The oldest glibc on which an installer takes this wheel."""
    floors = []
    for tag in wheel.tags:
        if match := re.match(r"manylinux_(\d+)_(\d+)", tag.platform):
            floors.append(Version(f"{match[1]}.{match[2]}"))
        elif named := _NAMED_GLIBC.get(tag.platform.partition("_")[0]):
            floors.append(Version(named))
    return min(floors, default=None)


def last_patches(found: Iterable[Offer]) -> set[Version]:
    """Of each minor release, and each local label, the newest version."""
    newest = {(o.version.release[:2], o.version.local): o.version for o in found}
    return set(newest.values())
