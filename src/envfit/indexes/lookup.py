"""From `NAME==VERSION` to the one wheel of it that a platform would get."""

import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag
from packaging.version import Version

from envfit.errors import InputError
from envfit.indexes.index import Index, Progress, Wheel
from envfit.indexes.settings import PYPI, Settings
from envfit.matrices import Matrix
from envfit.matrices.tables.projects import COMPANION
from envfit.model.platforms import SYSTEMS, Platform
from envfit.model.versions import Pin

_LISTED = 8


def fetched(
    pin: Pin, platform: Platform, settings: Settings, matrix: Matrix, progress: Progress | None
) -> AbstractContextManager[Path]:
    """The wheel of `pin` for `platform`, `downloaded`."""
    about = matrix.find_framework(pin.name)
    if about and pin.name in about.aliases:
        pin = pin._replace(name=about.framework)
    index, folder = _home(pin, settings, matrix)
    wheel = _choose(index.wheels(pin.name, folder), pin, platform, index.name)
    return downloaded(index, wheel, settings, progress)


@contextmanager
def downloaded(
    index: Index, wheel: Wheel, settings: Settings, progress: Progress | None
) -> Iterator[Path]:
    """The wheel's file, which is deleted afterwards. Half of one is kept, to resume from."""
    downloads = settings.cache / "downloads"
    downloads.mkdir(parents=True, exist_ok=True)
    with FileLock(downloads / f"{wheel.filename}.lock"):
        path = index.download(wheel, downloads, progress)
        try:
            yield path
        finally:
            path.unlink()


def _home(pin: Pin, settings: Settings, matrix: Matrix) -> tuple[Index, str]:
    """PyPI holds no local version, such as `+cu118`; the matrices know which index does."""
    # A companion's builds lie beside its framework's.
    owners = (row.framework for row in matrix.rows(COMPANION) if row.name == pin.name and row.built)
    name = next(owners, pin.name)
    about = matrix.find_framework(name)
    local = pin.versions.partition("+")[2].lower()
    builds = matrix.builds(about.framework) if about else ()
    only_elsewhere = all(build.index for build in builds)
    asked = _versions(pin._replace(versions=pin.versions.partition("+")[0]))
    # A release that the matrices lack is most likely beside the newest of its variant.
    for build in sorted(builds, key=lambda b: (b.version in asked, b.version), reverse=True):
        page = f"/{''.join(build.pages[:1])}".replace("{variant}", build.variant)
        folder = page.removesuffix(f"/{name}/")
        if build.index and folder != page and (only_elsewhere or build.variant == local):
            row = matrix.index(build.index)
            return Index(settings, row.name, row.url), folder.lstrip("/")
    return Index(settings), ""


def _versions(pin: Pin) -> SpecifierSet:
    """`==2.6` means any 2.6, as it does for --framework."""
    return SpecifierSet(re.sub(r"^(==\s*\d+\.\d+)$", r"\1.*", pin.versions))


def for_platform(wheels: Iterable[Wheel], platform: Platform) -> list[Wheel]:
    pattern = re.compile(f"any|{SYSTEMS[platform].wheel_tags}")
    return [w for w in wheels if any(pattern.fullmatch(tag.platform) for tag in w.tags)]


def _choose(wheels: list[Wheel], pin: Pin, platform: Platform, index: str) -> Wheel:
    if not wheels and index == PYPI:
        raise InputError(
            f"The index '{index}' has no wheel of {pin.name}.",
            hint="Check the name. For a package that is built from source, install it, then "
            "inspect the environment.",
        )
    usable = for_platform(wheels, platform)
    versions = set(_versions(pin).filter({wheel.version for wheel in usable}))
    if not versions:
        newest = sorted({wheel.version for wheel in usable})[-_LISTED:]
        raise InputError(
            f"The index '{index}' has no wheel of {pin} for {platform}.",
            detail=f"The newest that it has: {', '.join(map(str, newest))}." if newest else "",
            hint="Name another version, or another --platform.",
        )
    return max((wheel for wheel in usable if wheel.version in versions), key=_merit)


def _merit(wheel: Wheel) -> tuple[bool, Version, bool, int]:
    """A release's wheels for different Pythons hold the same kernels; any will do."""
    compiled = any(tag.platform != "any" for tag in wheel.tags)
    return not wheel.yanked, wheel.version, compiled, -len(wheel.filename)


def serves(tag: Tag, python: Version) -> bool:
    if tag.interpreter == "py3":
        return True
    built_for = re.fullmatch(r"(?:cp|py)3(\d+)", tag.interpreter)
    if not built_for or tag.abi.endswith("t"):  # free-threaded
        return False
    minor = int(built_for[1])
    return (
        minor <= python.minor
        if tag.abi == "abi3" or tag.interpreter[:2] == "py"
        else minor == python.minor
    )
