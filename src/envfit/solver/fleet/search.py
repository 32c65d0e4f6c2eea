"""The whole answer for a fleet. Every machine is in exactly one plan or one refusal."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from envfit.matrices import Matrix
from envfit.model.plan import Plan, of_the_host, of_the_stack
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.solver.answer import Answer, Offer
from envfit.solver.assemble import assemble
from envfit.solver.candidates import tier
from envfit.solver.changes import Case
from envfit.solver.choice import choose
from envfit.solver.fleet import holdbacks
from envfit.solver.fleet.cover import shares
from envfit.solver.fleet.groups import Earlier, Group, Prospect, narrowed, pinned, release_groups
from envfit.solver.fleet.kinds import Kind
from envfit.solver.single import for_machine


def for_fleet(
    request: Request,
    kinds: Sequence[Kind],
    matrix: Matrix,
    *,
    explain: bool = False,
    earlier: Earlier | None = None,
) -> Answer:
    earlier, prospects = earlier or Earlier(), _prospects(request, kinds, matrix)
    prospects = _no_newer_than(earlier, prospects, request, matrix) or prospects

    refusals: list[Reason] = []
    passed_over: list[Reason] = []
    offers: list[Offer] = []
    served = {prospect.kind.machine for prospect in prospects}
    for kind in (kind for kind in kinds if explain or kind.machine not in served):
        alone = for_machine(Case(request, kind.machine, matrix), explain=explain)
        refusals += [one._replace(machines=kind.names) for one in alone.refusals]
        offers += holdbacks.addressed(alone.offers if alone.refusals else (), kind)
        passed_over += [
            one._replace(kind="passed.build-on", machines=kind.names) for one in alone.passed_over
        ]

    plans = []
    groups = list(release_groups(prospects, earlier))
    for group in groups:
        is_first = group is groups[0]
        said = (
            holdbacks.waiting(group, request)
            if is_first
            else holdbacks.split(group, groups[0], request)
        )
        for number, same in enumerate(_alike(group, earlier, is_first and bool(said.notes))):
            plan = _joined(same)
            told = said.notes[:1] if is_first and number else said.notes
            plans.append(replace(plan, notes=(*told, *plan.notes)))
        offers += said.offers
    return Answer(request, tuple(plans), tuple(refusals), tuple(offers), tuple(passed_over))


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
        tier(*old.alone.parts) <= tier(*new.alone.parts)
        and len(old.alone.host.cards) >= len(new.alone.host.cards)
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
        for prospect, fit in share.stacks.items():
            # A plan says what keeps it from the next release, which may be another machine.
            waits = explained or prospect.alone.versions != group.versions
            request = pinned(prospect.request, group.versions) if waits else prospect.request
            own = assemble(fit, request, prospect.matrix, group.python)
            plan = replace(
                model,
                machines=prospect.kind.names,
                platform=own.platform,
                env=of_the_stack(model) + of_the_host(own),
                gpus=own.gpus,
                capabilities=own.capabilities,
                min_driver=own.min_driver,
                notes=own.notes,
            )
            alike.setdefault((plan.platform, plan.env), []).append(plan)
        yield from alike.values()


def _joined(plans: Sequence[Plan]) -> Plan:
    """One plan for several kinds. Its driver is the least that any of them needs."""
    least = min((plan.min_driver for plan in plans if plan.min_driver), default=None)
    notes: list[Reason] = []
    for plan in plans:
        more = [Reason("why.driver", driver=plan.min_driver)] if plan.min_driver != least else []
        notes += (note._replace(machines=plan.machines) for note in (*plan.notes, *more))
    gpus = {(f.gpu.name, f.gpu.chip, *f[1:]): f for plan in plans for f in plan.gpus}
    return replace(
        plans[0],
        machines=tuple(name for plan in plans for name in plan.machines),
        gpus=tuple(gpus.values()) if len(plans) > 1 else plans[0].gpus,
        capabilities=tuple(sorted({c for plan in plans for c in plan.capabilities})),
        min_driver=least,
        notes=tuple(notes),
    )
