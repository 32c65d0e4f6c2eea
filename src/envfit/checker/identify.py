"""From pins to the builds that they stand for. Where that is not certain, it says so."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import cache

from packaging.version import Version

from envfit.checker.targets.pinned import Pinned, Selection, release
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.matrices.tables.builds import CONDA, CondaBuild
from envfit.matrices.tables.frameworks import About
from envfit.model.platforms import Platform, wheel_platform
from envfit.model.reason import Reason
from envfit.model.stack import Artifact
from envfit.model.versions import minor, package_of
from envfit.solver.history import newest_first

# The cause of a reason that leaves the answer open.
UNKNOWN = "unknown"
_DRIFT = "dependency-drift"


@dataclass
class Identity:
    """One framework of a selection, on one platform."""

    pin: Pinned
    build: Artifact | None = None
    # Whether its kernels are known. If not, `build` tells no more than its CUDA.
    known: bool = True
    # What holds on any machine, and what only on one whose GPU is to be used.
    reasons: list[Reason] = field(default_factory=list)
    on_gpu: list[Reason] = field(default_factory=list)
    # Whether it is the CPU build by the team's own word, and not by the platform's doing.
    meant_for_cpu: bool = True


def identify(selection: Selection, platform: Platform, matrix: Matrix) -> list[Identity]:
    found: dict[str, list[Pinned]] = {}
    for pin in selection.packages:
        about = matrix.find_framework(pin.name)
        if about and (pin.is_conda or pin.name not in about.aliases):
            found.setdefault(about.framework, []).append(pin)
    return [
        _Identifier(matrix.frameworks[name], selection, platform, matrix).identify(pins)
        for name, pins in found.items()
    ]


def cuda_in(text: str) -> Version | None:
    """`cu126`, `cuda118_py311`, `py3.11_cuda12.1_cudnn8`, `cuda12-plugin`; a major may be alone."""
    found = re.search(r"cu(?:da)?(1\d|[89])\.?(\d)?", text)
    return release(".".join(filter(None, found.groups()))) if found else None


def of_conda(row: CondaBuild, matrix: Matrix) -> Artifact:
    variant = f"cuda{row.cuda.major}{row.cuda.minor}"
    day = dict(known_names(matrix).days(row.framework)).get(row.version)
    build = Artifact(
        row.framework, row.version, variant, row.platform, cuda=row.cuda, targets=row.targets
    )
    return replace(build, released=day or build.released, faults=(), conda=(row.package,))


@dataclass
class _Identifier:
    about: About
    selection: Selection
    platform: Platform
    matrix: Matrix

    def identify(self, pins: Sequence[Pinned]) -> Identity:
        # What pip installs goes over what conda did.
        own = [pin for pin in pins if not pin.is_conda]
        found = self._from_pip(own) if own else self._from_conda(pins)
        if found.build and found.pin.build and found.build.faults is None:
            # What pip would resolve beside it is no concern of an image's, or of conda's.
            faults = self.matrix.faults(self.about.framework)
            theirs = (f for f in faults if f.pip or not (f.cause == _DRIFT or f.effect == "remedy"))
            kept = tuple(fault for fault in theirs if found.build.version in fault.versions)
            found.build = replace(found.build, faults=kept)
        if found.build and found.build.cuda and found.known:
            found.on_gpu += self._unsupplied(found.build, found.pin)
            found.build = self._with_libraries(found.build)
        return found

    def _rows(
        self, version: Version, platform: Platform, *, listed: bool = False
    ) -> list[Artifact]:
        builds = newest_first(self.about.framework, platform, self.matrix)
        same = (build for build in builds if build.version.public == version.public)
        return [b for b in same if bool(b.archs) == listed and not b.from_conda]

    def _of_another_vendor(self, pin: Pinned, kin: Sequence[Pinned]) -> Identity | None:
        """By its label, or by the plugin that is pinned beside it."""
        assert pin.version
        pinned = {one.name: one.version for one in self.selection.packages}
        labels = [v for v in pin.variants if v.startswith(("rocm", "xpu"))]
        for row in self._rows(pin.version, self.platform, listed=True):
            plugins = [*map(package_of, row.pip[1:2])]
            if "+{variant}" in row.pip[0]:
                is_it = row.variant in labels
            else:
                is_it = package_of(row.pip[0]) == pin.name and pinned.keys() >= {*plugins}
                is_it &= not pin.version.local and (
                    pin.or_pypi or bool(pin.variants) or not pin.sources
                )
            if is_it and any("{arch}" in page for page in row.pages):
                own = tuple(arch for arch in row.archs if f"rocm-sdk-device-{arch}" in pinned)
                asked = (a for a in row.archs if {f"device-{a}", "device-all"} & {*pin.extras})
                # A plugin with no ROCm pinned beside it takes the machine's.
                archs = own or tuple(asked) or (row.archs if plugins else ())
                return Identity(pin, replace(row, archs=archs))
            if is_it:
                return Identity(pin, row)
        names = (one.name for one in (*kin, *self.selection.packages))
        plugin = re.compile(rf"{self.about.framework}-(rocm|metal)")
        labels += [found[1] for found in map(plugin.match, names) if found]
        if not labels:
            return None
        return replace(self._doubt("pinned.unknown", pin), build=self._bare(pin, labels[0]))

    def _doubt(self, kind: str, pin: Pinned, needed: object = None) -> Identity:
        """With as much as its label, or the CUDA beside it, tells."""
        found = Identity(pin, None, False, [Reason(kind, UNKNOWN, found=pin, needed=needed)])
        label = pin.build or "".join(pin.variants if len(pin.variants) == 1 else ())
        cuda = cuda_in(label) or (None if label else self._toolkit_version)
        if kind in ("pinned.unknown", "pinned.which") and cuda and len(cuda.release) > 1:
            found.build = self._bare(pin, f"cu{cuda.major}{cuda.minor}", cuda)
        return found

    def _bare(self, pin: Pinned, variant: str, cuda: Version | None = None) -> Artifact:
        assert pin.version
        public = Version(pin.version.public)
        return Artifact(self.about.framework, public, variant, self.platform, cuda=cuda, faults=())

    def _from_pip(self, pins: Sequence[Pinned]) -> Identity:
        names = _installing(self.about.framework, self.matrix)
        leading = [p for p in pins if p.name in names or p.name.endswith("-gpu")] or list(pins)
        # Poetry's older locks list every platform's release, with no marker.
        leading = [p for p in leading if p.wheels_for(self.platform)] or leading
        found = [self._one_from_pip(pin, pins) for pin in leading]
        first = max(found, key=lambda one: bool(one.build and one.build.uses_gpu))
        rival = next((one for one in found if one.build and one.build != first.build), None)
        return self._doubt("pinned.twice", first.pin, rival.pin) if rival else first

    def _one_from_pip(self, pin: Pinned, kin: Sequence[Pinned]) -> Identity:
        if pin.version is None:
            return self._doubt("pinned.loose", pin)
        if found := self._of_another_vendor(pin, kin):
            return found
        rows = self._named(pin, self._rows(pin.version, self.platform))
        if not rows and pin.wheels is None and self._exists_elsewhere(pin):
            lacking = Reason("pinned.no-wheel", "unsupported-platform", None, self.platform, pin)
            return Identity(pin, reasons=[lacking])
        if any(row.index or "{variant}" in row.pip[0] for row in self._labelled()):
            return self._by_variant(pin, rows)
        # The build is told by the plugin beside it, by that one's label, or by an extra.
        signs = [*pin.extras, *(f"{one.name}{one.version}" for one in kin if one != pin)]
        cuda = next(filter(None, (cuda_in(sign.replace("-plugin", "_")) for sign in signs)), None)
        if len(rows) > 1 or (cuda and not any(row.uses_gpu for row in rows)):
            major = cuda and cuda.major
            asked = [row for row in rows if (row.cuda and row.cuda.major) == major]
            rows = asked or ([] if any(row.uses_gpu for row in rows) else rows)
        if pin.sources and not (pin.or_pypi or any(row.index for row in rows)):
            return self._doubt("pinned.foreign", pin)
        return self._as(pin, rows, meant=cuda is None)

    def _labelled(self) -> Iterator[Artifact]:
        builds = self.matrix.builds(self.about.framework)
        return (build for build in builds if "+{variant}" in build.pip[0])

    def _named(self, pin: Pinned, rows: Sequence[Artifact]) -> list[Artifact]:
        """Those that its name installs. `-gpu` and `-cpu` may be other names of the same wheel."""
        named = [row for row in rows if package_of(row.pip[0]) == pin.name]
        if named or not pin.name.endswith(("-gpu", "-cpu")):
            return named or [
                row for row in rows if pin.name not in _installing(row.name, self.matrix)
            ]
        return [row for row in rows if row.uses_gpu == pin.name.endswith("-gpu")]

    def _exists_elsewhere(self, pin: Pinned) -> bool:
        """The matrices are whole for every platform of a release that they know."""
        assert pin.version
        return not pin.sources and bool(self._named(pin, self._rows(pin.version, "linux-64")))

    def _by_variant(self, pin: Pinned, rows: Sequence[Artifact]) -> Identity:
        assert pin.version
        variants, is_labelled = pin.variants, bool(pin.version.local)
        from_pypi = [row for row in rows if row.index is None]
        offered = [row for row in rows if row.variant in variants]
        if is_labelled and not offered and pin.wheels is None and self._labelled_elsewhere(pin):
            lacking = Reason("pinned.no-wheel", "unsupported-platform", None, self.platform, pin)
            return Identity(pin, reasons=[lacking])
        if is_labelled:
            return self._as(pin, offered, meant=True)
        if len(offered) > 1 or any(
            source.endswith("stable.html") and not variants for source in pin.sources
        ):
            return replace(self._doubt("pinned.which", pin), build=None)
        if offered or (variants and not pin.or_pypi and self.platform != "osx-arm64"):
            return self._as(pin, offered, meant=True)
        if pin.sources and not (variants or pin.or_pypi):
            return self._doubt("pinned.foreign", pin)
        return self._as(pin, from_pypi, meant=True)

    def _labelled_elsewhere(self, pin: Pinned) -> bool:
        assert pin.version
        return any(row.variant in pin.variants for row in self._rows(pin.version, "linux-64"))

    def _as(self, pin: Pinned, rows: Sequence[Artifact], *, meant: bool) -> Identity:
        if not rows:
            if pin.variants == {"cpu"} or pin.name.endswith("-cpu"):
                return Identity(pin, self._bare(pin, "cpu"))
            return self._doubt("pinned.unknown", pin)
        assert pin.version
        on_linux = self._named(pin, self._rows(pin.version, "linux-64"))
        plain = [row for row in on_linux if row.index is None]
        by_platform = not pin.variants and plain and all(row.uses_gpu for row in plain)
        return Identity(pin, rows[0], meant_for_cpu=meant and not by_platform)

    def _from_conda(self, pins: Sequence[Pinned]) -> Identity:
        """Of a framework's several packages, the build string of one tells the CUDA."""
        pin = max(pins, key=lambda p: (bool(cuda_in(p.build)), p.name != "jax", bool(p.version)))
        names = {one.name for one in self.selection.packages}
        if pin.version is None:
            return self._doubt("pinned.loose", pin)
        on_gpu = re.search("cuda|gpu", pin.build) or pin.name.endswith("-gpu") or pin.name == "cupy"
        whole_build = pin.build and "*" not in pin.build
        if not on_gpu and (whole_build or "cpu" in pin.build or "cpuonly" in names):
            return Identity(pin, self._bare(pin, "cpu"), meant_for_cpu=False)
        if self.platform == "osx-arm64":
            return Identity(pin, self._bare(pin, "cpu"))
        cuda = cuda_in(pin.build) if whole_build else None
        toolkit = self._toolkit_version if on_gpu or pin.channel != "conda-forge" else None
        if not (cuda or toolkit):
            return replace(self._doubt("pinned.which", pin), build=None)
        builds = list(self._conda_builds(pin))
        same = [b for b in builds if b.cuda and b.cuda.release[:2] == (cuda or toolkit).release[:2]]  # type: ignore[union-attr]
        # From CUDA 11 on, conda-forge's builds take any later toolkit of their major release.
        older = (b for b in builds if b.cuda and toolkit and b.cuda.major == toolkit.major)
        same = same or [b for b in older if not cuda and b.conda and b.cuda <= toolkit][-1:]  # type: ignore[operator]
        return Identity(pin, same[0]) if same else self._doubt("pinned.unknown", pin)

    def _conda_builds(self, pin: Pinned) -> Iterator[Artifact]:
        """A maker's own channel has the builds of its index."""
        assert pin.version
        rows = self._rows(pin.version, self.platform)
        is_makers = re.match(r"py3\.\d+_cuda", pin.build) or any(
            r.index == pin.channel for r in rows
        )
        if is_makers:
            yield from (replace(row, glibc=None, conda=()) for row in rows)
        elif pin.channel not in ("main", "defaults", "anaconda"):
            for own in self.matrix.builds(self.about.framework):
                glob = own.conda[0].rpartition(" ")[2] if own.from_conda else ""
                if own.version == pin.version and glob and fnmatch(pin.build, glob):
                    yield replace(own, faults=())
            for row in self.matrix.rows(CONDA, self.about.framework):
                if (row.version, row.platform) == (pin.version, wheel_platform(self.platform)):
                    yield of_conda(row, self.matrix)

    @property
    def _toolkits(self) -> list[Pinned]:
        names = known_names(self.matrix)
        return [p for p in self.selection.packages if p.version and names.role(p.name) == "toolkit"]

    @property
    def _toolkit_version(self) -> Version | None:
        return next((pin.version for pin in self._toolkits), None)

    @property
    def _cudnns(self) -> list[Pinned]:
        pattern = re.compile(r"(nvidia-|lib)?cudnn(-cu\d+)?")
        return [pin for pin in self.selection.packages if pattern.fullmatch(pin.name)]

    def _unsupplied(self, build: Artifact, pin: Pinned) -> Iterator[Reason]:
        """Most builds leave CUDA and cuDNN to other packages, or to the machine."""
        assert build.cuda
        extras = set(
            re.findall(r"[\w-]+(?=[,\]])", build.pip[0].replace("_", "-") if build.pip else "")
        )
        names = known_names(self.matrix)
        apart = build.conda or extras or any(names.is_stack(package_of(x)) for x in build.pip[1:])
        asked = any(extra.startswith(one) for extra in extras for one in pin.extras) or (
            "cuda" in pin.extras
            or any("with-cuda" in one.extras for one in self.selection.packages)
        )
        if pin.is_conda or pin.build or not apart or (extras and asked):
            return
        # Up to CUDA 10, each minor release had libraries of its own name.
        places = 2 if build.cuda.major < 11 else 1
        loose = [p for p in self.selection.packages if names.role(p.name) == "toolkit"]
        wanted = [(f"CUDA {minor(build.cuda)}", build.cuda.release[:places], loose)]
        if build.cudnn:
            wanted.append((f"cuDNN {build.cudnn.major}", build.cudnn.release[:1], self._cudnns))
        for words, series, pins in wanted:
            if any(not p.version or p.version.release[: len(series)] == series for p in pins):
                continue
            if own := next((one for one in pins if one.is_conda), None):
                yield Reason("pinned.library", "library-mismatch", build, words, own)
            else:
                yield Reason("pinned.unsupplied", UNKNOWN, build, words)
                return

    def _with_libraries(self, build: Artifact) -> Artifact:
        """A library that is pinned counts, in place of the one that the build would bring."""
        assert build.cuda
        pinned = {pin.name: pin.version for pin in self.selection.packages if pin.version}
        conda_cudnn = next((p.version for p in self._cudnns if p.is_conda and p.version), None)
        libraries, moved = [], False
        for name, own in (("cuBLAS", build.cuda), ("cuDNN", build.cudnn)):
            wheels = {row.package for row in self.matrix.libraries(name, build.cuda.major)}
            found = next((pinned[one] for one in wheels if one in pinned), None)
            if name == "cuDNN" and build.conda and conda_cudnn and len(conda_cudnn.release) > 1:
                found = found or conda_cudnn
            moved |= found is not None
            version = found or own
            if version and (row := self.matrix.library(name, version, build.cuda)):
                libraries.append(Artifact(name, version, "", build.platform, targets=row.served))
        return replace(build, libraries=tuple(libraries)) if moved else build


@cache
def _installing(framework: str, matrix: Matrix) -> set[str]:
    """The names by which its builds are asked for."""
    return {package_of(build.pip[0]) for build in matrix.builds(framework)}
