"""Holds each compiled package against the environment and the GPUs, and then imports it."""

import re
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

from envfit.binaries.installed import read_environment, sites
from envfit.binaries.kernels import Package
from envfit.binaries.support import support_of
from envfit.environments.receipt import Receipt
from envfit.hardware.probes.system import native_platform
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.model.machine import Gpu, Json, Machine
from envfit.model.versions import Capability, canonical_name, package_of
from envfit.verifier.reading import read_import
from envfit.verifier.result import Check, Device
from envfit.verifier.runner import Run


class Subject(NamedTuple):
    name: str
    modules: Sequence[str]
    # What its binaries already tell against it.
    fault: str = ""
    # False for what only came with another package, which may never use it.
    essential: bool = True


def subjects(prefix: Path, gpus: Sequence[Device], cpu: bool, matrix: Matrix) -> list[Subject]:
    """With no GPU here, kernels are held against those that the environment was made for."""
    known, receipt = known_names(matrix).compiled, Receipt.read(prefix)
    planned = [Device(f"GPU of capability {c}", c) for c in receipt.capabilities] if receipt else []
    cards = [
        Gpu(one.name, (Capability.parse(one.capability),))
        for one in (() if cpu else gpus or planned)
        if one.capability
    ]
    machine = Machine(platform=native_platform() or "linux-64", gpus=tuple(cards))
    found = read_environment(prefix, matrix, only=known.__contains__, extensions=True)
    read = {package.name: package for package in found}
    asked = _asked(receipt) if receipt else read.keys()
    return [
        Subject(
            name,
            known[name].modules if name in known and known[name].modules else _modules(record),
            _fault(read[name], machine, matrix) if name in read else "",
            name in asked or name in known,
        )
        for name, version, record in _installed(prefix)
        if (name in read and read[name].is_extension)
        or (name in known and version in known[name].versions)
    ]


def _asked(receipt: Receipt) -> set[str]:
    """A lock does not tell what was asked for from what came with it."""
    packages = receipt.resolution.get("pip", ())
    built = {one["name"] for one in packages if one.get("against") or "lock" in receipt.asked}
    return built | set(map(package_of, receipt.asked.get("pip", ())))


def _installed(prefix: Path) -> Iterator[tuple[str, str, str]]:
    """Each package's name, version and list of files."""
    for one in distributions(path=list(map(str, sites(prefix)))):
        if name := one.metadata["Name"]:
            yield canonical_name(name), one.version, one.read_text("RECORD") or ""


def _modules(record: str) -> list[str]:
    """Its top-level extensions, and the packages that hold one or are its only one."""
    native = re.findall(
        r"(?m)^([A-Za-z]\w*)(?:/\S*\.(?:so|pyd)|\.[\w-]+\.(?:so|pyd)|\.so),", record
    )
    packages = set(re.findall(r"(?m)^([A-Za-z]\w*)/__init__\.py,", record)) - {"tests", "hopper"}
    own = re.findall(r"(?m)^(\w+)-[^/]+\.dist-info/RECORD,", record)
    main = {name for name in packages if name.lower() in map(str.lower, own)}
    return sorted(set(native) - {"hopper"} | main or packages)


def _fault(package: Package, machine: Machine, matrix: Matrix) -> str:
    if package.unloadable:
        return str(package.unloadable)
    known = known_names(matrix).compiled.get(package.name)
    has_kernels = any(library.groups for library in package.libraries)
    if machine.gpus and known and known.minutes and not (known.packed or has_kernels):
        return f"{package.title} was built for the CPU only."
    fits = support_of(package, machine, matrix) if has_kernels else ()
    return next((fit.reason for fit in fits if fit.support == "none"), "")


def import_checks(
    found: Sequence[Subject], framework: str | None, job: Json, probe: Callable[[Json], Run]
) -> Iterator[tuple[Check, Run | None]]:
    """In one process, and in another for those that come after a crash."""
    pending = {one.name: one for one in found if not one.fault}
    for one in found:
        if one.fault:
            yield (
                _judged(Check(f"import:{one.name}", "failed", framework, None, one.fault), one),
                None,
            )
    while pending:
        run = probe(job | {"imports": {name: list(one.modules) for name, one in pending.items()}})
        for name in [name for name in pending if name in run.stages] or list(pending):
            check = read_import(name, run.stages.get(name) or run.stages["python"], framework, job)
            yield _judged(check, pending.pop(name)), run


def _judged(check: Check, subject: Subject) -> Check:
    if check.status != "failed" or subject.essential:
        return check
    detail = f"{subject.name}, which came with another package, does not work. {check.detail}"
    return check._replace(status="unverified", detail=detail, limit=True)
