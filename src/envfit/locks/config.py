"""`envfit.toml`, or `[tool.envfit]` in `pyproject.toml`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import tomli
import tomlkit
from tomlkit.items import AoT, Array, InlineTable

from envfit import codec
from envfit.errors import InputError
from envfit.files import decode, not_unicode, parse_toml, plain_spaces, read_text, read_toml
from envfit.locks.inputs import Inputs, Member, from_config, merged
from envfit.model.machine import Json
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
    if (folder / CONFIG).exists():
        return read_config(folder / CONFIG)
    return read_config(folder / PYPROJECT) if (folder / PYPROJECT).is_file() else None


def read_config(path: Path) -> Config | None:
    if path.name != PYPROJECT:
        return Config(path, loads(read_text(path), path))
    # A file that is none of envfit's business is not held to being valid.
    if b"envfit" in path.read_bytes().replace(b"\0", b""):
        tools = read_toml(path).get("tool")
        if isinstance(tools, dict) and "envfit" in tools:
            return Config(path, _read(tools["envfit"], f"{path}, [tool.envfit]"))
    return None


def loads(text: str, path: Path) -> Inputs:
    hint = "To merge both sides, run: envfit lock" if "\n=======\n" in text else ""
    return _read(parse_toml(text, path, hint), str(path))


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
        return from_config(document)
    except codec.Invalid as error:
        raise InputError(f"{place}: {str(error)[:400]}.", hint=error.hint) from error


def created(inputs: Inputs) -> str:
    """The text of a new `envfit.toml`."""
    document = tomlkit.parse(_HEADER + tomlkit.dumps({"format": FORMAT, **_keys(inputs)}))
    _append(document, inputs.machines)
    return tomlkit.dumps(document)


def _keys(inputs: Inputs) -> Json:
    return replace(inputs, machines=()).to_toml()


def edited(config: Config, inputs: Inputs, before: str | None = None) -> str:
    """The file's text, or `before`, changed no more than it takes to say `inputs`."""
    data = config.path.read_bytes()
    before = (before or decode(data, str(config.path))).replace("\r\n", "\n")
    if "\ufffd" in before:
        raise not_unicode(config.path, before)
    try:
        document = tomlkit.parse(before)
    except ValueError:
        document = tomlkit.parse(before := plain_spaces(before))
    own = _own(document, config.path)
    old, new = _keys(config.inputs), _keys(inputs)
    _set(own, old, new)
    _edit_machines(own, config.inputs.machines, inputs.machines)
    text = re.sub(rf"\n?^.*# {_EMPTIED}$", "", tomlkit.dumps(document), flags=re.MULTILINE)
    if not _is_faithful(text, before, inputs, config.path):
        raise InputError(
            f"envfit cannot safely edit {config.path} as it is laid out, and has not changed it.",
            hint="Give envfit's keys a table of their own, under the line [tool.envfit].",
        )
    return text.replace("\n", "\r\n") if b"\r\n" in data.replace(b"\0", b"") else text


def _set(table: Any, old: Json, new: Json) -> None:
    """Key by key and item by item, so that the comments beside the others stay."""
    for key in (key for key in old | new if old.get(key) != new.get(key)):
        if key not in new:
            del table[key]
        elif isinstance(items := table.get(key), Array) and key != "gpus":
            for number in reversed(range(len(items))):
                if items[number].strip() not in new[key]:
                    del items[number]
            items.extend(item for item in new[key] if item not in old.get(key, ()))
        else:
            table[key] = new[key]


def _edit_machines(own: Any, old: Sequence[Member], new: Sequence[Member]) -> None:
    wanted = {name: member._replace(names=()) for member in new for name in member.names}
    for number, member in reversed(list(enumerate(old))):
        entry = own["machines"][number]
        kinds = {name: wanted[name] for name in member.names if name in wanted}
        # A table stays with its machines if they all change alike.
        kind = member._replace(names=())
        kind = next(iter(kinds.values())) if len({*kinds.values()}) == 1 else kind
        rest = kind._replace(names=tuple(name for name in kinds if kinds[name] == kind))
        for name in rest.names:
            del wanted[name]
        if rest.names:
            _set(entry, member._replace(names=rest.names).to_toml(), rest.to_toml())
            if rest.names != member.names:
                entry.pop("name", None)
                entry["names"] = _names(rest)
        elif isinstance(entry, InlineTable):
            del own["machines"][number]
        else:
            # Deleting it would take along the comments above the next table.
            entry.clear()
            entry.comment(_EMPTIED)
    _append(own, merged(kind._replace(names=(name,)) for name, kind in wanted.items()))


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


def _is_faithful(text: str, before: str, inputs: Inputs, path: Path) -> bool:
    """Whether `text` differs only in saying `inputs`: dotted keys can mislead tomlkit."""
    try:
        said = _read(_own(tomli.loads(plain_spaces(text)), path), "")
        new, old = tomli.loads(text), tomli.loads(before)
        _own(new, path).clear()
        _own(old, path).clear()
        return new == old and said.canonical() == inputs.canonical()
    except (ValueError, KeyError, InputError):
        return False
