"""What a lock holds."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from envfit.explain.names import named
from envfit.indexes.records import Resolution
from envfit.locks.inputs import Inputs
from envfit.model.machine import Json
from envfit.model.plan import Plan


@dataclass(frozen=True)
class LockedStack:
    """One environment. Its builds state all that `check` needs in order to judge them.

    Its `plan` names no GPU and hides none; its `reasons` are the remedies.
    """

    name: str
    plan: Plan
    resolution: Resolution

    @property
    def versions(self) -> dict[str, str]:
        """Of every package. Where conda and pip both have one, pip's is what ends up installed."""
        conda = {package.name: package.version for package in self.resolution.conda}
        return conda | {p.name: p.version or p.url for p in self.resolution.pip}

    def to_json(self) -> Json:
        keys = ("machines", "platform", "python", "cuda", "cudnn", "frameworks", "min_driver")
        plan = self.plan.to_json()
        return {
            "name": self.name,
            **{key: plan[key] for key in keys},
            "frameworks": [{key: f[key] for key in _FRAMEWORK} for f in plan["frameworks"]],
            "compiled": plan["compiled"],
            "glibc": self.plan.glibc and str(self.plan.glibc),
            "packages": self.versions,
        }


_FRAMEWORK = ("name", "version", "variant")


@dataclass(frozen=True)
class Lock:
    inputs: Inputs
    # The newest release first.
    stacks: tuple[LockedStack, ...]

    def forebear(self, plan: Plan) -> LockedStack | None:
        """The stack that a new plan takes over from: that of its machines, or of its platform."""
        machines = set(plan.machines)
        return max(
            (stack for stack in self.stacks if stack.plan.platform == plan.platform),
            key=lambda stack: (
                stack.plan.title == plan.title,
                len(machines & {*stack.plan.machines}),
            ),
            default=None,
        )

    def changes_since(self, old: "Lock") -> Iterator[str]:
        """A line for each stack that came or went, and for each pin or machine that moved."""
        continued, moves = set(), dict[tuple[str, str, str], list[str]]()
        compared = []
        for stack in self.stacks:
            before = old.forebear(stack.plan)
            if before is None or set(before.plan.machines).isdisjoint(stack.plan.machines):
                yield f"{stack.name}: new"
                continue
            continued.add(before.name)
            was, now = before.versions, stack.versions
            compared.append((stack.name, was | now))
            for name in (name for name in was | now if was.get(name) != now.get(name)):
                move = name, was.get(name, "none"), now.get(name, "none")
                moves.setdefault(move, []).append(stack.name)
        for (name, first, last), stacks in sorted(moves.items()):
            everywhere = stacks == [stack for stack, packages in compared if name in packages]
            yield f"{name} {first} -> {last}" + ("" if everywhere else f", in {', '.join(stacks)}")
        was = {name: stack.name for stack in old.stacks for name in stack.plan.machines}
        for stack, source in itertools.product(self.stacks, old.stacks):
            moved = [name for name in stack.plan.machines if was.get(name) == source.name]
            if moved and source.name != stack.name:
                yield f"{named(moved)}: {source.name} -> {stack.name} ({stack.plan.title})"
        yield from (f"{stack.name}: dropped" for stack in old.stacks if stack.name not in continued)
