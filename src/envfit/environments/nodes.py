"""A project's environments, side by side for unlike nodes, and which serves this one."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from envfit.environments.receipt import Receipt
from envfit.fit import Options, check, hosts_of
from envfit.hardware.detect import detect_host
from envfit.indexes.records import Resolution
from envfit.matrices import Matrix, load_matrix
from envfit.model.machine import Machine
from envfit.model.reason import Reason
from envfit.model.stack import Artifact, Stack
from envfit.model.versions import package_of
from envfit.workspace import DEFAULT_PREFIX

# What no choice of Python or packages gets around.
_DECISIVE = ("driver", "glibc", "libraries", "kernels", "branch")


def hardware(machine: Machine) -> str:
    """`8.0@535.161.08`, as receipts have it."""
    kinds = sorted({chip for gpu in machine.main_gpus for chip in gpu.chip})
    return f"{'+'.join(kinds)}@{machine.driver or ''}"


def environments(root: Path) -> dict[Path, Receipt]:
    """The default one first."""
    folders = [root / DEFAULT_PREFIX, *sorted(root.glob(f"{DEFAULT_PREFIX}-*"))]
    return {folder: receipt for folder in folders if (receipt := Receipt.read(folder))}


def for_this_node(root: Path) -> Path:
    """The one that serves it best. If none does, one whose check will say why."""
    found = environments(root) if any(root.glob(f"{DEFAULT_PREFIX}-*/conda-meta")) else {}
    if not found:
        return root / DEFAULT_PREFIX
    matrix = load_matrix()
    machine = detect_host(matrix)
    has_gpu, own = any(gpu.visible for gpu in machine.main_gpus), hardware(machine)

    def merit(folder: Path) -> tuple[object, ...]:
        receipt = found[folder]
        unserved = sum(map(bool, obstacles(receipt, machine, matrix)))
        is_listed = own in receipt.hardware
        as_needed = receipt.uses_gpu == has_gpu or (receipt.cpu and is_listed)
        kinds = {one.partition("@")[0] for one in receipt.hardware}
        releases = [Version(version) for _, version, _ in receipt.builds]
        return (
            as_needed,
            is_listed and not unserved,
            -unserved,
            own.partition("@")[0] in kinds,
            releases,
        )

    return max(found, key=merit)


def obstacles(receipt: Receipt, machine: Machine, matrix: Matrix) -> list[Reason | None]:
    """For each GPU that a job has here, why the environment cannot use it, if it cannot."""
    hosts = hosts_of(machine, matrix)
    host = next((one for one in hosts if one.vendor == receipt.vendor), hosts[0])
    frameworks = filter(matrix.find_framework, receipt.frameworks)
    candidates = [_builds(name, receipt, machine, matrix) for name in frameworks]
    found = []
    for card in (card for card in host.cards if card.gpu.visible):
        reasons = []
        for builds in candidates:
            alone, options = host.serving([card]), Options(allow_jit=True, any_gpu=True)
            fits = (check(Stack((build,)), alone, matrix, options) for build in builds)
            each = [next((r for r in fit.reasons if r.rule in _DECISIVE), None) for fit in fits]
            if each and all(each) and each[0]:
                reasons.append(each[0]._replace(artifact=builds[0]))
        found.append(next(iter(reasons), None))
    return found


def _builds(framework: str, receipt: Receipt, machine: Machine, matrix: Matrix) -> list[Artifact]:
    """The one that was installed; or, if the receipt does not name it, those that it can be."""
    rows = (b for b in matrix.builds(framework) if b.uses_gpu and b.built_for(machine.platform))
    if receipt.builds:
        own = (b for b in rows if [b.name, str(b.version), b.variant] in receipt.builds)
        return [replace(build, archs=tuple(receipt.archs)) for build in own]
    has = {
        p.name: Version(p.version)
        for p in Resolution.from_json(receipt.resolution).pip
        if p.version
    }
    return [
        build
        for build in rows
        if build.cuda and not build.from_conda
        if (found := has.get(package_of(build.pip[0]))) and found.public == build.version.public
        if not (found.local and found.local.startswith("cu") and found.local != build.variant)
    ]
