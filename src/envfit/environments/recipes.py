"""Holds a build that was known only from its recipe against the GPUs that it was planned for."""

from pathlib import Path

from envfit.binaries.installed import read_environment
from envfit.errors import EnvfitError
from envfit.fit import reach, shortfall
from envfit.matrices import Matrix
from envfit.model.plan import Plan


def require_kernels(plan: Plan, folder: Path, matrix: Matrix) -> None:
    """Raises unless they serve each GPU as well as the row says."""
    for build in (build for build in plan.builds if build.from_conda):
        own = matrix.frameworks[build.name].packages
        packages = read_environment(folder, matrix, only=own.__contains__)
        held = [target for package in packages for target in package.targets]
        for capability in plan.capabilities:
            promised = reach(build.targets, capability, build.cuda, matrix)
            if reach(held, capability, build.cuda, matrix).rank < promised.rank:
                raise EnvfitError(
                    f"conda-forge's {matrix.name_of(build)} should have kernels for compute "
                    f"capability {capability}, but does not.",
                    detail=f"It has: {' '.join(map(str, held)) or 'none'}.",
                    hint=f"Choose another release: --framework '{build.name}!={build.version}'",
                    cause=shortfall(held, capability) if held else "cpu-only-build",
                )
