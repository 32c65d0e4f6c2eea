"""Turns a stack that fits into a plan: everything that it takes to build it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version

from envfit.fit import Fit
from envfit.matrices import Matrix
from envfit.model.plan import GpuFit, Index, Plan, Support, of_the_stack
from envfit.model.request import Request
from envfit.model.stack import Artifact, Fault, Variables
from envfit.model.versions import Pin
from envfit.solver import notes
from envfit.solver.carry import best_python, with_packages
from envfit.solver.proven import proven


def assemble(fit: Fit, request: Request, matrix: Matrix, python: Version | None = None) -> Plan:
    python = python or best_python(fit, request, matrix)
    plan = on_host(_of_frameworks(fit, python, matrix), fit)
    plan = replace(
        plan,
        notes=(*notes.reasons(fit, request, python), *notes.warnings(fit, request, python)),
        proven=None if request.as_of == "today" or plan.from_conda else proven(plan, matrix),
    )
    plan = with_packages(plan, fit, request, matrix)
    return replace(plan, pip=_needed(plan.pip))


def _of_frameworks(fit: Fit, python: Version, matrix: Matrix) -> Plan:
    builds = tuple(part.installed for part in fit.parts)
    # A remedy has the same keys as a build, and is filled in for the build that it mends.
    rows: list[tuple[Artifact, Artifact | Fault]] = [(build, build) for build in builds]
    rows += [(part.installed, fault) for part in fit.parts for fault in part.remedies(python)]
    pip = [matrix.filled(line, build, python) for build, row in rows for line in row.pip]
    env = [
        (name, matrix.filled(text, build, python)) for build, row in rows for name, text in row.env
    ]
    folders = (
        matrix.filled(name, build, python) for build, row in rows for name in row.library_dirs
    )
    cudnn = (c.version for part in fit.parts for c in part.libraries if c.name == "cuDNN")
    return Plan(
        machines=(),
        platform=builds[0].platform,
        python=python,
        builds=builds,
        pip=_needed([*pip, *(str(cap) for part in fit.parts for cap in part.caps)]),
        cuda=fit.cuda,
        cudnn=min(cudnn, default=None),
        conda=_unique(spec for _, row in rows for spec in row.conda),
        indexes=_indexes(builds, python, matrix),
        env=_joined(env),
        library_dirs=_unique(folders),
        glibc=max((build.glibc for build in builds if build.glibc), default=None),
    )


def on_host(plan: Plan, fit: Fit) -> Plan:
    """With what is particular to the machine of `fit`: its GPUs, and which of them are hidden."""
    machine = fit.host.machine
    return replace(
        plan,
        machines=(machine.name,),
        platform=machine.platform,
        env=of_the_stack(plan) + fit.variables,
        gpus=tuple(_gpu_fits(fit)),
        capabilities=tuple(sorted({*plan.capabilities, *fit.host.capabilities})),
        min_driver=max(filter(None, (part.min_driver for part in fit.parts)), default=None),
    )


def _unique(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items))


def _needed(lines: Iterable[str]) -> tuple[str, ...]:
    """Requirements, without a plain limit that a tighter one on the same package implies."""
    kept = dict.fromkeys(lines)
    pins = {}
    for line in kept:
        with suppress(ValueError):
            pins[line] = Pin.parse(line)
    for line, pin in pins.items():
        others = (
            o for text, o in pins.items() if o.name == pin.name and text != line and text in kept
        )
        if "[" not in line and any(other.specifier.is_subset(pin.specifier) for other in others):
            del kept[line]
    return tuple(kept)


def _joined(variables: Iterable[tuple[str, str]]) -> Variables:
    """Two values of one variable, such as XLA_FLAGS, stand side by side."""
    values: dict[str, list[str]] = {}
    for name, value in variables:
        values.setdefault(name, []).append(value)
    return tuple((name, " ".join(_unique(parts))) for name, parts in values.items())


def _indexes(builds: Iterable[Artifact], python: Version, matrix: Matrix) -> tuple[Index, ...]:
    pages: dict[str, list[str]] = {}
    for build in builds:
        if build.index:
            found = pages.setdefault(build.index, [])
            found += matrix.pages(build.pages, build, python)
    return tuple(Index(name, matrix.index(name).url, _unique(p)) for name, p in pages.items())


def _gpu_fits(fit: Fit) -> Iterator[GpuFit]:
    # Each is judged alone, with the libraries that it would get; equal ones once.
    supports: dict[object, Support] = {}
    for card in fit.host.present:
        served = card in fit.host.cards
        kind = card.kind, served
        if kind not in supports:
            alone = fit.on(fit.host.serving([card]))
            supports[kind] = alone.support[0] if served or alone.fits else "none"
        gpu = replace(card.gpu, capabilities=card.capabilities)
        yield GpuFit(gpu, supports[kind], hidden=fit.uses_gpu and not served)
