"""A package that is compiled against the framework: the wheel for this build, or a new build."""

from collections.abc import Iterator

from packaging.version import Version

from envfit.doctor.fixes import steps
from envfit.doctor.fixes.search import beside, nearest
from envfit.doctor.meanings import GPU_CAUSES
from envfit.doctor.problem import Hypothesis
from envfit.doctor.shell import Shell
from envfit.doctor.suspect import Suspect
from envfit.explain.names import duration
from envfit.matrices.names import known_names
from envfit.model.diagnosis import Fix
from envfit.model.plan import Plan
from envfit.model.stack import UNVERSIONED
from envfit.model.versions import Pin, minor, package_of


def culprit(hypothesis: Hypothesis) -> str:
    """The package that the error is about, or an empty name."""
    suspect = hypothesis.suspect
    named = suspect.facts.failure.extension
    name = hypothesis.problem.package or (named.value if named else "")
    row = known_names(suspect.matrix).compiled.get(name)
    if not (row and row.earlier):
        return name
    # Two packages have its module, one after the other.
    first, day = min(row.released)
    has, build = suspect.facts.package(name), suspect.build
    is_old = has.value < first if has else bool(build and build.released < day)
    return row.earlier if suspect.facts.package(row.earlier) or is_old else name


def release_of(name: str, suspect: Suspect) -> Version | None:
    """Under its own name, or under that of the package that took its module over."""
    later = (
        row.name for row in known_names(suspect.matrix).compiled.values() if row.earlier == name
    )
    has = next(filter(None, map(suspect.facts.package, (name, *later))), None) if name else None
    return Version(has.value.public) if has else None


def replaced(hypothesis: Hypothesis) -> Iterator[Fix]:
    suspect, name = hypothesis.suspect, culprit(hypothesis)
    names = known_names(suspect.matrix)
    if _leads(name, suspect):
        plan = nearest(
            suspect, packages=[Pin(name, f"=={release_of(name, suspect)}")], cpu=suspect.is_on_cpu
        )
        if plan:
            yield steps.moved(suspect, plan)
    wheels = list(wheel(name, suspect))
    yield from wheels
    is_on_pypi = name in names.companions or (
        name in names.compiled and names.compiled[name].measured
    )
    if not (is_on_pypi and suspect.binds(name)):
        yield _rebuilt(name, hypothesis)
    elif not wheels and name not in names.companions and not suspect.build:
        yield Shell.of(suspect).fix(
            (f"Update {name}, with what it needs."), Shell.of(suspect).pin([name], "--upgrade")
        )
    elif not wheels:  # its makers build it for one release of the framework, so both are replaced
        plan = nearest(suspect, packages=[Pin(name, "")], cpu=suspect.is_on_cpu)
        if plan:
            yield steps.moved(suspect, plan)


def _leads(name: str, suspect: Suspect) -> bool:
    """A Keras that is later than the framework was installed for what it has, and so stays."""
    companion, release = known_names(suspect.matrix).companions.get(name), release_of(name, suspect)
    if not (companion and companion.independent and release and suspect.build):
        return False
    theirs = [n for n, (_, other) in enumerate(companion.pairs) if suspect.build.version in other]
    return any(release in own for own, _ in companion.pairs[max(theirs, default=0) + 1 :])


def within(pin: Pin, suspect: Suspect) -> Iterator[Fix]:
    """A release in a range, beside the framework as it is."""
    shell, row = Shell.of(suspect), known_names(suspect.matrix).compiled.get(pin.name)
    if row and row.earlier and not any(pin.specifier.filter(dict(row.released))):
        pin, row = pin._replace(name=row.earlier), known_names(suspect.matrix).compiled[row.earlier]
    plan = beside(suspect, suspect.build, [pin]) if suspect.build else None
    line = next((line for line in plan.pip if package_of(line) == pin.name), None) if plan else None
    if plan and line and all(one.origin == "wheel" for one in plan.compiled):
        yield from _installed(line, plan, suspect)
    elif row and row.measured and not suspect.build:  # its wheels say what they go with
        yield shell.fix(f"Install {pin}.", shell.install([str(pin)]))
    elif row and not row.measured and (plan or not suspect.build):
        last = max(pin.specifier.filter(dict(row.released)), default=None)
        release = plan.compiled[0].version if plan and plan.compiled else last
        build = steps.compiled(pin.name, release, suspect, again=False, fetches=True)
        yield shell.fix(f"Build {pin} against {suspect.name}.", build)


def wheel(name: str, suspect: Suspect) -> Iterator[Fix]:
    """For the installed build: of the release that they have, if there is one."""
    build, release = suspect.build, release_of(name, suspect)
    if not (build and suspect.binds(name)):
        return
    plans = (
        beside(suspect, build, [Pin(name, v)]) for v in ([f"=={release}"] if release else []) + [""]
    )
    for plan in filter(None, plans):
        line = next((line for line in plan.pip if package_of(line) == name), None)
        if line and all(one.origin == "wheel" for one in plan.compiled):
            yield from _installed(line, plan, suspect)
            return


def _installed(line: str, plan: Plan, suspect: Suspect) -> Iterator[Fix]:
    shell, name, (build,) = Shell.of(suspect), package_of(line), plan.builds
    has, one = suspect.facts.package(name), next(iter(plan.compiled), None)
    from_pypi = not (one and one.index) and "+" not in line
    if has and from_pypi and not has.value.local and Pin.parse(line).specifier.contains(has.value):
        return  # it is the very one that failed
    companion = known_names(suspect.matrix).companions.get(name)
    on = (
        (f" on CUDA {minor(build.cuda)}")
        if build.cuda and (one or (companion and companion.built))
        else ""
    )
    what = f"{name} {one.version}" if one else steps.title(line)
    summary = f"Install {what}, which is made for {suspect.matrix.name_of(build)}{on}."
    if one and not steps.is_at_hand(one, suspect):
        yield shell.fix(summary, steps.compiled(name, one.version, suspect, fetches=True))
    elif companion and any(name == own for own, *_ in suspect.facts.installer.from_conda):
        yield shell.fix(summary, shell.pin([line.partition("+")[0]]))
    else:
        own = [index for index in plan.indexes if not one or index.name == one.index]
        first = shell.uninstall(list(steps.in_the_way([line], suspect)))
        yield shell.fix(summary, first, shell.install([line], [] if from_pypi else own))


def _rebuilt(name: str, hypothesis: Hypothesis) -> Fix:
    suspect, shell = hypothesis.suspect, Shell.of(hypothesis.suspect)
    release, build = release_of(name, suspect), suspect.build
    if build and suspect.binds(name):
        asked = ([f"=={release}"] if release else []) + [""]
        plan = next(filter(None, (beside(suspect, build, [Pin(name, v)]) for v in asked)), None)
        release = next((one.version for one in (plan.compiled if plan else ())), release)
    frames = (
        one
        for one in reversed(suspect.facts.failure.frames)
        if not suspect.matrix.find_framework(one)
    )
    name = name or next(frames, "")
    what = f"{name} {release}" if release not in (None, UNVERSIONED) else name
    against = suspect.name if suspect.install.framework else "what is installed"
    sentences = [
        (f"Compile {what or 'the package that the traceback ends in'} again, against {against}.")
    ]
    if cuda := suspect.cuda:
        sentences.append(f"CUDA code needs the nvcc of CUDA {cuda}.")
    if (row := known_names(suspect.matrix).compiled.get(name)) and row.minutes:
        sentences.append(f"On one core it takes {duration(row.minutes)}.")
    variables = {}
    if hypothesis.cause == "cpu-only-build":
        variables["FORCE_CUDA"] = "1"
        sentences.append("CUDA_HOME must name the toolkit, and PyTorch must be a CUDA build.")
    own = sorted({gpu.capabilities[-1] for gpu in suspect.machine.gpus if gpu.capabilities})
    if hypothesis.cause in GPU_CAUSES and own:
        variables["TORCH_CUDA_ARCH_LIST"] = ";".join(map(str, own))
    again = steps.compiled(name, release, suspect)
    return shell.fix(
        (" ").join((*sentences, steps.where(again))).strip(), shell.export(variables), again
    )
