"""Tells what an index does not have from an index that cannot be reached."""

import re
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from envfit.credentials import redact
from envfit.errors import EnvfitError
from envfit.indexes.settings import PYPI, Settings
from envfit.matrices import load_matrix
from envfit.matrices.names import known_names
from envfit.matrices.tables.frameworks import INDEX
from envfit.matrices.tables.projects import COMPANION
from envfit.model.plan import Index
from envfit.model.versions import package_of

_PIN = r"[\w.-]+(?:\[[\w,.-]+\])?(?:[=<>!~]=?[\w.*+!]+)?"
_MISSING = re.compile(
    rf"there (?:is|are) no versions? of ({_PIN})"
    rf"|({_PIN}) (?:ha(?:s|ve) no (?:usable )?wheels|was not found in)"
)


class Gap(NamedTuple):
    """A page or a file that an index lacks."""

    home: Index
    # Relative to the index's address.
    path: str
    # Empty for a page that lists several.
    package: str


def is_absent(index: str, status: int) -> bool:
    """The frameworks' indexes are storage buckets, which answer 403 for what they do not hold."""
    return status == 404 or (status == 403 and index != PYPI)


def page(output: str, indexes: Iterable[Index], settings: Settings) -> Gap | None:
    """The absent page at which uv stopped."""
    if found := re.search(r"Failed to read `--find-links` (?:URL|directory): (.+)", output):
        for index in indexes:
            path = _path(found[1], index, settings)
            own = next((own for own in index.pages if own.rstrip("/") == path), None)
            if own and _refused(output, index):
                return Gap(index, own, own.split("/")[-2] if own.endswith("/") else "")
    return None


def file(output: str, indexes: Iterable[Index], settings: Settings) -> Gap | None:
    """The absent wheel, named by its address, at which uv stopped."""
    if found := re.search(r"Failed to download `([\w.-]+) @ ([^`]+)`", output):
        for index in indexes:
            if (path := _path(found[2], index, settings)) and _refused(output, index):
                return Gap(index, path, found[1])
    return None


def _path(address: str, index: Index, settings: Settings) -> str:
    """Where under the index an address is; empty if elsewhere. uv gives a folder as a path."""
    address = address.strip()
    url = redact(address) if "://" in address else Path(address).absolute().as_uri()
    root = unquote(redact(settings.address(index.name, index.url))) + "/"
    return unquote(url).removeprefix(root).rstrip("/") if unquote(url).startswith(root) else ""


def _refused(output: str, index: Index) -> bool:
    # A proxy that refuses a tunnel has other words, and a mirror may be a folder.
    status = re.search(r"HTTP status client error \((\d+)", output)
    no_folder = re.search(r"\(os error [23]\)", output) and "directory: " in output
    return is_absent(index.name, int(status[1])) if status else bool(no_folder)


def is_optional(package: str) -> bool:
    """Only where a plan has warned that PyPI's wheel may stand in: no other name goes there."""
    return any(row.name == package and not row.labelled for row in load_matrix().rows(COMPANION))


def is_spare(gap: Gap) -> bool:
    """Whether a build lists the page only in case it needs what is there."""
    rows = (row for row in load_matrix().rows(INDEX) if row.name == gap.home.name)
    return any(fnmatch(gap.package, pattern) for row in rows for pattern in row.optional)


def is_fitted(package: str) -> bool:
    return known_names(load_matrix()).is_fitted(package)


def releases(output: str) -> list[str]:
    """The requirements for which uv found no wheel at all, as against those that conflict."""
    words = " ".join(output.partition("hint:")[0].split())
    return [first or second for first, second in _MISSING.findall(words)]


def belongs(pin: str, index: Index, lines: Iterable[str]) -> bool:
    """Whether a requirement is one that `lines` expect the index to meet."""
    name = package_of(pin)
    named = [line.split()[0] for line in lines if package_of(line) == name]
    if named and pin not in named:  # another package wants another release
        return False
    # One page may list several packages. PyPI has no local versions.
    return any(
        f"/{page}".endswith(f"/{name}/") if page.endswith("/") else "+" in pin
        for page in index.pages
    )


def lacks(
    index: Index, what: str, settings: Settings, detail: str, cause: str = "no-such-build"
) -> EnvfitError:
    hint = "Name another build or release with --framework, or another --python."
    place = ""
    if index.name in settings.mirrors:
        place = f" at {redact(settings.mirrors[index.name])}"
        hint += " The mirror may also lack what the index has."
    of = f" of {package_of(what)}" if what else ""
    message = f"The index '{index.name}'{place} lacks this build{of}."
    return EnvfitError(message, detail=detail, hint=hint, cause=cause)
