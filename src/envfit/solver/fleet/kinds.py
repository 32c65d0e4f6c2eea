"""Machines that the rules cannot tell apart are solved once."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from envfit.model.machine import Machine


class Kind(NamedTuple):
    """Equal machines, and the one that stands for them."""

    machine: Machine
    names: tuple[str, ...]


def kind_of(machine: Machine) -> Hashable:
    """All that a plan depends on, apart from how a hidden card is addressed."""
    return (
        machine.platform,
        tuple((g.name, g.capabilities, g.visible, g.data_centre) for g in machine.gpus),
        machine.driver,
        machine.driver_state,
        machine.cuda_ceiling,
        machine.glibc,
        machine.macos,
        tuple((g.name, g.arch, g.visible, g.integrated, g.trouble) for g in machine.others),
        machine.cpu,
        machine.probe == "flags",
    )


def collapse(machines: Iterable[Machine]) -> list[Kind]:
    equal: dict[Hashable, list[Machine]] = {}
    for machine in machines:
        equal.setdefault(kind_of(machine), []).append(machine)
    return [Kind(_standing_for(same), tuple(m.name for m in same)) for same in equal.values()]


def _standing_for(machines: Sequence[Machine]) -> Machine:
    """Commands spell it out, since its flags may name a whole fleet's file."""
    machine = replace(machines[0], stated=None)
    if len(machines) == 1:
        return machine
    return replace(machine, gpus=tuple(replace(g, uuid=None, mig_uuids=()) for g in machine.gpus))
