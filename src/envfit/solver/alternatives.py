"""No dead ends: the smallest changes that would work, in the order in which to consider them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from envfit.fit import Fit
from envfit.matrices.compiled import compiles, minutes
from envfit.model.plan import Plan
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.model.requirement import TYPED, Requirement
from envfit.model.versions import Capability, specifier
from envfit.solver import compiled
from envfit.solver.answer import Offer
from envfit.solver.candidates import checked, effort, is_newer, is_sound
from envfit.solver.changes import Case, Solved, on_wsl, other_driver
from envfit.solver.choice import choose, is_blocked, wanted_host
from envfit.solver.history import era_of, lines_by_distance, releases
from envfit.solver.refusal import readings
from envfit.solver.relax import relaxed

# The minutes of one core from which a build is worth a word on how to avoid it.
_LONG = 30


def instead_of(refusal: Reason, case: Case) -> tuple[Offer, ...]:
    """What would work, where nothing that was asked for does."""
    if refusal.cause == "ambiguous-gpu":
        return tuple(_each_chip(case))
    return _distinct(_remedies(refusal, case))


def beside(plan: Plan, fit: Fit, case: Case) -> tuple[Offer, ...]:
    """What would serve more GPUs, or bring newer releases, than a plan does."""
    return _distinct(_improvements(plan, fit, case))


def _remedies(refusal: Reason, case: Case) -> Iterator[Offer]:
    request = case.request
    if isinstance(refusal.found, Requirement):
        yield from _for_compiled(refusal, case)
        return
    yield from _looser(case)
    if not is_blocked(request, wanted_host(request, case.machine, case.matrix)):
        yield from sorted(_same_api(case), key=lambda one: one.changes_machine)
        yield from _other_releases(case)
        yield from _fewer_cards(case)
        yield from _one_on_cpu(case)
    if request.wants_gpu:
        knows_gpu = case.machine.driver_state == "ok" and refusal.cause == "driver-too-old"
        yield from other_driver(case, None, least=knows_gpu)
        yield from case.offer("wsl", on_wsl(case, request), Reason("advice.wsl"))
        if not request.allow_jit:
            solved = case.attempt(replace(request, allow_jit=True))
            yield from case.offer("jit", solved, Reason("advice.jit"))
        if request.require_gpu or not case.machine.lacks_gpu:
            yield from case.offer("cpu", case.attempt(_on_cpu(_any_variant(request))))


def _improvements(plan: Plan, fit: Fit, case: Case) -> Iterator[Offer]:
    request = case.request
    if not plan.uses_gpu:
        yield from _for_an_idle_gpu(case)
        return
    yield from _without_building(plan, fit, case)
    hidden = (one.gpu for one in plan.gpus if one.hidden)
    if any(gpu.visible and not gpu.integrated for gpu in hidden) and not request.hide_gpus:
        every = replace(request, all_gpus=True)
        offers = case.offer("all-gpus", case.attempt(every), Reason("advice.all-gpus"))
        yield from offers or _nearest(case, every, "all-gpus")
    newest = (
        next(iter(w.versions.filter(releases(w.name, case.matrix)))) for w in request.frameworks
    )
    if fit.versions != tuple(newest):
        yield from other_driver(case, fit)
        solved = on_wsl(case, request)
        if solved and is_newer(solved.fit, fit):
            yield from case.offer("wsl", solved, Reason("advice.wsl"))


def _for_an_idle_gpu(case: Case) -> Iterator[Offer]:
    if case.request.wants_gpu and not case.machine.lacks_gpu:
        asked = replace(case.request, require_gpu=True)
        offers = case.offer("gpu", case.attempt(asked), Reason("advice.gpu"))
        yield from offers or _nearest(case, asked)


def _for_compiled(refusal: Reason, case: Case) -> Iterator[Offer]:
    """The package is what is wanted, so the framework gives way first, and the package last."""
    request, line = case.request, refusal.found
    free = replace(request, frameworks=tuple(_moved(w, "") for w in request.frameworks))
    if solved := case.attempt(free):
        yield from case.offer("framework", _pinned(solved, request))
    elif earlier := compiled.earlier_api(line, request, case.matrix):
        advice = Reason("advice.earlier-api", found=line)
        yield from case.offer("earlier", case.attempt(earlier), advice)
    yield from _looser(case)
    yield from _fewer_cards(case)
    yield from other_driver(case, None)
    yield from case.offer("wsl", on_wsl(case, request), Reason("advice.wsl"))
    rest = compiled.without(request, refusal.needed)
    yield from case.offer(
        "without", case.attempt(rest), Reason("advice.without", found=refusal.needed)
    )


def _without_building(plan: Plan, fit: Fit, case: Case) -> Iterator[Offer]:
    """In place of a long build, or of one for which envfit has no toolchain."""
    request, matrix, now = case.request, case.matrix, effort(fit.parts, plan.python)
    long = [one for one in plan.compiled if compiles(one, matrix) and minutes(one, matrix) >= _LONG]
    if not (long or now.unequipped):
        return
    loose = replace(request, relax=request.project is not None)
    for wanted in request.frameworks:
        for line in lines_by_distance(wanted._replace(versions=_of(plan, wanted)), matrix):
            solved = case.attempt(_with(loose, wanted, _moved(wanted, f"=={line}.*")))
            if solved and is_sound(solved.fit) and effort(solved.fit.parts) < now:
                kind = (
                    "advice.wheels"
                    if effort(solved.fit.parts).builds < now.builds
                    else "advice.toolchain"
                )
                yield from case.offer("no-build", _pinned(solved, request), Reason(kind))
                break
    for address in compiled.third_parties(long, matrix):
        solved = case.attempt(compiled.naming(request, address))
        if solved and effort(solved.fit.parts) < now:
            variant = next(b.variant for b in solved.fit.artifacts if b.cuda)
            named = compiled.naming(request, address.format(variant=variant))
            advice = Reason("advice.third-party", found=named.indexes[-1])
            yield from case.offer("third-party", case.attempt(named), advice)


def _of(plan: Plan, wanted: Requirement) -> SpecifierSet:
    return specifier(f"=={next(b.version for b in plan.builds if b.name == wanted.name)}")


def _looser(case: Case) -> Iterator[Offer]:
    """The same releases, without one of the user's other demands."""
    request = case.request
    for kind, advice, loose in [
        ("python", "advice.python", replace(request, python=None)),
        ("build", "advice.build", _any_variant(request)),
        ("packages", "advice.packages", _unpinned(case)),
        ("flags", "advice.lax-driver", replace(request, strict_driver=False)),
        ("flags", "advice.some-gpus", replace(request, all_gpus=False)),
    ]:
        if loose != request:
            yield from case.offer(kind, case.attempt(loose), Reason(advice))


def _unpinned(case: Case) -> Request:
    """The request, with bare names for the typed packages that the best stack rules out."""
    request = case.request
    solved = case.attempt(replace(request, packages=())) if request.packages else None
    if solved is None:
        return request
    fit = Fit(
        tuple(checked(b, request, solved.fit.host, case.matrix) for b in solved.fit.artifacts)
    )
    found = map(fit.clashes, sorted(solved.fit.pythons))
    names = min(({c.line.name for c in each if c.line.place == TYPED} for each in found), key=len)
    packages = (
        Requirement(line.name, place=TYPED, written=line.name) if line.name in names else line
        for line in request.packages
    )
    return replace(request, packages=tuple(packages))


def _one_on_cpu(case: Case) -> Iterator[Offer]:
    """Of several frameworks, one often only loads data, and needs no GPU."""
    frameworks = case.request.frameworks
    for wanted in frameworks if sum(w.variant != "cpu" for w in frameworks) > 1 else ():
        solved = case.attempt(_with(case.request, wanted, wanted._replace(variant="cpu")))
        yield from case.offer("one-on-cpu", solved, Reason("advice.one-on-cpu", found=wanted.name))


def _same_api(case: Case) -> Iterator[Offer]:
    """Through a framework that keeps an era's API."""
    for wanted in case.request.frameworks:
        era = era_of(wanted, case.matrix)
        for name in era.substitutes if era else ():
            request = replace(_with(case.request, wanted, Requirement(name)), python=None)
            here = case.offer(
                "same-api", case.attempt(request), Reason("advice.same-api", found=era)
            )
            yield from here or case.offer(
                "wsl", on_wsl(case, request), Reason("advice.same-api-wsl", found=era)
            )


def _other_releases(case: Case) -> list[Offer]:
    """With the user's other demands if they can be kept, else with fewer and fewer of them."""
    request = case.request
    bare = replace(request, python=None, packages=(), strict_driver=False, all_gpus=False)
    for loose in dict.fromkeys([request, replace(request, python=None), bare]):
        if found := [*_nearest(case, loose), *_newest(case, loose)]:
            return found
    return []


def _nearest(case: Case, request: Request, kind: str = "nearest") -> Iterator[Offer]:
    """For each framework, the last patch of the closest minor release with no known fault."""
    for wanted in request.frameworks:
        for line in lines_by_distance(wanted, case.matrix):
            solved = case.attempt(_with(request, wanted, _moved(wanted, f"=={line}.*")))
            if solved and is_sound(solved.fit):
                yield from case.offer(kind, _pinned(solved, request), _leaving(solved, case))
                break


def _newest(case: Case, request: Request) -> Iterator[Offer]:
    frameworks = tuple(_moved(wanted, "") for wanted in request.frameworks)
    if solved := case.attempt(replace(request, frameworks=frameworks)):
        # Beside a project, a bare name would keep the project's pins.
        solved = _pinned(solved, request) if request.project else solved
        yield from case.offer("newest", solved, _leaving(solved, case))


def _with(request: Request, old: Requirement, new: Requirement) -> Request:
    return replace(request, frameworks=tuple(new if w == old else w for w in request.frameworks))


def _moved(wanted: Requirement, versions: str) -> Requirement:
    """A named CUDA build belongs to its release; the CPU build goes with any."""
    return Requirement(wanted.name, specifier(versions), "cpu" if wanted.variant == "cpu" else "")


def _pinned(solved: Solved, original: Request) -> Solved:
    """The same answer, with the release that moved named exactly."""
    frameworks = tuple(
        wanted if wanted in original.frameworks else _moved(wanted, f"=={version}")
        for wanted, version in zip(solved.request.frameworks, solved.fit.versions, strict=True)
    )
    return solved._replace(request=replace(solved.request, frameworks=frameworks))


def _leaving(solved: Solved, case: Case) -> Reason | None:
    """What it takes to leave the era that was asked for, if this answer does."""
    for wanted, version in zip(case.request.frameworks, solved.fit.versions, strict=True):
        era = era_of(wanted, case.matrix)
        if era and version not in era.versions:
            return Reason("advice.leaving", found=era)
    return None


def _fewer_cards(case: Case) -> Iterator[Offer]:
    """Hide the newest cards, where only older ones run what was asked for."""
    request = case.request
    cards = wanted_host(request, case.machine, case.matrix).cards
    for limit in sorted({card.generation for card in cards}, reverse=True)[:-1]:
        hidden = {*request.hide_gpus, *(c.number for c in cards if c.generation >= limit)}
        if solved := case.attempt(replace(request, hide_gpus=tuple(sorted(hidden)))):
            yield from case.offer("hide", solved)
            return


def _any_variant(request: Request) -> Request:
    return replace(request, frameworks=tuple(w._replace(variant="") for w in request.frameworks))


def _on_cpu(request: Request) -> Request:
    return replace(request, cpu=True, require_gpu=False, hide_gpus=())


def _each_chip(case: Case) -> Iterator[Offer]:
    cards = wanted_host(case.request, case.machine, case.matrix).cards
    card = next(card for card in cards if len(card.capabilities) > 1)
    # Chips that come to the same builds share a line.
    answers: dict[object, tuple[Solved, list[Capability]]] = {}
    for capability, machine in zip(card.capabilities, readings(card, case.machine), strict=True):
        if solved := case.attempt(case.request, machine):
            key = tuple((part.artifact, part.limits) for part in solved.fit.parts)
            answers.setdefault(key, (solved, []))[1].append(capability)
    for solved, chips in answers.values():
        yield from case.offer("chip", solved, Reason("advice.chip", found=chips))


def _distinct(offers: Iterable[Offer]) -> tuple[Offer, ...]:
    """Without those that reach an earlier one's plan by the same kind of means."""
    seen: dict[object, Offer] = {}
    for one in offers:
        every = (*one.plan.builds, *one.plan.compiled)
        builds = tuple((b.name, b.version, b.variant, b.platform) for b in every)
        seen.setdefault((builds, one.plan.env, one.changes_machine and one.kind), one)
    return tuple(seen.values())


def with_relax(offers: tuple[Offer, ...], case: Case) -> tuple[Offer, ...]:
    """Moving the project's pins first, in place of any other way to the same plan."""
    moved = relaxed(case.request, [case.machine], case.matrix)
    fit = moved and choose(moved, case.machine, case.matrix)
    if not (moved and fit):
        return offers
    same = [one for one in offers if one.plan.builds == fit.artifacts and not one.changes_machine]
    advice = next((one.advice for one in same if one.kind in ("same-api", "nearest")), None)
    (offer,) = case.offer("relax", Solved(moved, fit), advice)
    # What is older than the project's own pins must move to is hardly the newest.
    behind = [
        o for o in offers if o.kind == "newest" and o.plan.builds[0].version < fit.versions[0]
    ]
    rest = (one for one in offers if one not in same and one not in behind)
    return offer._replace(request=replace(case.request, relax=True)), *rest


def relaxed_on_cpu(case: Case) -> list[Offer]:
    """The last resort, for pins that have no CPU build either."""
    request = replace(_on_cpu(case.request), relax=True)
    moved = relaxed(request, [case.machine], case.matrix)
    offers = case.offer("cpu", case.attempt(moved) if moved else None)
    return [one._replace(request=request) for one in offers]
