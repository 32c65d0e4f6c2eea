"""What a team should know of its lock."""

from collections.abc import Iterator

from envfit.explain.names import named
from envfit.locks.lock import Lock, LockedStack
from envfit.matrices import Matrix
from envfit.matrices.names import known_names


def assumed_drivers(lock: Lock) -> Iterator[str]:
    untold = {
        name
        for member in lock.inputs.machines
        if member.gpus and not (member.cpu or member.driver or member.cuda_ceiling)
        for name in member.names
    }
    for plan in (stack.plan for stack in lock.stacks if stack.plan.min_driver):
        if names := [name for name in plan.machines if name in untold]:
            yield (
                f"No driver is listed for {named(names)}, so the lock assumes {plan.min_driver} or "
                "later. To list it: envfit machines add --name NAME --driver VERSION"
            )


def differences(lock: Lock, matrix: Matrix) -> Iterator[str]:
    """Every package at two versions, but for the GPU libraries under builds of one release."""
    split = len({tuple(b.version for b in stack.plan.builds) for stack in lock.stacks}) > 1
    names = known_names(matrix)
    found: dict[str, dict[str, None]] = {}
    for name, version in (pair for stack in lock.stacks for pair in _releases(stack).items()):
        if split or not names.is_stack(name):
            found.setdefault(name, {})[version] = None
    if lines := [
        f"{name} {' / '.join(found[name])}" for name in sorted(found) if len(found[name]) > 1
    ]:
        yield f"These packages differ between machines: {', '.join(lines)}."


def _releases(stack: LockedStack) -> dict[str, str]:
    pip = {p.name: p.version.partition("+")[0] for p in stack.resolution.pip if p.version}
    return {"python": str(stack.plan.python)} | pip
