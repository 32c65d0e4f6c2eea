"""Write each framework's needs.toml, and matrices/wheels.toml, from the wheels on PyPI.

scripts/refresh needs               read the releases that have no row yet
scripts/refresh needs torchvision   print what each release of a companion requires
"""

import io
import re
import zipfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from email.parser import BytesHeaderParser

import tomli_w
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import compatible_tags, cpython_tags
from packaging.version import Version

from envfit.indexes.index import Index, Wheel
from envfit.indexes.settings import Settings
from envfit.matrices import Matrix
from envfit.matrices.names import Names, known_names
from envfit.matrices.tables.frameworks import PYTHON
from envfit.matrices.tables.projects import NEEDS, PACKAGE
from envfit.model.versions import canonical_name

HEADER = "# Written by scripts/refresh needs.\n"
SETTINGS = Settings.load()
INDEX = Index(SETTINGS)


class Remote(io.RawIOBase):
    """A file read by ranges: a wheel's metadata is a few kilobytes of a gigabyte."""

    def __init__(self, url: str) -> None:
        self.url, self.session, self.position = url, SETTINGS.session(), 0
        self.size = int(self._get("0-0").headers["Content-Range"].rpartition("/")[2])

    def _get(self, span: str):
        response = self.session.get(self.url, headers={"Range": f"bytes={span}"})
        response.raise_for_status()
        return response

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def read(self, size: int = -1) -> bytes:
        end = self.size if size < 0 else min(self.size, self.position + size)
        data = self._get(f"{self.position}-{end - 1}").content if end > self.position else b""
        self.position += len(data)
        return data


def linux_wheels(package: str) -> list[Wheel]:
    return [
        wheel
        for wheel in INDEX.wheels(package)
        if re.search(r"linux.*x86_64|-any\.whl", wheel.filename)
        and not ("musl" in wheel.filename or wheel.version.is_prerelease)
    ]


def requires_dist(wheel: Wheel) -> list[str]:
    with zipfile.ZipFile(Remote(wheel.url)) as archive:
        name = next(n for n in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", n))
        return BytesHeaderParser().parsebytes(archive.read(name)).get_all("Requires-Dist", [])


def requirements(wheel: Wheel) -> list[Requirement]:
    """What the wheel always requires, leaving out its extras."""
    lines = requires_dist(wheel)
    return [Requirement(line) for line in lines if "extra" not in line.partition(";")[2]]


def limits(wheel: Wheel, names: Names) -> tuple[str, ...]:
    """Its limits on packages outside the GPU stack, which the `[[build]]` rows cover."""
    kept = set()
    for requirement in requirements(wheel):
        requirement.name = canonical_name(requirement.name)
        if requirement.specifier and not names.is_stack(requirement.name):
            kept.add(str(requirement))
    return tuple(sorted(kept))


def write_needs(framework: str, matrix: Matrix) -> None:
    known = {row.version: row.requires for row in matrix.rows(NEEDS, framework)}
    on_pypi = [b for b in matrix.builds(framework) if not b.index and b.platform != "osx-arm64"]
    wheels = {}
    for package in sorted({re.split(r"[\[=]", build.pip[0])[0] for build in on_pypi}, reverse=True):
        wheels |= {wheel.version: wheel for wheel in linux_wheels(package)}
    if not wheels:
        return
    versions = sorted({b.version for b in matrix.builds(framework)} & wheels.keys() - known.keys())
    names = known_names(matrix)
    with ThreadPoolExecutor(4) as pool:
        known |= zip(versions, pool.map(lambda v: limits(wheels[v], names), versions), strict=True)
    alike = defaultdict(list)
    for version, requires in sorted(known.items()):
        alike[requires].append(str(version))
    text = HEADER + tomli_w.dumps({"framework": framework, "source": f"pypi:{framework}"})
    for requires, releases in alike.items():
        text += f"\n[[needs]]\n{array('versions', releases)}{array('requires', requires)}"
    (matrix.root / "frameworks" / framework / "needs.toml").write_text(text, "utf-8")


def array(key: str, items) -> str:
    """A TOML array on as few lines as it takes."""
    words = [f"'{item}'" if '"' in item else f'"{item}"' for item in items]
    if len(line := f"{key} = [{', '.join(words)}]\n") <= 100:
        return line
    lines = [" "]
    for word in words:
        if len(lines[-1] + word) > 97:
            lines.append(" ")
        lines[-1] += f" {word},"
    return "\n".join([f"{key} = [", *lines, "]\n"])


def wheel_ranges(package: str, pythons: list[Version]) -> dict[str, str]:
    wheels, ranges = linux_wheels(package), {}
    for python in pythons:
        abis = [f"cp3{python.minor}", f"cp3{python.minor}m"]
        tags = [*cpython_tags(python.release, abis, ["-"]), *compatible_tags(python.release)]
        usable = {(tag.interpreter, tag.abi) for tag in tags}
        versions = [
            wheel.version
            for wheel in wheels
            if any((tag.interpreter, tag.abi) in usable for tag in wheel.tags)
            and SpecifierSet(wheel.requires_python or "").contains(f"{python}.99")
        ]
        if versions:
            is_current = versions[-1] == wheels[-1].version
            # A late patch of an old series may have a wheel where the series after it have none.
            between = {
                w.version.release[:2] for w in wheels if versions[0] < w.version < versions[-1]
            }
            holes = sorted(between - {version.release[:2] for version in versions})
            clauses = [f">={versions[0]}", *(f"!={major}.{minor}.*" for major, minor in holes)]
            ranges[str(python)] = ",".join(clauses + ([] if is_current else [f"<={versions[-1]}"]))
    return ranges


def write_wheels(matrix: Matrix) -> None:
    pythons = sorted(row.version for row in matrix.rows(PYTHON))
    text = f"{HEADER}# For each Python, the releases that have a wheel for Linux on x86-64.\n"
    for package in sorted(row.name for row in matrix.rows(PACKAGE) if row.wheels):
        row = {"name": package, "source": f"pypi:{package}"}
        text += f"\n[[package]]\n{tomli_w.dumps(row)}"
        for python, versions in wheel_ranges(package, pythons).items():
            text += f'wheels."{python}" = "{versions}"\n'
    (matrix.root / "wheels.toml").write_text(text, "utf-8")


def show_companion(package: str, matrix: Matrix) -> None:
    wheels = {wheel.version: wheel for wheel in linux_wheels(package)}
    with ThreadPoolExecutor(4) as pool:
        for version, found in zip(wheels, pool.map(requirements, wheels.values()), strict=True):
            print(package, version, *(r for r in found if matrix.find_framework(r.name)))


def main(packages: list[str]) -> None:
    matrix = Matrix()
    for package in packages:
        show_companion(package, matrix)
    if not packages:
        for framework in matrix.frameworks:
            write_needs(framework, matrix)
        write_wheels(matrix)
