"""Compiled packages in a plan, with their toolchain; and the refusal when one is in the way."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from envfit.fit import RULES, Fit, Part, reach
from envfit.matrices import Matrix
from envfit.matrices.compiled import (
    candidates,
    compiles,
    has_toolchain,
    minutes,
    package_for,
    toolchain,
)
from envfit.matrices.names import known_names
from envfit.model.indexes import FLAG, FurtherIndex
from envfit.model.machine import Host
from envfit.model.plan import Index, Plan
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.model.requirement import TYPED, Requirement
from envfit.model.stack import Artifact
from envfit.model.versions import specifier
from envfit.solver.candidates import builds_for, checked, newest_stack
from envfit.solver.demands import demands_of


def with_compiled(plan: Plan, fit: Fit, request: Request, matrix: Matrix) -> Plan:
    """With all but their lines."""
    if not (request.packages or request.project or request.toolchain):
        return plan
    chosen = tuple(one for part in fit.parts for one in part.compiled(plan.python))
    pages: dict[str, list[str]] = {}
    for one in chosen:
        if one.index:
            pages.setdefault(one.index, []).extend(one.pages)
    makers = (Index(name, matrix.index(name).url, (*{*own},)) for name, own in pages.items())
    needs = dict(_needs(chosen, plan, request, matrix))
    nvcc = "nvcc" in needs.values()
    tools = toolchain(plan.cuda, plan.platform, matrix, nvcc=nvcc) if needs else ()
    notes = [note for one in chosen for note in _notes(one, fit.host, matrix)]
    notes += [Reason("why.toolchain", found=list(needs))] if tools else []
    if nvcc and not has_toolchain(plan.cuda, plan.platform, matrix):
        lacking = [name for name in needs if needs[name] == "nvcc"]
        notes.append(Reason("warning.no-toolchain", needed=plan, found=lacking))
    return replace(
        plan,
        compiled=chosen,
        conda=(*plan.conda, *tools),
        indexes=(*plan.indexes, *makers),
        notes=(*plan.notes, *notes),
    )


def _needs(
    chosen: Sequence[Artifact], plan: Plan, request: Request, matrix: Matrix
) -> Iterator[tuple[str, str]]:
    """What needs a toolchain, and how much of one."""
    known = known_names(matrix).compiled
    for one in chosen:
        later = known[one.name].at_run_time if one.name in known and plan.cuda else ""
        if need := "nvcc" if compiles(one, matrix) else later:
            yield one.name, need
    if plan.cuda and request.project:
        yield from ((str(place), need) for need, place in request.project.compiles)
    if request.toolchain:
        yield "kernels", "nvcc"


def _notes(one: Artifact, host: Host, matrix: Matrix) -> Iterator[Reason]:
    if compiles(one, matrix):
        yield Reason("warning.build", artifact=one, found=minutes(one, matrix))
    elif one.index:
        yield Reason("why.makers-wheel", artifact=one)
    known = known_names(matrix).compiled.get(one.name)
    if host.archs and not (known and known.runtimes):
        yield Reason("warning.cpu-kernels", artifact=one, host=host)
    for card in host.kinds if one.origin == "wheel" and one.targets else ():
        if any(reach(one.targets, c, one.cuda, matrix).across_majors for c in card.capabilities):
            yield Reason("warning.compiled-jit", artifact=one, gpu=card.gpu)


def without(request: Request, names: Iterable[str]) -> Request:
    """One that was only typed is simply not typed."""
    gone = set(names)
    typed = tuple(line for line in request.packages if line.name not in gone)
    rest = replace(request, packages=typed, without=tuple(sorted({*request.without, *gone})))
    if request.project:
        return rest
    # The framework was implied by the package, and must now be named.
    named = tuple((w, flag or w._replace(versions=specifier(""))) for w, flag in request.implied)
    return replace(rest, without=request.without, implied=named)


def earlier_api(line: Requirement, request: Request, matrix: Matrix) -> Request | None:
    """With the releases from before those that a bare name means."""
    package = package_for(line, matrix)
    if not (package and package.default):
        return None
    first = min(release for release, _ in package.released if release in package.default)
    text = f"{line.name}<{first.major}"
    earlier = Requirement(line.name, specifier(f"<{first.major}"), place=TYPED, written=text)
    others = (other for other in request.packages if other.name != line.name)
    return replace(request, packages=(*others, earlier)) if line.place == TYPED else None


def third_parties(built: Iterable[Artifact], matrix: Matrix) -> list[str]:
    known = (one for one in built if one.name in known_names(matrix).compiled)
    forms = (c.form for one in known for c in candidates(one.name, one.platform, matrix))
    return list(dict.fromkeys(form.third_party for form in forms if form.third_party))


def naming(request: Request, address: str) -> Request:
    name = FurtherIndex.unnamed(address, FLAG).name.split(".")[-2]
    return replace(request, indexes=(*request.indexes, FurtherIndex(name, address, FLAG)))


def refusal(request: Request, host: Host, matrix: Matrix) -> Reason | None:
    """If all would fit without the compiled packages: the first that cannot be had, and why."""
    lines = {
        name: line
        for name, found in demands_of(request, matrix).packages.items()
        for line in reversed(found)
        if package_for(line, matrix) and not line.constraint
    }

    def fits(left_out: Iterable[str]) -> bool:
        rest = replace(request, without=(*request.without, *left_out))
        return newest_stack(rest, host, matrix) is not None

    if not (lines and fits(lines)):
        return None
    culprits = [name for name in lines if not fits(lines.keys() - {name})]
    # Where each fits alone, some must give way to the others.
    culprits = culprits or [name for name in lines if fits([name])][-1:] or list(lines)[1:]
    line = lines[culprits[0]]
    others = lines.keys() - {line.name}
    because = _why(line, replace(request, without=(*request.without, *others)), host, matrix)
    if fits(others):
        because = [_binding(lines[name], host, matrix) for name in lines]
    return Reason(
        "refusal.compiled" if any(why.gpu for why in because) else "refusal.compiled-as-asked",
        because[-1].cause,
        needed=culprits,
        found=line,
        host=host,
        because=tuple(because),
    )


def _why(line: Requirement, request: Request, host: Host, matrix: Matrix) -> list[Reason]:
    """Among all the framework's builds, those that the package goes with tell the most."""
    package = package_for(line, matrix)
    assert package
    wanted = next(w for w in request.frameworks if w.name == package.framework)
    builds = builds_for(Requirement(wanted.name), request, host, matrix)
    bare = replace(request, without=(*request.without, line.name))
    whys = [
        (build, checked(build, request, host, matrix).refusal_of(line.name)) for build in builds
    ]
    asked = [why for build, why in whys if build.version in wanted.versions]
    theirs = [checked(b, bare, host, matrix) for b, why in whys if why is None]
    usable = (
        why
        for build, why in whys
        if why and why.kind != "compiled.against" and build.version in wanted.versions
        if checked(build, bare, host, matrix).fits
    )
    if why := next(usable, None):
        return [why]
    binding = next((why for why in asked if why), None) or _binding(line, host, matrix)
    if not theirs:
        return [next((why for _, why in whys if why and why.kind != binding.kind), binding)]
    nearest = min(theirs, key=_severity)
    if nearest.fits:
        return [binding]
    return [binding, nearest.reasons[0]._replace(artifact=nearest.artifact)]


def _severity(part: Part) -> int:
    return RULES.index(part.reasons[0].rule) if part.reasons else -1


def _binding(line: Requirement, host: Host, matrix: Matrix) -> Reason:
    known = line.name in known_names(matrix).compiled
    forms = candidates(line.name, host.machine.platform, matrix) if known else ()
    newest = next((one for one in forms if one.version in line.versions), None)
    if newest is None:
        return Reason(
            "compiled.platform", "unsupported-platform", None, host.machine.platform, line
        )
    return Reason("compiled.against", "dependency-conflict", needed=newest, found=line)
