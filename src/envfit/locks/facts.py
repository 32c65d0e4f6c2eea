"""The facts that go into a lock, and the stack that they make when they come out of it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.fit import LibraryChoice, Part
from envfit.indexes.records import Resolution
from envfit.matrices import Matrix
from envfit.matrices.compiled import source_of, targets
from envfit.model.plan import Plan
from envfit.model.platforms import ANY_GLIBC, glibc_of
from envfit.model.stack import Artifact, Fault, Stack
from envfit.model.versions import Target, version

_ANY = SpecifierSet()


def locked(parts: Sequence[Part], python: Version, resolution: Resolution) -> Artifact:
    """One build, as it was checked on each machine of a stack, with its facts stated."""
    build, matrix = parts[0].installed, parts[0].matrix
    choices = list(libraries(parts[0], resolution))
    facts = Artifact(
        build.name,
        build.version,
        build.variant,
        build.platform,
        build.released,
        python=(python,),
        cuda=build.cuda,
        cudnn=next((c.version for c in choices if c.name == "cuDNN"), build.cudnn),
        targets=build.targets,
        ptx=build.ptx or (matrix.toolkit(build.cuda).ptx if build.cuda else None),
        archs=build.archs,
        macos=build.macos,
        note=build.note,
        title=matrix.frameworks[build.name].title,
        faults=tuple(_faults(parts, python)),
    )
    return with_libraries(facts, {choice.name: choice.targets for choice in choices})


def with_libraries(build: Artifact, served: Mapping[str, tuple[Target, ...]]) -> Artifact:
    """`served` is what its cuBLAS and its cuDNN have kernels for."""
    releases = {"cuBLAS": build.cuda, "cuDNN": build.cudnn}
    libraries = (
        Artifact(name, release, build.variant, build.platform, targets=served[name])
        for name, release in releases.items()
        if release and name in served
    )
    return replace(build, libraries=tuple(libraries))


def compiled(plan: Plan, resolution: Resolution, matrix: Matrix) -> Iterator[Artifact]:
    """The plan's compiled packages as they were found: a wheel that is missing is built."""
    built = {package.name for package in resolution.pip if package.against}
    for one in plan.compiled:
        if one.name in built and one.origin == "wheel":
            source = source_of(one.name, one.version, plan.platform, matrix)
            served = targets(source, one.cuda, matrix)
            yield replace(one, origin="build", targets=served, ptx=None, glibc=None)
        else:
            yield replace(one, origin="build" if one.name in built else "wheel")


def compiles(resolution: Resolution) -> bool:
    """Whether anything is compiled in it, as it is installed or afterwards."""
    has_nvcc = any(package.name == "cuda-nvcc" for package in resolution.conda)
    return has_nvcc or any(package.against for package in resolution.pip)


def stack_of(plan: Plan, matrix: Matrix) -> Stack:
    """A lock's plan, to be checked. A fault that was found since is told, and stops no one."""
    builds = []
    for build in plan.builds:
        faults = {fault.id: fault for fault in build.faults or ()}
        for fault in _about(build, plan.python, matrix):
            if fault.effect != "remedy":
                faults.setdefault(fault.id, fault._replace(effect="warn"))
        builds.append(replace(build, glibc=plan.glibc, faults=tuple(faults.values())))
    return plan.stack._replace(artifacts=tuple(builds))


def libraries(part: Part, resolution: Resolution) -> Iterator[LibraryChoice]:
    """Where a build accepts a range, it is the release that was resolved that counts."""
    resolved = {package.name: package.version for package in resolution.pip}
    for choice in part.libraries:
        found = resolved.get(choice.package or "") if choice.floats else None
        if (
            found
            and choice.cuda
            and (row := part.matrix.library(choice.name, version(found), choice.cuda))
        ):
            choice = LibraryChoice.of(row, version(found), choice.cuda)
        yield choice


def _about(build: Artifact, python: Version, matrix: Matrix) -> Iterator[Fault]:
    """The faults of a release on one Python that some machine could show."""
    platforms = {build.platform, "wsl" if build.platform == "linux-64" else build.platform}
    for fault in matrix.faults(build.name):
        here = not fault.platforms or platforms.intersection(fault.platforms)
        if here and build.version in fault.versions and python in fault.python:
            yield fault


def _faults(parts: Sequence[Part], python: Version) -> Iterator[Fault]:
    carried = {fault.id for part in parts for fault in part.with_effect("remedy")}
    for fault in _about(parts[0].artifact, python, parts[0].matrix):
        if fault.effect != "remedy":
            yield fault._replace(versions=_ANY, python=_ANY)
        elif fault.id not in carried and (fault.gpus or fault.glibc or "wsl" in fault.platforms):
            # Another machine would need a remedy that this stack lacks.
            yield fault._replace(versions=_ANY, python=_ANY, effect="refuse")


def oldest_glibc(resolution: Resolution) -> Version | None:
    """The least that every package runs on, by its own word."""
    needs = [
        version(found[1])
        for package in resolution.conda
        for needed in package.depends
        if (found := re.match(r"__glibc *>= *(\d+\.\d+)", needed))
    ]
    for package in resolution.pip:
        needs.append(min(map(glibc_of, (file.name for file in package.files)), default=ANY_GLIBC))
    return max((need for need in needs if need != ANY_GLIBC), default=None)
