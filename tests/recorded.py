"""The groups of real wheels, in tests/kernels, so that their verdicts are tested with no download.

`scripts/try inspect` records a wheel, and checks the records against the wheels.
"""

import re
from pathlib import Path

import tomli
import tomli_w
from packaging.version import Version

from envfit.binaries.kernels import Binary, Group, Package
from envfit.binaries.summary import summarise
from envfit.binaries.support import support_of
from envfit.model.machine import Gpu, Machine
from envfit.model.versions import Capability, Target

CASES = {
    path.stem: tomli.loads(path.read_text())
    for path in sorted(Path(__file__).with_name("kernels").glob("*.toml"))
}


def libraries(package):
    return [
        {
            "name": library.name,
            "needs": " ".join(library.needs),
            "groups": [
                f"{g.count} x {' '.join(map(str, g.targets))}, PTX {g.ptx or '-'}, {g.size} bytes"
                for g in library.groups
            ],
        }
        for library in package.libraries
        if library.groups
    ]


def text(package, file):
    case = {"name": package.name, "version": str(package.version), "file": file, "support": {}}
    return tomli_w.dumps(case | {"library": libraries(package)})


def _group(line):
    count, targets, ptx, size = re.fullmatch(r"(\d+) x (.*), PTX (.+), (\d+) bytes", line).groups()
    ptx = None if ptx == "-" else Version(ptx)
    return Group(tuple(map(Target.parse, targets.split())), ptx, int(count), int(size))


def package(case, matrix):
    found = tuple(
        Binary(row["name"], tuple(map(_group, row["groups"])), (*row["needs"].split(),), "linux-64")
        for row in case["library"]
    )
    return summarise(Package(case["name"], Version(case["version"]), found, compiled=True), matrix)


def verdicts(case, package, matrix):
    gpus = tuple(Gpu(name, (Capability.parse(name),)) for name in case["support"])
    return {
        found.gpu.name: found.support for found in support_of(package, Machine(gpus=gpus), matrix)
    }
