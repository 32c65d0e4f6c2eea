"""The text of `envfit.lock`. docs/teams.md describes it.

A format never changes the meaning of a key. It may gain keys that an older envfit can do without,
which is why unknown ones are passed over; anything else takes a new `format`.
"""

from collections import Counter
from pathlib import Path
from typing import Any

import tomli_w
from packaging.version import Version

from envfit.errors import InputError
from envfit.indexes.records import Resolution
from envfit.locks.facts import with_libraries
from envfit.locks.inputs import machine_name, read_inputs
from envfit.locks.lock import Lock, LockedStack
from envfit.locks.tables import Fields, plain, read_toml, rows, table
from envfit.matrices import fields as f
from envfit.matrices.tables.faults import FAULT
from envfit.model.machine import Json
from envfit.model.plan import Plan
from envfit.model.stack import Artifact, Fault
from envfit.model.versions import Target

FORMAT = 1
# Without `files.MARK`, so that no `-o envfit.lock` replaces it.
_HEADER = """\
# This file is made by 'envfit lock'. Commit it, and do not edit it.
# 'envfit install' builds the stack that fits the machine on which it runs.
"""
_REPAIR = (
    "Restore it from version control; after a merge, take either side's (git checkout --ours "
    "envfit.lock). Then run: envfit lock"
)
_LIBRARIES = {"cublas_targets": "cuBLAS", "cudnn_targets": "cuDNN"}
_CONDITIONS = ("cuda", "gpus", "glibc", "platforms", "variants")

_FAULT: Fields = {
    key: FAULT.fields[key] for key in ("id", "effect", "cause", "summary", *_CONDITIONS)
}
_BUILD: Fields = {
    "version": f.version,
    "variant": f.name,
    "platform": f.platform,
    "released": f.day,
    "cuda": f.version,
    "cudnn": f.version,
    "ptx": f.version,
    "targets": f.targets,
    "note": f.text,
}
_FRAMEWORK: Fields = {
    "name": f.name,
    "title": f.text,
    **_BUILD,
    **dict.fromkeys(_LIBRARIES, f.targets),
    "faults": rows(lambda row: table(row, _FAULT, ("id", "effect", "cause", "summary"))),
}
# A stack's keys that are a plan's, with the plan's names for them.
_PLAN: dict[str, tuple[str, f.Field[Any]]] = {
    "title": ("title", f.text),
    "platform": ("platform", f.platform),
    "python": ("python", lambda value: f.version(f.matching(r"3\.[0-9]+", "3.12")(value))),
    "cuda": ("cuda", f.version),
    "cudnn": ("cudnn", f.version),
    "min_driver": ("min_driver", f.driver),
    "glibc": ("glibc", f.version),
    "machines": ("machines", f.list_of(machine_name)),
    "pip_specs": ("pip", f.texts),
    "conda_specs": ("conda", f.texts),
    "remedies": ("reasons", f.texts),
    "library_dirs": ("library_dirs", f.texts),
    "env": ("env", f.variables),
}
_STACK: Fields = {
    "name": f.name,
    **{key: check for key, (_, check) in _PLAN.items()},
    "frameworks": rows(
        lambda row: table(row, _FRAMEWORK, ("name", "title", "version", "variant", "released"))
    ),
}


def dumps(lock: Lock) -> str:
    document = {
        "format": FORMAT,
        "inputs": lock.inputs.to_toml(),
        "stacks": list(map(_stack_to_toml, lock.stacks)),
        "totals": _totals(lock),
    }
    return _HEADER + tomli_w.dumps(document)


def _totals(lock: Lock) -> Json:
    """They come last, and so tell a file that was cut short or wrongly merged."""
    packages = (len(stack.resolution.conda) + len(stack.resolution.pip) for stack in lock.stacks)
    return {"stacks": len(lock.stacks), "packages": sum(packages)}


def _stack_to_toml(stack: LockedStack) -> Json:
    values = {key: getattr(stack.plan, field) for key, (field, _) in _PLAN.items()}
    frameworks = [_framework_to_toml(build, stack.plan) for build in stack.plan.builds]
    own = {"name": stack.name, **values, "env": dict(stack.plan.env), "frameworks": frameworks}
    return plain(own | stack.resolution.to_json())


def _framework_to_toml(build: Artifact, plan: Plan) -> Json:
    def words(targets: tuple[Target, ...]) -> str:
        return " ".join(map(str, targets))

    served = {library.name: library.targets for library in build.libraries or ()}
    return plain(
        {
            "name": build.name,
            "title": build.title,
            **{key: getattr(build, key) for key in _BUILD},
            "platform": build.platform != plan.platform and build.platform,
            "targets": words(build.targets),
            **{key: words(served.get(name, ())) for key, name in _LIBRARIES.items()},
            "faults": [
                plain({key: getattr(one, key) for key in _FAULT}) for one in build.faults or ()
            ],
        }
    )


def read_lock(path: Path) -> Lock:
    if not path.exists():
        raise InputError(f"There is no {path}.", hint="Write it with: envfit lock")
    document = read_toml(path, _REPAIR)
    found = document.get("format")
    if type(found) is int and found > FORMAT:
        raise InputError(
            f"A newer envfit wrote {path}: it has format {found}, and this one reads {FORMAT}.",
            hint="Update envfit.",
            cause="newer-format",
        )
    try:
        return _lock(document)
    except ValueError as error:
        message = f"{path} is damaged or cut short: {str(error)[:400]}."
        raise InputError(message, hint=_REPAIR) from error


def _lock(document: Json) -> Lock:
    fields: Fields = {
        "format": lambda value: f.one_of(str(FORMAT))(str(f.number(value))),
        "inputs": lambda value: read_inputs(value, strict=False),
        "stacks": rows(_stack),
        "totals": lambda value: table(value, {"stacks": f.number, "packages": f.number}, ()),
    }
    found = table(document, fields, fields)
    lock = Lock(found["inputs"], found["stacks"])
    if found["totals"] != _totals(lock) or not lock.stacks:
        raise ValueError("its stacks and packages do not add up to its totals")
    if Counter(lock.inputs.names) != Counter(n for s in lock.stacks for n in s.plan.machines):
        raise ValueError("its stacks are not for its machines")
    return lock


def _stack(row: Any) -> LockedStack:
    found = table(row, _STACK, ("name", "title", "platform", "python", "machines", "frameworks"))
    if not found["frameworks"]:
        raise ValueError("it has no framework")
    resolution = Resolution.from_json(row)
    builds = tuple(
        _framework(one, found["platform"], found["python"]) for one in found["frameworks"]
    )
    values: Json = {field: found[key] for key, (field, _) in _PLAN.items() if key in found}
    values.setdefault("pip", ())
    plan = Plan(**values, builds=builds, indexes=resolution.indexes)
    return LockedStack(found["name"], plan, resolution)


def _framework(found: Json, platform: str, python: Version) -> Artifact:
    name = found["name"]
    values: Json = {"platform": platform} | {key: found[key] for key in _BUILD if key in found}
    faults = tuple(Fault(framework=name, source="", **fault) for fault in found.get("faults", ()))
    build = Artifact(name, python=(python,), title=found["title"], faults=faults, **values)
    return with_libraries(
        build, {name: found[key] for key, name in _LIBRARIES.items() if key in found}
    )
