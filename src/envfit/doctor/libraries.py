"""What is wrong among an environment's packages and libraries."""

from collections.abc import Iterator

from envfit.doctor.misfits import refusals
from envfit.doctor.problem import Force, Problem
from envfit.doctor.suspect import Suspect
from envfit.explain.sentences import sentence
from envfit.fit import check
from envfit.matrices import Matrix
from envfit.model.diagnosis import Fix
from envfit.model.facts import Distribution, Evidence, Examined
from envfit.model.stack import Stack
from envfit.model.versions import Pin


def of_framework(suspect: Suspect, examined: Examined) -> Iterator[Problem]:
    """Its own requirements, and those of the packages that are compiled against it."""
    about = suspect.matrix.frameworks.get(suspect.install.framework)
    installed = {package.name: package for package in examined.distributions}
    own = [installed[name] for name in (about.packages if about else ()) if name in installed]
    for package in own:
        for pin in package.requires:
            yield from _unmet(package, pin, installed.get(pin.name), suspect.matrix)
    for package in examined.distributions:
        for framework in own if package not in own else ():
            yield from _companion(package, framework, suspect)


def of_environment(suspect: Suspect, examined: Examined) -> Iterator[Problem]:
    """What belongs to no one framework."""
    yield from _misfits(suspect, examined)
    yield from _shadowed(examined)
    yield from _doubled(examined)
    yield from _together(suspect)


def _admits(pin: Pin, package: Distribution) -> bool:
    return pin.specifier.contains(package.version, prereleases=True)


def _unmet(
    package: Distribution, pin: Pin, has: Distribution | None, matrix: Matrix
) -> Iterator[Problem]:
    binary = pin.name.startswith("nvidia-") or matrix.find_framework(pin.name)
    needs = f"{package.name} {package.version} needs {pin}"
    if has and not _admits(pin, has):
        cause = "library-mismatch" if binary else "dependency-drift"
        text = f"{needs}, and {has.version} is installed."
        yield Problem(cause, text, (package.evidence, has.evidence), sure=True, pins=(str(pin),))
    elif not has and binary:
        # The system, or conda, may have the same library.
        text = f"{needs}, which is not installed."
        yield Problem(
            "missing-library", text, (package.evidence,), force=Force.WEAKENS, pins=(str(pin),)
        )


def _companion(
    package: Distribution, framework: Distribution, suspect: Suspect
) -> Iterator[Problem]:
    pin = next((pin for pin in package.requires if pin.name == framework.name), None)
    if pin is None:
        return
    cuda = suspect.install.cuda
    labels = {package.version.local, framework.version.local}
    variants = {build.variant for build in suspect.release_builds}
    if pin.versions.startswith("==") and not _admits(pin, framework):
        built_for = str(pin)
    elif len(labels) == 2 and labels <= variants:
        built_for = f"{framework.name}'s {package.version.local} build"
    elif cuda and package.cuda and package.cuda.major != cuda.value.major:
        built_for = f"CUDA {package.cuda.major}"
    else:
        return
    on_cuda = f" on CUDA {cuda.value}" if cuda else ""
    yield Problem(
        "library-mismatch",
        f"{package.name} {package.version} was built for {built_for}, and "
        f"{framework.name} {framework.version}{on_cuda} is installed.",
        (package.evidence, framework.evidence),
        sure=built_for == str(pin),
        package=package.name,
        mend="extension",
    )


def _misfits(suspect: Suspect, examined: Examined) -> Iterator[Problem]:
    """Only where the framework itself fits: otherwise its new build brings new ones of these."""
    parts = check(Stack(tuple(suspect.probable[:1])), suspect.machine, suspect.matrix).parts
    if any(map(refusals, parts)):
        return
    caps = {cap.name: str(cap) for part in parts for cap in part.caps}
    for package, gpu, cause, reason, under_framework in examined.misfits:
        fails = f"cannot run on the {gpu.name}" if gpu else "cannot be loaded"
        yield Problem(
            cause,
            f"{package.name} {package.version} {fails}. {reason}",
            (package.evidence,),
            sure=True,
            pins=(caps[package.name],) if package.name in caps else (),
            rebuild=under_framework or suspect.binds(package.name),
            package="" if under_framework else package.name,
            mend="" if under_framework else "extension",
        )


def _shadowed(examined: Examined) -> Iterator[Problem]:
    own = {library.soname for library in examined.libraries if library.inside}
    foreign = [
        library
        for library in examined.libraries
        if library.loaded and not library.inside and library.soname in own
    ]
    if foreign:
        names = ", ".join(sorted({library.soname for library in foreign}))
        yield Problem(
            "library-mismatch",
            f"Another copy of {names} is loaded in place of the environment's own.",
            tuple(Evidence("loaded", library.path) for library in foreign),
            mend="shadowing",
            rebuild=False,
        )


def _doubled(examined: Examined) -> Iterator[Problem]:
    installed = {package.name: package for package in examined.distributions}
    for package in examined.distributions:
        for other in (installed[name] for name in package.overlaps if name > package.name):
            yield Problem(
                "library-mismatch",
                f"{package.name} and {other.name} install different libraries at the same paths, "
                "so one has overwritten the other.",
                (package.evidence, other.evidence),
                sure=True,
                fixes=(Fix("Uninstall both, then install only the one that you need."),),
            )


def _together(suspect: Suspect) -> Iterator[Problem]:
    facts, matrix = suspect.facts, suspect.matrix
    others = [Suspect(install, facts, matrix) for install in facts.installs]
    known = [other for other in others if other.install.cuda and other.probable]
    for number, one in enumerate(known):
        for other in known[number + 1 :]:
            pair = Stack((one.probable[0], other.probable[0]))
            for conflict in check(pair, suspect.machine, matrix).conflicts:
                needs = [sentence(need, matrix) for need in conflict.because]
                names = (each.install.framework for each in (one, other))
                command = "envfit solve --framework {} --framework {}".format(*names)
                yield Problem(
                    "library-mismatch",
                    f"{one.name} needs {needs[0]}, and {other.name} needs {needs[1]}.",
                    (*one.evidence, *other.evidence),
                    fixes=(
                        Fix(
                            ("Give each its own environment, or find releases that go together."),
                            command,
                        ),
                    ),
                    rebuild=False,
                )
