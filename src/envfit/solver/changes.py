"""One change to a request or a machine, solved before it is offered."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from envfit.matrices import Matrix
from envfit.model.machine import Machine
from envfit.model.plan import Alternative
from envfit.model.request import Request
from envfit.solver.assemble import assemble
from envfit.solver.choice import choose
from envfit.solver.stacks import Stack


class Solved(NamedTuple):
    request: Request
    stack: Stack


@dataclass(frozen=True)
class Case:
    """A request on a machine, from which changes are tried."""

    request: Request
    machine: Machine
    matrix: Matrix

    def attempt(self, request: Request, machine: Machine | None = None) -> Solved | None:
        if request.project:
            from envfit.solver.projects.relax import hinted, loosely

            follow = hinted if self._is_up_to_the_pins and not request.relax else loosely
            request = follow(request, [machine or self.machine], self.matrix)
        stack = choose(request, machine or self.machine, self.matrix)
        return stack and Solved(request, stack)

    @cached_property
    def _is_up_to_the_pins(self) -> bool:
        """Whether moving a project's pins is enough. Another change is then no use beside it."""
        loose = replace(self.request, relax=True, hints=())
        return choose(loose, self.machine, self.matrix) is not None

    def offer(
        self, kind: str, solved: Solved | None, advice: str = "", *, changes_machine: bool = False
    ) -> list[Alternative]:
        """The alternative, if there is one. Its summary is `advice`, then the stack."""
        if solved is None:
            return []
        request, stack = solved
        plan = assemble(stack, request, self.matrix)
        cudnn = f", cuDNN {plan.to_json()['cudnn']}" if plan.cudnn else ""
        summary = f"{advice} {plan.title}{cudnn}, Python {plan.python}.".strip()
        if hidden := [fit.gpu.name for fit in plan.gpus if fit.hidden and fit.gpu.visible]:
            summary += f" It leaves out the {' and the '.join(dict.fromkeys(hidden))}."
        arguments = self.arguments(request, stack.host.machine)
        return [Alternative(kind, summary, plan, arguments, changes_machine)]

    def arguments(self, request: Request, machine: Machine) -> tuple[str, ...]:
        return (*request.arguments(), *arguments_of(machine), *self.matrix.arguments)


def arguments_of(machine: Machine) -> tuple[str, ...]:
    """The flags that name a machine."""
    if machine.arguments is not None:
        return machine.arguments
    gpus = [str(gpu.capability or gpu.name) for gpu in machine.gpus] or ["none"]
    words = [word for gpu in gpus for word in ("--gpu", gpu)]
    if machine.gpus and (machine.driver or machine.driver_state != "ok"):
        words += ["--driver", str(machine.driver) if machine.driver_state == "ok" else "none"]
    words += ["--platform", machine.platform]
    return (*words, "--glibc", str(machine.glibc)) if machine.glibc else tuple(words)


def with_flag(machine: Machine, flag: str, value: str) -> Machine:
    """The machine, with the flags that name it changed in one place."""
    words = list(machine.arguments or ())
    if flag in words:
        del words[words.index(flag) : words.index(flag) + 2]
    return (
        machine if machine.arguments is None else replace(machine, arguments=(*words, flag, value))
    )
