"""What a project's code has to say about a plan, or about there being none."""

from collections.abc import Iterator, Sequence

from envfit.matrices import Matrix
from envfit.matrices.tables.projects import Api
from envfit.model.plan import Plan
from envfit.model.project import Use
from envfit.model.request import Request, Wanted
from envfit.solver.other_releases import era_of
from envfit.solver.projects.demands import Demands, family, imported_frameworks
from envfit.solver.projects.frameworks import pins_on

_FILES_SHOWN = 10
_LINES_SHOWN = 8


def broken_by(plan: Plan, demands: Demands, matrix: Matrix) -> list[Api]:
    """The APIs that the code uses and the plan's releases lack."""
    versions = {family(build.framework, matrix): build.version for build in plan.builds}
    bounding = (api for api in demands.uses if api.framework in versions)
    return [api for api in bounding if versions[api.framework] not in api.versions]


def first_use(uses: Sequence[Use]) -> str:
    """`tf.contrib.layers (model.py:7, and 12 more lines)`."""
    more = len({use.place for use in uses}) - 1
    rest = f", and {more} more line{'s' if more > 1 else ''}" if more else ""
    return f"{uses[0].name} ({uses[0].place}{rest})"


def lines_of(uses: Sequence[Use]) -> Iterator[str]:
    """One item for each file, or cell."""
    groups: dict[tuple[str, int], list[Use]] = {}
    for use in uses:
        groups.setdefault((use.place.file, use.place.cell), []).append(use)
    for first, *others in list(groups.values())[:_FILES_SHOWN]:
        numbers = dict.fromkeys(f", {use.place.line}" for use in others[: _LINES_SHOWN - 1])
        more = ", ..." if len(others) >= _LINES_SHOWN else ""
        yield f"{first.place}{''.join(numbers)}{more}: {first.name}"
    if len(groups) > _FILES_SHOWN:
        yield f"{len(groups) - _FILES_SHOWN} more files; --json lists every line"


def _subject(api: Api, matrix: Matrix) -> str:
    return (
        f"{matrix.frameworks[api.framework].title if api.framework else api.package} {api.versions}"
    )


def _bounding(wanted: Wanted, demands: Demands, matrix: Matrix) -> list[Api]:
    """The APIs that keep a framework from later releases."""
    kin = family(wanted.name, matrix)
    return [
        api
        for api in demands.uses
        if api.framework == kin
        and _is_removed(api)
        and (wanted.name != kin or wanted.versions.is_subset(api.versions))
    ]


def in_the_way(request: Request, demands: Demands, matrix: Matrix) -> Iterator[str]:
    """For a refusal: who asks for these releases, and the lines that hold the code to them."""
    for wanted in request.frameworks:
        for line in pins_on(wanted.name, demands):
            if line.versions and wanted.versions.is_subset(line.versions):
                yield f"{line.place} asks for {line.written}."
        apis = _bounding(wanted, demands, matrix)
        era = era_of(wanted, matrix)
        # Within an era, only what ends with it is in the way of the next step.
        apis = [api for api in apis if not era or api.versions == era.versions]
        for api in sorted(apis, key=lambda api: not api.rewrite):
            uses = demands.uses[api]
            yield f"The code needs {_subject(api, matrix)} for {first_use(uses)}. {api.advice}"
            if api.rewrite or not any(other.rewrite for other in apis):
                yield from (f"- {item}" for item in lines_of(uses) if len(uses) > 1)


def reasons(plan: Plan, request: Request, demands: Demands, matrix: Matrix) -> Iterator[str]:
    project = request.project
    if project is None:
        return
    if project.files:
        yield f"Read {', '.join(project.files)}."
    else:
        yield "The project has no dependency file, so its imports stand in for one."
    broken = broken_by(plan, demands, matrix)
    kin = {family(build.framework, matrix) for build in plan.builds}
    kept = [a for a in demands.uses if a.framework in kin and a not in broken]
    for api in _tightest(kept + [api for api in demands.uses if api.id in request.hints]):
        yield f"{_subject(api, matrix)}: the code uses {first_use(demands.uses[api])}."


def _tightest(apis: Sequence[Api]) -> list[Api]:
    """For each framework or package, the API that ends first, and is the hardest to replace."""
    found: dict[str, Api] = {}
    for api in sorted(filter(_is_removed, apis), key=lambda api: api.rewrite):
        other = found.setdefault(api.framework or api.package, api)
        if api.versions.is_subset(other.versions):
            found[api.framework or api.package] = api
    return list(found.values())


def _is_removed(api: Api) -> bool:
    return str(api.versions).startswith("<")


def warnings(plan: Plan, request: Request, demands: Demands, matrix: Matrix) -> Iterator[str]:
    for api in broken_by(plan, demands, matrix):
        lines = "; ".join(lines_of(demands.uses[api]))
        yield f"These lines need {_subject(api, matrix)}, and will fail: {lines}. {api.advice}"
    for api, uses in demands.uses.items():
        pins = demands.packages.get(api.package, [])
        is_held = any(line.versions.is_subset(api.versions) for line in pins)
        if api.package and api.id not in request.hints and not is_held:
            needs = f"{first_use(uses)} needs {_subject(api, matrix)}"
            yield f"{needs}, which this plan cannot keep to. {api.advice}"
    if request.project:
        yield from _about_frameworks(plan, request, demands, matrix)


def _about_frameworks(
    plan: Plan, request: Request, demands: Demands, matrix: Matrix
) -> Iterator[str]:
    kin = {family(build.framework, matrix) for build in plan.builds}
    for name in imported_frameworks(request.project, demands.names):
        if name not in kin:
            title = matrix.frameworks[name].title
            yield f"Some files import {title}, which is left out. --framework {name} adds it."
    flags = dict(request.implied)
    for wanted, build in zip(request.frameworks, plan.builds, strict=True):
        name, title = wanted.name, matrix.frameworks[wanted.name].title
        pins = pins_on(name, demands)
        is_inferred = wanted in flags and flags[wanted] is None
        if is_inferred and wanted.variant == "cpu":
            yield f"{title} stays on the CPU, as in the project. --framework {name} changes that."
        if is_inferred and not pins:
            yield (
                f"No file says which {title} the project was written for. If its README does, "
                f"add --framework {name}==VERSION."
            )
        for era in {era_of(Wanted(name, line.versions), matrix) for line in pins}:
            if era and build.version not in era.versions:
                left = f"The project pins {era.name}, and this is {title} {build.version}."
                yield f"{left} {era.leaving}"
