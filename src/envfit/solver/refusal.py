"""Why nothing fits: a headline, with the details as its `because`."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from envfit.fit import Fit, check, reach, unusable
from envfit.matrices import Matrix
from envfit.matrices.tables.vendors import CONTAINER
from envfit.model.machine import Card, Host, Machine
from envfit.model.platforms import PLATFORMS
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.model.requirement import Requirement
from envfit.model.stack import VENDOR_RUNTIMES, Stack
from envfit.solver import compiled, idle
from envfit.solver.candidates import best_combination, builds_for, closest, fitting, options_of
from envfit.solver.choice import choose, is_blocked, wanted_hosts
from envfit.solver.history import releases


def refusal(
    request: Request, machine: Machine, matrix: Matrix, only: Stack | None = None
) -> Reason:
    """`only` is as for `choose`."""
    *_, last = hosts = wanted_hosts(request, machine, matrix)
    host = hosts[0] if last.cards else last
    why = (
        _blocked(host, matrix)
        if is_blocked(request, host)
        else _ambiguous(request, host, matrix, only)
    )
    if not why and only:
        fit = check(only, host, matrix, options_of(request))
        reasons = next((part.reasons for part in fit.parts if not part.fits), tuple(fit.reasons))
        why = Reason("refusal.stack", reasons[0].cause, because=reasons)
    why = why or compiled.refusal(request, host, matrix)
    alone = (_alone(wanted, request, host, matrix) for wanted in request.frameworks)
    why = why or next(filter(None, alone), None) or _together(request, host, matrix)
    return why._replace(machines=(machine.name,))


def _blocked(host: Host, matrix: Matrix) -> Reason:
    why = unusable(host)
    if why is None:
        return Reason("refusal.require-gpu", "no-gpu")
    if why.kind == "machine.unknown-gpu":
        return why._replace(because=(Reason("hint.capability"),))
    if why.kind == "machine.trouble":
        return why
    details = [Reason("machine.note", found=note) for note in why.found]
    details += [Reason("hint.driver")] if why.kind == "machine.broken-driver" else []
    firsts = (matrix.first_driver(capability, host.windows) for capability in host.capabilities)
    rows = [matrix.architectures[c] for c in host.capabilities if c in matrix.architectures]
    first = max(filter(None, firsts), default=None)
    last = min((row.last_branch for row in rows if row.last_branch), default=None)
    if (first or last) and why.kind != "machine.withheld":
        details.append(Reason("machine.needs", driver=first, needed=last))
    return why._replace(because=tuple(details))


def readings(card: Card, machine: Machine) -> list[Machine]:
    """The machine, once for each chip that a GPU's name can stand for."""
    name = card.gpu.name
    return [
        replace(
            machine,
            gpus=tuple(
                replace(g, capabilities=(c,)) if g.name == name else g for g in machine.gpus
            ),
            stated=None,
        )
        for c in card.capabilities
    ]


def _ambiguous(request: Request, host: Host, matrix: Matrix, only: Stack | None) -> Reason | None:
    """A question, when the answer depends on which chip a name stands for."""
    for card in host.cards:
        machines = readings(card, host.machine) if len(card.capabilities) > 1 else []
        if any(choose(request, machine, matrix, only) for machine in machines):
            chips = Reason("hint.chips", found=card.capabilities)
            return Reason("refusal.ambiguous", "ambiguous-gpu", gpu=card.gpu, because=(chips,))
    return None


def _alone(wanted: Requirement, request: Request, host: Host, matrix: Matrix) -> Reason | None:
    """Why one framework does not fit by itself."""
    if next(fitting(wanted, request, host, matrix), None):
        return None
    builds = builds_for(wanted, request, host, matrix)
    if not builds:
        return _no_build(wanted, request, host, matrix)
    part = closest(wanted, request, host, matrix)
    hardest, details = part.reasons[0], part.reasons
    if hardest.rule in ("python", "packages"):
        kind = "refusal.as-asked"
    elif hardest.rule in ("driver", "branch") and not host.assumed and host.machine.driver:
        kind = "refusal.driver"
    else:
        kind = "refusal.gpu"
    kinds = {(b.version.release[:2], b.variant) for b in builds}
    if len(kinds) > 1 or (len(builds) > 1 and hardest.rule not in ("kernels", "libraries")):
        details = (Reason("refusal.closest", artifact=part.artifact, because=details),)
    details += tuple(_containers(wanted, host, matrix)) if hardest.cause == "gpu-too-new" else ()
    return Reason(kind, hardest.cause, needed=wanted, gpu=hardest.gpu, host=host, because=details)


def _containers(wanted: Requirement, host: Host, matrix: Matrix) -> Iterator[Reason]:
    """The vendor's image of the release that was asked for, and whether it would do."""
    for row in matrix.rows(CONTAINER, matrix.family(wanted.name)) if host.capabilities else ():
        if wanted.versions and row.version in wanted.versions:
            reaches = (reach(row.targets, one, row.cuda, matrix) for one in host.capabilities)
            serves = all(one.support == "native" for one in reaches)
            yield Reason("known.container" if serves else "known.last-container", found=row)


def _no_build(wanted: Requirement, request: Request, host: Host, matrix: Matrix) -> Reason:
    known, machine = releases(wanted.name, matrix), host.machine
    matching = [b for b in matrix.builds(wanted.name) if b.version in wanted.versions]
    unknown = Reason("refusal.unknown-release", "unknown-release", needed=wanted)
    if not matching:
        has = (
            Reason("known.releases", found=(min(known), max(known)))
            if known
            else Reason("known.nothing")
        )
        return unknown._replace(because=(has, Reason("hint.add-release", needed=wanted)))
    if wanted.variant and not any(build.variant == wanted.variant for build in matching):
        variants = sorted({build.variant for build in matching})
        return unknown._replace(because=(Reason("known.variants", found=variants),))
    on_cpu = request.cpu or not (host.cards or machine.driver_state == "broken")
    meant = host if host.cards else host.serving(host.present)
    has_cpu = not all(build.uses_gpu for build in matching)
    foreign = meant.archs or (
        host.cards
        and all(VENDOR_RUNTIMES.get(b.runtime, host.vendor) != host.vendor for b in matching)
    )
    if foreign and not (wanted.variant or request.cpu or (on_cpu and has_cpu)):
        others = [name for name in idle.served_by(meant, matrix) if name != wanted.name]
        said = (Reason("known.frameworks", found=others),) if others else ()
        why = Reason("refusal.no-vendor-build", "wrong-vendor-build", needed=wanted, host=meant)
        return why._replace(because=said)
    if on_cpu and all(
        build.uses_gpu for build in matching if wanted.variant in ("", build.variant)
    ):
        return Reason("refusal.needs-gpu", "no-gpu", needed=wanted)
    elsewhere = [
        platform
        for platform in PLATFORMS
        if builds_for(
            wanted, request, replace(host, machine=replace(machine, platform=platform)), matrix
        )
    ]
    return Reason(
        "refusal.no-cpu-build" if on_cpu or wanted.variant == "cpu" else "refusal.no-gpu-build",
        "unsupported-platform",
        needed=wanted,
        found=machine.platform,
        because=(Reason("known.platforms", found=elsewhere),) if elsewhere else (),
    )


def _together(request: Request, host: Host, matrix: Matrix) -> Reason:
    """Each framework fits by itself: name the two that have no builds in common."""
    options = {w: list(fitting(w, request, host, matrix)) for w in request.frameworks}
    pairs = list(itertools.combinations(options, 2))
    apart = [pair for pair in pairs if not best_combination([options[w] for w in pair])]
    bests = (Fit((options[a][0], options[b][0])) for a, b in apart[:1] or pairs)
    conflicts = tuple(conflict for fit in bests for conflict in fit.conflicts)
    names = apart[0] if apart else tuple(options)
    return Reason("refusal.together", "library-mismatch", needed=names, because=conflicts)
