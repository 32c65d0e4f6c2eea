"""Which builds the sweep tries, and the machine that it tries each for."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from envfit.api.solve import solve
from envfit.matrices import Matrix
from envfit.model.machine import Gpu, Machine
from envfit.model.plan import Plan
from envfit.model.platforms import wheel_platform
from envfit.model.stack import Artifact
from envfit.model.versions import Capability, Driver
from envfit.projects.specs import read_framework

# One of these suits every CUDA from 8 on.
GPUS = (("Tesla T4", "7.5"), ("Tesla P100", "6.0"), ("NVIDIA A100", "8.0"))
DRIVERS = ("570.86.10", "595.71.05")


class Case(NamedTuple):
    build: Artifact
    python: str | None = None

    @property
    def spec(self) -> str:
        """What `--framework` takes for this very build."""
        version = self.build.version
        return f"{self.build.name}=={version}" + ("" if version.local else f"+{self.build.variant}")

    @property
    def name(self) -> str:
        return f"{self.spec} {self.build.platform}" + (f" {self.python}" if self.python else "")

    def plan(self, matrix: Matrix) -> tuple[Machine, Plan] | None:
        for name, capability in GPUS if self.build.uses_gpu else [("", "")]:
            gpus = (Gpu(name, (Capability.parse(capability),)),) if name else ()
            machine = Machine(platform=self.build.platform, gpus=gpus)
            solution = solve(self.spec, machine, python=self.python, matrix=matrix)
            if solution.fits:
                return machine, solution.plans[0]
        return None


def is_swept(build: Artifact) -> bool:
    """The sweep's machines have NVIDIA's GPUs or none, and it installs wheels."""
    return not (build.archs or build.from_conda)


def releases(matrix: Matrix, specs: list[str]) -> Iterator[list[Artifact]]:
    """The last patch of each minor release that `specs` allow, as its builds for Linux x86_64.

    They are GPU builds, unless a spec names `+cpu`: PyPI's first, and then the newest CUDA.
    """
    for spec in specs or matrix.frameworks:
        wanted = read_framework(spec, matrix)
        minors = defaultdict(list)
        for build in matrix.builds(wanted.name):
            right_kind = build.variant == wanted.variant if wanted.variant else build.uses_gpu
            here = wheel_platform(build.platform) == "linux-64"
            if right_kind and here and is_swept(build) and build.version in wanted.versions:
                minors[build.version.release[:2]].append(build)
        for _, builds in sorted(minors.items()):
            builds = [build for build in builds if not build.index] or builds
            last = max(build.version for build in builds)
            of_last = [build for build in builds if build.version == last]
            yield sorted(of_last, key=lambda build: build.cuda or last, reverse=True)


def defaults(matrix: Matrix) -> Iterator[tuple[str, Machine]]:
    """Each framework but the forks, on no GPU if it can be, and on drivers for CUDA 12 and 13."""
    gpus = (Gpu("NVIDIA GeForce RTX 4090", (Capability(8, 9),)),)
    machines = [Machine(gpus=gpus, driver=Driver.parse(d)) for d in DRIVERS] + [Machine()]
    for name in (name for name, about in matrix.frameworks.items() if name == about.module):
        plans = {m: solution.plans[0] for m in machines if (solution := solve(name, m)).fits}
        distinct = {plan.builds: m for m, plan in plans.items() if not plan.indexes}
        yield from ((name, machine) for machine in distinct.values())
