"""The packages in a report's list that do not go with its framework's build."""

from collections.abc import Iterator

from packaging.version import Version

from envfit.doctor.problem import Force, Problem
from envfit.doctor.suspect import Suspect
from envfit.fit import Clash, check
from envfit.matrices.names import known_names
from envfit.model.reason import Reason
from envfit.model.requirement import TYPED, Requirement
from envfit.model.stack import Artifact, Pins, Stack
from envfit.model.versions import simplified, specifier

# A remedy is a known fault's to tell of; and what is installed needs no wheel.
_LIMITS = ("limit.needs", "limit.conflict", "limit.companion", "limit.compiled")


def of_listed(suspect: Suspect) -> Iterator[Problem]:
    """Programs run with many such, so each is only the reason for an error that involves it."""
    build, facts, matrix = suspect.build, suspect.facts, suspect.matrix
    if build is None or not build.python or not (suspect.install.version and facts.packages):
        return
    lines = (
        Requirement(name, specifier(f"=={fact.value.public}"), place=TYPED)
        for name, fact in facts.packages
        if name != build.name
    )
    fit = check(Stack((build,), None, Pins(packages=tuple(lines))), suspect.machine, matrix)
    clashes = fit.clashes(facts.python.value if facts.python else build.python[-1])
    for clash in clashes:
        limits = tuple(one for one in clash.limits if one.kind in _LIMITS and _is_binding(one))
        if limits and (fact := facts.package(clash.line.name)):
            yield from _unmet(clash._replace(limits=limits), fact.value, suspect)
    yield from _labelled_otherwise(build, suspect)


def _is_binding(limit: Reason) -> bool:
    return all(why.kind in ("compiled.against", "compiled.conflict") for why in limit.because)


def _unmet(clash: Clash, has: Version, suspect: Suspect) -> Iterator[Problem]:
    name = clash.line.name
    names = known_names(suspect.matrix)
    fact = suspect.facts.package(clash.line.name)
    if not fact or clash.allowed.contains(has, prereleases=True):
        return
    companion = names.companions.get(name)
    is_built = suspect.binds(name) and not (companion and companion.independent)
    can_be_met = not clash.allowed.is_unsatisfiable() and str(clash.allowed) != "<0"
    limit = f"{name}{simplified(clash.allowed)}"
    text = f"{name} {has} does not go with {suspect.name}"
    yield Problem(
        "library-mismatch" if is_built or names.is_stack(name) else "dependency-drift",
        f"{text}, which needs {limit}." if can_be_met else f"{text}.",
        (*suspect.evidence, fact.evidence),
        Force.EXPLAINS,
        pins=(limit,) if can_be_met and not suspect.binds(name) else (),
        package=name,
        mend="extension" if suspect.binds(name) else "",
    )


def _labelled_otherwise(build: Artifact, suspect: Suspect) -> Iterator[Problem]:
    variants = {other.variant for other in suspect.release_builds}
    for name, fact in suspect.bound.items():
        if fact.value.local in variants - {build.variant}:
            text = (
                f"{name} {fact.value} is built for another build of "
                f"{suspect.name} than {build.variant}."
            )
            evidence = (*suspect.evidence, fact.evidence)
            yield Problem(
                "library-mismatch", text, evidence, Force.EXPLAINS, package=name, mend="extension"
            )
