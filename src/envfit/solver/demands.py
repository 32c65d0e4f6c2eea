"""A project's lines and the packages that were typed, sorted by what becomes of each."""

import re
from collections import defaultdict
from datetime import date
from functools import lru_cache

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.matrices import Matrix
from envfit.matrices.names import Names, known_names
from envfit.matrices.tables.projects import API, Api
from envfit.model.project import Project, Use
from envfit.model.reason import Reason
from envfit.model.request import Request
from envfit.model.requirement import TYPED, Requirement
from envfit.model.stack import Pins
from envfit.model.versions import Pin, minor

CUDA_HINT = "cuda"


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
        # The most used first.
        self.uses: dict[Api, list[Use]] = {}


def demands_of(request: Request, matrix: Matrix) -> Demands:
    more = tuple(
        line
        for line in request.learnt
        if not (line.constraint or line.name == "python" or line.name in matrix.frameworks)
    )
    return _demands(request.project, request.packages + more, request.without, matrix)


def pins_of(request: Request, matrix: Matrix) -> Pins:
    """What every stack for this request is held to."""
    if not (request.project or request.packages):
        return Pins()
    demands = demands_of(request, matrix)
    typed = {flag.name for _, flag in request.implied if flag and flag.versions}
    hinted = (api for api in demands.uses if api.id in request.hints)
    return Pins(
        tuple(demands.pythons) if request.python is None else (),
        # Lines with no marker are already in the range that is searched.
        tuple(
            (name, line)
            for name, lines in demands.frameworks.items()
            for line in lines
            if name not in typed and line.marker and not line.group
        ),
        tuple(line for lines in demands.packages.values() for line in lines),
        tuple(Pin(api.package, str(api.versions)) for api in hinted),
        demands.cuda if CUDA_HINT in request.hints else None,
        tuple(index.url for index in request.indexes),
        request.as_of if isinstance(request.as_of, date) else None,
        learnt=tuple(Pin(one.name, str(one.versions)) for one in request.learnt if one.constraint),
    )


@lru_cache(maxsize=16)
def _demands(
    project: Project | None,
    packages: tuple[Requirement, ...],
    without: tuple[str, ...],
    matrix: Matrix,
) -> Demands:
    demands = Demands(known_names(matrix))
    for line in (_as_compiled(line, demands.names) for line in packages):
        if line.name not in without:
            demands.packages.setdefault(line.name, []).append(line)
    if project is None:
        return demands
    flagged = set(demands.packages)
    optional = defaultdict(list)
    for line in (*project.dependencies, *_imported(project, demands, matrix)):
        line = _mended(line, demands.names)
        if line.name in without:
            continue
        if line.group:
            optional[line.group].append(line)
        if about := matrix.find_framework(line.name):
            _add_framework(demands, about.framework, line)
        elif not line.group and not (line.name in flagged and _is_overruled(line, demands)):
            _add(demands, line)
    for group, lines in optional.items():
        names = f"{group} ({', '.join(dict.fromkeys(line.name or line.written for line in lines))})"
        demands.left_out.append(Reason("left-out.optional", found=lines[0]._replace(written=names)))
    demands.uses = _by_api(project.uses, matrix)
    return demands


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
    if line.versions and (line.name in names.companions or line.name in names.compiled):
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
    if line.name == "python":
        demands.pythons.append(line)
    elif demands.names.is_stack(line.name):
        demands.left_out.append(Reason("left-out.stack", found=line))
        exact = [part.version.removesuffix(".*") for part in line.versions if part.operator == "=="]
        if role == "toolkit" and exact:
            release = Version(exact[0])
            cuda = minor(release) if len(release.release) > 1 else release
            demands.cuda = demands.cuda or SpecifierSet(f"=={cuda}.*")
    elif role == "host":
        demands.left_out.append(Reason("left-out.host", found=line))
    else:
        demands.packages.setdefault(line.name, []).append(line)


def _imported(project: Project, demands: Demands, matrix: Matrix) -> list[Requirement]:
    """What the code imports and no file names: its companions or, with no files, all that is known.

    A module's name is never taken for a package's, which could be a stranger's.
    """
    names, lines = demands.names, []
    listed = {line.name for line in project.dependencies if not line.group} - {"python"}
    named = [about.framework for name in listed if (about := matrix.find_framework(name))]
    # One example that loads its data with another framework does not bring that one in.
    main = {matrix.family(name) for name in named + imported_frameworks(project, names)[:1]}
    for module, place in sorted(project.imports):
        name = names.from_module(module)
        line = Requirement(name or "", place=place, written=f"import {module}")
        if name is None and not listed:
            demands.left_out.append(Reason("left-out.import", found=line))
        if name is None or name in listed or name in matrix.frameworks:
            continue
        companion = names.companions.get(name)
        if (not main or companion.framework in main) if companion else not listed:
            lines.append(line)
    return lines


def imported_frameworks(project: Project | None, names: Names) -> list[str]:
    """The most imported first."""
    modules = (module for module, _ in (project.imports if project else ()))
    return [names.frameworks[module] for module in modules if module in names.frameworks]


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
