"""What a team asks for: the keys of `envfit.toml`, which a lock repeats under `[inputs]`."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import Annotated, Any, NamedTuple

from envfit import codec
from envfit.explain.names import named
from envfit.model.fields import like
from envfit.model.machine import Gpu, Json, Machine
from envfit.model.platforms import Platform
from envfit.model.project import Parts
from envfit.model.request import SWITCHES
from envfit.model.versions import Driver, canonical_name

# The most that `--gpu 8xA100` takes.
_MOST_REPEATS = 16


MachineName = Annotated[str, like(r"\S(.{0,198}\S)?", "gpu-node-1")]
_SHORT_VERSION = r"[1-9][0-9]?\.[0-9]{1,2}(\.[0-9]{1,4})?"


def _driver(value: object) -> str:
    text = str(value) if type(value) is int else codec.read(str, value)
    return text if text == "none" else str(Driver.parse(text))


def _day(value: object) -> date | str:
    if type(value) is date:
        return value
    text = like(r"\d{4}-\d\d-\d\d|today", "2026-01-31")(codec.read(str, value))
    return text if text == "today" else date.fromisoformat(text)


def _one_or_more(value: object) -> tuple[str, ...]:
    texts = codec.read(list[str], [value] if isinstance(value, str) else value)
    return tuple(text.strip() for text in texts)


_Texts = Annotated[tuple[str, ...], _one_or_more]


class Member(NamedTuple):
    """Equal machines, in the words of the flags that describe one."""

    names: tuple[MachineName, ...]
    platform: Platform
    gpus: _Texts
    driver: Annotated[str, _driver] = ""
    cuda_ceiling: Annotated[str, like(_SHORT_VERSION, "12.4")] = ""
    glibc: Annotated[str, like(_SHORT_VERSION, "2.28")] = ""
    # Whether the driver itself reported these GPUs, and so is believed to know them.
    detected: bool = False
    # Of one that is named after a file: its host, or else that file. A namesake has another.
    origin: str = ""
    # Whether the team is content with the CPU on it, whatever GPUs it has.
    cpu: bool = False
    macos: Annotated[str, like(r"[1-9][0-9](\.[0-9]{1,2}){0,2}", "14.5")] = ""

    @staticmethod
    def of(machine: Machine) -> "Member":
        working = bool(machine.gpus) and machine.driver_state == "ok"
        return Member(
            (machine.name,),
            machine.platform,
            tuple(_spelled(machine.main_gpus)),
            str(machine.driver or "") if working else "none" if machine.gpus else "",
            str(machine.cuda_ceiling or "") if working else "",
            str(machine.glibc or ""),
            working and machine.probe != "flags",
            cpu=machine.cpu,
            macos=str(machine.macos or ""),
        )

    @property
    def description(self) -> str:
        """`linux-64, 4x Tesla V100, driver 535.161.08, glibc 2.28`."""
        gpus = [gpu.rpartition("=")[0] or gpu for gpu in self.gpus] or ["no GPU"]
        versions = (
            f"{key} {value}"
            for key in ("driver", "glibc", "macos")
            if (value := getattr(self, key))
        )
        return ", ".join([self.platform, *gpus, *versions, *(["on the CPU"] if self.cpu else [])])

    def to_toml(self) -> Json:
        values = self._asdict()
        names, gpus = values.pop("names"), {"gpus": list(values.pop("gpus"))}
        naming = {"names": list(names)} if len(names) > 1 else {"name": names[0]}
        return naming | {"platform": self.platform} | gpus | codec.filled(values)


def _spelled(gpus: Iterable[Gpu]) -> Iterator[str]:
    for text, run in itertools.groupby(gpu.spelled for gpu in gpus):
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


_MemberRow: Any = codec.table(codec.keys_of(Member) | {"name": MachineName}, ("platform", "gpus"))


def _member(row: _MemberRow) -> Member:
    names = ((row.pop("name"),) if "name" in row else ()) + row.pop("names", ())
    if not names:
        raise ValueError("the key 'name' is missing")
    return Member(names, **row)


@dataclass(frozen=True)
class Inputs:
    """As the team wrote them, so that comparing two needs no matrices."""

    frameworks: _Texts = ()
    dependencies: _Texts = ()
    python: str | None = None
    # Relative to the folder of the two files.
    project: str | None = None
    # `NAME=URL`, in order of rank.
    indexes: _Texts = ()
    as_of: Annotated[date | str, _day] | None = None
    relax: bool = False
    cpu: bool = False
    require_gpu: bool = False
    all_gpus: bool = False
    strict_driver: bool = False
    allow_jit: bool = False
    toolchain: bool = False
    without: _Texts = ()
    extras: _Texts = ()
    groups: _Texts = ()
    no_self: bool = False
    # In a lock only: the lines of the project's files.
    requirements: tuple[str, ...] = ()
    # In a lock only: the outside modules that the project's code imports.
    imports: tuple[str, ...] = ()
    # In a lock only: which index the project ties each package to.
    ties: tuple[str, ...] = ()
    # In a lock only: what the project says outside its dependency files, and the day it is from.
    stated: tuple[str, ...] = ()
    day: date | None = None
    # In a lock only: those of `LATER_KINDS` that its writer knew.
    recorded: tuple[str, ...] = ()
    machines: tuple[Annotated[Member, _member], ...] = ()

    @property
    def names(self) -> list[str]:
        return [name for member in self.machines for name in member.names]

    @property
    def parts(self) -> Parts:
        extras, groups = (tuple(map(canonical_name, names)) for names in (self.extras, self.groups))
        return Parts(extras, groups, self.no_self)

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
        machines = [member.to_toml() for member in self.machines]
        return codec.filled(vars(self) | {"machines": machines})

    def changes_since(self, old: "Inputs") -> Iterator[str]:
        """A line for each difference."""
        for key in _LISTS:
            now, before = getattr(self, key), getattr(old, key)
            yield from (f"{key}: removed {item}" for item in before if item not in now)
            yield from (f"{key}: added {item}" for item in now if item not in before)
        for key in ("python", "project", "indexes", "as_of", "no_self", *SWITCHES):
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


_LISTS = (
    "frameworks",
    "dependencies",
    "without",
    "extras",
    "groups",
    "stated",
    "requirements",
    "imports",
    "ties",
)
_LOCK_ONLY = ("requirements", "imports", "ties", "stated", "day", "recorded")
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


def named_apart(inputs: Inputs) -> Inputs:
    if twice := [name for name, count in Counter(inputs.names).items() if count > 1]:
        raise codec.Invalid(f"two machines are named {twice[0]!r}")
    return inputs


_CONFIG = codec.table({k: kind for k, kind in codec.keys_of(Inputs).items() if k not in _LOCK_ONLY})


def from_config(document: object) -> Inputs:
    """From the file that people edit, in which an unknown key is a mistake."""
    return named_apart(Inputs(**codec.read(_CONFIG, document, strict=True)))
