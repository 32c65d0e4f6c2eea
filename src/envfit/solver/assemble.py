"""Turns a chosen stack into a plan: everything that it takes to build it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version

from envfit.fit import Verdict, drivers, host_of, judge, kernels
from envfit.fit.host import branch_knows
from envfit.fit.platforms import choose_python
from envfit.matrices import Matrix
from envfit.matrices.tables.faults import Fault
from envfit.model.build import Build, Variables
from envfit.model.plan import GpuFit, Index, Plan
from envfit.model.request import Request
from envfit.model.versions import Driver, Pin
from envfit.solver import remarks
from envfit.solver.proven import proven
from envfit.solver.stacks import Stack


def assemble(stack: Stack, request: Request, matrix: Matrix, python: Version | None = None) -> Plan:
    if not request.has_extras:
        return _bare_plan(stack, request, matrix, python)

    from envfit.solver.projects import carry

    plan = _bare_plan(stack, request, matrix, python or carry.best_python(stack, request, matrix))
    plan = carry.completed(plan, stack, request, matrix)
    return replace(plan, pip=_needed(plan.pip))


def _bare_plan(stack: Stack, request: Request, matrix: Matrix, python: Version | None) -> Plan:
    builds = tuple(verdict.build for verdict in stack.verdicts)
    python = python or choose_python(stack.pythons, min(b.released for b in builds), matrix)
    # A remedy has the same keys as a build, and is filled in for the build that it mends.
    parts: list[tuple[Build, Build | Fault]] = [(build, build) for build in builds]
    for verdict in stack.verdicts:
        parts += [(verdict.build, f) for f in verdict.with_effect("remedy") if python in f.python]

    def filled(build: Build, texts: Iterable[str]) -> list[str]:
        return [fill(text, build, python, matrix) for text in texts]

    caps = [str(c.cap) for verdict in stack.verdicts for c in verdict.libraries if c.cap]
    pip = [line for build, part in parts for line in filled(build, part.pip)]
    env = [(name, filled(build, [value])[0]) for build, part in parts for name, value in part.env]
    folders = [name for build, part in parts for name in filled(build, part.library_dirs)]
    cudnn = [c.version for v in stack.verdicts for c in v.libraries if c.row.name == "cuDNN"]
    gpus = _gpu_fits(stack, matrix)
    plan = Plan(
        machines=(stack.host.machine.name,),
        platform=stack.host.machine.platform,
        python=python,
        builds=builds,
        pip=_needed([*pip, *caps]),
        title=stack.title,
        cuda=stack.cuda,
        cudnn=min(cudnn, default=None),
        conda=_unique(spec for _, part in parts for spec in part.conda),
        indexes=_indexes(builds, python, matrix),
        env=_joined([*env, *_hiding(stack, gpus, matrix)]),
        library_dirs=_unique(folders),
        gpus=gpus,
        min_driver=max((d for v in stack.verdicts for d in _floors(v, matrix)), default=None),
        glibc=max((build.glibc for build in builds if build.glibc), default=None),
        reasons=_unique(remarks.reasons(stack, request, python, matrix)),
        warnings=_unique(remarks.warnings(stack, request, python, matrix)),
    )
    return plan if request.as_of == "today" else replace(plan, proven=proven(plan, matrix))


def fill(text: str, build: Build, python: Version, matrix: Matrix) -> str:
    """A row's text, with the fields that docs/matrices.md lists filled in."""
    tag = f"cp{python.major}{python.minor}"
    windows = build.platform == "win-64"
    values = {
        "version": str(build.version),
        "variant": build.variant,
        "index": matrix.index(build.index).url if build.index else "",
        "tag": tag,
        "abi": f"{tag}m" if python.release < (3, 8) else tag,
        "site": "Lib/site-packages" if windows else f"lib/python{python}/site-packages",
    }
    for name, value in values.items():
        text = text.replace(f"{{{name}}}", value)
    return text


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


def _indexes(builds: Iterable[Build], python: Version, matrix: Matrix) -> tuple[Index, ...]:
    pages: dict[str, list[str]] = {}
    for build in builds:
        if build.index:
            found = pages.setdefault(build.index, [])
            found += [fill(page, build, python, matrix) for page in build.pages]
    return tuple(Index(name, matrix.index(name).url, _unique(p)) for name, p in pages.items())


def _gpu_fits(stack: Stack, matrix: Matrix) -> tuple[GpuFit, ...]:
    uses_gpu = any(verdict.build.uses_gpu for verdict in stack.verdicts)
    fits = []
    for card in host_of(stack.host.machine, matrix).cards:
        gpu = replace(card.gpu, capabilities=card.capabilities)
        alone = stack.host.serving([card])
        verdicts = [
            judge(v.build, alone, matrix, v.terms) for v in stack.verdicts if v.build.uses_gpu
        ]
        if card in stack.host.cards or (
            uses_gpu and card.capabilities and all(v.fits for v in verdicts)
        ):
            support = kernels.weakest(v.services[0].whole for v in verdicts).support
        else:
            support = "none"
        fits.append(GpuFit(gpu, support, hidden=uses_gpu and card not in stack.host.cards))
    return tuple(fits)


def _hiding(stack: Stack, gpus: tuple[GpuFit, ...], matrix: Matrix) -> Variables:
    """The variables that leave only the served cards.

    By number, which is all that PyTorch 1.13 and some launchers read; MIG instances have none.
    """
    if not any(fit.hidden for fit in gpus):
        return ()
    served = [fit.gpu for fit in gpus if not fit.hidden]
    if all(gpu.uuid for gpu in served) and any(gpu.mig_uuids for gpu in served):
        uuids = [uuid for gpu in served for uuid in gpu.mig_uuids or [str(gpu.uuid)]]
        return (("CUDA_VISIBLE_DEVICES", ",".join(uuids)),)
    # CUDA gives no number to a card that the driver has dropped.
    branch = stack.host.branch
    numbered = [
        fit
        for fit in gpus
        if not (fit.hidden and fit.gpu.capabilities)
        or any(branch_knows(branch, c, matrix) for c in fit.gpu.capabilities)
    ]
    numbers = [str(number) for number, fit in enumerate(numbered) if not fit.hidden]
    return ("CUDA_DEVICE_ORDER", "PCI_BUS_ID"), ("CUDA_VISIBLE_DEVICES", ",".join(numbers))


def _floors(verdict: Verdict, matrix: Matrix) -> list[Driver]:
    """The first driver for the toolkit, for its PTX, and for each GPU."""
    cuda, host = verdict.build.cuda, verdict.host
    if cuda is None:
        return []
    floors = [
        drivers.driver_for(cuda, host, matrix, strict=verdict.terms.strict_driver),
        drivers.driver_for_ptx(verdict.ptx, host, matrix) if verdict.ptx else None,
        *(drivers.first_driver(capability, host, matrix) for capability in host.capabilities),
    ]
    # A Jetson's driver, or one with cuda-compat, does more than its number says.
    own = host.machine.driver
    return [own if own and not own.reaches(floor) else floor for floor in floors if floor]
