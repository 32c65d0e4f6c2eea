"""The builds that an installed framework may be, and the machine that it is on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.doctor.report.packages import known_modules
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.model.facts import Evidence, Fact, Facts, Install
from envfit.model.machine import Machine, Vendor
from envfit.model.platforms import Platform
from envfit.model.stack import VENDOR_RUNTIMES, Artifact
from envfit.model.versions import canonical_name, minor, specifier


def machine_of(facts: Facts) -> Machine:
    """The host, or what a report says of it. A driver that a report shows with a GPU knows it."""
    others = tuple(gpu.value for gpu in facts.others)
    usual: Platform = "osx-arm64" if any(gpu.vendor == "apple" for gpu in others) else "linux-64"
    return facts.host or Machine(
        platform=facts.platform.value if facts.platform else usual,
        others=others,
        gpus=tuple(gpu.value for gpu in facts.gpus),
        driver=facts.driver.value if facts.driver else None,
        cuda_ceiling=facts.ceiling.value if facts.ceiling else None,
        probe="report",
    )


def _narrowed(builds: Sequence[Artifact], keep: Callable[[Artifact], bool]) -> Sequence[Artifact]:
    """A clue that no build agrees with is about something else."""
    return [build for build in builds if keep(build)] or builds


def _on_cuda(build: Artifact, cuda: Version) -> bool:
    size = min(len(cuda.release), 2)
    return build.cuda is not None and build.cuda.release[:size] == cuda.release[:size]


@dataclass(frozen=True)
class Suspect:
    """One framework of `facts`; or, with an `install` that names none, any framework."""

    install: Install
    facts: Facts
    matrix: Matrix

    @cached_property
    def machine(self) -> Machine:
        return machine_of(self.facts)

    @property
    def vendor(self) -> Vendor:
        """Whose GPU it is to run on. With none named, a build of another vendor's tells."""
        facts, runtime = self.facts, self.install.runtime
        if facts.others and not facts.gpus:
            return facts.others[0].value.vendor
        is_open = not (facts.gpus or facts.driver or facts.host)
        if is_open and self.machine.platform == "osx-arm64":
            return "apple"
        return VENDOR_RUNTIMES[runtime.value] if runtime and is_open else "nvidia"

    @property
    def name(self) -> str:
        """`PyTorch 1.7.1`."""
        about, version = self.matrix.frameworks.get(self.install.framework), self.install.version
        title = about.title if about else "The framework"
        return f"{title} {version.value}" if version else title

    @cached_property
    def _all(self) -> Sequence[Artifact]:
        names = [self.install.framework] if self.install.framework else self.matrix.frameworks
        return [
            build
            for name in names
            for build in self.matrix.builds(name)
            if not (build.archs or build.from_conda)
        ]

    @cached_property
    def versions(self) -> SpecifierSet:
        """The releases that it may be. A patch that the matrices lack goes by its minor release."""
        if self.install.version is None:
            ranges = (fact.value for fact in self.install.ranges)
            together = specifier(",".join(map(str, ranges)))
            return together if any(b.version in together for b in self._all) else SpecifierSet()
        version = self.install.version.value
        exact = specifier(f"=={version}")
        if len(version.release) > 2 and any(build.version in exact for build in self._all):
            return exact
        return specifier(f"=={minor(version)}.*")

    @cached_property
    def release_builds(self) -> Sequence[Artifact]:
        """Every build of those releases, for any platform."""
        builds = [build for build in self._all if build.version in self.versions]
        python = self.facts.python
        if python and not self.install.version:
            return _narrowed(builds, lambda build: python.value in build.python)
        return builds

    @cached_property
    def platform_builds(self) -> Sequence[Artifact]:
        return [build for build in self.release_builds if build.built_for(self.machine.platform)]

    @cached_property
    def possible(self) -> Sequence[Artifact]:
        """The CUDA builds that the facts leave open."""
        install, toolkit = self.install, self.facts.toolkit
        builds: Sequence[Artifact] = [build for build in self.platform_builds if build.cuda]
        builds = _narrowed(builds, set(self._of_package).__contains__)
        cuda = install.cuda if install.cuda and install.cuda.firm else None
        if cuda:
            builds = [build for build in builds if _on_cuda(build, cuda.value)]
        named = install.cuda or toolkit
        if not install.version and named and named.value < self.matrix.toolkits[0].version:
            builds = []
        if not builds and (told := install.cuda or (None if self._is_listed else toolkit)):
            builds = self._unlisted(told.value)
        if install.targets:
            targets = install.targets.value
            ends = (min(t.capability for t in targets), max(t.capability for t in targets))
            builds = _narrowed(
                builds,
                lambda b: all(b.cuda and self.matrix.compiler_knows(b.cuda, c) for c in ends),
            )
            builds = _narrowed(
                builds, lambda b: ends[1] == max((t.capability for t in b.targets), default=None)
            )
            builds = [replace(build, targets=targets) for build in builds]
        if toolkit:
            # A build with no kernels of its own compiles them with the machine's toolkit.
            builds = [
                replace(build, cuda=toolkit.value)
                if not build.targets and _on_cuda(build, Version(str(toolkit.value.major)))
                else build
                for build in builds
            ]
        return builds if install.framework else [build for build in builds if build.targets]

    @property
    def _is_listed(self) -> bool:
        return bool(self.install.version and any(build.cuda for build in self.release_builds))

    def _unlisted(self, cuda: Version) -> list[Artifact]:
        """A build that the matrices lack serves, at best, what its CUDA's cuBLAS does."""
        row = self.matrix.library("cuBLAS", cuda, cuda)
        like = next((b for b in (*self.release_builds, *self._all) if b.cuda), None)
        if like is None or (row is None and cuda > self.matrix.toolkits[0].version):
            return []
        cubins = tuple(target for target in row.targets if target.kind == "sm") if row else ()
        version = self.install.version.value if self.install.version else like.version
        bare = replace(like, variant="", cudnn=None, ptx=None, glibc=None, requires=())
        return [replace(bare, version=version, cuda=cuda, targets=cubins)]

    @cached_property
    def probable(self) -> Sequence[Artifact]:
        """Of those, the ones for the CUDA that the report names, which may be only the system's."""
        builds = self.possible
        for clue in filter(None, (self.install.cuda, self.facts.toolkit)):
            builds = _narrowed(builds, lambda build: _on_cuda(build, clue.value))  # noqa: B023
        return builds

    @cached_property
    def build(self) -> Artifact | None:
        """The one that is installed, if its release is known. With no label, it is PyPI's."""
        if not self.install.version or self.install.runtime:
            return None
        on_cpu = [build for build in self.platform_builds if not build.uses_gpu]
        builds = on_cpu if self.cpu_only else self.probable
        # A list shows a build's label, so there the machine's CUDA is no clue.
        is_plain = self.facts.is_listed and not self.is_firm_on_cuda and not self.cpu_only
        builds = _narrowed(self.possible if is_plain else builds, lambda build: not build.index)
        return max((b for b in builds if b.variant), key=lambda b: b.version, default=None)

    @property
    def cuda(self) -> Version | None:
        """The minor release that it was built with, where that is more than a guess."""
        stated, build = self.install.cuda, self.build
        if stated and stated.firm and stated.value.release[1:]:
            return stated.value
        is_told = self.facts.is_listed or len({one.cuda for one in self.probable}) == 1
        return Version(minor(build.cuda)) if build and build.cuda and is_told else None

    @cached_property
    def bound(self) -> dict[str, Fact[Version]]:
        """The installed packages that are compiled against it, or must keep step with it."""
        return {name: fact for name, fact in self.facts.packages if self.binds(name)}

    def binds(self, package: str) -> bool:
        names = known_names(self.matrix)
        row = names.compiled.get(package) or names.companions.get(package)
        return bool(
            row
            and self.install.framework
            and row.framework == self.matrix.family(self.install.framework)
        )

    @cached_property
    def involved(self) -> list[str]:
        """The packages that the error names or passes through."""
        failure = self.facts.failure
        absent = [failure.absent_name.value] if failure.absent_name else []
        own = [failure.extension.value] if failure.extension else []
        return [*own, *filter(None, map(self.provider_of, (*absent, *reversed(failure.frames))))]

    def provider_of(self, module: str) -> str | None:
        """The package that has a module: one that is known to, or is installed under its name."""
        modules, parts = known_modules(self.matrix), module.lower().split(".")
        known = (modules.get(".".join(parts[:size])) for size in (2, 1))
        plain = canonical_name(parts[0])
        return next(filter(None, known), None) or (plain if self.facts.package(plain) else None)

    @property
    def is_known(self) -> bool:
        """Whether the facts say enough of the build for the rules to have a say."""
        install = self.install
        narrowed = len(self.probable) < len(self.possible)
        return bool(
            install.version or install.ranges or install.cuda or install.targets or narrowed
        )

    @property
    def is_ours(self) -> bool:
        """Whether envfit has a record of its stack, which only `envfit install` may then change."""
        examined = self.facts.examined
        return bool(examined and examined.ours) or self.facts.installer.tool == "envfit"

    @property
    def is_alone(self) -> bool:
        """Whether the facts are surely about it: a report may mix up two frameworks."""
        return len(self.facts.installs) <= 1 or self.facts.examined is not None

    @property
    def is_firm(self) -> bool:
        """Whether `possible` surely holds the build."""
        install = self.install
        if (install.targets and install.targets.firm) or self.is_firm_on_cuda:
            return not install.custom or bool(install.targets)
        told = [install.version] if install.version else list(install.ranges)
        listed = all(build.variant and build.targets for build in self.possible)
        return bool(told) and all(fact.firm for fact in told) and listed and not install.custom

    @property
    def is_firm_on_cuda(self) -> bool:
        return bool(self.install.cuda and self.install.cuda.firm)

    @cached_property
    def _of_package(self) -> list[Artifact]:
        return self._named(self.release_builds)

    def _named(self, builds: Sequence[Artifact]) -> list[Artifact]:
        """The builds that are installed under the name of the distribution, if one was named."""
        package = self.install.package
        wanted = f"{package.value}==" if package else "=="
        return [build for build in builds if build.pip[0].startswith(wanted)]

    @property
    def cpu_only(self) -> Fact[bool] | None:
        package = self.install.package
        if package and self._of_package and not any(b.uses_gpu for b in self._of_package):
            return self.install.cpu_only or Fact(True, package.evidence, package.firm)
        return self.install.cpu_only

    @property
    def is_on_cpu(self) -> bool:
        """Whether the whole list of packages has no CUDA in it, and nothing speaks of a GPU."""
        facts, names = self.facts, known_names(self.matrix)
        has_cuda = self.is_gpu_build or any(names.is_stack(name) for name, _ in facts.packages)
        is_plain = facts.is_listed and not has_cuda and self.machine.platform != "win-64"
        return not (facts.gpus or facts.others) and bool(self.cpu_only or is_plain)

    @property
    def is_gpu_build(self) -> bool:
        """A release that the matrices lack goes by what its distribution has always been."""
        builds = self._of_package or self._named(self._all)
        return self.is_firm_on_cuda or any(build.uses_gpu for build in builds)

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        """What tells which build it is."""
        install = self.install
        release = [install.version] if install.version else install.ranges
        narrowed = len(self.probable) < len(self.possible) or not self.release_builds
        cuda = install.cuda or (self.facts.toolkit if narrowed else None)
        return tuple(fact.evidence for fact in (*release, cuda) if fact)
