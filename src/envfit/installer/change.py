"""`add` and `remove`: the team's file, then its lock if there is one, then the environments."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from envfit.environments.nodes import environments, hardware
from envfit.environments.receipt import Receipt
from envfit.errors import InputError
from envfit.explain.solution import Solution, solved
from envfit.files import exclusive, write_text
from envfit.hardware.detect import detect_host
from envfit.installer.choice import Choice, choose
from envfit.installer.install import Installation, install_choice
from envfit.locks import config, members, team
from envfit.locks.inputs import Inputs
from envfit.locks.text import read_lock
from envfit.locks.update import Job, Locking, update
from envfit.matrices import Matrix
from envfit.model.machine import Json, Machine
from envfit.projects.find import has_project
from envfit.workspace import CONFIG, LOCK


@dataclass(frozen=True)
class Change:
    config: Path
    # What changed in it, a line each.
    changes: tuple[str, ...] = ()
    locking: Locking | None = None
    installations: tuple[Installation, ...] = ()
    # Why nothing was changed, if nothing fits.
    refusal: Solution | None = None

    @property
    def exit_code(self) -> int:
        steps = (self.refusal, self.locking, *self.installations)
        return next((step.exit_code for step in steps if step and step.exit_code), 0)

    def to_json(self) -> Json:
        return {
            **(self.refusal.to_json() if self.refusal else {"schema": 1}),
            "config": str(self.config),
            "changes": list(self.changes),
            "lock": self.locking and self.locking.to_json(),
            "installations": [one.to_json() for one in self.installations],
        }


# Builds an environment again, in its folder.
_Install = Callable[[Choice, Path], Installation]


def change(job: Job, *, install: bool, verify: bool) -> Change:
    """No file changes unless what it would ask for fits."""
    found = environments(job.folder) if install else {}

    def rebuild(choice: Choice, folder: Path) -> Installation:
        return install_choice(
            choice, folder, job.settings(), verify=verify, progress=job.progress, matrix=job.matrix
        )

    if not (job.folder / LOCK).exists():
        return _without_lock(job, found, rebuild)
    locking = update(job)
    path = own.path if (own := members.team_inputs(job.folder)) else job.folder / LOCK
    if locking.status == "refused":
        return Change(path, locking=locking)
    installations = tuple(_following(job, found, rebuild))
    return Change(path, locking.changes, locking, installations)


def _following(job: Job, found: dict[Path, Receipt], rebuild: _Install) -> Iterator[Installation]:
    """Each that was built from the lock, for the machine that it was built for."""
    inputs, host = read_lock(job.folder / LOCK).inputs, detect_host(job.matrix)
    for folder, receipt in found.items():
        if "lock" in receipt.asked:
            machine = _machine_of(receipt, host, inputs, job.matrix)
            how = {"no_lock": False, "matrix": job.matrix, "cpu": receipt.cpu}
            choice = choose((), [machine], job.settings(), **how)  # type: ignore[arg-type]
            yield rebuild(choice, folder)


def _machine_of(receipt: Receipt, host: Machine, inputs: Inputs, matrix: Matrix) -> Machine:
    """This host, unless the environment is for a listed machine that is unlike it."""

    def likeness(machine: Machine) -> tuple[bool, bool, bool]:
        own = hardware(machine)
        same_gpus = any(own.partition("@")[0] == one.partition("@")[0] for one in receipt.hardware)
        return own in receipt.hardware, same_gpus, bool(machine.main_gpus) == receipt.uses_gpu

    listed = (members.machine_of(member, matrix) for member in inputs.machines)
    kin = (replace(m, stated=(("file", m.name),)) for m in listed if m.platform == host.platform)
    return max([host, *kin], key=likeness)


def _without_lock(job: Job, found: dict[Path, Receipt], rebuild: _Install) -> Change:
    folder, matrix = job.folder, job.matrix
    with exclusive(folder / CONFIG):
        own = config.find_config(folder)
        stated = own.inputs if own else _as_installed(folder, list(environments(folder).values()))
        inputs = team.joined(team.dropped(stated, job.removed, folder, matrix), job.flags, matrix)
        request = team.request_of(inputs, folder, matrix)
        if not (request.frameworks or request.project or request.packages):
            raise InputError("That would leave nothing to install.")
        if not (own or inputs.frameworks or inputs.project):
            raise InputError(
                "There is no project or environment here to add to.",
                hint="Start one with: envfit install --framework torch --with PACKAGE",
            )
        host = detect_host(matrix)
        solution = solved(request, members.machines_of(inputs.machines, matrix) or [host], matrix)
        path = own.path if own else folder / CONFIG
        if not solution.fits:
            return Change(path, refusal=solution)
        write_text(path, config.edited(own, inputs) if own else config.created(inputs))
    installations = []
    for prefix, receipt in found.items():
        machine, asked = _machine_of(receipt, host, inputs, matrix), request
        asked = replace(asked, cpu=asked.cpu or receipt.cpu)
        choice = Choice(solved(asked, [machine], matrix), None, machine.glibc, asked, [machine])
        installations.append(rebuild(choice._replace(cpu=asked.cpu, removed=job.removed), prefix))
    return Change(path, tuple(inputs.changes_since(stated)), None, tuple(installations))


def _as_installed(folder: Path, receipts: Sequence[Receipt]) -> Inputs:
    """What the first `envfit.toml` starts from, so that the environment keeps what it has."""
    if not receipts:
        return Inputs(project="." if has_project(folder) else None)
    receipt = receipts[0]
    is_own = receipt.project and Path(receipt.project).resolve() == folder.resolve()
    return team.with_flags(
        Inputs(),
        folder,
        [f"{name}=={version}" for name, version, _ in receipt.builds] or receipt.frameworks,
        python=receipt.asked.get("python"),
        packages=receipt.packages,
        project=folder if is_own else receipt.project or None,
        cpu=receipt.cpu,
    )
