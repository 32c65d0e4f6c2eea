"""`init` and `machines`: what a team needs, and on which machines."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from envfit.credentials import redact
from envfit.errors import InputError, did_you_mean
from envfit.explain.solution import solved
from envfit.files import exclusive, write_text
from envfit.indexes.records import portable
from envfit.locks import config, members
from envfit.locks.inputs import Inputs, without
from envfit.matrices import Matrix
from envfit.model.machine import Json, Machine
from envfit.model.request import SWITCHES, Request
from envfit.model.versions import package_of
from envfit.paths import relative
from envfit.projects.find import has_project
from envfit.projects.request import read_indexes, request
from envfit.projects.specs import read_day, read_names
from envfit.workspace import CONFIG, LOCK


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


def create(
    folder: Path,
    flags: Inputs,
    given: Sequence[Machine],
    name: str | None,
    matrix: Matrix,
    *,
    named: bool,
    force: bool,
) -> Team:
    """Unless they were `named`, the `given` machines are only a default."""
    with exclusive(folder / CONFIG):
        found = None if force else members.team_inputs(folder)
        if found and found.path.name != LOCK:
            hint = "Edit it, use 'envfit machines add', or start again with --force."
            raise InputError(f"{found.path} describes this team already.", hint=hint)
        inputs = joined(found.inputs if found else Inputs(), flags, matrix)
        if inputs.project is None and not found and has_project(folder):
            inputs = replace(inputs, project=".")
        fleet, added = members.joining(given, name, inputs.machines, folder, matrix)
        # What is wrong with the request is told now, and not by the first 'envfit lock'.
        solved(request_of(inputs, folder, matrix), fleet[:1], matrix)
        if named or not found:
            members.require_known(fleet)
            inputs = inputs.with_machines(added)
        write_text(folder / CONFIG, config.created(inputs))
    return Team(folder / CONFIG, inputs)


def read(folder: Path) -> Team:
    if found := members.team_inputs(folder):
        return Team(*found)
    raise InputError(f"There is no {folder / CONFIG}.", hint="Write it with: envfit init")


def add(
    folder: Path, given: Sequence[Machine], name: str | None, cpu: bool | None, matrix: Matrix
) -> Team:
    with exclusive(folder / CONFIG):
        team = Team(*members.team_inputs(folder) or (folder / CONFIG, Inputs()))
        fleet, added = members.joining(given, name, team.inputs.machines, folder, matrix)
        members.require_known(fleet)
        added = added if cpu is None else tuple(member._replace(cpu=cpu) for member in added)
        return _changed(team, team.inputs.with_machines(added))


def remove(folder: Path, names: Sequence[str]) -> Team:
    with exclusive(folder / CONFIG):
        team = read(folder)
        known = set(team.inputs.names)
        if unknown := [name for name in names if name not in known]:
            hint = members.suggestion(unknown[0], team.inputs)
            raise InputError(f"{team.path} lists no machine named {unknown[0]!r}.", hint=hint)
        return _changed(team, replace(team.inputs, machines=without(team.inputs.machines, names)))


def _changed(team: Team, inputs: Inputs) -> Team:
    path, changes = team.path, tuple(inputs.changes_since(team.inputs))
    if path.name == LOCK or not path.exists():
        path = path.with_name(CONFIG)
        write_text(path, config.created(inputs))
    elif inputs.canonical() != team.inputs.canonical():
        write_text(path, config.edited(config.Config(path, team.inputs), inputs))
    return Team(path, inputs, changes)


def with_flags(
    inputs: Inputs,
    folder: Path,
    frameworks: Iterable[str] = (),
    *,
    python: str | None = None,
    packages: Iterable[str] = (),
    project: str | Path | None = None,
    indexes: Iterable[str] = (),
    as_of: str | date | None = None,
    without: Iterable[str] = (),
    extras: Iterable[str] = (),
    groups: Iterable[str] = (),
    no_self: bool = False,
    **switches: bool,
) -> Inputs:
    """`inputs`, with each key replaced for which an argument of `solve` is given."""
    if unknown := switches.keys() - set(SWITCHES):
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if project is not None:
        project = relative(Path(project).expanduser(), folder)
    given: Json = {
        "frameworks": tuple(" ".join(text.split()) for text in frameworks),
        "dependencies": tuple(" ".join(text.split()) for text in packages),
        "without": read_names(without, "--without"),
        "extras": read_names(extras, "--extra"),
        "groups": read_names(groups, "--group"),
        "no_self": no_self,
        "python": python and python.strip(),
        "project": project,
        "indexes": tuple(f"{i.name}={portable(i.url, folder)}" for i in read_indexes(indexes)),
        "as_of": None if as_of is None else read_day(str(as_of)),
        **switches,
    }
    if any(redact(text) != text for text in (*given["frameworks"], *given["dependencies"])):
        raise InputError(
            "A package's address holds credentials, which envfit never stores.",
            hint="Keep them in ~/.netrc, and give the address without them.",
        )
    return replace(inputs, **{key: value for key, value in given.items() if value})


def request_of(inputs: Inputs, folder: Path, matrix: Matrix) -> Request:
    wanted = request(
        inputs.frameworks,
        python=inputs.python,
        packages=inputs.dependencies,
        project=None if inputs.project is None else folder / inputs.project,
        as_of=inputs.as_of,
        without=inputs.without,
        **inputs.parts._asdict(),
        **{name: getattr(inputs, name) for name in SWITCHES},
        matrix=matrix,
    )
    indexes = (replace(index, origin=CONFIG) for index in read_indexes(inputs.indexes, folder))
    return replace(wanted, indexes=tuple(indexes))


def joined(inputs: Inputs, flags: Inputs, matrix: Matrix) -> Inputs:
    """`inputs` with what `flags` set. A list grows; only a line on the same subject gives way."""

    def subject(line: str) -> tuple[str, str]:
        # A bare address or a path names no package.
        name = line if re.match(r"[\w+.-]*:?[/\\]", line) else package_of(line)
        about = matrix.find_framework(name)
        marker = re.sub(r"[\s'\"]", "", line.partition(";")[2])
        return matrix.family(about.framework) if about else name, marker

    values = {key: value for key, value in vars(flags).items() if value and key != "machines"}
    for key in (key for key, value in values.items() if isinstance(value, tuple)):
        restated = set(map(subject, values[key]))
        kept = (x for x in getattr(inputs, key) if x in values[key] or subject(x) not in restated)
        values[key] = tuple(dict.fromkeys([*kept, *values[key]]))
    # These two contradict each other, so the flag wins.
    rivals = {"cpu": "require_gpu", "require_gpu": "cpu"}
    unset: Json = {rivals[key]: False for key in rivals if key in values}
    return replace(inputs, **unset | values)


def dropped(inputs: Inputs, names: Sequence[str], folder: Path, matrix: Matrix) -> Inputs:
    """`inputs` without their lines on these packages."""
    for name in names:
        about = matrix.find_framework(name)

        def is_other(line: str, name: str = name, about: object = about) -> bool:
            own = package_of(line)
            return own != name and not (about and matrix.find_framework(own) == about)

        rest = replace(
            inputs,
            frameworks=tuple(filter(is_other, inputs.frameworks)),
            dependencies=tuple(filter(is_other, inputs.dependencies)),
        )
        if rest == inputs:
            raise _not_listed(name, inputs, folder, matrix)
        inputs = rest
    return inputs


def _not_listed(name: str, inputs: Inputs, folder: Path, matrix: Matrix) -> InputError:
    project = request_of(inputs, folder, matrix).project if inputs.project else None
    if line := next((x for x in (project.dependencies if project else ()) if x.name == name), None):
        return InputError(
            f"{name} is asked for by {line.place}, which envfit does not edit.",
            hint=f"Delete it there, or leave it out with: envfit lock --without {name}",
        )
    listed = [package_of(line) for line in (*inputs.frameworks, *inputs.dependencies)]
    hint = did_you_mean(name, listed) if listed else ""
    return InputError(f"{name} is not among the packages that were added.", hint=hint)
