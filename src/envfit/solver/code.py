"""What a project's code has to say about a plan, or about there being none."""

from collections.abc import Iterator, Sequence

from envfit.matrices import Matrix
from envfit.matrices.tables.projects import Api
from envfit.model.plan import Plan
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.model.requirement import Requirement
from envfit.model.stack import Artifact
from envfit.model.versions import allows
from envfit.solver.demands import PYTHON_HINT, Demands, day_of, demands_of, pins_on
from envfit.solver.history import era_of
from envfit.solver.imports import imported_frameworks


def broken_by(plan: Plan, demands: Demands, matrix: Matrix) -> list[Api]:
    """The APIs that the code uses and the plan's releases lack."""
    versions = {matrix.family(build.name): build.version for build in plan.builds}
    bounding = (api for api in demands.uses if api.framework in versions)
    return [api for api in bounding if versions[api.framework] not in api.versions]


def _bounding(wanted: Requirement, demands: Demands, matrix: Matrix) -> list[Api]:
    """The APIs that keep a framework from later releases."""
    kin = matrix.family(wanted.name)
    return [
        api
        for api in demands.uses
        if api.framework == kin
        and _is_removed(api)
        and (wanted.name != kin or wanted.versions.is_subset(api.versions))
    ]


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


def in_the_way(request: Request, matrix: Matrix) -> Iterator[Reason]:
    """For a refusal: who asks for these releases, and the lines that hold the code to them."""
    demands = demands_of(request, matrix)
    for wanted in request.frameworks:
        for line in pins_on(wanted.name, demands):
            if line.versions and wanted.versions.is_subset(line.versions):
                yield Reason("project.pin", found=line)
        apis = _bounding(wanted, demands, matrix)
        era = era_of(wanted, matrix)
        # Within an era, only what ends with it is in the way of the next step.
        apis = [api for api in apis if not era or api.versions == era.versions]
        for api in sorted(apis, key=lambda api: not api.rewrite):
            uses = demands.uses[api]
            yield Reason("project.api", needed=api, found=uses)
            if len(uses) > 1 and (api.rewrite or not any(other.rewrite for other in apis)):
                yield Reason("project.lines", found=uses)


def reasons(plan: Plan, request: Request, demands: Demands, matrix: Matrix) -> Iterator[Reason]:
    if request.project is None:
        return
    yield Reason(
        "why.files" if request.project.files else "why.imports", found=request.project.files
    )
    yield from _deciding(plan, request, demands)
    broken = broken_by(plan, demands, matrix)
    kin = {matrix.family(build.name) for build in plan.builds}
    kept = [a for a in demands.uses if a.framework in kin and a not in broken]
    for api in _tightest(kept + [api for api in demands.uses if api.id in request.hints]):
        yield Reason("why.api", needed=api, found=demands.uses[api])


def _deciding(plan: Plan, request: Request, demands: Demands) -> Iterator[Reason]:
    """The lines that the frameworks and Python were taken from."""
    for build in plan.builds:
        pins = (line for line in pins_on(build.name, demands) if build.version in line.versions)
        tightest = min(pins, key=lambda line: "==" not in str(line.versions), default=None)
        if tightest and tightest.versions:
            yield Reason("why.line", found=tightest)
    guided = [demands.python] if demands.python and PYTHON_HINT in request.hints else []
    lines = [line for line in (*guided, *demands.pythons) if allows(line.versions, plan.python)]
    yield from (Reason("why.line", found=line) for line in lines[:1] if request.python is None)
    imported = [
        line
        for lines in demands.packages.values()
        for line in lines
        if line.written.startswith("import ")
    ]
    if imported:
        yield Reason("why.imported", found=imported)


def warnings(plan: Plan, request: Request, demands: Demands, matrix: Matrix) -> Iterator[Reason]:
    if request.project is None:
        return
    if demands.missing:
        yield Reason("warning.missing", found=demands.missing)
    for api in broken_by(plan, demands, matrix):
        yield Reason("warning.api-gone", needed=api, found=demands.uses[api])
    for api, uses in demands.uses.items():
        pins = demands.packages.get(api.package, [])
        is_held = any(line.versions.is_subset(api.versions) for line in pins)
        if api.package and api.id not in request.hints and not is_held:
            yield Reason("warning.api-unheld", needed=api, found=uses)
    kin = {matrix.family(build.name) for build in plan.builds}
    for name in imported_frameworks(request.project, demands.names):
        if name not in kin:
            yield Reason("warning.imported", found=name)
    for wanted, build in zip(request.frameworks, plan.builds, strict=True):
        yield from _about_framework(wanted, build, request, demands, matrix)


def _about_framework(
    wanted: Requirement, build: Artifact, request: Request, demands: Demands, matrix: Matrix
) -> Iterator[Reason]:
    pins = pins_on(wanted.name, demands)
    is_inferred = dict(request.implied).get(wanted, wanted) is None
    if is_inferred and wanted.variant == "cpu":
        yield Reason("warning.on-cpu", found=wanted.name)
    if is_inferred and not pins and day_of(request) is None:
        yield Reason("warning.unpinned", found=wanted.name)
    for era in {era_of(Requirement(wanted.name, line.versions), matrix) for line in pins}:
        if era and build.version not in era.versions:
            yield Reason("warning.era", artifact=build, found=era)
