"""The text of `envfit.lock`. docs/reference/teams.md describes it.

A format never changes the meaning of a key. It may gain keys that an older envfit can do without,
which is why unknown ones are passed over; anything else takes a new `format`.
"""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import tomli_w
from packaging.version import Version

from envfit import codec
from envfit.errors import InputError
from envfit.files import parse_toml, read_text
from envfit.indexes.records import STORED, Resolution
from envfit.locks.facts import with_libraries
from envfit.locks.inputs import Inputs, MachineName, named_apart
from envfit.locks.lock import Lock, LockedStack
from envfit.model.fields import Name, Targets, like
from envfit.model.machine import Json
from envfit.model.plan import Plan
from envfit.model.stack import Artifact, Fault
from envfit.model.versions import Target

FORMAT = 2
# Without `files.MARK`, so that no `-o envfit.lock` replaces it.
_HEADER = """\
# This file is made by 'envfit lock'. Commit it, and do not edit it.
# 'envfit install' picks the stack (a set of packages) that fits the machine it runs on.
"""
_REPAIR = "Restore it from version control, then run: envfit lock"
_AFTER_MERGE = "To keep both sides' pins, run: envfit lock"
_LIBRARIES = {"cublas_targets": "cuBLAS", "cudnn_targets": "cuDNN"}
# The keys that are fields of a fault, a build and a plan, in the order in which they are written.
_FAULT = ("id", "effect", "cause", "summary", "cuda", "gpus", "glibc", "platforms", "variants")
_BUILD = (
    *("name", "title", "version", "variant", "platform", "released"),
    *("cuda", "cudnn", "ptx", "targets", "archs", "macos", "note"),
)
_COMPILED = ("name", "version", "origin", "cuda", "ptx", "targets")
_PLAN = {
    **{key: key for key in ("title", "platform", "python", "cuda", "cudnn", "min_driver", "glibc")},
    "machines": "machines",
    "pip_specs": "pip",
    "conda_specs": "conda",
    "remedies": "reasons",
    "library_dirs": "library_dirs",
    "env": "env",
    "capabilities": "capabilities",
}


class MergedError(InputError):
    """The lock holds two branches' changes."""


def _python(text: str) -> Version:
    return Version(like(r"3\.[0-9]+", "3.12")(text))


_FaultRow: Any = codec.table(codec.keys_of(Fault, _FAULT), ("id", "effect", "cause", "summary"))
_FrameworkRow: Any = codec.table(
    codec.keys_of(Artifact, _BUILD)
    | dict.fromkeys(_LIBRARIES, Targets)
    | {"faults": list[_FaultRow]},
    ("name", "title", "version", "variant", "released"),
)
_CompiledRow: Any = codec.table(codec.keys_of(Artifact, _COMPILED), ("name", "version", "origin"))
_StackRow: Any = codec.table(
    dict(zip(_PLAN, codec.keys_of(Plan, _PLAN.values()).values(), strict=True))
    | {"python": Annotated[Version, _python], "machines": tuple[MachineName, ...]}
    | {"name": Name, "frameworks": list[_FrameworkRow], "compiled": list[_CompiledRow], **STORED},
    ("name", "title", "platform", "python", "machines", "frameworks"),
)


def dumps(lock: Lock) -> str:
    document = {
        "format": _format(lock),
        "inputs": lock.inputs.to_toml(),
        "stacks": list(map(_stack_to_toml, lock.stacks)),
        "totals": _totals(lock),
    }
    return _HEADER + tomli_w.dumps(document)


def _format(lock: Lock) -> int:
    """The first that holds it. Format 1's readers know no bound source and no vendor but one."""
    packages = (package for stack in lock.stacks for package in stack.resolution.pip)
    return (
        2
        if lock.inputs.without
        or any(lock.inputs.parts)
        or any(build.archs for stack in lock.stacks for build in stack.plan.builds)
        or any(package.against for package in packages)
        else 1
    )


def _totals(lock: Lock) -> Json:
    """They come last, and so tell a file that was cut short or wrongly merged."""
    packages = (len(stack.resolution.conda) + len(stack.resolution.pip) for stack in lock.stacks)
    return {"stacks": len(lock.stacks), "packages": sum(packages)}


def _stack_to_toml(stack: LockedStack) -> Json:
    values = {key: getattr(stack.plan, field) for key, field in _PLAN.items()}
    frameworks = [_framework_to_toml(build, stack.plan) for build in stack.plan.builds]
    own = {"name": stack.name, **values, "env": dict(stack.plan.env), "frameworks": frameworks}
    own["compiled"] = [
        codec.filled({k: getattr(one, k) for k in _COMPILED} | {"targets": _words(one.targets)})
        for one in stack.plan.compiled
    ]
    return codec.filled(own | stack.resolution.to_json())


def _words(targets: tuple[Target, ...]) -> str:
    return " ".join(map(str, targets))


def _framework_to_toml(build: Artifact, plan: Plan) -> Json:
    served = {library.name: library.targets for library in build.libraries or ()}
    return codec.filled(
        {
            **{key: getattr(build, key) for key in _BUILD},
            "platform": build.platform != plan.platform and build.platform,
            "targets": _words(build.targets),
            "archs": " ".join(build.archs),
            **{key: _words(served.get(name, ())) for key, name in _LIBRARIES.items()},
            "faults": [
                codec.filled({key: getattr(one, key) for key in _FAULT})
                for one in build.faults or ()
            ],
        }
    )


def read_lock(path: Path) -> Lock:
    if not path.exists():
        raise InputError(f"There is no {path}.", hint="Write it with: envfit lock")
    return loads(read_text(path), path)


def loads(text: str, path: Path, *, counted: bool = True) -> Lock:
    """Unless it is `counted`, it may be one side of a merge, whose totals are the other's too."""
    if re.search(r"(?m)^<{7}( |$)", text):
        raise MergedError(f"{path} holds an unfinished merge.", hint=_AFTER_MERGE)
    document = parse_toml(text, path, _REPAIR)
    found = document.get("format")
    if type(found) is int and found > FORMAT:
        raise InputError(
            f"A newer envfit wrote {path}: it has format {found}, and this one reads {FORMAT}.",
            hint="Update envfit.",
            cause="newer-format",
        )
    try:
        lock, mismatch = _lock(document)
    except ValueError as error:
        message = f"{path} is damaged or cut short: {str(error)[:400]}."
        raise InputError(message, hint=_REPAIR) from error
    if mismatch and counted:
        message = f"{path} is damaged, or git has merged it: {mismatch}."
        raise MergedError(message, hint=_AFTER_MERGE)
    return lock


def _stack(row: _StackRow) -> LockedStack:
    if not row["frameworks"]:
        raise ValueError("it has no framework")
    resolution = Resolution.from_stored(row)
    builds = tuple(_framework(one, row["platform"], row["python"]) for one in row["frameworks"])
    values: Json = {"pip": ()} | {field: row[key] for key, field in _PLAN.items() if key in row}
    compiled = tuple(
        Artifact(variant=builds[0].variant, platform=row["platform"], title=one["name"], **one)
        for one in row.get("compiled", ())
    )
    plan = Plan(**values, builds=builds, compiled=compiled, indexes=resolution.indexes)
    return LockedStack(row["name"], plan, resolution)


def _framework(row: Json, platform: str, python: Version) -> Artifact:
    values: Json = {"platform": platform} | {key: row[key] for key in _BUILD if key in row}
    faults = tuple(Fault(row["name"], source="", **fault) for fault in row.get("faults", ()))
    build = Artifact(python=(python,), faults=faults, **values)
    return with_libraries(build, {name: row[key] for key, name in _LIBRARIES.items() if key in row})


class _Totals(NamedTuple):
    stacks: int
    packages: int


class _Document(NamedTuple):
    format: int
    inputs: Annotated[Inputs, named_apart]
    stacks: tuple[Annotated[LockedStack, _stack], ...]
    totals: _Totals


def _lock(document: Json) -> tuple[Lock, str]:
    """With what does not add up in it."""
    found = codec.read(_Document, document)
    if found.format < 1:
        raise ValueError(f"key 'format': {found.format} is not a valid format")
    if not found.stacks:
        raise ValueError("it has no stack")
    lock = Lock(found.inputs, found.stacks)
    if found.totals._asdict() != _totals(lock):
        return lock, "its stacks and packages do not add up to its totals"
    if Counter(lock.inputs.names) != Counter(n for s in lock.stacks for n in s.plan.machines):
        return lock, "its stacks are not for its machines"
    return lock, ""
