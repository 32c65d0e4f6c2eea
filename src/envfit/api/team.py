"""`init` and `machines`: what a team needs, and on which machines."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

from envfit import solver
from envfit.api.machines import machines as find_machines
from envfit.api.request import request
from envfit.errors import InputError, did_you_mean
from envfit.lockfile import config
from envfit.lockfile.inputs import SWITCHES, Inputs, Member, machine_name, merged, without
from envfit.matrix import Matrix, load_matrix
from envfit.model.machine import Json, Machine
from envfit.model.request import Request
from envfit.model.versions import version
from envfit.project.find import has_project
from envfit.readers.specs import read_day
from envfit.workspace import CONFIG, LOCK

Machines = Machine | Sequence[Machine] | None


@dataclass(frozen=True)
class Team:
    """The file that lists a team's machines, after a command."""

    path: Path
    inputs: Inputs
    # What the command did to it, a line each.
    changes: tuple[str, ...] = ()

    def to_json(self) -> Json:
        machines = [
            {**member._asdict(), "names": list(member.names), "gpus": list(member.gpus)}
            for member in self.inputs.machines
        ]
        return {
            "schema": 1,
            "path": str(self.path),
            "frameworks": list(self.inputs.frameworks),
            "dependencies": list(self.inputs.dependencies),
            "python": self.inputs.python,
            "project": self.inputs.project,
            "machines": [{k: None if v == "" else v for k, v in m.items()} for m in machines],
            "changes": list(self.changes),
        }


def init(
    frameworks: str | Iterable[str] = (),
    machines: Machines = None,
    *,
    name: str | None = None,
    force: bool = False,
    folder: str | Path = ".",
    matrix: Matrix | None = None,
    **wanted: Any,
) -> Team:
    """Write `envfit.toml` for `machines` (default: this host). `wanted` is as for `solve`.

    The folder's own dependency files, if it has any, are the project.
    """
    matrix, folder = matrix or load_matrix(), Path(folder)
    if not force and (found := config.find_config(folder)):
        hint = "Edit it, use 'envfit machines add', or start again with --force."
        raise InputError(f"{found.path} describes this team already.", hint=hint)
    inputs = with_flags(Inputs(), folder, frameworks, **wanted)
    if inputs.project is None and has_project(folder):
        inputs = replace(inputs, project=".")
    fleet = team_named(machines, name, matrix)
    # What is wrong with the request is told now, and not by the first 'envfit lock'.
    solver.solve(request_of(inputs, folder, matrix), fleet[:1], matrix)
    inputs = replace(inputs, machines=members_of(fleet))
    return Team(*config.create(folder, inputs))


def list_machines(folder: str | Path = ".") -> Team:
    """Those of `envfit.toml`, or else those that `envfit.lock` was made for."""
    folder = Path(folder)
    if found := config.find_config(folder):
        return Team(*found)
    if not (folder / LOCK).exists():
        raise InputError(f"There is no {folder / CONFIG}.", hint="Write it with: envfit init")
    from envfit.lockfile.text import read_lock

    return Team(folder / LOCK, read_lock(folder / LOCK).inputs.as_config())


def add_machines(
    machines: Machines = None,
    *,
    name: str | None = None,
    folder: str | Path = ".",
    matrix: Matrix | None = None,
) -> Team:
    """Add `machines` (default: this host) to the list. Each replaces any of the same name."""
    added = members_of(team_named(machines, name, matrix or load_matrix()))
    folder = Path(folder)
    known = config.find_config(folder) or (folder / LOCK).exists()
    team = list_machines(folder) if known else Team(folder / CONFIG, Inputs())
    return _changed(team, [name for member in added for name in member.names], added)


def remove_machines(names: str | Iterable[str], folder: str | Path = ".") -> Team:
    names, team = [names] if isinstance(names, str) else list(names), list_machines(folder)
    known = set(team.inputs.names)
    if unknown := [name for name in names if name not in known]:
        hint = did_you_mean(unknown[0], known) if 0 < len(known) <= 50 else ""
        raise InputError(f"{team.path} lists no machine named {unknown[0]!r}.", hint=hint)
    return _changed(team, names, ())


def _changed(team: Team, gone: Sequence[str], added: tuple[Member, ...]) -> Team:
    inputs = replace(team.inputs, machines=without(team.inputs.machines, gone) + added)
    changes = tuple(inputs.changes_since(team.inputs))
    if team.path.name == LOCK or not team.path.exists():
        return Team(*config.create(team.path.parent, inputs), changes)
    if changes:
        config.edit(config.Config(team.path, team.inputs), gone, added)
    return Team(team.path, inputs, changes)


def with_flags(
    inputs: Inputs,
    folder: Path,
    frameworks: str | Iterable[str] = (),
    *,
    python: str | None = None,
    packages: Iterable[str] = (),
    project: str | Path | None = None,
    as_of: str | date | None = None,
    **switches: bool,
) -> Inputs:
    """`inputs`, with each key replaced for which an argument of `solve` is given."""
    if unknown := switches.keys() - set(SWITCHES):
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if project is not None:
        project = Path(os.path.relpath(Path(project).expanduser(), folder)).as_posix()
    names = [frameworks] if isinstance(frameworks, str) else frameworks
    given: Json = {
        "frameworks": tuple(" ".join(text.split()) for text in names),
        "dependencies": tuple(" ".join(text.split()) for text in packages),
        "python": python and python.strip(),
        "project": project,
        "as_of": None if as_of is None else read_day(str(as_of)),
        **switches,
    }
    return replace(inputs, **{key: value for key, value in given.items() if value})


def request_of(inputs: Inputs, folder: Path, matrix: Matrix) -> Request:
    return request(
        inputs.frameworks,
        python=inputs.python,
        packages=inputs.dependencies,
        project=None if inputs.project is None else folder / inputs.project,
        as_of=inputs.as_of,
        **{name: getattr(inputs, name) for name in SWITCHES},
        matrix=matrix,
    )


def team_named(machines: Machines, name: str | None, matrix: Matrix) -> list[Machine]:
    """The machines as a team lists them: under a name that means something, with every GPU."""
    fleet = [machines] if isinstance(machines, Machine) else machines
    fleet = fleet or find_machines(matrix=matrix)
    if name is not None and len(fleet) > 1:
        raise InputError(f"--name names one machine, and these are {len(fleet)}.")
    named = []
    for machine in fleet:
        own = name if name is not None else machine.name
        if name is None and own == "host":
            own = (machine.probe != "flags" and machine.hostname) or _by_hardware(machine)
        try:
            own = machine_name(own.strip())
        except ValueError as error:
            raise InputError(f"A machine's name will not do: {str(error)[:300]}.") from error
        gpus = machine.gpus
        if not all(gpu.visible for gpu in gpus):
            gpus = tuple(replace(gpu, visible=True) for gpu in gpus)
        named.append(replace(machine, name=own, gpus=gpus))
    if len({machine.name for machine in named}) < len(named):
        raise InputError("Two of these machines have the same name.")
    return named


def _by_hardware(machine: Machine) -> str:
    """`geforce-rtx-4090-550`, `osx-arm64-cpu`."""
    words = [] if machine.gpus and machine.platform == "linux-64" else [str(machine.platform)]
    words += dict.fromkeys(gpu.name for gpu in machine.gpus) or ["cpu"]
    words += [str(machine.driver.numbers[0])] if machine.driver else []
    return re.sub(r"[^a-z0-9.]+", "-", "-".join(words).lower())[:100].strip("-")


def members_of(machines: Iterable[Machine]) -> tuple[Member, ...]:
    members = []
    for machine in machines:
        if unknown := [gpu.name for gpu in machine.gpus if not gpu.capabilities]:
            raise InputError(
                f"{machine.name} cannot be listed: its {unknown[0]} is of unknown capability.",
                detail="\n".join(machine.notes),
                hint="Describe it: --gpu 'NAME=8.6' --driver VERSION --name NAME",
            )
        members.append(Member.of(machine))
    return merged(members)


def machine_of(member: Member, matrix: Matrix) -> Machine:
    """The first of a member's machines."""
    try:
        (machine,) = find_machines(
            gpus=member.gpus or ["none"],
            driver=member.driver or None,
            platform=member.platform,
            matrix=matrix,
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
        arguments=None,
    )


def machines_of(members: Iterable[Member], matrix: Matrix) -> list[Machine]:
    firsts = ((member, machine_of(member, matrix)) for member in members)
    return [replace(machine, name=name) for member, machine in firsts for name in member.names]
