"""Resolves torch's plans with uv against the stand-in, and checks which wheels they get."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from packaging.version import Version

from envfit.api.solve import solve
from envfit.errors import EnvfitError
from envfit.indexes.backend import silent
from envfit.indexes.records import Resolution
from envfit.indexes.wheels import Uv
from envfit.matrices import companions
from envfit.matrices.tables.projects import COMPANION
from envfit.model.machine import Gpu, Machine
from envfit.model.stack import Artifact
from envfit.model.versions import Capability, package_of
from pytorch_index import COMPANIONS

# One of these suits every build.
_GPUS = ("7.5", "6.0", "8.0", "9.0", "10.0")


class Case(NamedTuple):
    build: Artifact
    python: Version
    packages: tuple[str, ...]

    @property
    def spec(self):
        return f"torch=={self.build.version}+{self.build.variant}"

    @property
    def name(self):
        return " ".join([self.spec, self.build.platform, str(self.python), *self.packages])

    def plan(self, matrix):
        for capability in _GPUS if self.build.uses_gpu else [""]:
            gpus = (Gpu("GPU", (Capability.parse(capability),)),) if capability else ()
            machine = Machine(platform=self.build.platform, gpus=gpus)
            asked = {"python": str(self.python), "packages": self.packages}
            solution = solve(self.spec, machine, matrix=matrix, **asked)
            if solution.fits:
                return solution.plans[0]
        return None


def offered(build, python, matrix):
    """For each companion that envfit would add to a build, its ranges, the best first."""
    rows = (
        r for r in matrix.rows(COMPANION, "torch") if companions.on_platform(r, build) is not None
    )
    return {row.name: found for row in rows if (found := companions.matching(row, build, python))}


def builds(matrix):
    """Those that the stand-in has wheels for: CUDA's and the CPU's."""
    return [b for b in matrix.builds("torch") if not (b.archs or b.from_conda)]


def cases(matrix) -> Iterator[Case]:
    """Each build alone, with all its companions on each Python, and with each older companion."""
    for build in builds(matrix):
        usual = build.python[len(build.python) // 2]
        if build.index and offered(build, usual, matrix):
            yield Case(build, usual, ())
        for python in build.python:
            yield Case(build, python, tuple(offered(build, python, matrix)))
        for name, ranges in offered(build, usual, matrix).items():
            exact = (f"{name}{each}" for each in ranges[1:] if str(each).startswith("=="))
            # This one allows any later PyTorch, and loads only beside CUDA 12.
            barred = "xformers==0.0.35" if build.cuda and build.cuda.major > 12 else None
            yield from (Case(build, usual, (pin,)) for pin in exact if pin != barred)


def failure(plan, case, settings, known):
    """Why a plan does not give the case's packages, all built for its variant; or None."""
    plan = replace(plan, glibc=Version("2.28"))
    try:
        found = Uv(settings, silent, lambda _: None).resolve(plan, Resolution(), Resolution()).pip
    except EnvfitError as error:
        return " ".join(f"{error.message} {error.detail}".split())[:400]
    if lost := {"torch", *map(package_of, case.packages)} - {package.name for package in found}:
        return f"It has no {', '.join(lost)}."
    warned = {name for name in COMPANIONS for text in plan.warnings if f"check that {name}" in text}
    for file in (file for package in found for file in package.files):
        wheel = known.get(file.sha256)
        if not wheel or wheel.variant in (None, case.build.variant) or wheel.name in warned:
            continue
        # xformers has no CPU build.
        if wheel.name != "xformers" or case.build.uses_gpu:
            return f"{file.name} is built for {wheel.variant}."
    return None
