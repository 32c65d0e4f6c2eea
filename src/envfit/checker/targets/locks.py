"""The locks that list their packages: Poetry's, Pipenv's, pixi's, conda-lock's and pylock."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet

from envfit.checker.targets.pinned import (
    Pinned,
    Reading,
    Selection,
    Target,
    Tool,
    is_variant,
    release,
)
from envfit.errors import InputError, did_you_mean
from envfit.matrices.names import known_names
from envfit.model.platforms import Platform, applies, wheel_platform
from envfit.model.requirement import Place
from envfit.model.versions import allows, canonical_name
from envfit.projects.files import locks
from envfit.projects.files.declared import marker_of
from envfit.projects.files.locks import Entry

# By a lock's kind: its tool, and the files in which people say what to lock.
_TOOLS: dict[str, tuple[Tool, tuple[str, ...]]] = {
    "poetry": ("poetry", ("pyproject.toml",)),
    "pixi": ("pixi", ("pixi.toml", "pyproject.toml")),
    "conda-lock": ("conda", ("environment.yml", "environment.yaml")),
    "pylock": ("pip", ("requirements.in", "requirements.txt")),
    "pipenv": ("pip", ("requirements.txt",)),
}
_PART = re.compile(
    r"""extra *(?P<equal>==|!=) *["'](?P<extra>[^"']*)["']"""
    r"""|["'](?P<name>[^"']*)["'] *(?P<among>not in|in) *(?:extras|dependency_groups)"""
)


def read(text: str, path: Path, reading: Reading) -> Target:
    file = str(path)
    kind, document = locks.kind_of(file), locks.parse(text, file)
    entries, lines = locks.entries_of(document, file), locks.lines_of(text)
    with locks.laid_out(file):
        wanted = _pythons(document)
        supported = document.get("environments", [""]) if kind == "pylock" else [""]
        defaults = {*document.get("default-groups", ())}
        pypi = _commonest(entries)
        watched = [
            (one, _pinned(one, Place(file, lines.get(canonical_name(one.name), 0)), pypi))
            for one in entries
            if one.name == "python" or reading.watches(canonical_name(one.name))
        ]
    reading = reading.within(lambda python: any(allows(one, python) for one in wanted))
    parts = {
        canonical_name(m["extra"] or m["name"]) for e in entries for m in _PART.finditer(e.marker)
    }
    parts |= {one.group for one in entries} - {""}
    asked = {*reading.extras, *reading.groups}
    if unknown := sorted(asked - parts - {"default"}):
        hint = did_you_mean(unknown[0], parts) if parts else ""
        raise InputError(
            f"{file} has no extra, group or environment named {unknown[0]!r}.", hint=hint
        )
    flag = "--environment" if kind == "pixi" else "--extras"

    def select(platform: Platform) -> list[Selection]:
        subdir = wheel_platform(platform)
        if not any(one.platform in ("", subdir) for one in entries):
            return []
        own = reading.within(lambda python: any(applies(m, platform, python) for m in supported))

        def with_parts(on: set[str], choice: str = "") -> list[Selection]:
            # One of pixi's environments stands alone. Any other part adds to the default.
            groups = on - {"default"} if kind == "pixi" and on - {"default"} else {"", *on}
            if not any(e.group in groups and e.platform in ("", subdir) for e in entries):
                return []
            packages = [
                pin._replace(marker=marker_of(pin.place, _settled(pin.marker, on | defaults)))
                for one, pin in watched
                if one.platform in ("", subdir) and one.group in groups
                if pin.marker or not _is_anothers(pin, kind, platform, reading)
            ]
            return with_its_python(packages, own).selections(packages, platform, choice)

        found = with_parts(asked)
        framework = reading.matrix.find_framework
        has_framework = any(framework(p.name) for one in found for p in one.packages)
        if not asked and (kind == "pixi" or not has_framework):
            found += [one for part in sorted(parts) for one in with_parts({part}, f"{flag} {part}")]
        return found

    tool, manifests = _TOOLS[kind]
    beside = [path.with_name(name) for name in manifests]
    return Target(file, tool, select, str(next(filter(Path.is_file, beside), beside[0])))


def with_its_python(packages: Sequence[Pinned], reading: Reading) -> Reading:
    """conda installs Python like any other package."""
    own = [one.version for one in packages if one.name == "python" and one.version]
    minors = tuple(filter(None, (release(f"{one.major}.{one.minor}") for one in own[-1:])))
    return reading._replace(pythons=minors or reading.pythons)


def _pythons(document: Any) -> list[SpecifierSet]:
    """Any of these. Poetry writes its own kind of range."""
    text = document.get("requires-python") or document.get("metadata", {}).get("python-versions")
    text = text or document.get("_meta", {}).get("requires", {}).get("python_version") or "*"
    text = re.sub(r"\^(\d+)\.(\d+)[\d.]*", r"~=\1.\2", text)
    text = re.sub(r"~(\d+\.\d+)[\d.]*", r"==\1.*", text)
    text = re.sub(r"(^|\|\| *)(\d+\.\d+)[\d.*]*", r"\1==\2.*", text)
    text = re.sub(r"(?<=[\d*]) +(?=[<>!])", ",", text)
    return [SpecifierSet("" if one.strip() == "*" else one) for one in text.split("||")]


def _commonest(entries: Sequence[Entry]) -> str:
    """The index of most packages is PyPI, or a mirror of it."""
    indexes = Counter(one.home for one in entries if not (one.build or is_variant(one.home)))
    return next((index for index, _ in indexes.most_common(1)), "")


def _pinned(one: Entry, place: Place, pypi: str) -> Pinned:
    name, exact = canonical_name(one.name), release(one.version)
    if one.build:
        return Pinned(name, exact, place, channel=one.home, build=one.build)
    source = one.git or one.archive or ("" if one.home == pypi else one.home)
    return Pinned(
        name,
        exact,
        place,
        marker=one.marker,
        sources=(source,) if source else (),
        wheels=tuple(file for file in one.files if file.endswith(".whl")) if one.files else None,
        buildable=bool(one.git) or not all(file.endswith(".whl") for file in one.files),
    )


def _is_anothers(pin: Pinned, kind: str, platform: Platform, reading: Reading) -> bool:
    """Poetry's older locks do not say which platform one of NVIDIA's libraries is for."""
    is_library = kind == "poetry" and known_names(reading.matrix).is_stack(pin.name)
    return is_library and not pin.wheels_for(platform)


def _settled(marker: str, on: set[str]) -> str:
    def settled(found: re.Match[str]) -> str:
        is_on = canonical_name(found["extra"] or found["name"] or "") in on
        holds = is_on == ((found["equal"] or found["among"]) in ("==", "in"))
        return "os_name != ''" if holds else "os_name == ''"

    return _PART.sub(settled, marker)
