"""Both sides of a team's files after a merge in git."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from envfit.errors import InputError
from envfit.files import decode, read_text
from envfit.indexes.records import CondaPackage, PipPackage, Resolution
from envfit.locks import config
from envfit.locks.inputs import Inputs, merged
from envfit.locks.lock import Lock, LockedStack
from envfit.locks.text import loads
from envfit.model.versions import package_of
from envfit.tracing import Trace

T = TypeVar("T")
P = TypeVar("P", CondaPackage, PipPackage)
_CONFLICT = re.compile(
    r"^<{7}(?: [^\n]*)?\n(?P<ours>.*?)(?:^\|{7}(?: [^\n]*)?\n.*?)?"
    r"^={7}\n(?P<theirs>.*?)^>{7}[^\n]*\n?",
    re.MULTILINE | re.DOTALL,
)


class _Sides(NamedTuple):
    # Their common ancestor, where git still has it.
    base: str | None
    ours: str
    theirs: str


def is_conflicted(path: Path) -> bool:
    return path.is_file() and _CONFLICT.search(read_text(path)) is not None


def _one_side(path: Path, side: str) -> str:
    """With all that git merged by itself."""
    return _CONFLICT.sub(lambda found: found[side], read_text(path))


def _sides(path: Path) -> _Sides:
    base, ours, theirs = (_staged(path, stage) for stage in (1, 2, 3))
    if ours is None or theirs is None:
        return _Sides(None, _one_side(path, "ours"), _one_side(path, "theirs"))
    return _Sides(base, ours, theirs)


def _staged(path: Path, stage: int) -> str | None:
    if not shutil.which("git"):
        return None
    trace = Trace(command := ["git", "cat-file", "blob", f":{stage}:./{path.name}"])
    done = subprocess.run(command, cwd=path.parent, capture_output=True, check=False)
    trace.ended(done.returncode)
    return None if done.returncode else decode(done.stdout, path.name)


def merged_config(path: Path) -> tuple[config.Config, str]:
    """What both sides asked for, and its text. Two answers to one question are for the team."""

    def refuse(subject: str, ours: T, theirs: T) -> T:
        message = f"Both sides of the merge in {path} changed {subject}, in different ways."
        raise InputError(message, hint=f"Resolve that conflict in {path}, then run: envfit lock")

    # From the file, as someone may have settled a part of it.
    texts = (_staged(path, 1) or "", kept := _one_side(path, "ours"), _one_side(path, "theirs"))
    base, ours, theirs = (config.loads(text, path) for text in texts)
    inputs = _joined(base, ours, theirs, refuse)
    return config.Config(path, inputs), config.edited(config.Config(path, ours), inputs, kept)


def _joined(
    base: Inputs, ours: Inputs, theirs: Inputs, settle: Callable[[str, Any, Any], Any]
) -> Inputs:
    def subjects(key: str, inputs: Inputs) -> dict[str, Any]:
        value = getattr(inputs, key)
        if key == "machines":
            return {name: one._replace(names=(name,)) for one in value for name in one.names}
        if key in ("frameworks", "dependencies"):
            return {(package_of(x) or x) + "".join(x.partition(";")[1:]): x for x in value}
        return {line: line for line in value} if isinstance(value, tuple) else {key: value}

    values: dict[str, Any] = {}
    for key in (field.name for field in fields(Inputs)):
        found = _by_key(subjects(key, base), subjects(key, ours), subjects(key, theirs), settle)
        values[key] = tuple(found.values()) if isinstance(getattr(ours, key), tuple) else found[key]
    values["machines"] = merged(values["machines"])
    return Inputs(**values)


def _by_key(
    base: Mapping[str, T],
    ours: Mapping[str, T],
    theirs: Mapping[str, T],
    settle: Callable[[str, T, T], T],
) -> dict[str, T]:
    """A change wins over no change, and over a removal."""
    found = {}
    for key in {**ours, **theirs}:
        changed = [
            side[key] for side in (ours, theirs) if key in side and side[key] != base.get(key)
        ]
        if len(changed) == 2 and changed[0] != changed[1]:
            found[key] = settle(key, *changed)
        elif changed or (key in ours and key in theirs):
            found[key] = changed[0] if changed else ours[key]
    return found


class Merged(NamedTuple):
    # With the pins of both, to be preferred; and this branch's, to which changes are told.
    both: Lock
    ours: Lock


def merged_lock(path: Path, wanted: Sequence[str]) -> Merged:
    """Where both sides moved a pin, the one that `wanted` allows, and else the later one."""
    texts = _sides(path)
    ours, theirs = (loads(text, path, counted=False) for text in texts[1:])
    base = None
    with suppress(InputError):
        base = loads(texts.base, path) if texts.base else None

    def later(name: str, *pins: P) -> P:
        return max(pins, key=lambda pin: _merit(pin, wanted))

    def joined(stack: LockedStack, other: Lock) -> LockedStack:
        kin = (lock and lock.forebear(stack.plan) for lock in (base, other))
        old, new = (one.resolution if one else Resolution() for one in kin)
        pins: dict[str, Any] = {}
        for kind in ("conda", "pip"):
            was, one, two = (
                {p.name: p for p in getattr(r, kind)} for r in (old, stack.resolution, new)
            )
            # What one side no longer needs, the other still may.
            pins[kind] = tuple((two | one | _by_key(was, one, two, later)).values())
        return replace(stack, resolution=replace(stack.resolution, **pins))

    unmoved = {(s.plan.title, s.plan.python) for s in base.stacks} if base else set()
    stacks = [
        joined(s, other) for own, other in ((ours, theirs), (theirs, ours)) for s in own.stacks
    ]
    # A stack that one side moved to another release stands for the one that it was.
    moved = {
        n for s in stacks if (s.plan.title, s.plan.python) not in unmoved for n in s.plan.machines
    }
    stacks = [
        stack
        for stack in stacks
        if (stack.plan.title, stack.plan.python) not in unmoved or {*stack.plan.machines} - moved
    ]
    # They count only where the lock stands in for envfit.toml.
    inputs = _joined(
        base.inputs if base else Inputs(), ours.inputs, theirs.inputs, lambda _, a, b: a
    )
    return Merged(Lock(inputs, tuple(stacks)), ours)


def _merit(pin: CondaPackage | PipPackage, wanted: Sequence[str]) -> tuple[bool, Version]:
    try:
        version = Version(pin.version)
        limits = [Requirement(line).specifier for line in wanted if package_of(line) == pin.name]
    except (InvalidVersion, ValueError):
        return True, Version("0")
    return all(limit.contains(version, prereleases=True) for limit in limits), version
