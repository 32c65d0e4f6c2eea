"""`uv.lock`, which is a graph: what is installed depends on markers, extras and groups."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.checker.targets.pinned import Pinned, Reading, Selection, Target, is_variant, release
from envfit.errors import InputError, did_you_mean
from envfit.files import read_toml
from envfit.model.platforms import Platform, applies
from envfit.model.requirement import Place
from envfit.model.versions import allows
from envfit.projects.files import locks

# How uv writes "this extra or group is on" into a marker.
_SWITCH = re.compile(r"extra (==|!=) '([^']*)'")
_ROOTS = ({"editable": "."}, {"virtual": "."})


class _Part(NamedTuple):
    """An extra or a group of one of the workspace's packages."""

    kind: str
    name: str
    package: str

    @property
    def switch(self) -> str:
        return f"{self.kind}-{len(self.package)}-{self.package}-{self.name}"


def read(text: str, path: Path, reading: Reading) -> Target:
    with locks.laid_out(str(path)):
        graph = _Graph(locks.parse(text, str(path)), text, path, reading)
    return Target(str(path), "uv", graph.select, str(path.with_name("pyproject.toml")))


class _Graph:
    def __init__(self, document: Any, text: str, path: Path, reading: Reading) -> None:
        if document["version"] != 1:
            raise InputError(
                f"{path} is in a newer format than this envfit reads.", hint="Update envfit."
            )
        wanted = SpecifierSet(document.get("requires-python", ""))
        self._reading = reading.within(partial(allows, wanted))
        self._file, self._text = str(path), text
        self._supported = document.get("supported-markers", [""])
        self._nodes = nodes = document.get("package", [])
        self._named: dict[str, list[int]] = defaultdict(list)
        for number, node in enumerate(nodes):
            self._named[node["name"]].append(number)
        registries = Counter(node["source"].get("registry") for node in nodes)
        usual = (one for one, _ in registries.most_common() if one and not is_variant(one))
        self._pypi = next(usual, None)
        members = document.get("manifest", {}).get("members", ())
        self._roots = [n for n, node in enumerate(nodes) if node["source"] in _ROOTS] or [
            number for name in members for number in self._named[name]
        ]
        self._watched = set(filter(reading.watches, self._named))
        self._leading = self._leading_to_watched()
        leading = (edge for _, edge in self._edges() if edge["name"] in self._leading)
        self._markers = {edge.get("marker", "") for edge in leading}
        self._walked: dict[object, list[Pinned]] = {}
        self._parts = [
            _Part(kind, name, nodes[root]["name"])
            for root in self._roots
            for kind, key in (("extra", "optional-dependencies"), ("group", "dev-dependencies"))
            for name in nodes[root].get(key, ())
        ]
        self._conflicts = [
            {
                _Part(k, one[k], one["package"])
                for one in row
                for k in ("extra", "group")
                if k in one
            }
            for row in document.get("conflicts", ())
        ]
        self._asked = {*self._named_parts("extra", reading.extras)}
        self._asked |= {*self._named_parts("group", reading.groups)}
        defaults = _default_groups(path.with_name("pyproject.toml"))
        self._defaults = {
            part
            for part in self._parts
            if part.kind == "group" and (defaults == "all" or part.name in defaults)
        }
        self._pinned = cache(self._pin)

    def _named_parts(self, kind: str, names: tuple[str, ...]) -> Iterator[_Part]:
        own = {part.name: part for part in self._parts if part.kind == kind}
        for name in names:
            if name not in own:
                hint = did_you_mean(name, own) if own else ""
                raise InputError(f"{self._file} has no {kind} named {name!r}.", hint=hint)
            yield own[name]

    def _edges(self) -> Iterator[tuple[str, Any]]:
        for node in self._nodes:
            optional = (node.get(key, {}) for key in ("optional-dependencies", "dev-dependencies"))
            for edges in (node.get("dependencies", ()), *(e for o in optional for e in o.values())):
                yield from ((node["name"], edge) for edge in edges)

    def _leading_to_watched(self) -> set[str]:
        """The names from which a watched package can be reached. The rest need no walk."""
        needers = defaultdict(set)
        for name, edge in self._edges():
            needers[edge["name"]].add(name)
        found, waiting = set(), list(self._watched)
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += needers[name]
        return found

    def select(self, platform: Platform) -> list[Selection]:
        """What was asked for. Failing that, the default and each of the conflicting parts."""
        reading = self._reading.within(
            lambda python: any(applies(one, platform, python) for one in self._supported)
        )

        def with_parts(parts: set[_Part], choice: str = "") -> list[Selection]:
            ousted = {other for rivals in self._conflicts if rivals & parts for other in rivals}
            choice += "".join(f" --no-group {one.name}" for one in self._defaults & ousted - parts)
            parts = parts | (self._defaults - ousted)
            return reading.by_python(partial(self._installed, parts, platform), choice)

        with locks.laid_out(self._file):
            found = with_parts(self._asked)
            others = [part for part in self._parts if any(part in c for c in self._conflicts)]
            if self._asked.intersection(others):
                return found
            framework = self._reading.matrix.find_framework
            if not (others or any(framework(p.name) for one in found for p in one.packages)):
                others = self._parts
            for part in (part for part in others if part not in self._defaults):
                found += with_parts({part, *self._asked}, f"--{part.kind} {part.name}")
        return found

    def _installed(self, parts: set[_Part], platform: Platform, python: Version) -> list[Pinned]:
        """Most Pythons and platforms agree on every marker that matters, and share a walk."""
        on = frozenset(part.switch for part in parts)
        holding = frozenset(m for m in self._markers if applies(_switched(m, on), platform, python))
        if (on, holding) not in self._walked:
            self._walked[on, holding] = list(self._walk(parts, holding))
        return self._walked[on, holding]

    def _walk(self, parts: set[_Part], holding: frozenset[str]) -> Iterator[Pinned]:
        waiting = [(root, "dependencies", "") for root in self._roots]
        for kind, name, package in parts:
            key = "optional-dependencies" if kind == "extra" else "dev-dependencies"
            waiting += [(n, key, name) for n in self._roots if self._nodes[n]["name"] == package]
        seen = set(waiting)
        while waiting:
            number, key, part = waiting.pop()
            node = self._nodes[number]
            if not part and node["name"] in self._watched:
                yield self._pinned(number)
            for edge in node.get(key, {}).get(part, ()) if part else node.get(key, ()):
                if edge["name"] in self._leading and edge.get("marker", "") in holding:
                    end = self._end(edge)
                    extras = [(end, "optional-dependencies", e) for e in edge.get("extra", ())]
                    new = {(end, "dependencies", ""), *extras} - seen
                    waiting += new
                    seen |= new

    def _end(self, edge: Any) -> int:
        """An edge gives as much of its package as it takes to tell it from namesakes."""
        if len(named := self._named[edge["name"]]) == 1:
            return named[0]
        keys = edge.keys() & {"version", "source"}
        return [n for n in named if all(self._nodes[n].get(k) == edge[k] for k in keys)][0]  # noqa: RUF015

    def _pin(self, number: int) -> Pinned:
        node = self._nodes[number]
        source = node["source"]
        address = str(next(iter(source.values())))
        start = self._text.find(f'\nname = "{node["name"]}"\nversion = "{node.get("version")}"')
        files = (
            one.get("url") or one.get("path") or one["filename"] for one in node.get("wheels", ())
        )
        return Pinned(
            node["name"],
            release(node.get("version")),
            Place(self._file, self._text.count("\n", 0, start + 1) + 1 if start > 0 else 0),
            sources=() if address == self._pypi else (address,),
            wheels=tuple(map(locks.file_name, files)),
            buildable="sdist" in node or not (node.get("wheels") or "registry" in source),
        )


@cache
def _switched(marker: str, on: frozenset[str]) -> str:
    def settled(found: re.Match[str]) -> str:
        return "os_name != ''" if (found[2] in on) == (found[1] == "==") else "os_name == ''"

    return _SWITCH.sub(settled, marker)


def _default_groups(manifest: Path) -> Any:
    tool = read_toml(manifest).get("tool", {}) if manifest.is_file() else {}
    return tool.get("uv", {}).get("default-groups", ["dev"])
