"""The day as of which a plan's unpinned packages resolve."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta

from envfit.matrices import Matrix
from envfit.matrices.companions import CATCHING_UP, followers, needs
from envfit.matrices.compiled import tools_of
from envfit.matrices.names import known_names
from envfit.matrices.tables.frameworks import PYTHON
from envfit.model.plan import Plan
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.model.stack import Artifact
from envfit.model.versions import package_of
from envfit.solver.demands import Demands
from envfit.solver.proven import current, data_day

# Packages catch up with a release within months, and take years to leave it behind.
_SHORTLY = timedelta(days=183)
_BASES = {"pin": "why.day-pinned", "git": "why.day-changed", "lock": "why.day-locked"}
_OLD = timedelta(days=730)


def dated(plan: Plan, request: Request, demands: Demands, matrix: Matrix) -> Plan:
    released = max(build.released for build in plan.builds)
    project = request.project and request.project.dated
    if isinstance(request.as_of, date):
        day, why = request.as_of, Reason("why.day-asked")
    elif request.as_of is None and project:
        # No package had wheels for a Python before it came out.
        first = next(
            (row.released for row in matrix.rows(PYTHON) if row.version == plan.python), date.min
        )
        day, why = max(project.day, first + _SHORTLY), Reason(_BASES[project.basis], needed=project)
        # Such packages and all beneath them move together, and work only at one moment.
        for build in plan.builds:
            if followers(build, project.day, matrix).keys() & demands.packages.keys():
                day = max(day, build.released + CATCHING_UP)
                why = Reason("why.day-followed", artifact=build)
    elif request.as_of is None and (leader := min(_superseded(plan, matrix), default=None)):
        day, why = leader[0], Reason("why.day-superseded", needed=leader[1])
    elif request.as_of is None and demands.packages and released + _OLD < data_day(matrix):
        day, why = released + _SHORTLY, Reason("why.day-chosen")
    else:
        return plan
    exempt = {*_stack(plan, demands, matrix), *_pinned(plan, demands), *current(matrix)}
    notes = [why._replace(found=day)]
    if day < released:
        # These come from as soon after the day as the frameworks allow, which the resolver finds.
        bases = {name for name, package in demands.names.packages.items() if package.abi}
        for build in plan.builds:
            own = (pin.name for pin in needs(build, plan.python, matrix))
            exempt.update(name for name in own if request.as_of or name not in bases)
            exempt.update(n for n in _under(build, demands) if not demands.names.is_stack(n))
        frameworks = {build.name for build in plan.builds}
        exempt.update(n for n, p in demands.names.packages.items() if p.follows in frameworks)
        if request.as_of:
            notes.append(Reason("warning.before-release", needed=day, found=plan))
    has_own = any(package_of(line) == "setuptools" for line in (*plan.pip, *plan.constraints))
    return replace(
        plan,
        pip=(*plan.pip, *(tools_of(day, matrix) if request.project and not has_own else ())),
        as_of=day,
        as_of_exempt=tuple(sorted(exempt)),
        as_of_default=request.as_of is None,
        notes=(*plan.notes, *notes),
    )


def _superseded(plan: Plan, matrix: Matrix) -> Iterator[tuple[date, str]]:
    """For each package that dates its environment, the last day on which it was the newest."""
    for one in plan.compiled:
        package = known_names(matrix).compiled.get(one.name)
        days = package.released if package and package.dates else ()
        if later := [day for release, day in days if release > one.version]:
            yield min(later), f"{one.name} {one.version}"


def _stack(plan: Plan, demands: Demands, matrix: Matrix) -> Iterator[str]:
    """With all that comes from a framework's own index, which gives no upload dates."""
    names = demands.names
    installed = [package_of(line) for line in plan.pip]
    yield from (one.name for one in plan.compiled)
    yield from (name for name in installed if name in names.companions or names.is_stack(name))
    for build in plan.builds:
        yield package_of(build.pip[0])
        yield from (pin.name for pin in build.requires if names.is_stack(pin.name))
        # NVIDIA's libraries load only beside others of their own time, so none is held back.
        if build.cuda and not build.conda:
            for name in filter(names.is_stack, _under(build, demands)):
                yield from (name, f"{name}-cu{build.cuda.major}")
        pages = matrix.pages(build.pages, build, plan.python)
        yield from (page.split("/")[-2] for page in pages if page.endswith("/"))
        # A framework that comes in parts, such as jaxlib beside jax.
        parts = {pin.name for pin in needs(build, plan.python, matrix)}
        own = matrix.frameworks[build.name].packages
        yield from own if parts.intersection(own) else ()


def _under(build: Artifact, demands: Demands) -> list[str]:
    """What a framework needs by way of other packages."""
    packages = demands.names.packages.items()
    return [name for name, package in packages if build.name in package.needed_by]


def _pinned(plan: Plan, demands: Demands) -> Iterator[str]:
    """An exact pin is wanted whenever it came out, and so is one that was moved."""
    yield from (
        package_of(change.new)
        for change in plan.changes
        if package_of(change.old) not in demands.names.replaced
        and package_of(change.new) != "python"
    )
    for name, lines in demands.packages.items():
        if any(part.operator in ("==", "~=") for line in lines for part in line.versions):
            yield name
