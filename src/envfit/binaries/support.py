"""Whether a package serves a GPU: `check`, on the kernels that were found in it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple, get_args

from packaging.version import Version

from envfit.binaries import names
from envfit.binaries.identity import built_with, known_build, library_rows
from envfit.binaries.kernels import Package
from envfit.binaries.summary import Core, core_parts
from envfit.explain.names import generation
from envfit.explain.sentences import sentence
from envfit.fit import UNSERVED, LibraryChoice, Part, Reach, Service, check, host_of, shortfall
from envfit.matrices import Matrix
from envfit.model.machine import Card, Gpu, Host, Json, Machine
from envfit.model.stack import Artifact, Stack
from envfit.model.versions import Capability, Target

# The worst first.
Level = Literal["none", "unknown", "jit", "native"]
_ORDER = get_args(Level)
# Kernels that are this share of a small library are no optional extra.
_NOTABLE_SHARE, _SMALL = 1 / 10, 20
# Linking with nvcc adds a fat binary with no kernel in it, which is smaller than this.
_STUB_SIZE = 2000


class GpuSupport(NamedTuple):
    gpu: Gpu
    support: Level
    # Unless it is native: the library that falls short, if one does, and why, as a sentence.
    library: str | None = None
    reason: str = ""
    cause: str | None = None
    warnings: tuple[str, ...] = ()

    def to_json(self) -> Json:
        return {
            "name": self.gpu.name,
            "capability": self.gpu.capability and str(self.gpu.capability),
            "arch": self.gpu.arch or None,
            "support": self.support,
            "library": self.library,
            "cause": self.cause,
            "reason": self.reason,
            "warnings": list(self.warnings),
        }


def worst(fits: Iterable[GpuSupport]) -> GpuSupport:
    return min(fits, key=lambda fit: _ORDER.index(fit.support))


def support_of(package: Package, machine: Machine, matrix: Matrix) -> tuple[GpuSupport, ...]:
    """One for each of the machine's `main_gpus`."""
    build = known_build(package, matrix)
    cuda = build.cuda if build else built_with(package, matrix)
    fits = []
    for gpu in machine.main_gpus:
        if gpu.arch or (package.archs and not package.targets):
            fits.append(_by_arch(package, build, gpu, matrix))
            continue
        # Alone, so that an assumed driver is the newest for this GPU.
        host = host_of(replace(machine, gpus=(gpu,)), matrix)
        each = [
            _Case(
                package, build, cuda, host.serving([Card(0, gpu, (capability,))]), matrix
            ).support()
            for capability in host.capabilities
        ] or [GpuSupport(gpu, "unknown", reason="The GPU's compute capability is unknown.")]
        found = worst(each)
        if len({one.support for one in each}) > 1:
            listed = " or ".join(map(str, host.capabilities))
            doubt = (
                f"A {gpu.name} may be {listed}, and this answer is for the worst case. Name yours "
                "with --gpu."
            )
            found = found._replace(warnings=(*found.warnings, doubt))
        fits.append(found)
    return tuple(fits)


def _by_arch(package: Package, build: Artifact | None, gpu: Gpu, matrix: Matrix) -> GpuSupport:
    """For a GPU or a package that is not NVIDIA's. Of those, only AMD's kernels can be read."""
    row, held = matrix.archs.get(gpu.arch), " ".join(package.archs)
    if {gpu.arch, row and row.family} & {*package.archs}:
        return GpuSupport(gpu, "native")
    if package.archs and gpu.vendor == "amd":
        if "amdgcnspirv" in package.archs:
            return GpuSupport(
                gpu,
                "jit",
                reason="ROCm compiles the kernels at first use, from portable code (SPIR-V).",
            )
        text = f"The {gpu.name} is {gpu.arch}, and {package.title} has kernels for {held} only."
        return GpuSupport(gpu, "none", None, text, matrix.shortfall(gpu.arch, package.archs))
    if package.archs or package.targets or (build and build.cuda):
        theirs = "AMD" if package.archs else "NVIDIA"
        text = f"{package.title} is built for {theirs}'s GPUs, and not for the {gpu.name}."
        return GpuSupport(gpu, "none", None, text, "wrong-vendor-build")
    if build and not build.uses_gpu and gpu.vendor == "amd":
        return GpuSupport(gpu, "none", None, f"{package.title} is a CPU build.", "cpu-only-build")
    return GpuSupport(
        gpu, "unknown", reason=f"envfit cannot read any kernels for this GPU in {package.title}."
    )


class _Case(NamedTuple):
    """A package on a host with one GPU, of one capability."""

    package: Package
    build: Artifact | None
    cuda: Version | None
    host: Host
    matrix: Matrix

    @property
    def card(self) -> Card:
        return self.host.cards[0]

    @property
    def capability(self) -> Capability:
        return self.card.capabilities[0]

    @property
    def on_jetson(self) -> bool:
        """JetPack has a cuBLAS and a cuDNN of its own, which the matrices are not about."""
        return self.matrix.is_jetson(self.capability)

    def checked(self, targets: Iterable[Target], cuda: Version | None = None) -> Part:
        """Some kernels of the package's, by themselves."""
        package = self.package
        artifact = Artifact(
            package.name,
            package.version or Version("0"),
            "cuda",
            self.host.machine.platform,
            cuda=self.cuda or cuda,
            targets=tuple(targets),
            ptx=package.ptx,
            title=package.name,
            libraries=(),
            faults=(),
        )
        return check(Stack((artifact,)), self.host, self.matrix).parts[0]

    def service(self, targets: Iterable[Target], cuda: Version | None = None) -> Service:
        """With no targets, an artifact would count as compiled at run time."""
        part = self.checked(targets, cuda)
        return part.services[0] if part.artifact.targets else Service(UNSERVED, UNSERVED)

    def reach(self, targets: Iterable[Target]) -> Reach:
        return self.service(targets).own

    def support(self) -> GpuSupport:
        gpu, package, build = self.card.gpu, self.package, self.build
        if build and not build.uses_gpu:
            return GpuSupport(
                gpu, "none", None, f"{package.title} is a CPU build.", "cpu-only-build"
            )
        if why := package.unloadable:
            return GpuSupport(gpu, "none", why.file, str(why), why.cause)
        if doubt := why_unknown(package, build):
            return GpuSupport(gpu, "unknown", reason=doubt)
        parts = core_parts(package.libraries, self.matrix)
        part = min(parts, key=lambda part: self.reach(part.targets).rank)
        own = self._own(part)
        if own.support == "none":
            return own
        below = self._framework(build, part) if build else self._libraries()
        found = worst([own, *below, *self._driver(own, part)])
        if found.support == "none":
            return found
        warnings = [text for other in below for text in other.warnings]
        return found._replace(warnings=(*warnings, *self._gaps(parts)))

    def _own(self, part: Core) -> GpuSupport:
        gpu, library = self.card.gpu, part.choices[0]
        chip = generation(self.capability, self.matrix)
        found = self.reach(part.targets)
        if found.support == "none":
            found = self._promised()
        if found.support == "native":
            return GpuSupport(gpu, "native")
        if found.support == "jit":
            text = (
                f"{library} has no native kernels for {chip}, so the driver compiles them from "
                f"{found.target} at first use."
            )
            return GpuSupport(gpu, "jit", library, text)
        others = " (like its alternatives)" if part.choices[1:] else ""
        served = " ".join(map(str, part.targets))
        text = f"{library}{others} does not support {chip}, only {served}."
        return GpuSupport(gpu, "none", library, text, shortfall(part.targets, self.capability))

    def _promised(self) -> Reach:
        """cuDNN 9 runs on later GPUs from the part of its kernels that has PTX."""
        core = [library for library in self.package.libraries if library.core]
        if all(names.is_under_every_framework(library.name) for library in core):
            rows = library_rows([library.name for library in core], self.cuda, self.matrix)
            if rows and all(any(row.jit for row in found) for found in rows.values()):
                held = (target for library in core for target in library.serves)
                return self.reach(target for target in held if target.kind == "compute")
        return UNSERVED

    def _framework(self, build: Artifact, part: Core) -> list[GpuSupport]:
        """The matrices know which cuBLAS and cuDNN a framework loads or has built in."""
        (checked,) = check(
            Stack((replace(build, targets=part.targets),)), self.host, self.matrix
        ).parts
        service = checked.services[0]
        known = tuple(f"{self.package.title}: {f.summary}" for f in checked.with_effect("jit"))
        found = [self._library(choice) for choice in checked.libraries if not self.on_jetson]
        if service.refusal and all(other.support != "none" for other in found):
            text, cause = sentence(service.refusal, self.matrix), service.refusal.cause
            found.append(GpuSupport(self.card.gpu, "none", part.choices[0], text, cause))
        return [*found, GpuSupport(self.card.gpu, "native", warnings=known)]

    def _libraries(self) -> list[GpuSupport]:
        """A file name stands for many releases: the best of them is assumed."""
        core = [library for library in self.package.libraries if library.core]
        used = [name for library in core for name in (library.name, *library.needs)]
        return [
            max(
                (
                    self._library(
                        LibraryChoice.of(row, row.version, self.cuda or row.version),
                        any_release=True,
                    )
                    for row in rows
                ),
                key=lambda fit: _ORDER.index(fit.support),
            )
            for rows in library_rows(used, self.cuda, self.matrix).values()
            if not self.on_jetson
        ]

    def _library(self, choice: LibraryChoice, *, any_release: bool = False) -> GpuSupport:
        version, found = choice.version, self.service(choice.targets, choice.cuda).own
        if found.support == "native":
            return GpuSupport(self.card.gpu, "native")
        library = f"{choice.name} {version.major}" + ("" if any_release else f".{version.minor}")
        chip = generation(self.capability, self.matrix)
        if found.support == "jit":
            text = (
                f"{self.package.title} uses {library}, whose kernels for {chip} are compiled at "
                "first use."
            )
            return GpuSupport(self.card.gpu, "jit", library, text)
        text = f"{self.package.title} uses {library}, which does not support {chip}."
        cause = shortfall(choice.targets, self.capability)
        return GpuSupport(self.card.gpu, "none", library, text, cause)

    def _driver(self, own: GpuSupport, part: Core) -> Iterator[GpuSupport]:
        promised = self.reach(part.targets).support == "none" and self._promised().target
        for reason in self.checked([promised] if promised else part.targets).reasons:
            if reason.rule == "driver" or reason.kind == "kernels.renumbered":
                text = sentence(reason, self.matrix)
                yield GpuSupport(self.card.gpu, "none", own.library, text, reason.cause)

    def _gaps(self, parts: list[Core]) -> Iterator[str]:
        """What will fail on this GPU although the package as a whole runs."""
        chip = generation(self.capability, self.matrix)
        alternatives = {names.without_toolkit(name) for part in parts for name in part.choices}
        for library in self.package.libraries:
            if not library.serves or sum(group.size for group in library.groups) < _STUB_SIZE:
                continue
            if names.without_toolkit(library.name) not in alternatives:
                if self.reach(library.serves).support == "none":
                    yield f"{library.name} lacks kernels for {chip}; parts may fail."
            elif (library.name,) in (part.choices for part in parts):
                groups = [group for group in library.groups if group.targets]
                lacking = [g for g in groups if self.reach(g.targets).support == "none"]
                count, size = sum(g.count for g in groups), sum(g.size for g in groups)
                if count < _SMALL and sum(g.size for g in lacking) >= size * _NOTABLE_SHARE:
                    share = (
                        f"{sum(group.count for group in lacking)} of the {count} groups of kernels"
                    )
                    yield f"In {share} of {library.name} there is nothing for {chip}."


def why_unknown(package: Package, build: Artifact | None) -> str | None:
    """Why its binaries do not tell which GPUs it serves; None if they do."""
    if package.unreadable:
        return package.unreadable[0]
    if build and build.cuda and not build.targets:
        return f"{package.title} compiles most of its kernels at run time."
    if package.targets or package.archs or (build and not build.uses_gpu):
        return None
    if any("nvrtc" in name.lower() for name in package.needs):
        return f"{package.title} compiles its kernels at run time."
    if any(library.groups for library in package.libraries):
        return f"{package.title} has no finished kernels; they are linked at run time."
    return (
        f"{package.title} has no CUDA kernels that can be read. It may need none, compile them "
        "at run time, keep them compressed whole, or take them from another package."
    )
