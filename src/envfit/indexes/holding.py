"""Holds the frameworks' dependencies at their proven versions, as far as others allow."""

from collections.abc import Callable, Iterable, Mapping

from packaging.version import Version

from envfit.errors import EnvfitError
from envfit.indexes.records import PipPackage

NO_ANSWER = ("unresolvable", "build-failed")
Versions = Mapping[str, Version]
# Resolves under these constraints, and with these versions preferred.
Attempt = Callable[[list[str], Versions], list[PipPackage]]


def caps(versions: Versions) -> list[str]:
    """An older release stays open: another Python, or one of the user's packages, may need it."""
    return [f"{name}<={version}" for name, version in versions.items()]


def release(package: PipPackage) -> Version:
    """Its version, less a label such as +cu126."""
    return Version(Version(package.version).public)


def beyond(proven: Versions, packages: Iterable[PipPackage]) -> dict[str, Version]:
    """The packages that are newer than proven, at the versions that they have."""
    found = ((p.name, release(p)) for p in packages if p.name in proven and p.version)
    return {name: version for name, version in found if version > proven[name]}


def hold(proven: Versions, attempt: Attempt) -> list[PipPackage]:
    """Resolve with every cap, or else with as many as leave an answer."""
    if not proven:
        return attempt([], {})
    if found := _tried(attempt, caps(proven), {}):
        return found
    # A preference gives way by itself, unless it is an sdist that does not build.
    found = _tried(attempt, [], proven) or attempt([], {})
    lifted = set(beyond(proven, found))
    for name in [None, *sorted(lifted)]:
        kept = {n: version for n, version in proven.items() if n == name or n not in lifted}
        if len(kept) < len(proven) and (better := _tried(attempt, caps(kept), {})):
            found, lifted = better, lifted - {name}
    return found


def _tried(attempt: Attempt, limits: list[str], preferred: Versions) -> list[PipPackage]:
    try:
        return attempt(limits, preferred)
    except EnvfitError as error:
        if error.cause not in NO_ANSWER:
            raise
        return []
