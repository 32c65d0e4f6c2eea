"""The packages that a user put in an environment, and how the one that replaces it gets them.

A package is copied where it can be, and the rest is resolved to suit it. Nothing records
which index it came from, and the same name on PyPI may be a stranger's.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from envfit.environments.user_files import Passage
from envfit.indexes.inventory import Installed
from envfit.indexes.preferences import CHANNEL
from envfit.indexes.records import local_path
from envfit.model.machine import Json
from envfit.model.versions import canonical_name


@dataclass(frozen=True)
class Added:
    """One of pip's packages."""

    package: Installed
    record: Path

    @property
    def name(self) -> str:
        return self.package.name

    def _text(self, name: str) -> str:
        return PathDistribution(self.record).read_text(name) or ""

    @property
    def is_compiled(self) -> bool:
        return bool(re.search(r"(?m)^Tag: .*-(?!any$)[^-]*$", self._text("WHEEL")))

    @property
    def origin(self) -> Json:
        """What PEP 610 records of one that came from no index."""
        return dict(json.loads(self._text("direct_url.json") or "{}"))

    @property
    def line(self) -> str | None:
        """The requirement that builds it again from where it came, if that is still there."""
        origin = self.origin
        url, path = origin["url"], local_path(origin["url"])
        if path and not path.exists():
            return None
        if vcs := origin.get("vcs_info"):
            url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
        url += f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
        return f"-e {url}" if origin.get("dir_info", {}).get("editable") else f"{self.name} @ {url}"

    def requirements(self, python: str) -> Iterator[Requirement]:
        """What an extra brings has no versions: nothing records which extras were asked for."""
        markers = {"python_version": python, "python_full_version": f"{python}.99", "extra": ""}
        for line in re.findall(r"(?m)^Requires-Dist: *(.*)", self._text("METADATA")):
            try:
                one = Requirement(line)
            except InvalidRequirement:
                continue
            name = canonical_name(one.name)
            if not one.marker or one.marker.evaluate(markers):
                yield Requirement(f"{name}{one.specifier}")
            elif "extra" in str(one.marker):
                yield Requirement(f"{name}; extra == 'any'")

    def copy(self, passage: Passage) -> None:
        """Its scripts name a Python by its version, which may have changed."""
        old = re.compile(rb"(/bin/python)3\.\d+")
        for path in self.package.files:
            if (passage.old / path).is_file():
                target = passage.copy(path)
                if path.startswith("bin/") and (text := target.read_bytes()).startswith(b"#!"):
                    target.write_bytes(old.sub(rb"\1", text, count=1))


@dataclass
class Additions:
    """What the new environment needs beyond its plan."""

    copied: list[Added] = field(default_factory=list)
    # Lines for the resolvers.
    pip: list[str] = field(default_factory=list)
    conda: list[str] = field(default_factory=list)
    # What the copied ones ask of other packages.
    limits: list[str] = field(default_factory=list)
    # Companions of a framework that has changed, which the solver fits to it.
    companions: list[str] = field(default_factory=list)
    # A sentence for each thing that cannot be kept.
    lost: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Change:
    """How the new environment differs from the old, as far as additions care."""

    python: str
    same_python: bool
    # The packages of the frameworks whose build changes, and of those that the new one lacks.
    moved: Collection[str]
    gone: Collection[str]
    companions: Collection[str]
    # Whether the user's indexes have this very package.
    is_on_index: Callable[[Added], bool]
    mirror: str = ""


def sort_out(
    added: Sequence[Added],
    conda: Sequence[Installed],
    before: dict[str, str],
    change: Change,
    *,
    afresh: bool = False,
) -> Additions:
    """`before` is every package of the old environment. `afresh` lets versions move if they can."""
    found = Additions()
    for package in conda:
        address = package.channel.rstrip("/")
        if CHANNEL in address.split("/") or (change.mirror and address.startswith(change.mirror)):
            found.conda.append(package.name)
        else:
            found.lost.append(f"{package.name} is from a conda channel other than {CHANNEL}.")
    for one in added:
        _place(one, found, change, afresh)
    for one in added:
        needs = {n.name: n for n in one.requirements(change.python) if not n.marker}
        for name in sorted(needs.keys() & change.gone):
            found.lost.append(f"{one.name} needs {name}, which the new environment would not have.")
        # What it did without, as after --no-deps, it does without again.
        found.limits += [
            str(needed)
            for name, needed in needs.items()
            if one in found.copied and name in before
            if needed.specifier and needed.specifier.contains(before[name], prereleases=True)
        ]
    return found


def _place(one: Added, found: Additions, change: Change, afresh: bool) -> None:
    needs = {needed.name for needed in one.requirements(change.python) if not needed.marker}
    rebuilt = one.is_compiled and (not change.same_python or not needs.isdisjoint(change.moved))
    if (
        one.name in change.companions
        and (rebuilt or not needs.isdisjoint(change.moved))
        and not one.origin
    ):
        found.companions.append(one.name)
    elif (rebuilt or afresh) and not one.origin and change.is_on_index(one):
        found.pip.append(one.name)
    elif not rebuilt:
        found.copied.append(one)
    elif one.origin and one.line:
        found.pip.append(one.line)
    else:
        found.lost.append(
            f"{one.name} {one.package.version} was compiled for the old environment, and none of "
            "your indexes has a wheel of it."
        )
