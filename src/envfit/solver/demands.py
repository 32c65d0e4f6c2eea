"""A project's lines and the packages that were typed, sorted by what becomes of each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from functools import lru_cache

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.matrices import Matrix
from envfit.matrices.names import Names, known_names
from envfit.matrices.tables.projects import API, Api, Package
from envfit.model.project import MissingImport, Project, Use
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.model.requirement import TYPED, Place, Requirement
from envfit.model.stack import Pins
from envfit.model.versions import Pin, minor
from envfit.solver import imports

CUDA_HINT, PYTHON_HINT = "cuda", "python"
# What these say gives way to a resolver.
_HEARSAY = ("docker", "readme")


class Demands:
    def __init__(self, names: Names) -> None:
        self.names = names
        # The lines about each framework, optional ones included.
        self.frameworks: dict[str, list[Requirement]] = {}
        self.pythons: list[Requirement] = []
        # Everything else, by name.
        self.packages: dict[str, list[Requirement]] = {}
        self.left_out: list[Reason] = []
        # The CUDA that the project was written for.
        self.cuda: SpecifierSet | None = None
        # The Python that a guide names, and the imports that nothing here supplies.
        self.python: Requirement | None = None
        self.missing: list[MissingImport] = []
        self.overrides: list[Requirement] = []
        # The most used first.
        self.uses: dict[Api, list[Use]] = {}


def demands_of(request: Request, matrix: Matrix) -> Demands:
    more = tuple(
        line
        for line in request.learnt
        if not (line.constraint or line.name == "python" or line.name in matrix.frameworks)
    )
    doubted = tuple(line.name for line in request.learnt if line.constraint)
    return _demands(request.project, request.packages + more, request.without, doubted, matrix)


def day_of(request: Request) -> date | None:
    """The day that the packages are to be from, if not today."""
    if request.as_of is None and request.project and request.project.dated:
        return request.project.dated.day
    return request.as_of if isinstance(request.as_of, date) else None


def pins_of(request: Request, matrix: Matrix) -> Pins:
    """What every stack for this request is held to."""
    if not (request.project or request.packages):
        return Pins()
    demands = demands_of(request, matrix)
    typed = {flag.name for _, flag in request.implied if flag and flag.versions}
    hinted = [api for api in demands.uses if api.id in request.hints]
    # A cap that the code calls for needs a wheel, as any other line does.
    caps = (
        Requirement(a.package, a.versions, "", demands.uses[a][0].place, f"{a.package}{a.versions}")
        for a in hinted
    )
    guided = [demands.python] if demands.python and PYTHON_HINT in request.hints else []
    return Pins(
        (*demands.pythons, *guided) if request.python is None else (),
        # Lines with no marker are already in the range that is searched.
        tuple(
            (name, line)
            for name, lines in demands.frameworks.items()
            for line in lines
            if name not in typed and line.marker and not line.group
        ),
        (*(line for lines in demands.packages.values() for line in lines), *caps),
        tuple(Pin(api.package, str(api.versions)) for api in hinted),
        demands.cuda if CUDA_HINT in request.hints else None,
        tuple(index.url for index in request.indexes),
        day_of(request),
        learnt=tuple(Pin(one.name, str(one.versions)) for one in request.learnt if one.constraint),
        nvcc="nvcc" in dict(request.project.compiles if request.project else ()),
    )


@lru_cache(maxsize=16)
def _demands(
    project: Project | None,
    packages: tuple[Requirement, ...],
    without: tuple[str, ...],
    doubted: tuple[str, ...],
    matrix: Matrix,
) -> Demands:
    demands = Demands(known_names(matrix))
    for line in (_as_compiled(line, demands.names) for line in packages):
        if line.name not in without:
            demands.packages.setdefault(line.name, []).append(line)
    if project is None:
        _add_unsaid(demands, without)
        return demands
    flagged = set(demands.packages)
    optional = defaultdict(list)
    demands.overrides = [line for line in project.dependencies if line.override]
    overridden = {line.name for line in demands.overrides}
    listed = [
        _mended(line, demands.names)
        for line in project.dependencies
        if not (line.constraint and line.basis and line.name in doubted)
    ]
    for line in imports.with_imports(listed, packages, project, demands.missing, matrix):
        if line.name in without:
            continue
        if line.name in overridden and not line.url:
            versions = line.versions if line.override else SpecifierSet()
            line = line._replace(versions=versions, constraint=line.constraint or line.override)
        if line.group:
            optional[line.group].append(line)
        if about := matrix.find_framework(line.name):
            _add_framework(demands, about.framework, line)
        elif not line.group and not (line.name in flagged and _is_overruled(line, demands)):
            _add(demands, line)
    _add_unsaid(demands, without)
    for group, lines in optional.items():
        names = f"{group} ({', '.join(dict.fromkeys(line.written for line in lines))})"
        demands.left_out.append(Reason("left-out.optional", found=lines[0]._replace(written=names)))
    demands.uses = _by_api(project.uses, matrix)
    return demands


def _add_unsaid(demands: Demands, without: tuple[str, ...]) -> None:
    for name in sorted(demands.packages.keys() & demands.names.packages.keys()):
        for line in (line for line in demands.packages[name] if not line.constraint):
            for other in _unsaid(line, demands.names.packages[name]):
                if other.constraint or other.name not in (*without, *demands.packages):
                    # A typed line is passed on as it was typed, and this one was not.
                    place = Place(name) if line.place == TYPED else line.place
                    other = other._replace(place=place, written=str(other), basis="code")
                    _add(demands, _mended(other, demands.names))


def _unsaid(line: Requirement, package: Package) -> Iterator[Requirement]:
    """What a package needs, and does not declare."""
    yield from map(Requirement, package.needs)
    if package.library and line.versions.is_disjoint(package.self_contained):
        yield Requirement(package.library, conda=True)
    for pin in (Pin.parse(text) for own, text in package.limits if line.versions.is_subset(own)):
        yield Requirement(pin.name, pin.specifier, constraint=True)


def _is_overruled(line: Requirement, demands: Demands) -> bool:
    """A flag wins over the project's line on the same package."""
    flags = (other for other in demands.packages[line.name] if other.place == TYPED)
    overruled = any(flag.url or flag.versions.is_disjoint(line.versions) for flag in flags)
    if overruled:
        demands.left_out.append(Reason("left-out.replaced", found=line))
    return overruled


def _as_compiled(line: Requirement, names: Names) -> Requirement:
    """A compiled package under its own name: `tinycudann` for `tiny-cuda-nn`."""
    name = names.replaced.get(line.name)
    return line._replace(name=name) if name in names.compiled else line


def _mended(line: Requirement, names: Names) -> Requirement:
    line = _as_compiled(line, names)
    if line.name in names.replaced and not line.url:
        return line._replace(name=names.replaced[line.name], versions=SpecifierSet())
    if (
        line.versions
        and not line.basis
        and (line.name in names.companions or line.name in names.compiled)
    ):
        return line._replace(url="")  # a wheel's address names one build, which is refitted
    known = names.packages.get(line.name)
    return line._replace(marker=line.marker or known.marker) if known else line


def _add_framework(demands: Demands, framework: str, line: Requirement) -> None:
    demands.frameworks.setdefault(framework, []).append(line)
    if line.url:
        demands.left_out.append(Reason("left-out.stack", found=line))
    label = re.search(r"\bcu(?:da)?(\d\d\d?)", " ".join([line.variant, *line.extras, line.name]))
    if label and not line.group:
        digits = label[1]
        # 118 is 11.8 and 92 is 9.2, but 12 is any 12.x.
        cuda = digits if re.fullmatch(r"1\d", digits) else f"{digits[:-1]}.{digits[-1]}"
        demands.cuda = demands.cuda or SpecifierSet(f"=={cuda}.*")


def _add(demands: Demands, line: Requirement) -> None:
    role = demands.names.role(line.name)
    if line.name == "python" and line.basis in _HEARSAY:
        demands.python = demands.python or line._replace(versions=_series(line.versions))
    elif line.name == "python":
        demands.pythons.append(
            line._replace(versions=_series(line.versions)) if line.basis else line
        )
    elif demands.names.is_stack(line.name):
        demands.left_out += [] if line.basis else [Reason("left-out.stack", found=line)]
        exact = [part.version.removesuffix(".*") for part in line.versions if part.operator == "=="]
        if role == "toolkit" and exact:
            release = Version(exact[0])
            cuda = minor(release) if len(release.release) > 1 else release
            demands.cuda = demands.cuda or SpecifierSet(f"=={cuda}.*")
    elif role == "host":
        demands.left_out.append(Reason("left-out.host", found=line))
    else:
        demands.packages.setdefault(line.name, []).append(line)


def _series(versions: SpecifierSet) -> SpecifierSet:
    return SpecifierSet(re.sub(r"^(==\d+\.\d+)\.\d+$", r"\1.*", str(versions)))


def _by_api(uses: tuple[Use, ...], matrix: Matrix) -> dict[Api, list[Use]]:
    apis = {api.id: api for api in matrix.rows(API)}
    found: dict[Api, list[Use]] = {}
    for use in uses:
        found.setdefault(apis[use.api], []).append(use)
    return dict(sorted(found.items(), key=lambda item: (-len(item[1]), item[0].id)))


def pins_on(framework: str, demands: Demands) -> list[Requirement]:
    """The lines that bound a framework, its own name first: those of one extra, if no others."""
    lines = demands.frameworks.get(framework, [])
    required = [line for line in lines if not line.group]
    chosen = required or [line for line in lines if line.group == lines[0].group]
    return sorted(chosen, key=lambda line: line.name != framework)
