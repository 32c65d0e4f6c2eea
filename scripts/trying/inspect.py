"""Download the wheels that tests/kernels describes (several GB), and check `inspect` on them.

For each: its groups are those on record, its verdicts are those on record, and every library has
the entries that cuobjdump lists. Name cases to check only those; `--record WHEEL` prints the start
of a new one.
"""

import sys
import tempfile
import zipfile
from pathlib import Path

import cuobjdump
import recorded

from envfit.binaries.wheel import read_wheel
from envfit.indexes.index import Index
from envfit.indexes.settings import Settings
from envfit.matrices import Matrix

MATRIX = Matrix()


def problems(case, wheel, programs):
    package = read_wheel(wheel, MATRIX)
    if recorded.libraries(package) != case["library"]:
        yield "its groups are not those on record"
    if (verdicts := recorded.verdicts(case, package, MATRIX)) != case["support"]:
        yield f"its verdicts are {verdicts}"
    for library in package.libraries:
        with zipfile.ZipFile(wheel) as archive:
            path = Path(archive.extract(library.name, wheel.parent))
        listed, found = cuobjdump.listed(programs, path), cuobjdump.found(library)
        path.unlink()
        if listed != found:
            yield f"{library.name}: cuobjdump lists {listed}, envfit {found}"


def main(arguments: list[str]) -> None:
    if arguments[:1] == ["--record"]:
        path = Path(arguments[1])
        print(recorded.text(read_wheel(path, MATRIX), path.name), end="")
        sys.exit()

    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        programs = cuobjdump.install(Path(scratch))
        index = Index(Settings.load())
        for name in arguments or recorded.CASES:
            case = recorded.CASES[name]
            (listed,) = [
                wheel for wheel in index.wheels(case["name"]) if wheel.filename == case["file"]
            ]
            wheel = index.download(listed, Path(scratch))
            found = list(problems(case, wheel, programs))
            wheel.unlink()
            print(f"{name}: {'; '.join(found) or 'ok'}", flush=True)
            failed |= bool(found)
    sys.exit(failed)
