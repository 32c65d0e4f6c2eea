"""Which kernels to compile."""

from collections.abc import Iterable, Sequence

from packaging.version import Version

from envfit.fit import reach
from envfit.matrices import Matrix
from envfit.matrices import compiled as rows
from envfit.matrices.tables.compiled import Compiled
from envfit.model.plan import Plan
from envfit.model.versions import Capability, Target


def targets_for(
    plan: Plan, matrix: Matrix, name: str = "", version: str = ""
) -> tuple[Target, ...]:
    """The fewest that serve the plan's GPUs, of those that a package's source can compile."""
    source = rows.source_of(name, Version(version or "0"), plan.platform, matrix)
    possible = rows.targets(source, plan.cuda, matrix)
    found = (reach(possible, one, plan.cuda, matrix).target for one in plan.capabilities)
    return tuple(sorted(set(filter(None, found)), key=lambda target: target.capability))


def recipe(package: Compiled | None, targets: Sequence[Target]) -> dict[str, str]:
    """The variables that make a source compile these, with or without a GPU in sight."""
    numbers = ";".join(str(target).partition("_")[2] for target in targets)
    own = {k: v.replace("{numbers}", numbers) for k, v in (package.variables if package else ())}
    return own | (
        {"FORCE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": arch_list(targets)} if targets else {}
    )


def arch_list(targets: Iterable[Target]) -> str:
    """As PyTorch takes it: `8.6;9.0+PTX`."""
    with_ptx: dict[Capability, bool] = {}
    for target in sorted(targets, key=lambda one: one.capability):
        with_ptx[target.capability] = with_ptx.get(target.capability) or target.kind == "compute"
    return ";".join(f"{capability}{'+PTX' * ptx}" for capability, ptx in with_ptx.items())
