"""`export`: a lock's stacks for conda-lock, conda, uv or pip."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from envfit.credentials import redact
from envfit.errors import EnvfitError, InputError, did_you_mean
from envfit.formats import exports
from envfit.hardware.detect import detect_host
from envfit.indexes.backend import Progress
from envfit.indexes.conda import channel_url
from envfit.indexes.preferences import CHANNEL
from envfit.indexes.records import PipPackage
from envfit.indexes.settings import PYPI, Settings
from envfit.locks.follow import from_lock
from envfit.locks.lock import Lock, LockedStack
from envfit.matrices import Matrix
from envfit.model.machine import Json, Machine
from envfit.model.platforms import wheel_platform
from envfit.solver.fleet.kinds import collapse
from envfit.workspace import LOCK

FORMATS = tuple(exports.FORMATS)
# How many stacks a file holds, if not one.
_HOLDS = {"conda-lock": "one for each platform", "uv": "any", "pack": "any"}
# These install the project's own packages too, unless they must be compiled.
_WITH_OWN = ("docker", "uv")


@dataclass(frozen=True)
class Export:
    format: str
    stacks: tuple[str, ...]
    text: str
    # Of an explicit file: the pip packages, for the file that `companion` named.
    requirements: str | None = None
    warnings: tuple[str, ...] = ()

    def to_json(self) -> Json:
        return {
            "schema": 1,
            "format": self.format,
            "stacks": list(self.stacks),
            "file": self.text,
            "requirements": self.requirements,
            "warnings": list(self.warnings),
        }


def stacks_for(
    format: str,
    lock: Lock,
    path: Path,
    names: Sequence[str],
    machines: Sequence[Machine],
    matrix: Matrix,
) -> list[LockedStack]:
    holds = _HOLDS.get(format, "one")
    if names and machines:
        raise InputError("--stack cannot be combined with flags that describe a machine.")
    if names:
        return _named(lock, names, holds)
    if machines and holds == "any":
        picks = (from_lock(path, [kind.machine], matrix=matrix) for kind in collapse(machines))
        return _named(lock, [picked.name for picked in picks], holds)
    if machines:
        picked = from_lock(path, machines, matrix=matrix)
        (stack,) = _named(lock, [picked.name], holds)
        # Here alone is it known which cards to hide.
        return [replace(stack, plan=replace(picked.plan, warnings=()))]
    return list(lock.stacks) if format == "uv" else _by_default(lock, path, holds, matrix)


def written(
    format: str,
    lock: Lock,
    chosen: Sequence[LockedStack],
    notes: list[str],
    companion: str,
    mirrors: Sequence[str],
    settings: Settings,
    progress: Progress,
) -> Export:
    if rest := [s.name for s in lock.stacks if all(s.name != one.name for one in chosen)]:
        notes.append(
            f"{LOCK} also has {', '.join(rest)}. To export one of those, add --stack NAME."
        )
    # Only a mirror that is named for this export goes into the file; the user's usual ones don't.
    asked = {text.partition("=")[0].strip().lower() for text in mirrors}
    through = {name: redact(f"{settings.mirrors[name]}/")[:-1] for name in asked}
    if PYPI in settings.mirrors and format in ("pylock", "conda-lock"):
        notes.append("The URLs of PyPI's files in this export come from your mirror.")

    def is_left_out(package: PipPackage) -> bool:
        is_plain = package.editable and not package.compiles and package.url.startswith(".")
        return bool(package.against) and not (is_plain and format in _WITH_OWN)

    context = exports.Context(
        lambda: through.get(CHANNEL) or channel_url(),
        lambda stack: _locate(stack, settings, progress),
        tuple(notes),
        companion,
        {s.name: [p.requirement for p in s.resolution.pip if is_left_out(p)] for s in chosen},
    )
    kept = (tuple(p for p in s.resolution.pip if not is_left_out(p)) for s in chosen)
    chosen = [
        replace(s, resolution=replace(s.resolution, pip=pip))
        for s, pip in zip(chosen, kept, strict=True)
    ]

    def text(format: str) -> str:
        found = exports.FORMATS[format](chosen, context)
        for name, url in {index[:2] for stack in chosen for index in stack.resolution.indexes}:
            found = found.replace(f"{url}/", f"{through.get(name, url)}/")
        return found

    beside = text("requirements") if format == "explicit" else None
    return Export(format, tuple(stack.name for stack in chosen), text(format), beside, tuple(notes))


def _named(lock: Lock, names: Sequence[str], holds: str) -> list[LockedStack]:
    """A stack goes by its own name, or by that of one of its machines."""
    known = {name: stack for stack in lock.stacks for name in stack.plan.machines}
    known |= {stack.name: stack for stack in lock.stacks}
    if unknown := [name for name in names if name not in known]:
        hint = did_you_mean(unknown[0], (stack.name for stack in lock.stacks))
        raise InputError(f"{LOCK} has no stack or machine named {unknown[0]!r}.", hint=hint)
    chosen = list({known[name].name: known[name] for name in names}.values())
    most = {"one": 1, "any": len(chosen)}.get(holds, len({stack.plan.platform for stack in chosen}))
    if len(chosen) > most:
        raise InputError(
            f"This format holds only {holds.replace('one', 'one stack')}.",
            hint="Export each to a file of its own.",
        )
    return chosen


def _by_default(lock: Lock, path: Path, holds: str, matrix: Matrix) -> list[LockedStack]:
    """This host's stack, or its platform's only one; and others' newest, if it `holds` them."""
    if len(lock.stacks) == 1:
        return list(lock.stacks)
    host = detect_host(matrix)
    try:
        own = _named(lock, [from_lock(path, [host], matrix=matrix).name], holds)
    except EnvfitError:
        own = [s for s in lock.stacks if s.plan.platform == wheel_platform(host.platform)]
        own = own if len(own) == 1 else []
    kin = [s for s in lock.stacks if s.plan.platform == wheel_platform(host.platform)]
    # On a login node, the CPU stack that fits is seldom the one that is meant.
    if own and not own[0].plan.uses_gpu and any(stack.plan.uses_gpu for stack in kin):
        raise InputError(
            f"No GPU stack in {LOCK} fits this machine, but there is one for its platform.",
            hint=f"Choose with --stack: {', '.join(stack.name for stack in kin)}.",
        )
    if holds == _HOLDS["conda-lock"]:
        firsts = {stack.plan.platform: stack for stack in [*reversed(lock.stacks), *own]}
        return [stack for stack in lock.stacks if stack is firsts[stack.plan.platform]]
    if not own:
        raise InputError(
            f"This format can hold only one stack, and none of the {len(lock.stacks)} fits this "
            "machine.",
            hint=f"Choose with --stack: {', '.join(stack.name for stack in lock.stacks)}.",
        )
    return own


def _locate(stack: LockedStack, settings: Settings, progress: Progress) -> Mapping[str, str]:
    from envfit.indexes.packages import open_packages

    with open_packages(settings, progress) as packages:
        urls = packages.locate(stack.plan, stack.resolution)
    for package in (package for package in stack.resolution.pip if not package.url):
        if missing := [file.name for file in package.files if file.name not in urls]:
            raise EnvfitError(
                f"The index no longer lists {missing[0]}.",
                hint=f"Lock a version that it has: envfit lock --upgrade {package.name}",
                cause="unresolvable",
            )
    return urls
