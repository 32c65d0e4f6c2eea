"""No dead ends: the smallest changes that would work, in the order in which to consider them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from envfit.fit import kernels
from envfit.model.plan import Alternative, Plan, Rejection
from envfit.model.request import Request
from envfit.solver import other_releases
from envfit.solver.candidates import lacks_gpu, releases
from envfit.solver.changes import Case, Solved
from envfit.solver.choice import is_blocked, wanted_host, wants_gpu
from envfit.solver.other_machines import on_wsl, other_driver
from envfit.solver.refusal import readings
from envfit.solver.stacks import Stack


def instead_of(rejection: Rejection, case: Case) -> tuple[Alternative, ...]:
    """What would work, where nothing that was asked for does."""
    if rejection.cause == "ambiguous-gpu":
        return tuple(_each_chip(case))
    return _distinct(_remedies(rejection, case))


def beside(plan: Plan, stack: Stack, case: Case) -> tuple[Alternative, ...]:
    """What would serve more GPUs, or bring newer releases, than a plan does."""
    return _distinct(_improvements(plan, stack, case))


def _remedies(rejection: Rejection, case: Case) -> Iterator[Alternative]:
    request = case.request
    host = wanted_host(request, case.machine, case.matrix)
    yield from _looser(case)
    if not is_blocked(request, host):
        yield from sorted(_same_api(case), key=lambda one: one.changes_machine)
        yield from _other_releases(case)
        yield from _fewer_cards(case)
        yield from _one_on_cpu(case)
    if wants_gpu(request):
        knows_gpu = case.machine.driver_state == "ok" and rejection.cause == "driver-too-old"
        yield from other_driver(case, None, least=knows_gpu)
        yield from case.offer("wsl", on_wsl(case, request), "In WSL2:", changes_machine=True)
        if not request.allow_jit:
            solved = case.attempt(replace(request, allow_jit=True))
            yield from case.offer("jit", solved, "Try JIT, although it is reported to fail:")
        if request.require_gpu or not lacks_gpu(case.machine):
            yield from case.offer("cpu", case.attempt(_on_cpu(request)))


def _improvements(plan: Plan, stack: Stack, case: Case) -> Iterator[Alternative]:
    request = case.request
    if not plan.uses_gpu:
        return
    if any(fit.hidden and fit.gpu.visible for fit in plan.gpus) and not request.hide_gpus:
        every = replace(request, all_gpus=True)
        yield from case.offer("all-gpus", case.attempt(every), "For every GPU:") or (
            other_releases.nearest(case, every, "all-gpus")
        )
    newest = [
        next(iter(w.versions.filter(releases(w.name, case.matrix)))) for w in request.frameworks
    ]
    if list(stack.versions) != newest:
        yield from other_driver(case, stack)
        solved = on_wsl(case, request)
        if solved and solved.stack.is_newer_than(stack):
            yield from case.offer("wsl", solved, "In WSL2:", changes_machine=True)


def _looser(case: Case) -> Iterator[Alternative]:
    """The same releases, without one of the user's other demands."""
    request = case.request
    unnamed = tuple(replace(wanted, variant=None) for wanted in request.frameworks)
    for kind, advice, loose in [
        ("python", "With another Python:", replace(request, python=None)),
        ("build", "With another build:", replace(request, frameworks=unnamed)),
        ("packages", "Without the pins that clash:", _unpinned(case)),
        ("flags", "Without --strict-driver:", replace(request, strict_driver=False)),
        ("flags", "Without --all-gpus:", replace(request, all_gpus=False)),
    ]:
        if loose != request:
            yield from case.offer(kind, case.attempt(loose), advice)


def _unpinned(case: Case) -> Request:
    """The request, without those of its `--with` limits that the best stack cannot meet."""
    request = case.request
    solved = case.attempt(replace(request, packages=())) if request.packages else None
    if solved is None:
        return request

    from envfit.solver.projects.clashes import without_clashing_flags

    return without_clashing_flags(request, solved.stack)


def _one_on_cpu(case: Case) -> Iterator[Alternative]:
    """Of several frameworks, one often only loads data, and needs no GPU."""
    frameworks = case.request.frameworks
    for wanted in frameworks if sum(w.variant != "cpu" for w in frameworks) > 1 else ():
        request = other_releases.with_framework(
            case.request, wanted, replace(wanted, variant="cpu")
        )
        title = case.matrix.frameworks[wanted.name].title
        yield from case.offer("one-on-cpu", case.attempt(request), f"With {title} on the CPU:")


def _same_api(case: Case) -> Iterator[Alternative]:
    for era, request in other_releases.substitutes(case):
        keeps = f"Keeps {era.name}"
        yield from case.offer("same-api", case.attempt(request), f"{keeps}:") or case.offer(
            "wsl", on_wsl(case, request), f"{keeps}, in WSL2:", changes_machine=True
        )


def _other_releases(case: Case) -> list[Alternative]:
    """With the user's other demands if they can be kept, else with fewer and fewer of them."""
    request = case.request
    bare = replace(request, python=None, packages=(), strict_driver=False, all_gpus=False)
    for loose in dict.fromkeys([request, replace(request, python=None), bare]):
        if found := [*other_releases.nearest(case, loose), *other_releases.newest(case, loose)]:
            return found
    return []


def _fewer_cards(case: Case) -> Iterator[Alternative]:
    """Hide the newest cards, where only older ones run what was asked for."""
    request = case.request
    cards = wanted_host(request, case.machine, case.matrix).cards
    for limit in sorted({card.capabilities for card in cards}, reverse=True)[:-1]:
        hidden = {*request.hide_gpus, *(c.number for c in cards if c.capabilities >= limit)}
        if solved := case.attempt(replace(request, hide_gpus=tuple(sorted(hidden)))):
            yield from case.offer("hide", solved)
            return


def _on_cpu(request: Request) -> Request:
    frameworks = tuple(replace(wanted, variant=None) for wanted in request.frameworks)
    return replace(request, frameworks=frameworks, cpu=True, require_gpu=False, hide_gpus=())


def _each_chip(case: Case) -> Iterator[Alternative]:
    cards = wanted_host(case.request, case.machine, case.matrix).cards
    card = next(card for card in cards if len(card.capabilities) > 1)
    # Chips that come to the same builds share a line.
    answers: dict[object, tuple[Solved, list[str]]] = {}
    for capability, machine in zip(card.capabilities, readings(card, case.machine), strict=True):
        if solved := case.attempt(case.request, machine):
            key = tuple((v.build, v.pins) for v in solved.stack.verdicts)
            _, chips = answers.setdefault(key, (solved, []))
            chips.append(kernels.generation(capability, case.matrix))
    for solved, chips in answers.values():
        yield from case.offer("chip", solved, f"If it is {' or '.join(chips)}:")


def _distinct(alternatives: Iterable[Alternative]) -> tuple[Alternative, ...]:
    """Without those that reach an earlier one's plan by the same kind of means."""
    seen: dict[object, Alternative] = {}
    for one in alternatives:
        builds = tuple((b.framework, b.version, b.variant, b.platform) for b in one.plan.builds)
        seen.setdefault((builds, one.plan.env, one.changes_machine and one.kind), one)
    return tuple(seen.values())
