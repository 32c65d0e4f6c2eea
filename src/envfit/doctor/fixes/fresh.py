"""A new environment of envfit's, or a change to the machine. Each stack was solved."""

from dataclasses import replace

from packaging.specifiers import SpecifierSet

from envfit.doctor.faults import fault_of, remedies
from envfit.doctor.fixes.extension import culprit
from envfit.doctor.fixes.search import line_for, machine_for
from envfit.doctor.meanings import GPU_CAUSES
from envfit.doctor.misfits import weaknesses
from envfit.doctor.problem import Force, Hypothesis
from envfit.doctor.shell import Shell
from envfit.doctor.suspect import Suspect
from envfit.explain.commands import command_line, matrix_flags, spec
from envfit.explain.solution import Alternative, alternative, solved
from envfit.fit import check
from envfit.matrices.names import known_names
from envfit.model.diagnosis import Fix
from envfit.model.plan import Plan, of_the_host
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.model.requirement import Requirement
from envfit.model.stack import Artifact, Stack
from envfit.model.versions import Pin, contradictions, minor, package_of, specifier
from envfit.projects.specs import read_packages
from envfit.solver.candidates import fitting
from envfit.solver.changes import Case
from envfit.solver.choice import wanted_host
from envfit.solver.history import releases

_MOST_STACKS = 3


def offers(hypothesis: Hypothesis) -> tuple[list[Fix], list[Fix], list[Fix]]:
    """Hiding a card from the installed build; new environments; and those for a changed machine."""
    suspect, problem = hypothesis.suspect, hypothesis.problem
    # Nothing says what else a new environment should hold, so it would be the same again.
    is_aimless = problem.mend == "module" and not problem.pins
    is_sound = problem.cause == "driver-broken" and suspect.machine.driver_state == "ok"
    if is_aimless or is_sound or not (problem.rebuild and suspect.install.framework):
        return [], [], []
    if problem.cause in GPU_CAUSES and not suspect.machine.main_gpus:
        return [], [_ask_the_solver(suspect)], []
    found = _offers(hypothesis)
    machine = [offer for offer in found if offer.changes_machine]
    here = [offer for offer in found if not offer.changes_machine]
    # The CPU is no fix for a GPU's owner while there is another.
    here = [offer for offer in here if offer.kind != "cpu"] or ([] if machine else here)
    return (
        _hiding(hypothesis, found),
        [_as_fix(offer, suspect) for offer in here[:_MOST_STACKS]],
        [_as_fix(offer, suspect) for offer in machine[:_MOST_STACKS]],
    )


def _hiding(hypothesis: Hypothesis, found: list[Alternative]) -> list[Fix]:
    """Where the installed build serves the other cards, a variable is enough."""
    same = next((one for one in found if one.kind == "same"), None)
    shell = Shell.of(hypothesis.suspect)
    hidden = (
        [fit.gpu.name for fit in same.plan.gpus if fit.hidden and fit.gpu.visible] if same else []
    )
    if hypothesis.cause not in GPU_CAUSES or not (same and hidden):
        return []
    summary = f"Keep the environment, and hide the {' and the '.join(hidden)} from it."
    if hypothesis.suspect.facts.host is None:
        # A report's order of cards need not be the machine's.
        words = (
            "Set CUDA_DEVICE_ORDER to PCI_BUS_ID, and CUDA_VISIBLE_DEVICES to "
            "the other cards' numbers"
        )
        return [Fix(f"{summary} {words}, from nvidia-smi -L.")]
    return [shell.fix(summary, shell.export(dict(of_the_host(same.plan))))]


def _request(hypothesis: Hypothesis) -> Request:
    """With the package that the report is about, and what the error asks of any."""
    suspect, problem, matrix = hypothesis.suspect, hypothesis.problem, hypothesis.suspect.matrix
    wanted, examined = _wanted(suspect), suspect.facts.examined
    mended = {package_of(line) for fault in remedies(suspect) for line in fault.pip}
    builds = suspect.release_builds if suspect.install.version else ()
    pins = [Pin(name, "") for name in [culprit(hypothesis)] if suspect.binds(name)]
    for pin in map(Pin.parse, () if problem.mend == "isolation" else problem.pins):
        is_barred = builds and all(any(contradictions(build.requires, [pin])) for build in builds)
        if pin.name == wanted.name:
            wanted = wanted._replace(versions=pin.specifier)
        elif pin.name not in mended and not known_names(matrix).is_stack(pin.name):
            pins.append(pin)
            if is_barred or (suspect.binds(pin.name) and pin.versions):
                wanted = wanted._replace(versions=SpecifierSet())
    if problem.row and problem.row.fault:
        later = releases(wanted.name, matrix).keys()
        faulty = max(fault_of(problem.row, suspect).versions.filter(later), default=None)
        spared = min((release for release in later if faulty and release > faulty), default=None)
        wanted = wanted._replace(versions=specifier(f"=={spared}")) if spared else wanted
    lines = {pin.name: line_for(pin) for pin in pins}
    theirs = read_packages(examined.packages, matrix)[1] if examined else ()
    project = examined.project if examined else None
    return Request(
        (wanted, *_beside(suspect)),
        packages=(*(line for line in theirs if line.name not in lines), *lines.values()),
        project=project,
        relax=project is not None,
        cpu=bool(examined and examined.meant_for_cpu),
        toolchain=problem.cause == "build-toolchain"
        and not lines
        and not Shell.of(suspect).windows,
    )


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
    summary = (
        "Run this on that machine. It lists the builds that run on its GPU, the nearest first."
    )
    return Fix(summary, command_line(words, suspect.machine.platform))


def _offers(hypothesis: Hypothesis) -> list[Alternative]:
    suspect, matrix = hypothesis.suspect, hypothesis.suspect.matrix
    machine, request = machine_for(suspect), _request(hypothesis)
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
    if facts.examined and offer.arguments is not None:
        words: tuple[str, ...] = ("envfit", "install", *offer.arguments)
        # Its place goes without saying, if it is the one that a plain `envfit install` means.
        words += ("--prefix", facts.examined.prefix) if facts.examined.elsewhere else ()
        return Shell.of(suspect).fix(offer.summary, Shell.of(suspect).run(*words))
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
    if plan.cuda and not (facts.gpus or facts.driver):
        # Nothing is known that would choose among its builds.
        advice = summary.partition(plan.title)[0]
        summary = f"{advice}{suspect.matrix.name_of(build)}, with the CUDA that suits the machine."
    elif plan.cuda and not (facts.gpus and facts.driver):
        summary += (
            f" envfit checks it against the {'driver' if facts.gpus else 'GPU'} that it finds."
        )
    return Fix(summary, command_line(words, suspect.machine.platform))
