"""The forms in which a compiled package can be had beside a build, and the tools that make one."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import cache
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.matrices.tables.compiled import (
    CONFLICT,
    OLD_ABI,
    SDIST,
    TOOLCHAIN,
    TOOLS,
    WHEEL,
    Compiled,
    Conflict,
    Form,
)
from envfit.model.platforms import SYSTEMS, Platform, wheel_platform
from envfit.model.requirement import Requirement
from envfit.model.stack import UNVERSIONED, Artifact
from envfit.model.versions import Pin, Target, minor, version

_ANY = SpecifierSet()


class Candidate(NamedTuple):
    """One release in one form."""

    version: Version
    form: Form
    is_wheel: bool


def package_for(line: Requirement, matrix: Matrix) -> Compiled | None:
    """The row that speaks for a line. A source of the project's own gets one that says nothing."""
    known = None if line.conda else known_names(matrix).compiled.get(line.name)
    if line.extends:
        return known or Compiled(line.extends, line.name, "", cpu=True)
    return None if line.url.endswith(".whl") else known


@cache
def candidates(name: str, platform: Platform, matrix: Matrix) -> tuple[Candidate, ...]:
    """Wheels before sources, and each newest first."""
    package = known_names(matrix).compiled[name]
    found = [
        Candidate(release, form, table is WHEEL)
        for table in (WHEEL, SDIST)
        for form in matrix.rows(table, package.framework)
        if (form.package, form.platform) == (name, wheel_platform(platform))
        for release, _ in package.released
        if release in form.versions
    ]
    return tuple(sorted(found, key=lambda one: (one.is_wheel, one.version), reverse=True))


def any_source(name: str, platform: Platform) -> Candidate:
    """A repository or a folder, of which nothing is known until it is built."""
    return Candidate(UNVERSIONED, Form(name, _ANY, _ANY, _ANY, platform, ""), False)


def source_of(name: str, release: Version, platform: Platform, matrix: Matrix) -> Candidate:
    known = candidates(name, platform, matrix) if name in known_names(matrix).compiled else ()
    own = (one for one in known if not one.is_wheel and one.version == release)
    return next(own, any_source(name, platform))


def goes_with(form: Form, build: Artifact, matrix: Matrix) -> bool:
    """A companion that is built for each variant has the right CUDA wherever the variant is."""
    follows = build.index and form.package in known_names(matrix).companions
    if build.cuda is None:  # makers' pages have CPU builds too, and their files have none
        return build.version in form.against and not form.path.endswith(".whl")
    return build.version in form.against and bool(follows or build.cuda in form.cuda)


def artifact(one: Candidate, build: Artifact, python: Version, matrix: Matrix) -> Artifact:
    """A source's targets are all that it can be compiled for."""
    form = one.form
    found = Artifact(
        form.package,
        one.version,
        build.variant,
        build.platform,
        python=form.python,
        glibc=form.glibc if build.platform != "win-64" else None,
        cuda=build.cuda,
        targets=targets(one, build.cuda, matrix),
        ptx=form.ptx,
        title=form.package,
        origin="wheel" if one.is_wheel else "build",
        pip=(f"{form.package}=={one.version}",),
        source=form.source,
        evidence="measured" if form.sha256 else "published",
    )
    if form.index is None:
        return found
    path = _filled(form.path, one.version, build, python, matrix)
    if not path.endswith(".whl"):
        return replace(found, index=form.index, pages=(path,))
    address = f"{matrix.index(form.index).url}/{path.replace('+', '%2B')}"
    return replace(found, index=form.index, pip=(f"{form.package} @ {address}",))


def targets(one: Candidate, cuda: Version | None, matrix: Matrix) -> tuple[Target, ...]:
    form = one.form
    if cuda is None:
        return ()
    if one.is_wheel and not form.gpus:
        meant = known_names(matrix).compiled[form.package].gpus
        return tuple(t for t in form.targets if version(str(t.capability)) in meant)
    return _compilable(form.targets, form.gpus, cuda, matrix)


@cache
def _compilable(
    fixed: tuple[Target, ...], gpus: SpecifierSet, cuda: Version, matrix: Matrix
) -> tuple[Target, ...]:
    known = [c for c in matrix.architectures if matrix.compiler_knows(cuda, c)]
    if fixed:
        return tuple(target for target in fixed if target.capability in known)
    cubins = [Target("sm", c) for c in known if version(str(c)) in gpus]
    last = [t._replace(kind="compute") for t in cubins if not matrix.is_jetson(t.capability)][-1:]
    return (*cubins, *last)


def _filled(path: str, release: Version, build: Artifact, python: Version, matrix: Matrix) -> str:
    old = any(
        build.version in row.versions
        and build.variant in (row.variants or [build.variant])
        and build.platform in (row.platforms or [build.platform])
        for row in matrix.rows(OLD_ABI, build.name)
    )
    return path.format(
        version=release,
        minor=minor(build.version),
        variant=build.variant,
        abi=str(not old).upper(),
        tags=matrix.filled("{tag}-{abi}", build, python),
        cpu=SYSTEMS[build.platform].machine,
    )


def compiles(one: Artifact, matrix: Matrix) -> bool:
    """Whether installing it takes a compiler. Some sources are only packed."""
    package = known_names(matrix).compiled.get(one.name)
    return one.origin == "build" and not (package and package.packed)


def minutes(one: Artifact, matrix: Matrix) -> int:
    """What it takes one core to compile it for one GPU; 0 if that is not known."""
    package = known_names(matrix).compiled.get(one.name)
    return package.minutes if package else 0


def source_line(package: Compiled, release: Version) -> str:
    """The requirement that means its source."""
    if not package.repository:
        return f"{package.name}=={release}"
    address, mark, folder = package.repository.partition("#")
    tag = package.tag.format(version=release) if release != UNVERSIONED else ""
    return f"{package.name} @ {address}{tag and f'@{tag}'}{mark}{folder}"


@cache
def conflicts(framework: str, matrix: Matrix) -> dict[str, list[Conflict]]:
    found: dict[str, list[Conflict]] = {}
    for row in matrix.rows(CONFLICT, framework):
        found.setdefault(row.package, []).append(row)
    return found


def toolchain(
    cuda: Version | None, platform: Platform, matrix: Matrix, *, nvcc: bool, headers: bool = False
) -> tuple[str, ...]:
    """What conda-forge has of one. A CPU build takes the compiler of the newest CUDA."""
    rows = [row for row in matrix.rows(TOOLCHAIN) if row.platform == wheel_platform(platform)]
    row = next((row for row in reversed(rows) if cuda is None or cuda in row.cuda), None)
    if row is None or not (cuda and nvcc):
        return row.compiler if row else ()
    own = (spec.format(cuda=minor(cuda), major=cuda.major) for spec in row.nvcc)
    return (*row.compiler, *own, *(row.headers if headers else ()))


@cache
def has_toolchain(cuda: Version | None, platform: Platform, matrix: Matrix) -> bool:
    """Whether envfit can supply all that it takes to compile."""
    whole = toolchain(cuda, platform, matrix, nvcc=True)
    return bool(whole) and (not cuda or whole != toolchain(cuda, platform, matrix, nvcc=False))


def build_tools(builds: tuple[Artifact, ...], matrix: Matrix) -> Iterator[Pin]:
    """Those that an extension of these frameworks gets, whatever it declares."""
    for row in matrix.rows(TOOLS):
        beside = any(b.name == row.framework and b.version in row.beside for b in builds)
        if beside or not (row.framework or row.sign or row.before):
            yield from map(Pin.parse, row.requires)


def tools_of(day: date, matrix: Matrix) -> tuple[str, ...]:
    """What the packages of a day took for granted in every environment."""
    rows = [row for row in matrix.rows(TOOLS) if row.before and day < row.before]
    return min(rows, key=lambda row: row.before or day).requires if rows else ()


def older_tools(output: str, matrix: Matrix) -> list[str]:
    """The limits that a failed build's output calls for."""
    rows = (row for row in matrix.rows(TOOLS) if row.sign and row.sign in output)
    return [line for row in rows for line in row.requires]
