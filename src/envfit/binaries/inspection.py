"""What `inspect` answers: the packages that were read, and what they do for each GPU."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from envfit.binaries import names
from envfit.binaries.identity import known_build
from envfit.binaries.kernels import Package, by_age, in_order
from envfit.binaries.summary import common
from envfit.binaries.support import GpuSupport, support_of, why_unknown, worst
from envfit.fit import reach
from envfit.matrices import Matrix
from envfit.model.machine import Json, Machine
from envfit.model.versions import Target


class GpuVerdict(NamedTuple):
    machine: str
    # For all the packages together, then for each.
    whole: GpuSupport
    each: tuple[GpuSupport, ...]


@dataclass(frozen=True)
class Inspection:
    target: str
    packages: tuple[Package, ...]
    # What the packages serve together.
    targets: tuple[Target, ...]
    # Why `targets` is empty or is not the whole story, when the kernels could not be read.
    unknown: str | None = None
    gpus: tuple[GpuVerdict, ...] = ()
    # The same of AMD's GPUs.
    archs: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        supports = {verdict.whole.support for verdict in self.gpus}
        if "none" in supports or any(package.unloadable for package in self.packages):
            return 1
        return 3 if self.unknown or "unknown" in supports else 0

    def to_json(self) -> Json:
        gpus = [{"machine": verdict.machine, **verdict.whole.to_json()} for verdict in self.gpus]
        return {
            "schema": 1,
            "target": self.target,
            "targets": [*map(str, self.targets), *self.archs],
            "unknown": self.unknown,
            "packages": [
                package.to_json() | {"support": [gpu.each[index].support for gpu in self.gpus]}
                for index, package in enumerate(self.packages)
            ],
            "libraries": [
                {"package": package.name, **library.to_json()}
                for package in self.packages
                for library in package.libraries
            ],
        } | ({"gpus": gpus} if gpus else {})


def examine(
    target: str, packages: Sequence[Package], machines: Sequence[Machine], matrix: Matrix
) -> Inspection:
    leading, under = _deciding(packages, matrix)
    deciding = [packages.index(package) for package in (*leading, *under)]
    nothing = f"No package in {target} has CUDA kernels that can be read."
    gpus = []
    for machine in machines:
        fits = [support_of(package, machine, matrix) for package in packages]
        for number, gpu in enumerate(machine.main_gpus):
            each = tuple(found[number] for found in fits)
            counted = [each[index] for index in deciding]
            whole = worst(counted or [GpuSupport(gpu, "unknown", reason=nothing)])
            # Beside a failure, only what must be mended as well is worth a word.
            told = counted if whole.support == "none" else each
            warnings = [text for found in told for text in found.warnings] + [
                found.reason for found in told if found.support == "none" and found != whole
            ]
            whole = whole._replace(warnings=tuple(dict.fromkeys(warnings)))
            gpus.append(GpuVerdict(machine.name, whole, each))
    doubts = (why_unknown(packages[i], known_build(packages[i], matrix)) for i in deciding)
    unknown = next(filter(None, doubts), None) if deciding else nothing
    listed = [set(package.archs) for package in leading if package.archs]
    archs = by_age(set.intersection(*listed)) if listed else ()
    served = _served(leading, under, matrix)
    return Inspection(target, (*packages,), served, unknown, (*gpus,), archs)


def _deciding(packages: Sequence[Package], matrix: Matrix) -> tuple[list[Package], list[Package]]:
    """Frameworks and extensions, then cuBLAS and cuDNN; NVIDIA's other libraries are optional."""

    def having(test: Callable[[str], bool]) -> list[Package]:
        return [p for p in packages if any(lib.core and test(lib.name) for lib in p.libraries)]

    own = having(lambda name: not names.is_nvidias(name))
    own += [package for package in packages if package.archs and package not in own]
    under = having(names.is_under_every_framework)
    # CuPy, which is unknown, does not put the PyTorch beside it in doubt.
    own = [p for p in own if not why_unknown(p, known_build(p, matrix))] or own
    if not own:
        frameworks = [p for p in packages if known_build(p, matrix)]
        own, under = frameworks or under or [p for p in packages if p.targets] or [*packages], []
    own = [p for p in packages if p in own or p.unreadable or p.unloadable]
    return own, [p for p in under if p not in own]


def _served(leading: list[Package], under: list[Package], matrix: Matrix) -> tuple[Target, ...]:
    """A framework's PTX counts where the libraries under it serve that GPU in any way."""
    lists = [package.targets for package in leading if package.targets]
    ptx = [
        target
        for target in common(lists, matrix)
        if target.kind == "compute"
        and all(reach(p.targets, target.capability, None, matrix).target for p in under)
    ]
    return in_order([*common(lists + [package.targets for package in under], matrix), *ptx])
