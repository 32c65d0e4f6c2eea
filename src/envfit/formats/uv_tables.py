"""The tables of a `pyproject.toml` with which uv gives each kind of machine its own builds."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import tomlkit

from envfit.model.machine import Json
from envfit.model.plan import Index
from envfit.model.versions import package_of


class Dependency(NamedTuple):
    line: str
    # Its row of `[[tool.uv.index]]`, unless it is PyPI's.
    source: Json | None = None

    @property
    def name(self) -> str:
        return package_of(self.line)


class Fork(NamedTuple):
    """What some machines get. An `extra` tells it from others that have the same marker."""

    marker: str
    extra: str
    dependencies: Sequence[Dependency]


def index_of(line: str, indexes: Iterable[Index]) -> Json | None:
    """The framework's own index that has this requirement, if one does."""
    name = package_of(line)
    for index, page in ((one, page) for one in indexes for page in one.pages):
        folder, _, package = page.removesuffix("/").rpartition("/")
        if " @ " not in line and (package == name or ("+" in line and not page.endswith("/"))):
            path = folder if page.endswith("/") else page
            row = {
                "name": re.sub(r"[^\w.]+", "-", f"{index.name}/{path}").strip("-"),
                "url": f"{index.url}/{path}".rstrip("/"),
                "explicit": True,
            }
            return row if page.endswith("/") else row | {"format": "flat"}
    return None


def tables(forks: Sequence[Fork]) -> Json:
    having: dict[str, list[Fork]] = defaultdict(list)
    sources: dict[str, list[Json]] = defaultdict(list)
    indexes: dict[str, Json] = {}
    for fork in forks:
        for one in fork.dependencies:
            having[one.line].append(fork)
            if one.source:
                indexes[one.source["name"]] = one.source
                source = {"index": one.source["name"], "marker": fork.marker, "extra": fork.extra}
                sources[one.name].append({key: value for key, value in source.items() if value})
    # A source counts for an extra only if the package is listed under that extra.
    by_extra = {name for name, rows in sources.items() if any("extra" in row for row in rows)}
    lists: dict[str, list[str]] = {"": []} | {fork.extra: [] for fork in forks}
    for line, own in having.items():
        is_common = len(own) == len(forks) and package_of(line) not in by_extra
        for extra, text in [("", line)] if is_common else _marked(line, own):
            lists[extra].append(text)
    project = {"dependencies": lists.pop(""), "optional-dependencies": lists}
    uv = {
        "conflicts": [[{"extra": extra} for extra in lists]] if len(lists) > 1 else [],
        "sources": dict(sources),
        "index": list(indexes.values()),
    }
    return {"project": _filled(project), "tool": {"uv": _filled(uv)}}


def _marked(line: str, forks: Sequence[Fork]) -> Iterator[tuple[str, str]]:
    for extra in dict.fromkeys(fork.extra for fork in forks):
        markers = [fork.marker for fork in forks if fork.extra == extra]
        marker = " or ".join(f"({one})" for one in markers) if markers[1:] else markers[0]
        yield extra, f"{line} ; {marker}"


def _filled(table: Json) -> Json:
    return {key: value for key, value in table.items() if value}


def dumps(document: Json) -> str:
    """As people write it: a line for each item, and no table of its own for a source."""

    def inline(value: object) -> object:
        if isinstance(value, dict):
            table = tomlkit.inline_table()
            table.update({key: inline(item) for key, item in value.items()})
            return table
        if isinstance(value, list):
            array = tomlkit.array()
            array.extend(map(inline, value))
            return array.multiline(len(array.as_string()) > 60)
        return value

    def styled(table: Json, leaves: bool = False) -> Json:
        return {
            key: inline(value)
            if leaves or (isinstance(value, list) and key not in ("index", "source"))
            else styled(value, key in ("sources", "dependencies", "pypi-dependencies"))
            if isinstance(value, dict)
            else value
            for key, value in table.items()
            if value not in ({}, {"uv": {}})
        }

    return tomlkit.dumps(styled(document))
