"""`envfit.toml`, or `[tool.envfit]` in `pyproject.toml`."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import tomli
import tomlkit
from tomlkit.items import AoT, Array, InlineTable

from envfit.errors import InputError
from envfit.files import read_text, write_text
from envfit.lockfile.inputs import Inputs, Member, merged, read_inputs, without
from envfit.lockfile.tables import read_toml
from envfit.workspace import CONFIG

FORMAT = 1
_EMPTIED = "emptied by envfit"
PYPROJECT = "pyproject.toml"
_HEADER = "# What this team needs, and on which machines. After a change, run: envfit lock\n"


class Config(NamedTuple):
    path: Path
    inputs: Inputs


def find_config(folder: Path) -> Config | None:
    """`envfit.toml` if there is one, else `pyproject.toml` if it has the table."""
    path = folder / CONFIG
    if path.exists():
        return Config(path, _read(read_toml(path), str(path)))
    path = folder / PYPROJECT
    # A file that is none of envfit's business is not held to being valid.
    if path.is_file() and b"envfit" in path.read_bytes().replace(b"\0", b""):
        tools = read_toml(path).get("tool")
        if isinstance(tools, dict) and "envfit" in tools:
            return Config(path, _read(tools["envfit"], f"{path}, [tool.envfit]"))
    return None


def _read(document: Any, place: str) -> Inputs:
    found = document.pop("format", FORMAT) if isinstance(document, dict) else FORMAT
    if type(found) is not int or found < 1:
        raise InputError(f"{place}: key 'format': expected a number such as {FORMAT}, no quotes.")
    if found > FORMAT:
        raise InputError(
            f"{place} has format {found!r}, and this envfit reads format {FORMAT}.",
            hint="Update envfit.",
            cause="newer-format",
        )
    try:
        return read_inputs(document, strict=True)
    except ValueError as error:
        raise InputError(f"{place}: {str(error)[:400]}.") from error


def create(folder: Path, inputs: Inputs) -> Config:
    wanted = {"format": FORMAT, **replace(inputs, machines=()).to_toml()}
    document = tomlkit.parse(_HEADER + tomlkit.dumps(wanted))
    _append(document, inputs.machines)
    write_text(folder / CONFIG, tomlkit.dumps(document))
    return Config(folder / CONFIG, inputs)


def edit(config: Config, remove: Iterable[str] = (), add: Iterable[Member] = ()) -> None:
    """Change the machines, and nothing else in the file. A name that is added again is replaced."""
    add = merged(add)
    gone = {*remove, *(name for member in add for name in member.names)}
    before = read_text(config.path)
    document = tomlkit.parse(before)
    own = _own(document, config.path)
    for number, member in reversed(list(enumerate(config.inputs.machines))):
        rest, entry = without([member], gone), own["machines"][number]
        if rest == (member,):
            continue
        if rest:
            entry.pop("name", None)
            entry["names"] = _names(rest[0])
        elif isinstance(entry, InlineTable):
            del own["machines"][number]
        else:
            # Deleting it would take along the comments above the next table.
            entry.clear()
            entry.comment(_EMPTIED)
    _append(own, add)
    text = re.sub(rf"\n?^.*# {_EMPTIED}$", "", tomlkit.dumps(document), flags=re.MULTILINE)
    if not _is_faithful(text, before, without(config.inputs.machines, gone) + add, config.path):
        raise InputError(
            f"envfit cannot edit {config.path} as it is laid out, and has left it alone.",
            hint="Give envfit's keys a table of their own, under the line [tool.envfit].",
        )
    ending = "\r\n" if b"\r\n" in config.path.read_bytes() else "\n"
    write_text(config.path, text.replace("\n", ending))


def _own(document: Any, path: Path) -> Any:
    return document["tool"]["envfit"] if path.name == PYPROJECT else document


def _names(member: Member) -> Array:
    return tomlkit.item(member.names).multiline(True)


def _append(parent: Any, members: Iterable[Member]) -> None:
    for member in members:
        values = member.to_toml() | ({"names": _names(member)} if len(member.names) > 1 else {})
        if "machines" not in parent:
            parent["machines"] = [] if isinstance(parent, InlineTable) else tomlkit.aot()
        machines = parent["machines"]
        machines.append(values)
        if isinstance(machines, AoT) and len(machines) > 1:
            machines[-1].trivia.indent = "\n"


def _is_faithful(text: str, before: str, members: tuple[Member, ...], path: Path) -> bool:
    """Whether `text` differs only in having these machines: dotted keys can mislead tomlkit."""
    try:
        new, old = tomli.loads(text), tomli.loads(before)
        _own(old, path).pop("machines", None)
        machines = {"machines": _own(new, path).pop("machines", [])}
        return new == old and read_inputs(machines, strict=True).machines == members
    except (ValueError, KeyError):
        return False
