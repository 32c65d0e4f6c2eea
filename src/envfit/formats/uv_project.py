"""All of a lock's stacks as one uv project."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from envfit.formats import uv_tables
from envfit.formats.uv_tables import Dependency, Fork
from envfit.indexes.records import PipPackage, Resolution
from envfit.locks.lock import LockedStack
from envfit.matrices import Matrix
from envfit.model.machine import Json
from envfit.model.platforms import marker
from envfit.model.versions import canonical_name


def extras_of(stacks: Sequence[LockedStack]) -> dict[str, str]:
    """By stack. Only those that share a platform need one."""
    shared = Counter(stack.plan.platform for stack in stacks)
    own = (s for s in stacks if shared[s.plan.platform] > 1)
    short = {s.name: canonical_name(s.name.removeprefix(f"{s.plan.platform}-")) for s in own}
    counts = Counter(short.values())
    return {name: one if counts[one] == 1 else canonical_name(name) for name, one in short.items()}


def document(stacks: Sequence[LockedStack], matrix: Matrix) -> Json:
    pythons, extras = sorted({stack.plan.python for stack in stacks}), extras_of(stacks)
    forks = []
    for stack in stacks:
        where = marker(stack.plan.platform)
        where += f" and python_version == '{stack.plan.python}'" if pythons[1:] else ""
        packages = (
            _dependency(one, stack.resolution) for one in stack.resolution.pip if _is_named(one)
        )
        forks.append(Fork(where, extras.get(stack.name, ""), list(packages)))
    found = uv_tables.tables(forks)
    allowed = f">={pythons[0]},<3.{pythons[-1].minor + 1}"
    paths = {
        one.name: {"path": one.url, "editable": one.editable} if one.editable else {"path": one.url}
        for stack in stacks
        for one in stack.resolution.pip
        if one.url.startswith(".") and _is_named(one)
    }
    uv = found["tool"]["uv"]
    settings = {
        "environments": list(dict.fromkeys(fork.marker for fork in forks)),
        "exclude-dependencies": sorted(set(_overwriting(stacks, matrix))),
        "conflicts": uv.get("conflicts"),
        "sources": uv.get("sources", {}) | paths,
        "index": uv.get("index"),
    }
    return {
        "project": {"name": "envfit-stacks", "version": "0", "requires-python": allowed}
        | found["project"],
        "tool": {"uv": {key: value for key, value in settings.items() if value}},
    }


def _is_named(package: PipPackage) -> bool:
    """The project itself is the one that these tables go into."""
    return package.url != "."


def _dependency(package: PipPackage, resolution: Resolution) -> Dependency:
    if package.url:
        is_path = package.url.startswith(".")
        return Dependency(package.name if is_path else f"{package.name} @ {package.url}")
    for index in (index for index in resolution.further if index.name == package.index):
        row = {"name": index.name, "url": index.url, "explicit": True}
        return Dependency(package.requirement, row | ({"format": "flat"} if index.flat else {}))
    return Dependency(
        package.requirement, uv_tables.index_of(package.requirement, resolution.indexes)
    )


def _overwriting(stacks: Sequence[LockedStack], matrix: Matrix) -> Iterator[str]:
    """A framework's own name, where its builds go by another: some package may ask for it."""
    locked = {package.name for stack in stacks for package in stack.resolution.pip}
    names = (matrix.family(build.name) for stack in stacks for build in stack.plan.builds)
    yield from (name for name in names if name not in locked)
