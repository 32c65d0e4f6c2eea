"""Why nothing fits, in the user's terms."""

import itertools
from dataclasses import replace

from envfit.fit import Card, Host, Verdict, drivers, judge, kernels
from envfit.fit.sharing import conflict
from envfit.hardware.files.smi_failures import NO_DEVICES, NOT_PASSED
from envfit.matrices import Matrix
from envfit.model.machine import Machine, Platform
from envfit.model.plan import Rejection
from envfit.model.request import Request, Wanted
from envfit.solver.candidates import builds_for, fitting, lacks_gpu, releases, terms_of
from envfit.solver.choice import choose, is_blocked, wanted_host
from envfit.solver.stacks import best_combination

PLATFORM_NAMES: dict[Platform, str] = {
    "linux-64": "Linux on x86-64",
    "linux-aarch64": "Linux on Arm",
    "win-64": "native Windows",
    "osx-arm64": "macOS on Apple silicon",
    "wsl": "WSL2",
}


def refusal(request: Request, machine: Machine, matrix: Matrix) -> Rejection:
    host = wanted_host(request, machine, matrix)
    if is_blocked(request, host):
        rejection = _blocked(host, matrix)
    else:
        alone = (_alone(wanted, request, host, matrix) for wanted in request.frameworks)
        rejection = (
            _ambiguous(request, host, matrix)
            or next(filter(None, alone), None)
            or _together(request, host, matrix)
        )
    return rejection._replace(machines=(machine.name,))


def closest(wanted: Wanted, request: Request, host: Host, matrix: Matrix) -> Verdict:
    """Of builds that all fail, the one that comes nearest to running."""

    def distance(verdict: Verdict) -> tuple[int, bool, tuple[int, ...]]:
        needed = max((r.driver.numbers for r in verdict.refusals if r.driver), default=())
        hardest = verdict.refusals[0]
        # For a GPU that is too new, the telling build is the one on the newest toolkit.
        if hardest.cause == "gpu-too-new" and verdict.build.cuda:
            needed = tuple(-number for number in verdict.build.cuda.release)
        return hardest.severity, not verdict.build.official, needed

    builds = builds_for(wanted, request, host.machine, matrix)
    builds.sort(key=lambda build: (build.version, build.index is None), reverse=True)
    return min((judge(b, host, matrix, terms_of(request)) for b in builds), key=distance)


def asked_for(wanted: Wanted, matrix: Matrix) -> str:
    """`TensorFlow 2.2`, `PyTorch >=2.8`."""
    title = matrix.frameworks[wanted.name].title
    lower_first = ",".join(sorted(map(str, wanted.versions), reverse=True))
    versions = lower_first.removeprefix("==").removesuffix(".*")
    return " ".join(filter(None, [title, versions, wanted.variant and f"({wanted.variant})"]))


def _blocked(host: Host, matrix: Matrix) -> Rejection:
    machine = host.machine
    if lacks_gpu(machine):
        return Rejection("no-gpu", "No NVIDIA GPU was found, and --require-gpu asks for one.")
    if machine.driver_state == "ok":
        name = next(card.gpu.name for card in host.cards if not card.capabilities)
        return Rejection(
            "unknown-gpu",
            f"envfit does not know the compute capability of the {name}.",
            ("'nvidia-smi --query-gpu=compute_cap --format=csv' prints it; give it to --gpu.",),
        )
    subject = f"The {host.cards[0].gpu.name}" if host.cards else "This machine"
    if machine.driver_state == "missing":
        reasons = (*machine.notes, *_needs(host, matrix))
        return Rejection("driver-broken", f"{subject} has no NVIDIA driver.", reasons)
    if withheld := tuple(note for note in machine.notes if note in (NO_DEVICES, NOT_PASSED)):
        return Rejection("driver-broken", "This process was given no GPU.", withheld)
    advice = "If the driver was just updated, reboot. Otherwise install it again."
    reasons = (*machine.notes, advice, *_needs(host, matrix))
    return Rejection("driver-broken", f"{subject} has a driver that does not work.", reasons)


def _needs(host: Host, matrix: Matrix) -> tuple[str, ...]:
    """The range of drivers that know the GPUs."""
    firsts = [d for c in host.capabilities if (d := drivers.first_driver(c, host, matrix))]
    rows = [matrix.architectures[c] for c in host.capabilities if c in matrix.architectures]
    lasts = [row.last_branch for row in rows if row.last_branch]
    limits = [f"{max(firsts)} or later"] if firsts else []
    limits += [f"of a branch up to {min(lasts)}"] if lasts else []
    return (f"It needs an NVIDIA driver: {', '.join(limits)}.",) if limits else ()


def readings(card: Card, machine: Machine) -> list[Machine]:
    """The machine, once for each chip that a GPU's name can stand for."""
    name = card.gpu.name
    return [
        replace(
            machine,
            gpus=tuple(
                replace(g, capabilities=(c,)) if g.name == name else g for g in machine.gpus
            ),
            arguments=None,
        )
        for c in card.capabilities
    ]


def _ambiguous(request: Request, host: Host, matrix: Matrix) -> Rejection | None:
    """A question, when the answer depends on which chip a name stands for."""
    for card in host.cards:
        machines = readings(card, host.machine) if len(card.capabilities) > 1 else []
        if any(choose(request, machine, matrix) for machine in machines):
            chips = " or ".join(kernels.generation(c, matrix) for c in card.capabilities)
            return Rejection(
                "ambiguous-gpu",
                f"Which {card.gpu.name} is it? No one stack suits them all.",
                (f"The name can mean {chips}. Run 'envfit detect' on that machine to tell.",),
            )
    return None


def _alone(wanted: Wanted, request: Request, host: Host, matrix: Matrix) -> Rejection | None:
    """Why one framework does not fit by itself."""
    if next(fitting(wanted, request, host, matrix), None):
        return None
    builds = builds_for(wanted, request, host.machine, matrix)
    if not builds:
        return _no_build(wanted, request, host.machine, matrix)
    verdict = closest(wanted, request, host, matrix)
    hardest = verdict.refusals[0]
    names = {card.gpu.name for card in host.cards}
    gpu = hardest.gpu.name if hardest.gpu else names.pop() if len(names) == 1 else "machine"
    subject = asked_for(wanted, matrix)
    if hardest.rule in ("python", "packages"):
        headline = f"{subject} cannot be installed as asked."
    elif hardest.rule in ("driver", "branch") and not host.assumed and host.machine.driver:
        headline = f"{subject} cannot run on this {gpu} with driver {host.machine.driver}."
    else:
        headline = f"{subject} cannot run on this {gpu}."
    texts = list(dict.fromkeys(reason.text for reason in verdict.refusals))
    kinds = {(b.version.release[:2], b.variant) for b in builds}
    if len(kinds) > 1 or (len(builds) > 1 and hardest.rule not in ("kernels", "libraries")):
        texts[0] = f"The closest build is {verdict.label}. {texts[0]}"
    return Rejection(hardest.cause, headline, tuple(texts))


def _no_build(wanted: Wanted, request: Request, machine: Machine, matrix: Matrix) -> Rejection:
    subject, known = asked_for(wanted, matrix), releases(wanted.name, matrix)
    matching = [b for b in matrix.builds(wanted.name) if b.version in wanted.versions]
    if not matching:
        has = f"Its data runs from {min(known)} to {max(known)}." if known else "It has no rows."
        add = f"'envfit matrix add {wanted.name}==VERSION' measures a release and adds it."
        return Rejection("unknown-release", f"envfit knows no {subject}.", (has, add))
    if wanted.variant and not any(build.variant == wanted.variant for build in matching):
        variants = ", ".join(sorted({build.variant for build in matching}))
        return Rejection("unknown-release", f"envfit knows no {subject}.", (f"It has {variants}.",))
    on_cpu = request.cpu or lacks_gpu(machine)
    if on_cpu and all(
        build.uses_gpu for build in matching if wanted.variant in (None, build.variant)
    ):
        return Rejection("no-gpu", f"{subject} needs an NVIDIA GPU; it has no CPU build.")
    kind = "CPU" if on_cpu or wanted.variant == "cpu" else "GPU"
    elsewhere = [
        name
        for platform, name in PLATFORM_NAMES.items()
        if builds_for(wanted, request, replace(machine, platform=platform), matrix)
    ]
    return Rejection(
        "unsupported-platform",
        f"{subject} has no {kind} build for {PLATFORM_NAMES[machine.platform]}.",
        (f"It has one for: {', '.join(elsewhere)}.",) if elsewhere else (),
    )


def _together(request: Request, host: Host, matrix: Matrix) -> Rejection:
    """Each framework fits by itself: name the two that have no builds in common."""
    options = {w: list(fitting(w, request, host, matrix)) for w in request.frameworks}
    pairs = list(itertools.combinations(options, 2))
    apart = [pair for pair in pairs if not best_combination([options[w] for w in pair])]
    names = " and ".join(asked_for(w, matrix) for w in (apart[0] if apart else options))
    reasons = []
    for one, other in ((options[a][0], options[b][0]) for a, b in apart[:1] or pairs):
        if needs := conflict(one, other):
            reasons.append(f"{one.label} needs {needs[0]}, and {other.label} needs {needs[1]}.")
    headline = f"{names} cannot share an environment on this machine."
    return Rejection("library-mismatch", headline, tuple(reasons))
