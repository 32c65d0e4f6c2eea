"""Which frameworks a project needs, and which of their releases it allows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.matrices import Matrix, companions
from envfit.matrices.tables.frameworks import PYTHON
from envfit.model.platforms import Platform, applies
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.model.requirement import TYPED, Requirement
from envfit.model.versions import package_of, simplified
from envfit.solver.answer import RequestError
from envfit.solver.demands import Demands, demands_of, pins_on
from envfit.solver.history import releases
from envfit.solver.imports import imported_frameworks


def with_frameworks(request: Request, platforms: Collection[Platform], matrix: Matrix) -> Request:
    """The request, with the frameworks that its project and its packages call for."""
    demands = demands_of(request, matrix)
    flags = {matrix.family(flag.name): flag for flag in request.frameworks}
    # A project's frameworks keep their order, whichever of them a flag names.
    names = {} if request.project else {kin: kin for kin in flags}
    for name in _called_for(request, demands, platforms, matrix):
        # A file that lists both a framework and its fork means the fork.
        kin = matrix.family(name)
        if names.get(kin, kin) == kin:
            names[kin] = name
    names |= {kin: flag.name for kin, flag in flags.items()}
    if not names:
        hint = Reason("hint.frameworks", found=list(matrix.frameworks))
        kind = "request.project-has-none" if request.project else "request.no-framework"
        raise RequestError(Reason(kind, found=request.project, because=(hint,)))
    on_cpu = [name for name in names.values() if _asks_for_cpu(name, demands, matrix)]
    implied = []
    for kin, name in names.items():
        flag = flags.get(kin)
        # Beside a framework on the GPU, a CPU build is deliberate: it loads the data.
        variant = "cpu" if name in on_cpu and len(on_cpu) < len(names) else ""
        versions = _versions(name, flag, demands, request.learnt, platforms, matrix)
        implied.append((Requirement(name, versions, flag.variant if flag else variant), flag))
    return replace(request, frameworks=tuple(w for w, _ in implied), implied=tuple(implied))


def _where(line: Requirement, platforms: Collection[Platform], matrix: Matrix) -> list[bool]:
    pythons = [row.version for row in matrix.rows(PYTHON)]
    return [applies(line.marker, platform, python) for platform in platforms for python in pythons]


def _called_for(
    request: Request, demands: Demands, platforms: Collection[Platform], matrix: Matrix
) -> list[str]:
    def installed(lines: Sequence[Requirement]) -> bool:
        required = (line for line in lines if not (line.group or line.constraint))
        return any(any(_where(line, platforms, matrix)) for line in required)

    names = demands.names
    packages = [name for name, lines in demands.packages.items() if installed(lines)]
    followers = [names.companions[name] for name in packages if name in names.companions]
    certain = [
        *(name for name, lines in demands.frameworks.items() if installed(lines)),
        *imported_frameworks(request.project, names)[:1],
        *(companion.framework for companion in followers if not companion.independent),
        *(names.compiled[name].framework for name in packages if name in names.compiled),
        *filter(None, (names.packages[n].brings for n in packages if n in names.packages)),
    ]
    if certain or request.frameworks:
        return certain
    return [*(companion.framework for companion in followers), *demands.frameworks][:1]


def _asks_for_cpu(framework: str, demands: Demands, matrix: Matrix) -> bool:
    def is_cpu(line: Requirement) -> bool:
        builds = [b for b in matrix.builds(framework) if package_of(b.pip[0]) == line.name]
        labelled = "cpu" in (line.variant, *line.extras)
        return labelled or (bool(builds) and not any(build.uses_gpu for build in builds))

    lines = [line for line in demands.frameworks.get(framework, []) if not line.group]
    return bool(lines) and all(map(is_cpu, lines))


def _versions(
    name: str,
    flag: Requirement | None,
    demands: Demands,
    learnt: Sequence[Requirement],
    platforms: Collection[Platform],
    matrix: Matrix,
) -> SpecifierSet:
    """The first bound, and each later one that still leaves a release."""
    known = list(releases(name, matrix))
    pins = [
        _as_released(line.versions, known)
        for line in pins_on(name, demands)
        if all(_where(line, platforms, matrix))
    ]
    kin = matrix.family(name)
    code = [api.versions for api in demands.uses if api.framework == kin]
    stated = [*([flag.versions] if flag else []), *pins]
    stated += [line.versions for line in learnt if line.name == name]
    versions = SpecifierSet()
    for bound in filter(None, [*stated, *_by_companions(kin, known, demands), *code]):
        leaves_one = any(release in versions & bound for release in known)
        if not versions.is_subset(bound) and (leaves_one or not versions):
            versions = simplified(versions & bound)
    return versions


def _as_released(versions: SpecifierSet, known: Sequence[Version]) -> SpecifierSet:
    """A pin on `1.0.1.post2` or `1.15.0rc2` stands for the release that the matrices have."""
    exact = [part.version for part in versions if part.operator == "==" and "*" not in part.version]
    if not exact or Version(exact[0]) in known:
        return versions
    return SpecifierSet(f"=={Version(exact[0]).base_version}")


def _by_companions(
    framework: str, known: Sequence[Version], demands: Demands
) -> Iterator[SpecifierSet]:
    """The span of releases that each of the project's pinned companions goes with."""
    for name, lines in demands.packages.items():
        companion = demands.names.companions.get(name)
        for line in lines if companion and companion.framework == framework else ():
            if companion and line.versions and not line.marker and line.place != TYPED:
                ranges = companions.served(companion, line.versions)
                served = [Version(v.public) for v in known if any(v in r for r in ranges)]
                if len(set(served)) == 1:
                    yield SpecifierSet(f"=={served[0]}")
                elif served:
                    yield SpecifierSet(f">={min(served)},<={max(served)}")
