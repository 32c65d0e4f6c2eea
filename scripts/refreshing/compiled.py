"""List the releases of the compiled packages, measure PyPI's wheels, and rewrite their rows.

    scripts/refresh compiled [PACKAGE]...     default: all

Every release's requirement on its framework is read. Of the releases of a series that agree in it,
the last is downloaded, on the platforms that the package's row names, and speaks for the others.
A wheel that has a row is not downloaded again, so a run that was stopped can be resumed.
"""

import math
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import tomli
from packaging.requirements import Requirement
from packaging.version import Version

from envfit import files, resources
from envfit.binaries import names
from envfit.binaries.kernels import in_order
from envfit.formats import checksums
from envfit.indexes.index import Index
from envfit.indexes.settings import Settings
from envfit.matrices import Matrix
from envfit.matrices.tables.compiled import COMPILED, WHEEL
from envfit.measure.downloads import Downloads
from envfit.measure.recording import block
from envfit.measure.rows import python_ranges, words
from envfit.model.platforms import applies
from envfit.model.versions import canonical_name
from refreshing.needs import requires_dist

PLATFORMS = ("linux-64", "linux-aarch64", "win-64")
FOR_TOOLKIT = re.compile(r"_cuda(\d\d)(\d)(?:_\w+)?\.(?:so|dll)$")
# A wheel for any platform that is larger than this holds Linux's libraries all the same.
PURE = 10_000_000


def requirements(offer, platform):
    return {
        canonical_name(one.name): one.specifier
        for one in map(Requirement, requires_dist(offer.wheel))
        if applies(str(one.marker or ""), platform, offer.python[-1])
    }


def series(version):
    return version.release[: 2 if any(version.release[:2]) else 3]


def kernels(package, version, reading):
    """What a wheel serves beside each CUDA. Some have a library for each toolkit."""
    libraries = reading.package.libraries
    own = {}
    for library in libraries:
        if found := FOR_TOOLKIT.search(library.name):
            own.setdefault(Version(f"{found[1]}.{found[2]}"), []).append(library)
    if not own:
        linked = (names.versioned(n) for one in libraries if one.core for n in one.needs)
        majors = {found[1].major for found in linked if found and found[0] == "cudart"}
        cuda = f"=={majors.pop()}.*" if len(majors) == 1 else ""
        yield [cuda], reading.package.targets, reading.package.ptx
        return
    nearest = package.nearest_cuda is not None and version in package.nearest_cuda
    holds = {cuda: in_order(t for one in own[cuda] for t in one.holds) for cuda in own}
    for served, alike in groupby(sorted(own), key=holds.get):
        cudas = list(alike)
        ranges = [around(cuda, own) if nearest else f"=={cuda}.*" for cuda in cudas]
        yield ranges, served, max(own[cudas[-1]][0].ptx_versions, default=None)


def around(cuda, offered):
    """The toolkits for which this one's library is the nearest of its major."""
    kin = [other for other in offered if other.major == cuda.major]
    end = min((other for other in kin if other > cuda), default=cuda.major + 1)
    return f">={cuda.major if cuda == min(kin) else cuda},<{end}"


class Refresher:
    def __init__(self, matrix, earlier):
        settings = Settings.load(indexes=matrix.index_urls)
        self.index = Index(settings)
        self.downloads, self.earlier = Downloads(matrix, settings), earlier

    def rows(self, package, platform):
        offers = self.downloads.offers(package.name, platform)
        offers = [
            offer
            for offer in offers
            if offer.version in package.versions
            if platform == "linux-64"
            or "-any." not in offer.wheel.filename
            or offer.wheel.size < PURE
        ]
        with ThreadPoolExecutor(8) as pool:
            needs = list(pool.map(lambda o: requirements(o, platform), offers))

        def likeness(pair):
            offer, needed = pair
            # A patch may add a toolkit's library, which shows in the size.
            size = round(math.log(offer.wheel.size, 1.05)) if package.nearest_cuda else 0
            return (series(offer.version), size), str(needed.get(package.framework, "")), offer[2:4]

        for (_, against, _), group in groupby(zip(offers, needs, strict=True), key=likeness):
            group = list(group)
            first, (last, needed) = group[0][0], group[-1]
            span = f">={first.version},<={last.version}" if group[1:] else f"=={last.version}"
            row = {"package": package.name, "versions": span, "against": against}
            row |= {"platform": platform, "python": python_ranges(last.python)}
            row |= {"glibc": str(last.glibc)} if last.glibc else {}
            for measured in self.measured(package, last, needed, platform):
                yield row | measured

    def measured(self, package, offer, needed, platform):
        wheel = offer.wheel
        for name in needed.keys() & package.kernels_in:
            found = [o for o in self.downloads.offers(name, platform) if o.version in needed[name]]
            if not found:
                return []  # it cannot be installed
            wheel = found[-1].wheel
        if platform not in package.measured:
            return [{"cudas": [""]}]
        keys = ("cudas", "targets", "ptx", "file", "sha256")
        known = [row for row in self.earlier if row.get("sha256") == wheel.sha256]
        if known:
            same = (row for row in known if row["versions"] == known[0]["versions"])
            return [{key: row[key] for key in keys if key in row} for row in same]
        print(wheel.filename, flush=True)
        reading = self.downloads.read([wheel])
        rows = [
            dict(zip(keys, (cudas, words(served), ptx and str(ptx), *reading[:2]), strict=True))
            for cudas, served, ptx in kernels(package, offer.version, reading)
        ]
        return [{key: value for key, value in row.items() if value} for row in rows]


def write(path, framework, days, wheels):
    head = f'# {files.MARK}, from the wheels that the rows name.\nframework = "{framework}"\n'
    head += 'source = "the releases\' files on PyPI"\n'
    released = (
        f'[[compiled]]\nname = "{name}"\n\n[compiled.released]\n'
        + "".join(f'"{version}" = {day}\n' for version, day in days[name].items())
        for name in sorted(days)
    )
    rows = (block(WHEEL, row) for row in sorted(wheels, key=lambda row: row["package"]))
    files.write_text(path, checksums.sealed("\n".join([head, *released, *rows])))


def main(arguments: list[str]) -> None:
    matrix = Matrix()
    for package in matrix.rows(COMPILED):
        if package.repository or (arguments and package.name not in arguments):
            continue
        path = resources.MATRICES / COMPILED.files[-1].format(framework=package.framework)
        content = tomli.loads(path.read_text("utf-8")) if path.exists() else {}
        days = {row["name"]: row["released"] for row in content.get("compiled", [])}
        wheels = content.get("wheel", [])
        refresher = Refresher(matrix, wheels)
        found = refresher.index.days(package.name).items()
        if found := {str(v): day for v, day in found if v in package.versions}:
            days[package.name] = found
        others = [row for row in wheels if row["package"] != package.name]
        own = []
        try:
            for platform in PLATFORMS if package.measured else ():
                own.extend(refresher.rows(package, platform))
            wheels = others + own
        finally:  # after an interruption, the rows so far are kept beside the earlier ones
            write(path, package.framework, days, wheels + [r for r in own if r not in wheels])
