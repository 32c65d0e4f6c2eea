"""The facts that go into a lock, and the matrix that they make when they come out of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.fit import Verdict
from envfit.fit.libraries import Choice, library_row
from envfit.indexes.records import Resolution
from envfit.locks.lock import Locked, Stack
from envfit.matrices import Matrix
from envfit.matrices.schema import Table
from envfit.matrices.tables.faults import FAULT, Fault
from envfit.matrices.tables.frameworks import ABOUT, BUILD, PYTHON, About, Python
from envfit.matrices.tables.hardware import LIBRARY, Library
from envfit.model.build import Build
from envfit.model.machine import PLATFORMS
from envfit.model.versions import version

T = TypeVar("T")
_ANY = SpecifierSet()
_GLIBC = re.compile(r"manylinux_(\d+)_(\d+)|manylinux(2014|2010|1)_")
_OLD_MANYLINUX = {"2014": "2.17", "2010": "2.12", "1": "2.5"}


def locked(verdicts: Sequence[Verdict], python: Version, resolution: Resolution) -> Locked:
    """The facts of one build, from its verdicts on the machines of a stack."""
    build, matrix = verdicts[0].build, verdicts[0].matrix
    choices = list(libraries(verdicts[0], resolution))
    facts = Build(
        build.framework,
        build.version,
        build.variant,
        build.platform,
        build.released,
        python=(python,),
        pip=(),
        source="",
        cuda=build.cuda,
        cudnn=next((c.version for c in choices if c.row.name == "cuDNN"), build.cudnn),
        targets=build.targets,
        ptx=build.ptx or (matrix.toolkit(build.cuda).ptx if build.cuda else None),
        note=build.note,
    )
    served = tuple(
        (row.name, tuple(t for t in row.targets if row.jit or t.kind == "sm"))
        for row, *_ in choices
    )
    title = matrix.frameworks[build.framework].title
    return Locked(title, facts, served, tuple(_faults(verdicts, python)))


def libraries(verdict: Verdict, resolution: Resolution) -> Iterator[Choice]:
    """Where a build accepts a range, it is the release that was resolved that counts."""
    resolved = {package.name: package.version for package in resolution.pip}
    for choice in verdict.libraries:
        row, cuda = choice.row, verdict.build.cuda
        if choice.floats and cuda and (found := resolved.get(row.package or "")):
            row = library_row(row.name, version(found), cuda, verdict.matrix) or row
            choice = Choice(row, version(found))
        yield choice


def _about(build: Build, python: Version, matrix: Matrix) -> Iterator[Fault]:
    """The faults of a release on one Python that some machine could show."""
    platforms = {build.platform, "wsl" if build.platform == "linux-64" else build.platform}
    for fault in matrix.faults(build.framework):
        here = not fault.platforms or platforms.intersection(fault.platforms)
        if here and build.version in fault.versions and python in fault.python:
            yield fault


def _faults(verdicts: Sequence[Verdict], python: Version) -> Iterator[Fault]:
    carried = {fault.id for verdict in verdicts for fault in verdict.with_effect("remedy")}
    for fault in _about(verdicts[0].build, python, verdicts[0].matrix):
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
        needs.append(min(map(glibc_of, (file.name for file in package.files)), default=_NONE))
    return max((need for need in needs if need != _NONE), default=None)


_NONE = Version("0")


def glibc_of(wheel: str) -> Version:
    """The oldest glibc that a wheel's name promises; 0 if it says nothing."""
    tags = _GLIBC.findall(wheel)
    return min((version(_OLD_MANYLINUX.get(old, f"{a}.{b}")) for a, b, old in tags), default=_NONE)


class StackMatrix(Matrix):
    """A stack's builds as the only ones there are, beside today's knowledge of hardware."""

    def __init__(self, stack: Stack, today: Matrix) -> None:
        super().__init__()
        self._today, plan = today, stack.plan
        self._own: dict[str, list[Any]] = {
            PYTHON.name: [Python(plan.python, plan.builds[0].released, PLATFORMS, "")],
            BUILD.name: [replace(build, glibc=plan.glibc) for build in plan.builds],
            ABOUT.name: [],
            LIBRARY.name: [],
            FAULT.name: [],
        }
        for title, build, served, faults in stack.frameworks:
            self._own[ABOUT.name].append(About(build.framework, title, "", ""))
            self._own[FAULT.name] += [*faults, *self._learnt_since(build, faults)]
            if cuda := build.cuda:
                releases = {"cuBLAS": cuda, "cuDNN": build.cudnn or cuda}
                self._own[LIBRARY.name] += [
                    Library(name, cuda.major, releases[name], targets, "", jit=True)
                    for name, targets in served
                ]

    def _learnt_since(self, build: Build, known: Sequence[Fault]) -> Iterator[Fault]:
        """A fault that was found after locking is told, and stops no one."""
        for fault in _about(build, build.python[0], self._today):
            if fault.effect != "remedy" and all(fault.id != old.id for old in known):
                yield fault._replace(effect="warn")

    def rows(self, table: Table[T], framework: str | None = None) -> tuple[T, ...]:
        if table.name not in self._own:
            return self._today.rows(table, framework)
        return tuple(r for r in self._own[table.name] if not framework or r.framework == framework)
