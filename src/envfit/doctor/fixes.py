"""What mends a hypothesis, smallest first. Every stack that is offered was solved."""

from collections.abc import Iterator
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from envfit.doctor.faults import remedies, set_variables
from envfit.doctor.meanings import GPU_CAUSES
from envfit.doctor.misfits import weaknesses
from envfit.doctor.problem import Force, Hypothesis
from envfit.doctor.suspect import Suspect
from envfit.explain.commands import command_line, matrix_flags, spec
from envfit.explain.solution import Alternative, alternative, solved
from envfit.fit import check
from envfit.model.diagnosis import Fix
from envfit.model.machine import Gpu, Machine
from envfit.model.plan import Plan
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.model.requirement import TYPED, Requirement
from envfit.model.stack import Artifact, Stack
from envfit.model.versions import Pin, contradictions, minor, package_of, specifier
from envfit.solver.candidates import fitting
from envfit.solver.changes import Case
from envfit.solver.choice import wanted_host
from envfit.solver.history import releases

_MOST_STACKS = 4


def fixes(hypothesis: Hypothesis) -> tuple[Fix, ...]:
    suspect = hypothesis.suspect
    small = [*_pinning(hypothesis), *hypothesis.problem.fixes]
    if (
        hypothesis.cause == "not-environment"
        or not hypothesis.problem.rebuild
        or not suspect.install.framework
    ):
        return tuple(small)
    if hypothesis.cause == "driver-broken" and suspect.machine.driver_state == "ok":
        return tuple(small)
    if hypothesis.cause in GPU_CAUSES and not suspect.machine.gpus:
        return (*small, _ask_the_solver(suspect))
    offers = sorted(_offers(hypothesis), key=lambda offer: offer.changes_machine)
    here = [offer for offer in offers if not offer.changes_machine and offer.kind != "cpu"]
    machine = [offer for offer in offers if offer.changes_machine]
    # The CPU is no fix for a GPU's owner while there is another.
    chosen = here[: _MOST_STACKS - bool(machine)] + machine or offers
    stacks = [_as_fix(offer, suspect) for offer in chosen[:_MOST_STACKS]]
    if hypothesis.cause == "driver-too-old":  # a rebuild is a smaller step than a new driver
        return (*stacks, *([] if machine else small))
    return (*small, *_hiding(hypothesis, offers), *stacks)


def _pinning(hypothesis: Hypothesis) -> Iterator[Fix]:
    """One pip command, unless the framework itself needs a later release of that package."""
    suspect = hypothesis.suspect
    pins = [pin for pin in map(Pin.parse, hypothesis.problem.pins) if pin.versions]
    names = {pin.name for pin in pins}
    pins += [p for fault in remedies(suspect) for p in map(Pin.parse, fault.pip) if p.name in names]
    builds = suspect.release_builds if suspect.install.version else ()
    if not pins or (builds and all(any(contradictions(build.requires, pins)) for build in builds)):
        return
    limits = [
        f"{name}{specifier(','.join(p.versions for p in pins if p.name == name))}"
        for name in sorted(names)
    ]
    pip = (
        suspect.facts.examined.pip if suspect.facts.examined else ("python", "-m", "pip", "install")
    )
    command = command_line((*pip, *limits), suspect.machine.platform)
    yield Fix(f"Keep the environment, and install {' and '.join(limits)}.", command)


def _hiding(hypothesis: Hypothesis, offers: list[Alternative]) -> Iterator[Fix]:
    """Where the installed build serves the other cards, a variable is enough."""
    same = next((offer for offer in offers if offer.kind == "same"), None)
    if hypothesis.cause not in GPU_CAUSES or same is None:
        return
    hidden = [fit.gpu.name for fit in same.plan.gpus if fit.hidden and fit.gpu.visible]
    if not hidden:
        return
    summary = f"Keep the environment, and hide the {' and the '.join(hidden)} from it."
    if hypothesis.suspect.facts.host is None:
        # A report's order of cards need not be the machine's.
        yield Fix(
            f"{summary} Set CUDA_DEVICE_ORDER to PCI_BUS_ID, and CUDA_VISIBLE_DEVICES to the other "
            "cards' numbers, from nvidia-smi -L."
        )
    else:
        values = {name: value for name, value in same.plan.env if name.startswith("CUDA_")}
        yield Fix(summary, set_variables(values, hypothesis.suspect.machine.platform == "win-64"))


def _wanted(suspect: Suspect) -> Requirement:
    """The release in use; any, if the matrices don't know it."""
    name, known = suspect.install.framework, [build.version for build in suspect.release_builds]
    if not known or not suspect.versions:
        return Requirement(name, SpecifierSet())
    if suspect.install.version:
        return Requirement(name, suspect.versions)
    if minor(min(known)) == minor(max(known)):
        return Requirement(name, specifier(f"=={minor(max(known))}.*"))
    return Requirement(name, specifier(f"<={max(known)}"))


def _beside(suspect: Suspect) -> list[Requirement]:
    """An environment's other frameworks, in whichever release goes with this one."""
    about = suspect.matrix.frameworks
    names = [install.framework for install in suspect.facts.installs if suspect.facts.examined]
    module = about[suspect.install.framework].module
    return [Requirement(name, SpecifierSet()) for name in names if about[name].module != module]


def _ask_the_solver(suspect: Suspect) -> Fix:
    words = (
        "envfit",
        "solve",
        "--framework",
        spec(_wanted(suspect)),
        *matrix_flags(suspect.matrix),
    )
    summary = "Run this on that machine. It lists the builds that serve its GPU, the nearest first."
    return Fix(summary, command_line(words, suspect.machine.platform))


def _machine(suspect: Suspect) -> Machine:
    """With no GPU named, one that today's toolkits and the old ones all serve stands in."""
    machine = suspect.machine
    if machine.gpus or suspect.facts.host or machine.platform == "osx-arm64":
        return machine
    rows = suspect.matrix.architectures.values()
    common = next(row.capability for row in rows if not row.last_cuda and not row.jetson)
    return replace(machine, gpus=(Gpu("GPU", (common,)),))


def _offers(hypothesis: Hypothesis) -> list[Alternative]:
    suspect, matrix = hypothesis.suspect, hypothesis.suspect.matrix
    machine = _machine(suspect)
    bare = (pin for pin in hypothesis.problem.pins if not Pin.parse(pin).versions)
    companions = tuple(Requirement(name, place=TYPED, written=name) for name in bare)
    on_cpu = bool(suspect.facts.examined and suspect.facts.examined.meant_for_cpu)
    request = Request((_wanted(suspect), *_beside(suspect)), packages=companions, cpu=on_cpu)
    case = Case(request, machine, matrix)
    solution = solved(request, [machine], matrix)
    if not solution.plans:
        return list(solution.alternatives)
    attempt = case.attempt(request)
    same = [alternative(o, matrix) for o in case.offer("same", attempt, Reason("advice.same"))]
    if same and _is_installed(same[0].plan, suspect):
        return _sound(hypothesis, case, other_than=same[0].plan.builds[0])
    weak = attempt and any(r.cause == hypothesis.cause for r in weaknesses(attempt.fit.parts[0]))
    sound = _sound(hypothesis, case) if weak else []
    if sound and hypothesis.problem.force != Force.BREAKS:
        # The solver accepts this release with a warning, and the warning came true.
        return [*sound, *solution.alternatives]
    kinds = (
        ("all-gpus", "driver", "cuda-compat")
        if hypothesis.cause == "driver-too-old"
        else ("all-gpus",)
    )
    others = [offer for offer in solution.alternatives if offer.kind in kinds]
    return [*same, *(sound if hypothesis.cause in GPU_CAUSES else ()), *others]


def _is_installed(plan: Plan, suspect: Suspect) -> bool:
    """Whether installing the plan would only build again what envfit built."""
    examined, build = suspect.facts.examined, plan.builds[0]
    if not (examined and examined.untouched) or any(fit.hidden for fit in plan.gpus):
        return False
    has = {one.name: one.version for one in examined.distributions}
    limits = [
        *plan.pip[1:],
        *(f"{n}<={v}" for n, v in (plan.proven.versions if plan.proven else ())),
    ]
    pins = [Pin.parse(line) for line in limits if package_of(line) in has and "@" not in line]
    return (
        build in suspect.release_builds
        and examined.meant_for_cpu != build.uses_gpu
        and (examined.meant_for_cpu or build in suspect.probable)
        and all(package_of(line) in has for line in plan.pip)
        and all(pin.specifier.contains(has[pin.name], prereleases=True) for pin in pins)
    )


def _sound(
    hypothesis: Hypothesis, case: Case, other_than: Artifact | None = None
) -> list[Alternative]:
    """The nearest release with a build that has no weakness of the hypothesis's cause."""
    (wanted, *others), matrix = case.request.frameworks, case.matrix
    host = wanted_host(case.request, case.machine, matrix)
    lines = list(dict.fromkeys(map(minor, releases(wanted.name, matrix))))
    own = lines.index(minor(next(iter(wanted.versions.filter(releases(wanted.name, matrix))))))
    builds = [
        part.artifact
        for part in fitting(wanted._replace(versions=SpecifierSet()), case.request, host, matrix)
        if all(
            r.cause != hypothesis.cause
            for r in weaknesses(check(Stack((part.artifact,)), host, matrix).parts[0])
        )
        if not (other_than and minor(other_than.version) == minor(part.artifact.version))
    ]
    if not builds:
        return []
    build = min(builds, key=lambda build: abs(lines.index(minor(build.version)) - own))
    nearest = Requirement(wanted.name, specifier(f"=={build.version}"))
    attempt = case.attempt(replace(case.request, frameworks=(nearest, *others)))
    if attempt and attempt.fit.artifacts[0] != build:
        named = nearest._replace(variant=build.variant)
        attempt = case.attempt(replace(case.request, frameworks=(named, *others)))
    return [alternative(offer, matrix) for offer in case.offer("nearest", attempt)]


def _as_fix(offer: Alternative, suspect: Suspect) -> Fix:
    facts, plan = suspect.facts, offer.plan
    described = facts.gpus and facts.driver and facts.platform
    if facts.host or described or offer.arguments is None:
        return Fix(offer.summary, offer.command("install"))
    # Flags would fix in place what the report left open. Without them, `install` looks for itself.
    (build,) = plan.builds
    anywhere = any(
        not other.uses_gpu and other.version == build.version
        for other in suspect.matrix.builds(build.name)
    )
    hides = any(fit.hidden for fit in plan.gpus)
    if facts.gpus and (offer.changes_machine or hides or not anywhere):
        needs = f" It needs driver {plan.min_driver} or later." if plan.min_driver else ""
        return Fix(offer.summary + ("" if facts.driver else needs), offer.command("install"))
    what = offer.arguments[: offer.arguments.index("--gpu")]
    words = ("envfit", "install", *what, *matrix_flags(suspect.matrix))
    summary = offer.summary
    if plan.uses_gpu and not (facts.gpus or facts.driver):
        # Nothing is known that would choose among its builds.
        advice = summary.partition(plan.title)[0]
        summary = f"{advice}{suspect.matrix.name_of(build)}, with the CUDA that suits the machine."
    elif plan.uses_gpu and not (facts.gpus and facts.driver):
        summary += (
            f" envfit checks it against the {'driver' if facts.gpus else 'GPU'} that it finds."
        )
    return Fix(summary, command_line(words, suspect.machine.platform))
