"""Where a lock's stack goes, so that it takes no other node's environment."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envfit.environments.nodes import environments, hardware
from envfit.environments.receipt import Receipt
from envfit.errors import InputError
from envfit.hardware.detect import detect_host
from envfit.locks.lock import Lock, LockedStack
from envfit.locks.members import listed_machine
from envfit.locks.pick import Picked
from envfit.matrices import Matrix
from envfit.model.machine import Machine
from envfit.workspace import DEFAULT_PREFIX

# These are taken: by setup.sh, and by the repositories that are installed editable.
_RESERVED = re.compile(r"tool|(.*-)?src")


class Place(NamedTuple):
    folder: Path
    stack: str
    # Of the machines that it is for.
    hardware: tuple[str, ...]
    # The machine that it is built for, if that is unlike this host.
    elsewhere: str = ""


def place(
    root: Path, lock: Lock, picked: Picked, fleet: Sequence[Machine], matrix: Matrix
) -> Place:
    stacks = {stack.name: stack for stack in lock.stacks}
    ways = {key for machine in fleet for key, _ in machine.stated or (("file", ""),)}
    is_named = "file" in ways and all(machine.name != "host" or machine.stated for machine in fleet)
    own = {*map(hardware, fleet), *(_listed(stacks[picked.name], lock, matrix) if is_named else ())}
    found = environments(root)

    def is_mine(receipt: Receipt) -> bool:
        """Whether it is for these GPUs, and no listed machine with them still needs it."""
        theirs, old = _kinds(receipt.hardware), stacks.get(receipt.stack)
        needed = old and theirs & _kinds(_listed(old, lock, matrix))
        return bool(theirs & _kinds(own)) and not needed

    def is_free(receipt: Receipt) -> bool:
        if receipt.uses_gpu != picked.plan.uses_gpu and not (receipt.cpu or picked.cpu or is_named):
            return True  # a GPU build also serves the CPU, and the reverse is refused
        digests = {stack.resolution.digest for stack in lock.stacks if stack.name != picked.name}
        return not receipt.stack and not (is_named and receipt.asked.get("lock") in digests)

    default = root / DEFAULT_PREFIX
    is_typed = "gpu" in ways
    folders = itertools.chain(
        (folder for folder, receipt in found.items() if receipt.stack == picked.name),
        (folder for folder, receipt in found.items() if is_mine(receipt)),
        [default] if default not in found or is_typed or is_free(found[default]) else [],
        _unused(root, fleet[0].name if is_named else picked.name),
    )
    is_here = hardware(detect_host(matrix)) in own if is_named else True
    elsewhere = fleet[0].name if picked.plan.uses_gpu and not is_here else ""
    return Place(next(folders), picked.name, tuple(sorted(own)), elsewhere)


def _kinds(hardware: Sequence[str] | set[str]) -> set[str]:
    return {one.partition("@")[0] for one in hardware}


def _listed(stack: LockedStack, lock: Lock, matrix: Matrix) -> set[str]:
    found = set()
    for member in lock.inputs.machines:
        with suppress(InputError):  # other matrices may not know a GPU by the name that was typed
            if member.names[0] in stack.plan.machines:
                found.add(hardware(listed_machine(member.names[0], lock.inputs, matrix)))
    return found


def _unused(root: Path, name: str) -> filter[Path]:
    stem = re.sub(r"[^a-z0-9.]+", "-", name.lower())[:40].strip("-.") or "node"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    folders = (root / f"{DEFAULT_PREFIX}-{one}" for one in names if not _RESERVED.fullmatch(one))
    return filter(lambda folder: not os.path.lexists(folder), folders)
