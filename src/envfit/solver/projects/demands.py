"""A project's lines and the `--with` packages, sorted by what becomes of each."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache, lru_cache

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.matrices import Matrix
from envfit.matrices.names import Names
from envfit.matrices.tables.frameworks import ERA
from envfit.matrices.tables.projects import API, Api
from envfit.model.machine import Platform, marker_values
from envfit.model.project import Dependency, LeftOut, Place, Project, Use
from envfit.model.request import Request
from envfit.model.versions import minor
from envfit.projects.files.declared import Declared

FLAG = Place("--with")
_STACK = "the plan chooses the GPU stack"


@dataclass
class Demands:
    names: Names
    # The lines about each framework, optional ones included.
    frameworks: dict[str, list[Dependency]] = field(default_factory=dict)
    pythons: list[Dependency] = field(default_factory=list)
    # Everything else, by name.
    packages: dict[str, list[Dependency]] = field(default_factory=dict)
    left_out: list[LeftOut] = field(default_factory=list)
    # The CUDA that the project was written for.
    cuda: SpecifierSet | None = None
    # The most used first.
    uses: dict[Api, list[Use]] = field(default_factory=dict)


def demands_of(request: Request, matrix: Matrix) -> Demands:
    return _demands(request.project, request.packages, matrix)


@lru_cache(maxsize=16)
def _demands(project: Project | None, packages: tuple[str, ...], matrix: Matrix) -> Demands:
    demands, flags = Demands(Names(matrix)), Declared()
    for package in packages:
        flags.require(package, FLAG)
    for line in [*flags.dependencies, *(local.dependency for local in flags.locals)]:
        demands.packages.setdefault(line.name, []).append(line)
    if project is None:
        return demands
    demands.left_out += project.left_out
    flagged = set(demands.packages)
    optional = defaultdict(list)
    for line in (*project.dependencies, *_imported(project, demands, matrix)):
        line = _mended(line, demands.names)
        if line.group:
            optional[line.group].append(line)
        if about := matrix.find_framework(line.name):
            _add_framework(demands, about.framework, line)
        elif not line.group and not (line.name in flagged and _is_overruled(line, demands)):
            _add(demands, line)
    for group, lines in optional.items():
        names = f"{group} ({', '.join(dict.fromkeys(line.name or line.written for line in lines))})"
        why = "it is optional; add what you need with --with"
        demands.left_out.append(LeftOut(lines[0].place, names, why))
    demands.uses = _by_api(project.uses, matrix)
    return demands


def _is_overruled(line: Dependency, demands: Demands) -> bool:
    """A flag wins over the project's line on the same package."""
    flags = (other for other in demands.packages[line.name] if other.place == FLAG)
    overruled = any(flag.url or flag.versions.is_disjoint(line.versions) for flag in flags)
    if overruled:
        demands.left_out.append(LeftOut(line.place, line.written, "--with replaces it"))
    return overruled


def _mended(line: Dependency, names: Names) -> Dependency:
    if line.name in names.replaced and not line.url:
        return line._replace(name=names.replaced[line.name], versions=SpecifierSet())
    if line.name in names.companions and line.versions:
        return line._replace(url="")  # a wheel's address names one build, which is refitted
    known = names.packages.get(line.name)
    return line._replace(marker=line.marker or known.marker) if known else line


def _add_framework(demands: Demands, framework: str, line: Dependency) -> None:
    demands.frameworks.setdefault(framework, []).append(line)
    if line.url:
        demands.left_out.append(LeftOut(line.place, line.written, _STACK))
    label = re.search(r"\bcu(?:da)?(\d\d\d?)", " ".join([line.local, *line.extras, line.name]))
    if label and not line.group:
        digits = label[1]
        # 118 is 11.8 and 92 is 9.2, but 12 is any 12.x.
        cuda = digits if re.fullmatch(r"1\d", digits) else f"{digits[:-1]}.{digits[-1]}"
        demands.cuda = demands.cuda or SpecifierSet(f"=={cuda}.*")


def _add(demands: Demands, line: Dependency) -> None:
    role = demands.names.role(line.name)
    if line.name == "python":
        demands.pythons.append(line)
    elif demands.names.is_stack(line.name):
        demands.left_out.append(LeftOut(line.place, line.written, _STACK))
        exact = [part.version.removesuffix(".*") for part in line.versions if part.operator == "=="]
        if role == "toolkit" and exact:
            release = Version(exact[0])
            cuda = minor(release) if len(release.release) > 1 else release
            demands.cuda = demands.cuda or SpecifierSet(f"=={cuda}.*")
    elif role == "host":
        demands.left_out.append(LeftOut(line.place, line.written, "it is not on PyPI"))
    else:
        demands.packages.setdefault(line.name, []).append(line)


def _imported(project: Project, demands: Demands, matrix: Matrix) -> list[Dependency]:
    """What the code imports and no file names: its companions or, with no files, all that is known.

    A module's name is never taken for a package's, which could be a stranger's.
    """
    names, lines = demands.names, []
    listed = {line.name for line in project.dependencies if not line.group} - {"python"}
    named = [about.framework for name in listed if (about := matrix.find_framework(name))]
    # One example that loads its data with another framework does not bring that one in.
    main = {family(name, matrix) for name in named + imported_frameworks(project, names)[:1]}
    for module, place in sorted(project.imports):
        name = names.from_module(module)
        if name is None and not listed:
            why = "no file names its package; add that with --with"
            demands.left_out.append(LeftOut(place, f"import {module}", why))
        if name is None or name in listed or name in matrix.frameworks:
            continue
        companion = names.companions.get(name)
        if (not main or companion.framework in main) if companion else not listed:
            lines.append(Dependency(name, place, f"import {module}"))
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


@cache
def family(framework: str, matrix: Matrix) -> str:
    """The framework that this one stands in for, or itself."""
    return next((e.framework for e in matrix.rows(ERA) if framework in e.substitutes), framework)


@lru_cache(maxsize=4096)
def applies(marker: str, platform: Platform, python: Version) -> bool:
    if not marker:
        return True
    environment = marker_values(platform) | {
        "python_version": str(python),
        # A plan takes a Python's last patch release.
        "python_full_version": f"{python}.99",
        "implementation_version": f"{python}.99",
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "platform_release": "",
        "platform_version": "",
    }
    try:
        return Marker(marker).evaluate(environment)
    except (ValueError, KeyError):  # it compares what cannot be compared
        return False
