"""Solving for many machines: one release and one Python, and as few builds as possible."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from envfit.matrices import Matrix
from envfit.model.build import Variables
from envfit.model.machine import Machine
from envfit.model.plan import Alternative, Plan, Rejection, Solution
from envfit.model.request import Request
from envfit.solver import holdbacks
from envfit.solver.assemble import assemble
from envfit.solver.choice import choose
from envfit.solver.cover import shares
from envfit.solver.groups import Earlier, Group, Prospect, narrowed, pinned, release_groups
from envfit.solver.kinds import Kind, collapse, named
from envfit.solver.single import solve_one

_HIDING = ("CUDA_DEVICE_ORDER", "CUDA_VISIBLE_DEVICES")


def solve_fleet(
    request: Request,
    machines: Sequence[Machine],
    matrix: Matrix,
    *,
    explain: bool = False,
    earlier: Earlier | None = None,
) -> Solution:
    """Every machine is in exactly one plan or one rejection."""
    kinds, earlier = collapse(machines), earlier or Earlier()
    prospects = _prospects(request, kinds, matrix)
    prospects = _no_newer_than(earlier, prospects, request, matrix) or prospects

    rejections: list[Rejection] = []
    passed_over: list[Rejection] = []
    alternatives: list[Alternative] = []
    served = {prospect.kind.machine for prospect in prospects}
    for kind in (kind for kind in kinds if explain or kind.machine not in served):
        alone = solve_one(request, kind.machine, matrix, explain=explain)
        rejections += [one._replace(machines=kind.names) for one in alone.rejections]
        alternatives += holdbacks.addressed(alone.alternatives if alone.rejections else (), kind)
        passed_over += [
            one._replace(headline=f"On {named(kind.names)}: {one.headline}", machines=kind.names)
            for one in alone.passed_over
        ]

    groups = list(release_groups(prospects, earlier))
    told = [holdbacks.waiting(group, request, matrix) for group in groups[:1]]
    told += [holdbacks.split(group, groups[0], request, matrix) for group in groups[1:]]
    alike = [list(_alike(c, earlier, bool(t.reasons))) for c, t in zip(groups, told, strict=True)]
    # Warnings are printed together, so theirs are the names that tell one plan from another.
    warnings = _addressed([p for found in alike for same in found for p in same], "warnings")
    plans = []
    for found, said in zip(alike, told, strict=True):
        for number, same in enumerate(found):
            plan = _joined(same, warnings)
            reasons = (*said.reasons[: 1 if number else None], *plan.reasons)
            plans.append(replace(plan, reasons=reasons, warnings=said.warnings + plan.warnings))
        alternatives += said.alternatives
    return Solution(
        tuple(plans),
        tuple(rejections),
        tuple(alternatives),
        tuple(passed_over),
        arguments=_arguments(request, machines, matrix),
    )


def _prospects(request: Request, kinds: Iterable[Kind], matrix: Matrix) -> list[Prospect]:
    stacks = ((kind, choose(request, kind.machine, matrix)) for kind in kinds)
    return [Prospect(kind, stack, request, matrix) for kind, stack in stacks if stack]


def _no_newer_than(
    earlier: Earlier, free: Sequence[Prospect], request: Request, matrix: Matrix
) -> list[Prospect]:
    """The prospects up to the releases that were locked; none if a machine would lose by it."""
    newest = [
        max(wanted.versions.filter(earlier.versions(wanted.name), prereleases=True), default=None)
        for wanted in request.frameworks
    ]
    if not any(newest):
        return []
    limits = (f"<={version.public}" if version else "" for version in newest)
    capped = _prospects(narrowed(request, limits), (prospect.kind for prospect in free), matrix)
    as_good = len(capped) == len(free) and all(
        old.alone.tier <= new.alone.tier and len(old.alone.host.cards) >= len(new.alone.host.cards)
        for old, new in zip(capped, free, strict=True)
    )
    still_fits = any(set(newest) & set(prospect.alone.versions) for prospect in capped)
    return capped if as_good and still_fits else []


def _alike(group: Group, earlier: Earlier, explained: bool) -> Iterator[list[Plan]]:
    """Each kind's plan, in lists that install the same packages and set the same variables."""
    for share in shares(group, earlier):
        first = next(iter(share.stacks))
        model = assemble(share.model, first.request, first.matrix, group.python)
        alike: dict[object, list[Plan]] = {}
        for prospect, stack in share.stacks.items():
            # A plan says what keeps it from the next release, which may be another machine.
            waits = explained or prospect.alone.versions != group.versions
            request = pinned(prospect.request, group.versions) if waits else prospect.request
            own = assemble(stack, request, prospect.matrix, group.python)
            plan = replace(
                model,
                machines=prospect.kind.names,
                platform=own.platform,
                env=without_hiding(model) + hiding(own),
                gpus=own.gpus,
                min_driver=own.min_driver,
                reasons=own.reasons,
                warnings=own.warnings,
            )
            alike.setdefault((plan.platform, plan.env), []).append(plan)
        yield from alike.values()


def hiding(plan: Plan) -> Variables:
    """Those of a plan's variables that hide cards, and so hold for one kind of machine."""
    return tuple((name, value) for name, value in plan.env if name in _HIDING)


def without_hiding(plan: Plan) -> Variables:
    return tuple((name, value) for name, value in plan.env if name not in _HIDING)


def _joined(plans: Sequence[Plan], warnings: dict[str, str]) -> Plan:
    """One plan for several kinds. Its driver is the least that any of them needs."""
    least = min((plan.min_driver for plan in plans if plan.min_driver), default=None)
    plans = [
        replace(plan, reasons=(*plan.reasons, f"It needs driver {plan.min_driver} or later."))
        if plan.min_driver != least
        else plan
        for plan in plans
    ]
    gpus = {(f.gpu.name, f.gpu.capabilities, *f[1:]): f for plan in plans for f in plan.gpus}
    return replace(
        plans[0],
        machines=tuple(name for plan in plans for name in plan.machines),
        gpus=tuple(gpus.values()) if len(plans) > 1 else plans[0].gpus,
        min_driver=least,
        reasons=tuple(_addressed(plans, "reasons").values()),
        warnings=tuple(dict.fromkeys(warnings[text] for plan in plans for text in plan.warnings)),
    )


def _addressed(plans: Sequence[Plan], remarks: str) -> dict[str, str]:
    """Each remark, with the names of its machines unless it is about them all."""
    about: dict[str, list[str]] = {}
    for plan in plans:
        for text in getattr(plan, remarks):
            about.setdefault(text, []).extend(plan.machines)
    everyone = sum(len(plan.machines) for plan in plans)
    return {
        text: text if len(machines) == everyone else f"On {named(machines)}: {text}"
        for text, machines in about.items()
    }


def _arguments(
    request: Request, machines: Sequence[Machine], matrix: Matrix
) -> tuple[str, ...] | None:
    """Only files can name several machines in one command."""
    sources = dict.fromkeys(machine.arguments for machine in machines)
    if not all(words and len(words) == 2 and words[0] == "--machine" for words in sources):
        return None
    files = (word for words in sources for word in words or ())
    return (*request.arguments(), *files, *matrix.arguments)
