"""What a lock has for one machine, or the command that would make it have something."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from envfit.credentials import redact
from envfit.errors import EnvfitError, InputError
from envfit.explain.commands import command_line, machine_flags, matrix_flags, request_flags
from envfit.explain.solution import rejection, request_errors, solved
from envfit.files import one_line, read_text
from envfit.fit import host_of
from envfit.locks import team
from envfit.locks.config import find_config
from envfit.locks.inputs import LATER_KINDS, Inputs
from envfit.locks.lock import Lock
from envfit.locks.members import machine_of
from envfit.locks.pick import Picked, misfits, pick, team_terms
from envfit.locks.text import read_lock
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.model.machine import Json, Machine
from envfit.model.platforms import SYSTEMS
from envfit.model.project import LeftOut, Project
from envfit.model.request import SWITCHES, Request
from envfit.model.requirement import Requirement
from envfit.model.versions import package_of
from envfit.projects.read import read_project
from envfit.solver.choice import is_blocked, wanted_host
from envfit.solver.demands import demands_of
from envfit.solver.fleet.kinds import collapse
from envfit.solver.imports import imported_frameworks
from envfit.solver.refusal import refusal
from envfit.workspace import LOCK

_FIRST_FILES = re.compile(r"(?i)[^/]*\.(txt|ya?ml)|pyproject\.toml|setup\.(py|cfg)")
_STRANGERS = "is PyPI's, and the project takes it from"


def from_lock(
    path: Path,
    fleet: Sequence[Machine],
    *,
    cpu: bool = False,
    require_gpu: bool = False,
    all_gpus: bool = False,
    hide_gpus: Iterable[int] = (),
    strict_driver: bool = False,
    allow_jit: bool = False,
    matrix: Matrix,
) -> Picked:
    """The stack for `fleet`, or an error that says how to get one."""
    if cpu and require_gpu:
        raise InputError("--cpu and --require-gpu contradict each other.")
    lock = read_lock(path)
    asked = Request(
        (),
        cpu=cpu,
        require_gpu=require_gpu,
        all_gpus=all_gpus,
        strict_driver=strict_driver,
        allow_jit=allow_jit,
        hide_gpus=tuple(sorted(set(hide_gpus))),
    )
    kinds = fleet if len(fleet) == 1 else [kind.machine for kind in collapse(fleet)]
    picks = [for_machine(lock, machine, asked, path.parent, matrix) for machine in kinds]
    if len({(one.name, one.plan.env) for one in picks}) > 1:
        raise InputError(
            "These machines need different environments, and this command builds one.",
            hint="Name one kind of machine at a time, each with its own --prefix.",
        )
    warnings = dict.fromkeys(warning for one in picks for warning in one.plan.warnings)
    plan = replace(
        picks[0].plan,
        machines=tuple(machine.name for machine in fleet),
        warnings=tuple(warnings),
    )
    return picks[0]._replace(plan=plan)


def for_machine(
    lock: Lock, machine: Machine, asked: Request, folder: Path, matrix: Matrix
) -> Picked:
    """The switches that are `asked` for add to the team's."""
    alike = _alike(lock.inputs, machine, matrix)
    twins = [one for one in alike if one.driver == machine.driver]
    # A machine that is content with the CPU stays so whatever driver it gets.
    kin = twins or alike
    cpu = asked.cpu or machine.cpu or (bool(kin) and all(one.cpu for one in kin))
    shared = team_terms(lock, cpu=cpu)
    switches: Json = {key: getattr(asked, key) or getattr(shared, key) for key in SWITCHES}
    terms = replace(asked, **switches)
    with request_errors(matrix):
        found = pick(lock, machine, terms, matrix, {one.name for one in twins})
        if found is None:
            raise _refusal(lock, machine, terms, folder, matrix)
    return found._replace(cpu=cpu)


def _alike(inputs: Inputs, machine: Machine, matrix: Matrix) -> list[Machine]:
    """Of each of the team's entries with this platform and these kinds of GPU, the first."""

    def hardware(one: Machine) -> object:
        return one.platform, {gpu.chip for gpu in one.main_gpus}

    found = []
    for member in inputs.machines:
        # Other matrices may not know a GPU by the name that was typed.
        with suppress(InputError):
            found.append(machine_of(member, matrix))
    return [one for one in found if hardware(one) == hardware(machine)]


def _refusal(
    lock: Lock, machine: Machine, terms: Request, folder: Path, matrix: Matrix
) -> EnvfitError:
    """Why no stack fits, with a command that was solved before it is printed."""

    def command(*words: str) -> str:
        return command_line(("envfit", *words, *matrix_flags(matrix)), machine.platform)

    subject = "this machine" if machine.name == "host" else machine.name
    joining, flags = machine, machine_flags(machine)
    cpu_stack = not terms.cpu and pick(lock, machine, team_terms(lock, cpu=True), matrix)
    unused = f"To run without the GPU: {command('install', '--cpu', *flags)}"
    gpu_wanted = replace(terms, frameworks=(Requirement(lock.stacks[0].plan.builds[0].name),))
    if is_blocked(gpu_wanted, wanted_host(gpu_wanted, machine, matrix)):
        cause, headline, reasons, _ = rejection(refusal(gpu_wanted, machine, matrix), matrix)
        hint = unused if cpu_stack and machine.main_gpus else ""
        return EnvfitError(headline, detail="\n".join(reasons), hint=hint, cause=cause)
    # A machine with a GPU is in a CPU stack only by the team's choice.
    with_gpu = {
        name
        for member in lock.inputs.machines
        if member.gpus and not member.cpu
        for name in member.names
    }
    in_cpu_stack = any(
        n in with_gpu for s in lock.stacks if not s.plan.uses_gpu for n in s.plan.machines
    )
    if cpu_stack and (lock.inputs.cpu or in_cpu_stack):
        message = f"{LOCK} was made for the CPU, and {subject} has a GPU."
        return EnvfitError(message, hint=unused, cause="cpu-only-build")

    on_cpu = terms.cpu or machine.lacks_gpu
    why = misfits(lock, machine, terms, matrix)
    kind = (
        "on the CPU"
        if on_cpu
        else f"with a GPU like the {host_of(machine, matrix).cards[0].gpu.name}"
    )
    details = [one.message for one in why] or [
        f"It has nothing for {SYSTEMS[machine.platform].title} {kind}."
    ]
    if machine.lacks_gpu and not terms.cpu:
        details.append("On a login node, name a compute node with --machine FILE.")
    elif cpu_stack:
        details.append(unused)
    elif on_cpu and not machine.lacks_gpu:
        joining = replace(machine.without_gpus(), stated=None)
        flags = machine_flags(joining)
    message = f"Nothing in {LOCK} fits {subject}."
    hint = f"To add this machine, run: {command('lock', '--add', *flags)}"
    # A project that can no longer be read is for 'envfit lock' to report.
    with suppress(InputError):
        request = team.request_of(lock.inputs, folder, matrix)
        if not solved(request, [joining], matrix).fits:
            message += " No other versions that the team's requirements allow fit it either."
            hint = (
                "To see why, and what would work, run: "
                f"{command('solve', *request_flags(request), *flags)}"
            )
    cause = why[0].cause if why else "not-in-lock"
    return EnvfitError(message, detail="\n".join(details), hint=hint, cause=cause)


def with_requirements(inputs: Inputs, project: Project | None) -> Inputs:
    """With the project's lines as they are written: neither comments nor matrices change them."""
    lines = [line.written for line in project.left_out if line.written] if project else []
    lines += [line.written for line in project.index_lines if line.written] if project else []
    stated: list[str] = []
    for line in project.dependencies if project else ():
        role = "constraint" if line.constraint else line.group
        (stated if line.basis else lines).append(
            f"{line.written} ({role})" if role else line.written
        )
    imports = tuple(module for module, _ in project.imports) if project else ()
    stored = tuple(map(_as_stored, lines))
    indexes = project.indexes if project else ()
    ties = tuple(f"{name} from {index.name}" for index in indexes for name in index.packages)
    inputs = replace(inputs, requirements=stored, imports=imports, ties=ties, recorded=LATER_KINDS)
    day = project.dated.day if project and project.dated else None
    return replace(inputs, stated=tuple(map(_as_stored, stated)), day=day).canonical()


def _as_stored(line: str) -> str:
    return " ".join(one_line(redact(line)).split())


def outdating(lock: Lock, inputs: Inputs, project: Project | None, matrix: Matrix) -> list[str]:
    """The differences that make a lock stale. `inputs` come from `with_requirements`."""
    old = lock.inputs
    new = {*inputs.imports} - {*old.imports}
    telling = sorted(new & _asking(lock, project, matrix)) if new and project else []
    inputs = replace(inputs, imports=(*old.imports, *telling))
    # A line may have been recorded with a secret that is hidden now, or also by its name alone.
    now = {*inputs.requirements}
    named = {package_of(line) for line in now if "@" in line} - now
    lines = (
        _as_stored(line) for line in old.requirements if "ties" in old.recorded or line not in named
    )
    old = replace(old, requirements=tuple(lines))
    if project and "stated" not in old.recorded:
        inputs = _as_read_then(inputs, old, project)
    return [*inputs.as_recorded_by(old).changes_since(old), *_strangers(lock, project, matrix)]


def _as_read_then(inputs: Inputs, old: Inputs, project: Project) -> Inputs:
    """Such a lock's writer merged optional files in, and read fewer kinds of file and line."""

    def bare(line: str) -> str:
        return re.sub(r" \([\w-]+\)$", "", line)

    then = {bare(line) for line in old.requirements}
    by_file = defaultdict(set)
    every: list[Requirement | LeftOut] = [*project.dependencies, *project.left_out]
    for one in every:
        by_file[one.place.file].add(_as_stored(one.written))
    unread = (
        lines
        for file, lines in by_file.items()
        if len(lines & then) <= len(lines) / 2 and not _FIRST_FILES.fullmatch(file)
    )
    now = {*map(bare, inputs.requirements)}.difference(*unread)
    now |= {*map(bare, (*inputs.requirements, *inputs.stated))} & then
    # A line that is read otherwise now has not changed, as long as it stands in its file.
    words = {
        word.strip("\"',")
        for file in project.files
        for word in read_text(Path(project.root, file)).split()
    }
    standing = (then - now) & words
    added = (line for line in now - then if package_of(line) not in map(package_of, standing))
    kept = [line for line in old.requirements if bare(line) in now | standing]
    return replace(inputs, requirements=(*kept, *sorted(added)))


def _strangers(lock: Lock, project: Project | None, matrix: Matrix) -> Iterator[str]:
    """A lock that records no ties may have PyPI's package in the place of a private one."""
    if project is None or "ties" in lock.inputs.recorded:
        return
    from envfit.indexes.routes import is_pypi

    public = {p.name for s in lock.stacks for p in s.resolution.pip if not (p.url or p.index)}
    for index in project.indexes:
        if not is_pypi(index):
            for name in sorted(public.intersection(index.packages)):
                if not known_names(matrix).is_fitted(name):
                    yield f"{name} {_STRANGERS} '{index.name}'"


def _asking(lock: Lock, project: Project, matrix: Matrix) -> set[str]:
    """The imported modules that bring in a package or a framework which some stack lacks."""
    demands = demands_of(Request((), project=project), matrix)
    names = demands.names
    packages = {
        name for name in demands.packages if any(name not in s.versions for s in lock.stacks)
    }
    locked = {matrix.family(build.name) for s in lock.stacks for build in s.plan.builds}
    frameworks = {*imported_frameworks(project, names)[:1]} - locked
    return {
        module
        for module, _ in project.imports
        if names.from_module(module) in packages or names.frameworks.get(module) in frameworks
    }


def stale_changes(lock: Lock, folder: Path, matrix: Matrix) -> list[str]:
    """How the team's files have moved on, a line each. Files that cannot be read are a change."""
    try:
        found = find_config(folder)
        inputs = found.inputs if found else lock.inputs
        if not inputs.frameworks and inputs.project is None:
            inputs = replace(inputs, project=lock.inputs.project)
        inputs = replace(inputs, machines=inputs.machines or lock.inputs.machines)
        project = (
            read_project(folder / inputs.project, matrix, inputs.parts) if inputs.project else None
        )
    except InputError as error:
        return [f"its inputs cannot be read: {error.message.removesuffix('.')}"]
    return outdating(lock, with_requirements(inputs, project), project, matrix)


def require_fresh(lock: Lock, folder: Path, matrix: Matrix) -> None:
    if changes := stale_changes(lock, folder, matrix):
        raise EnvfitError(
            f"{LOCK} is out of date, so it would build an environment that lacks these changes.",
            detail="\n".join(changes),
            hint="Update the lock, then try again: envfit lock",
            cause="stale-lock",
        )


def staleness(lock: Lock, folder: Path, matrix: Matrix) -> Iterator[str]:
    """A warning, for a command that follows a stale lock; but never to a stranger's package."""
    changes = stale_changes(lock, folder, matrix)
    if strangers := [change for change in changes if _STRANGERS in change]:
        raise EnvfitError(
            f"{LOCK} takes a package from the wrong index, where its name may belong to someone "
            "else.",
            detail="\n".join(strangers),
            hint="Lock again first: envfit lock",
            cause="stale-lock",
        )
    for change in changes[:1]:
        yield (
            f"{LOCK} is out of date ({change}), and is used as it is. To update it, run "
            "'envfit lock'."
        )
