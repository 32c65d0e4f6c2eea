"""The machines that a team has listed: reading them back, and telling a new one from an update."""

import itertools
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from envfit import codec
from envfit.errors import InputError, did_you_mean
from envfit.hardware.describe import describe
from envfit.locks import config
from envfit.locks.inputs import Inputs, MachineName, Member, merged
from envfit.matrices import Matrix
from envfit.model.machine import Machine
from envfit.model.platforms import has_windows_driver, is_linux
from envfit.model.versions import version
from envfit.workspace import CONFIG, LOCK, TEAM_FILES, root

_MOST_SUGGESTED = 50


def team_inputs(folder: Path) -> config.Config | None:
    """The config, or else the lock, which stands in for it."""
    found = config.find_config(folder)
    return found or (_of_lock(folder / LOCK) if (folder / LOCK).exists() else None)


def _of_lock(path: Path) -> config.Config:
    from envfit.locks.text import read_lock

    return config.Config(path, read_lock(path).inputs.as_config())


def suggestion(name: str, inputs: Inputs) -> str:
    return did_you_mean(name, inputs.names) if 0 < len(inputs.names) <= _MOST_SUGGESTED else ""


def named_by(text: str, matrix: Matrix) -> list[Machine]:
    """What `--machine` means by a team's file or a listed name; nothing if it is neither."""
    path = Path(text)
    if text in (CONFIG, LOCK) and not path.exists():
        path = root() / text
    if path.is_file():
        found = _of_lock(path) if path.suffix.lower() == ".lock" else config.read_config(path)
        if not (found and found.inputs.machines):
            raise InputError(f"{path} lists no machines.", hint="Add one: envfit machines add")
        fleet = machines_of(found.inputs.machines, matrix)
        if len(fleet) == 1:
            return [replace(fleet[0], stated=(("file", str(path)),))]
        ours = path.parent.resolve() == root().resolve() and path.name in (CONFIG, config.PYPROJECT)
        return list(map(_addressed, fleet)) if ours else fleet
    if (own := team_inputs(root())) is None:
        return []
    if text not in own.inputs.names:
        message = f"{text} is neither a file nor a machine of {own.path}."
        raise InputError(message, hint=suggestion(text, own.inputs))
    return [_addressed(listed_machine(text, own.inputs, matrix))]


def _addressed(machine: Machine) -> Machine:
    """A file of the same name would be read in its place."""
    shadowed = os.path.lexists(machine.name)
    return machine if shadowed else replace(machine, stated=(("file", machine.name),))


def listed_machine(name: str, inputs: Inputs, matrix: Matrix) -> Machine:
    member = next(member for member in inputs.machines if name in member.names)
    return machine_of(member._replace(names=(name,)), matrix)


def joining(
    fleet: Sequence[Machine],
    name: str | None,
    listed: Iterable[Member],
    folder: Path,
    matrix: Matrix,
) -> tuple[list[Machine], tuple[Member, ...]]:
    """The machines as the team will list them, and their entries.

    One that is listed already keeps what is not restated.
    """
    if name is not None and len(fleet) > 1:
        raise InputError(f"--name names one machine, and these are {len(fleet)}.")
    known = {one: member._replace(names=(one,)) for member in listed for one in member.names}
    joined: dict[str, tuple[Machine, Member]] = {}
    for machine in fleet:
        origin = _origin(machine, folder) if name is None else None
        own = _name(machine, name)
        if origin is not None:
            numbered = itertools.chain([own], (f"{own}-{n}" for n in itertools.count(2)))
            free = (one for one in numbered if one not in joined)
            own = next(n for n in free if n not in known or _is(machine, origin, known[n], matrix))
        if own in joined:
            raise InputError("Two of these machines have the same name.")
        gpus = tuple(gpu if gpu.visible else replace(gpu, visible=True) for gpu in machine.gpus)
        # What keeps a GPU from this process says nothing of the machine.
        others = (replace(gpu, visible=True, trouble="") for gpu in machine.others)
        entered = replace(machine, name=own, gpus=gpus, others=tuple(others))
        joined[own] = _entered(entered, origin, known.get(own), matrix)
    return [machine for machine, _ in joined.values()], merged(m for _, m in joined.values())


def _name(machine: Machine, name: str | None) -> str:
    own = machine.name if name is None else name
    if name is None and own == "host":
        own = (machine.probe != "flags" and machine.hostname) or _by_hardware(machine)
    try:
        return codec.read(MachineName, own.strip())
    except ValueError as error:
        raise InputError(f"A machine's name is not valid: {str(error)[:300]}.") from error


def _by_hardware(machine: Machine) -> str:
    """`geforce-rtx-4090-550`, `osx-arm64-cpu`."""
    words = [] if machine.main_gpus and machine.platform == "linux-64" else [str(machine.platform)]
    words += dict.fromkeys(gpu.name for gpu in machine.main_gpus) or ["cpu"]
    words += [str(machine.driver.numbers[0])] if machine.driver else []
    return re.sub(r"[^a-z0-9.]+", "-", "-".join(words).lower())[:100].strip("-")


def _origin(machine: Machine, folder: Path) -> str | None:
    """What tells it from others, where chance gave it its name. None where the name is its own."""
    key, source = next(iter(machine.stated or ()), ("", ""))
    path = Path(source).absolute()
    if key == "file" and path.is_file() and machine.name.startswith(path.stem):
        if machine.hostname == machine.name or path.suffix.lower() in TEAM_FILES:
            return None
        inside = path.resolve().is_relative_to(folder.resolve())
        place = path.resolve().relative_to(folder.resolve()) if inside else Path(*path.parts[-2:])
        return machine.hostname or place.as_posix()
    typed = machine.name == "host" and (machine.probe == "flags" or not machine.hostname)
    return "" if typed or machine.name == "stdin" else None


def _cards(machine: Machine) -> list[object]:
    return [gpu.capabilities for gpu in machine.gpus]


def _is(machine: Machine, origin: str, member: Member, matrix: Matrix) -> bool:
    """Whether it is the listed machine of its name. In doubt it is not, which loses nothing."""
    old = machine_of(member, matrix)
    if (_cards(machine), machine.platform) != (_cards(old), old.platform):
        return False
    if old.others and [gpu.chip for gpu in machine.main_gpus] != [
        gpu.chip for gpu in old.main_gpus
    ]:
        return False
    return origin == member.origin if origin and member.origin else machine.driver == old.driver


def _entered(
    machine: Machine, origin: str | None, member: Member | None, matrix: Matrix
) -> tuple[Machine, Member]:
    if member is None:
        return machine, Member.of(machine)._replace(origin=origin or "")
    try:
        old = machine_of(member, matrix)
    except InputError:  # an entry that is wrong is mended by replacing it
        return _entered(machine, origin, None, matrix)
    machine = _completed(machine, old)
    new = Member.of(machine)._replace(origin=origin or member.origin)
    return machine, new._replace(gpus=member.gpus) if new.gpus == Member.of(old).gpus else new


def _completed(machine: Machine, old: Machine) -> Machine:
    """With the listed values in place of those that were left out, or only assumed."""
    stated = dict(machine.stated or ())
    typed = "gpu" in stated and machine.platform != "osx-arm64"
    # nvidia-smi shows no CPU, and only its table tells WSL2 from Windows.
    alike = (machine.platform, old.platform) in (("linux-64", "linux-aarch64"), ("win-64", "wsl"))
    if "platform" not in stated and (typed or (alike and machine.probe == "nvidia-smi")):
        machine = replace(machine, platform=old.platform)
    machine = replace(machine, cpu=machine.cpu or old.cpu)
    if machine.platform == old.platform:
        machine = replace(machine, macos=machine.macos or old.macos)
    if is_linux(machine.platform):
        machine = replace(machine, glibc=machine.glibc or old.glibc)
    untold = machine.driver_state == "ok" and not (machine.driver or machine.cuda_ceiling)
    same_kind = has_windows_driver(machine.platform) == has_windows_driver(old.platform)
    if machine.gpus and untold and same_kind:
        machine = replace(machine, driver=old.driver, cuda_ceiling=old.cuda_ceiling)
    return machine


def require_known(machines: Iterable[Machine]) -> None:
    for machine in machines:
        if unknown := [gpu.name for gpu in machine.gpus if not gpu.capabilities]:
            raise InputError(
                f"{machine.name} cannot be listed, because the compute capability of its "
                f"{unknown[0]} is unknown.",
                detail="\n".join(machine.notes),
                hint="Describe it: --gpu 'NAME=8.6' --driver VERSION --name NAME",
            )


@lru_cache(maxsize=4096)
def machine_of(member: Member, matrix: Matrix) -> Machine:
    """The first of a member's machines."""
    try:
        (machine,) = describe(
            matrix,
            names=member.gpus or ["none"],
            driver=member.driver or None,
            platform=member.platform,
        )
    except InputError as error:
        error.message = f"The machine {member.names[0]}: {error.message}"
        raise
    return replace(
        machine,
        name=member.names[0],
        cuda_ceiling=version(member.cuda_ceiling) if member.cuda_ceiling else None,
        glibc=version(member.glibc) if member.glibc else None,
        probe="file" if member.detected else "flags",
        stated=None,
        cpu=member.cpu,
        macos=version(member.macos) if member.macos else None,
    )


def machines_of(members: Iterable[Member], matrix: Matrix) -> list[Machine]:
    firsts = ((member, machine_of(member, matrix)) for member in members)
    return [replace(machine, name=name) for member, machine in firsts for name in member.names]
