"""envfit itself for a pack's platform, with a Python of its own."""

from __future__ import annotations

import re
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import Distribution, distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version
from uv import find_uv_bin

from envfit import resources
from envfit.model.plan import Plan
from envfit.model.platforms import SYSTEMS, glibc_of
from envfit.model.versions import canonical_name
from envfit.packs.contents import Contents, Member

_PYTHON = Version("{}.{}".format(*sys.version_info))
_SITE = f"env/lib/python{_PYTHON}/site-packages"
# What no run of envfit needs.
UNNEEDED = re.compile(r"^tool/env/(include|share|man)/|^tool/env/.*(\.a|/__pycache__(/.*)?)$")


def members(stack: Contents, glibc: Version) -> Iterator[Member]:
    """Each library at this copy's version: its own files if they suit, and else its wheel's."""
    libraries = _libraries("envfit", {})
    foreign = {name: one for name, one in libraries.items() if not _suits(one, stack.plan, glibc)}
    pins = {name: f"{name}=={one.version}" for name, one in libraries.items()}
    wanted = tuple(pins[name] for name in foreign)
    plan = Plan((), stack.plan.platform, _PYTHON, (), wanted, constraints=tuple(pins.values()))
    own = replace(stack, plan=replace(plan, glibc=glibc))
    own.resolution = stack.packages.resolve(plan, glibc=glibc)
    stack.packages.link(own.resolution, stack.work / "tool", plan.platform)
    yield "env", stack.work / "tool"
    for package in (package for package in own.resolution.pip if package.name in foreign):
        yield from _unzipped(own.wheel(package), stack.work / "libraries" / package.name)
    for name in libraries.keys() - foreign.keys():
        inside = (file for file in libraries[name].files or () if file.parts[0] != "..")
        yield from ((f"{_SITE}/{file.as_posix()}", Path(file.locate())) for file in inside)
    if "uv" not in foreign:
        yield f"{_SITE}/bin/uv", Path(find_uv_bin())
    yield from _envfit(stack.work)


def _libraries(name: str, found: dict[str, Distribution]) -> dict[str, Distribution]:
    for needed in map(Requirement, distribution(name).requires or ()):
        own = canonical_name(needed.name)
        is_needed = needed.marker is None or needed.marker.evaluate({"extra": ""})
        if is_needed and own not in found:
            found[own] = distribution(own)
            _libraries(own, found)
    return found


def _suits(library: Distribution, plan: Plan, glibc: Version) -> bool:
    tags = re.findall(r"(?m)^Tag: *\S+-(\S+)", library.read_text("WHEEL") or "")
    pattern = f"any|{SYSTEMS[plan.platform].wheel_tags}"
    # One that was compiled for this machine says nothing of its glibc.
    usable = (t for tag in tags for t in tag.split(".") if not t.startswith("linux_"))
    return any(re.fullmatch(pattern, tag) and glibc_of(tag) <= glibc for tag in usable)


def _unzipped(wheel: Path, folder: Path) -> Iterator[Member]:
    with zipfile.ZipFile(wheel) as archive:
        for name in (name for name in archive.namelist() if not name.endswith("/")):
            place = re.sub(r"^[^/]+\.data/scripts/", "bin/", name)
            yield f"{_SITE}/{place}", Path(archive.extract(name, folder))


def _envfit(work: Path) -> Iterator[Member]:
    own = distribution("envfit")
    (work / "METADATA").write_text(own.read_text("METADATA") or "", "utf-8")
    yield f"{_SITE}/envfit-{own.version}.dist-info/METADATA", work / "METADATA"
    yield f"{_SITE}/envfit", Path(resources.__file__).parent
    yield f"{_SITE}/envfit/data/matrices", resources.MATRICES
    yield f"{_SITE}/envfit/data/templates", resources.TEMPLATES
    yield "env/bin/envfit", resources.TEMPLATES / "pack" / "envfit.sh"
    yield "unpack.py", Path(__file__).parent / "standalone" / "unpack.py"
