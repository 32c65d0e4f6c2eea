"""What the matrices know of a package: its toolkit, its build, its cuBLAS and cuDNN."""

import re
from collections.abc import Iterable

from packaging.version import Version

from envfit.binaries import names
from envfit.binaries.kernels import Package
from envfit.matrices import Matrix
from envfit.matrices.tables.hardware import LIBRARY, Library
from envfit.model.stack import Artifact
from envfit.model.versions import canonical_name


def built_with(package: Package, matrix: Matrix) -> Version | None:
    """The oldest toolkit that can have built it, going by its runtime's name and by its PTX."""
    core = [library for library in package.libraries if library.core]
    linked = filter(None, (names.versioned(name) for library in core for name in library.needs))
    runtimes = [version for name, version in linked if name == "cudart"]
    ptx = max((g.ptx for library in core for g in library.groups if g.ptx), default=None)
    writers = [toolkit.version for toolkit in matrix.toolkits if ptx and toolkit.ptx >= ptx]
    if len({runtime.major for runtime in runtimes}) > 1:  # one library for each toolkit
        return min(runtimes)
    return max(runtimes + writers[:1], default=None)


def known_build(package: Package, matrix: Matrix) -> Artifact | None:
    """The row of a framework's release that these binaries agree with."""
    about = matrix.find_framework(package.name)
    if not (about and package.version):
        return None
    builds = [
        b for b in matrix.builds(about.framework) if b.version.public == package.version.public
    ]
    if package.archs or (package.version.local or "cpu").startswith(("rocm", "xpu")):
        return None
    if not package.libraries:
        cpu = (b for b in builds if not b.uses_gpu and _installs(b) == package.name)
        return next(cpu, None) if package.compiled and not package.unreadable else None
    cuda = built_with(package, matrix)
    platforms = {library.platform for library in package.libraries}
    builds = [b for b in builds if b.cuda and b.platform in platforms]
    builds = [b for b in builds if not (cuda and b.cuda) or b.cuda.major == cuda.major]

    def likeness(build: Artifact) -> tuple[bool, ...]:
        return (
            build.variant == package.version.local if package.version else False,
            build.cuda == cuda,
            build.index is None,
        )

    return max(builds, key=likeness, default=None)


def _installs(build: Artifact) -> str:
    return canonical_name(re.split(r"[^\w.-]", build.pip[0])[0])


def library_rows(
    files: Iterable[str], cuda: Version | None, matrix: Matrix
) -> dict[str, list[Library]]:
    """For cuBLAS and cuDNN, the rows of the releases that go by these file names."""
    majors = {(name, version.major) for name, version in filter(None, map(names.versioned, files))}
    found: dict[str, list[Library]] = {}
    for row in matrix.rows(LIBRARY):
        if (row.name.lower(), row.version.major) in majors:
            found.setdefault(row.name, []).append(row)
    if cuda and "cuDNN" in found:  # one file name serves several toolkits
        found["cuDNN"] = [r for r in found["cuDNN"] if r.cuda == cuda.major] or found["cuDNN"]
    return found
