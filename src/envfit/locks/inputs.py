"""What a team asks for: the keys of `envfit.toml`, which a lock repeats under `[inputs]`."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import Any, NamedTuple

from envfit.explain.names import named
from envfit.locks.tables import Fields, plain, rows, table
from envfit.matrices import fields as f
from envfit.model.machine import Gpu, Json, Machine
from envfit.model.platforms import Platform
from envfit.model.request import SWITCHES
from envfit.model.versions import Driver

# The most that `--gpu 8xA100` takes.
_MOST_REPEATS = 16


class Member(NamedTuple):
    """Equal machines, in the words of the flags that describe one."""

    names: tuple[str, ...]
    platform: Platform
    gpus: tuple[str, ...]
    driver: str = ""
    cuda_ceiling: str = ""
    glibc: str = ""
    # Whether the driver itself reported these GPUs, and so is believed to know them.
    detected: bool = False
    # Of one that is named after a file: its host, or else that file. A namesake has another.
    origin: str = ""

    @staticmethod
    def of(machine: Machine) -> "Member":
        working = bool(machine.gpus) and machine.driver_state == "ok"
        return Member(
            (machine.name,),
            machine.platform,
            tuple(_spelled(machine.gpus)),
            str(machine.driver or "") if working else "none" if machine.gpus else "",
            str(machine.cuda_ceiling or "") if working else "",
            str(machine.glibc or ""),
            working and machine.probe != "flags",
        )

    @property
    def description(self) -> str:
        """`linux-64, 4x Tesla V100, driver 535.161.08, glibc 2.28`."""
        gpus = [gpu.rpartition("=")[0] or gpu for gpu in self.gpus] or ["no NVIDIA GPU"]
        versions = (
            f"{key} {value}" for key in ("driver", "glibc") if (value := getattr(self, key))
        )
        return ", ".join([self.platform, *gpus, *versions])

    def to_toml(self) -> Json:
        values = self._asdict()
        names, gpus = values.pop("names"), {"gpus": list(values.pop("gpus"))}
        naming = {"names": list(names)} if len(names) > 1 else {"name": names[0]}
        return naming | {"platform": self.platform} | gpus | plain(values)


def _spelled(gpus: Iterable[Gpu]) -> Iterator[str]:
    texts = (f"{gpu.name}={gpu.capability}" if gpu.capability else gpu.name for gpu in gpus)
    for text, run in itertools.groupby(texts):
        count = len(list(run))
        repeats = 1 < count <= _MOST_REPEATS and text[:2].isalnum()
        yield from [f"{count}x {text}"] if repeats else [text] * count


def merged(members: Iterable[Member]) -> tuple[Member, ...]:
    """One for each kind of hardware, in an order that does not depend on theirs."""
    names: dict[Member, list[str]] = {}
    for member in members:
        names.setdefault(member._replace(names=()), []).extend(member.names)
    return tuple(sorted(kind._replace(names=tuple(sorted(n))) for kind, n in names.items()))


def without(members: Iterable[Member], names: Iterable[str]) -> tuple[Member, ...]:
    gone = set(names)
    rest = (m._replace(names=tuple(n for n in m.names if n not in gone)) for m in members)
    return tuple(member for member in rest if member.names)


@dataclass(frozen=True)
class Inputs:
    """As the team wrote them, so that comparing two needs no matrices."""

    frameworks: tuple[str, ...] = ()
    dependencies: tuple[str, ...] = ()
    python: str | None = None
    # Relative to the folder of the two files.
    project: str | None = None
    # `NAME=URL`, in order of rank.
    indexes: tuple[str, ...] = ()
    as_of: date | str | None = None
    relax: bool = False
    cpu: bool = False
    require_gpu: bool = False
    all_gpus: bool = False
    strict_driver: bool = False
    allow_jit: bool = False
    # In a lock only: the lines of the project's files.
    requirements: tuple[str, ...] = ()
    # In a lock only: the outside modules that the project's code imports.
    imports: tuple[str, ...] = ()
    # In a lock only: which index the project ties each package to.
    ties: tuple[str, ...] = ()
    # In a lock only: those of `LATER_KINDS` that its writer knew.
    recorded: tuple[str, ...] = ()
    machines: tuple[Member, ...] = ()

    @property
    def names(self) -> list[str]:
        return [name for member in self.machines for name in member.names]

    def canonical(self) -> "Inputs":
        """Equal for inputs that differ only in their order."""
        lists: Json = {key: tuple(sorted(set(getattr(self, key)))) for key in _LISTS}
        return replace(self, **lists, machines=merged(self.machines))

    def with_machines(self, added: tuple[Member, ...]) -> "Inputs":
        """Each of `added` takes the place of any machine of its name."""
        names = (name for member in added for name in member.names)
        return replace(self, machines=without(self.machines, names) + added)

    def as_config(self) -> "Inputs":
        """Without what a lock took from the project."""
        return replace(self, **{key: getattr(Inputs, key) for key in _LOCK_ONLY})

    def as_recorded_by(self, old: "Inputs") -> "Inputs":
        """Equal to a lock's inputs in each kind of which that lock knows nothing."""
        unknown = (kind for kind in LATER_KINDS if kind not in old.recorded)
        return replace(self, **{kind: getattr(old, kind) for kind in unknown})

    def to_toml(self) -> Json:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return plain(values | {"machines": [member.to_toml() for member in self.machines]})

    def changes_since(self, old: "Inputs") -> Iterator[str]:
        """A line for each difference."""
        for key in _LISTS:
            now, before = getattr(self, key), getattr(old, key)
            yield from (f"{key}: removed {item}" for item in before if item not in now)
            yield from (f"{key}: added {item}" for item in now if item not in before)
        for key in ("python", "project", "indexes", "as_of", *SWITCHES):
            now, before = getattr(self, key), getattr(old, key)
            if now != before:
                yield f"{key}: {_shown(before)} -> {_shown(now)}"
        now, before = _hardware(self), _hardware(old)
        for verb, names in (
            ("removed", [name for name in before if name not in now]),
            ("added", [name for name in now if name not in before]),
            ("changed", [name for name in now if before.get(name, now[name]) != now[name]]),
        ):
            yield from [f"machines: {verb} {named(names)}"] if names else []


_LISTS = ("frameworks", "dependencies", "requirements", "imports", "ties")
_LOCK_ONLY: Fields = dict.fromkeys(("requirements", "imports", "ties", "recorded"), f.texts)
# What every lock records. This never grows: a new field of `Inputs` is a later kind by itself.
_FIRST_KINDS = """
frameworks dependencies python project as_of relax cpu require_gpu all_gpus strict_driver allow_jit
requirements machines
"""
LATER_KINDS = tuple(
    field.name for field in fields(Inputs) if field.name not in (*_FIRST_KINDS.split(), "recorded")
)


def _shown(value: object) -> str:
    value = " ".join(value) if isinstance(value, tuple) else value
    return "not set" if not value else "set" if value is True else str(value)


def _hardware(inputs: Inputs) -> dict[str, Member]:
    return {name: m._replace(names=(), origin="") for m in inputs.machines for name in m.names}


def machine_name(value: Any) -> str:
    return f.matching(r"\S(.{0,198}\S)?", "gpu-node-1")(value)


def _driver(value: Any) -> str:
    text = str(value) if type(value) is int else f.text(value)
    return text if text == "none" else str(Driver.parse(text))


def _day(value: Any) -> date | str:
    if type(value) is date or value == "today":
        return value  # type: ignore[no-any-return]
    return date.fromisoformat(f.matching(r"\d{4}-\d\d-\d\d", "2026-01-31")(value))


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(text.strip() for text in f.texts([value] if isinstance(value, str) else value))


_MEMBER: Fields = {
    "name": lambda value: (machine_name(value),),
    "names": f.list_of(machine_name),
    "platform": f.platform,
    "gpus": _texts,
    "driver": _driver,
    "cuda_ceiling": f.matching(r"[1-9][0-9]?\.[0-9]{1,2}(\.[0-9]{1,4})?", "12.4"),
    "glibc": f.matching(r"[1-9][0-9]?\.[0-9]{1,2}(\.[0-9]{1,4})?", "2.28"),
    "detected": f.flag,
    "origin": f.text,
}
_INPUTS: Fields = {
    "frameworks": _texts,
    "dependencies": _texts,
    "python": f.text,
    "project": f.text,
    "indexes": _texts,
    "as_of": _day,
    **dict.fromkeys(SWITCHES, f.flag),
}


def read_inputs(value: Any, *, strict: bool) -> Inputs:
    """`strict` is for the file that people edit. Raises `ValueError`."""

    def member(row: Any) -> Member:
        found = table(row, _MEMBER, ("platform", "gpus"), strict=strict)
        if not (names := found.pop("name", ()) + found.pop("names", ())):
            raise ValueError("the key 'name' is missing")
        return Member(names, **found)

    known = {**_INPUTS, "machines": rows(member)} | ({} if strict else dict(_LOCK_ONLY))
    inputs = Inputs(**table(value, known, (), strict=strict))
    if twice := [name for name, count in Counter(inputs.names).items() if count > 1]:
        raise ValueError(f"two machines are named {twice[0]!r}")
    return inputs
