"""Every file that installing a stack takes, by its place in a pack."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from uv import find_uv_bin

from envfit.builds.compile import Build
from envfit.environments.build import Job
from envfit.errors import EnvfitError
from envfit.hardware.probes.system import native_platform
from envfit.indexes import packed, sources
from envfit.indexes.backend import Progress, Step, excerpt, host_glibc, run
from envfit.indexes.conda import channel_url
from envfit.indexes.inventory import sha256
from envfit.indexes.packages import Packages
from envfit.indexes.preferences import CHANNEL
from envfit.indexes.records import File, PipPackage, Resolution
from envfit.indexes.routes import Routes
from envfit.indexes.settings import Settings
from envfit.indexes.uv import Command, variables
from envfit.matrices import Matrix
from envfit.model.plan import Plan
from envfit.model.platforms import glibc_of, wheel_platform

# A name in the pack, and the file or folder that goes there.
Member = tuple[str, Path]


@dataclass
class Contents:
    plan: Plan
    resolution: Resolution
    packages: Packages
    settings: Settings
    # For what is made on the way.
    work: Path
    progress: Progress
    matrix: Matrix

    @property
    def _is_native(self) -> bool:
        return wheel_platform(self.plan.platform) == native_platform()

    def refuse_compiling(self) -> None:
        """Before anything is downloaded."""
        compiled = [package.name for package in self.resolution.pip if package.compiles]
        if compiled and not self._is_native:
            raise self._must_compile(", ".join(compiled))

    def members(self) -> Iterator[Member]:
        channel = self.settings.address(CHANNEL, "") or channel_url()
        for one in self.resolution.conda:
            name = f"{one.subdir}/{one.filename}"
            yield (
                f"conda/{name}",
                self._fetch(f"{channel}/{name}", File(one.filename, one.sha256, one.size)),
            )
        bound = [package for package in self.resolution.pip if package.against]
        ordinary = [package for package in self.resolution.pip if not package.against]
        for package in dict.fromkeys([*ordinary, *(tool for one in bound for tool in one.build)]):
            if package.files and not package.is_sdist:
                wheel = self.wheel(package)
                yield f"wheels/{wheel.name}", wheel
            else:
                yield from self._built(package)
        for path in (
            *(source for one in bound for source in self._source(one)),
            *self._compiled(bound),
        ):
            yield f"cache/{path.relative_to(self.settings.cache).as_posix()}", path

    @cached_property
    def _uv(self) -> Command:
        routes = Routes.for_resolution(self.resolution, self.settings)
        return Command(self.settings, self.resolution.indexes, self.progress, routes)

    @cached_property
    def _urls(self) -> dict[str, str]:
        return self.packages.locate(self.plan, self.resolution)

    def _fetch(self, url: str, file: File) -> Path:
        return sources.fetch(url, file, self._uv)

    def _file(self, package: PipPackage, file: File) -> Path:
        if package.url or sources.kept(file, self.settings).exists():
            return self._fetch(package.url.partition("#")[0], file)
        if file.name not in self._urls:  # a build's tool, of which there may be several releases
            alone = replace(self.resolution, pip=(package,))
            self._urls.update(self.packages.locate(self.plan, alone))
        if file.name not in self._urls:
            hint = f"Lock a version that it has: envfit lock --upgrade {package.name}"
            raise EnvfitError(
                f"The index no longer lists {file.name}.", hint=hint, cause="unresolvable"
            )
        return self._fetch(self._urls[file.name], file)

    def wheel(self, package: PipPackage) -> Path:
        """The one that asks least of the machine."""
        return self._file(package, min(package.files, key=lambda file: glibc_of(file.name)))

    def _source(self, package: PipPackage) -> Iterator[Path]:
        """A folder of the project's goes with the project."""
        if package.files:
            yield self._file(package, package.files[0])
        elif package.url.startswith("git+"):
            yield sources.checkout(package.url, self.settings)[0]

    def _built(self, package: PipPackage) -> Iterator[Member]:
        """The other side may have no compiler, and has no index with this one's build tools."""
        self.progress(Step(f"  Building {package.name}"))
        folder = Path(tempfile.mkdtemp(dir=self.work))
        source = self.packages.uv.unpack(package, self.plan, self.resolution, folder)
        tools = (f"{tool.name}=={tool.version}\n" for tool in package.build)
        (folder / "tools.txt").write_text("".join(tools), "utf-8")
        python = self.packages.python_for(self.plan) or str(self.plan.python)
        command: list[str | Path] = [find_uv_bin(), "build", "--wheel", source, "--python", python]
        command += ["--out-dir", folder / "out", "--build-constraints", folder / "tools.txt"]
        indexes = self._uv.routes.indexes
        further = {
            "UV_INDEX": " ".join(index.address for index in indexes if not index.flat),
            "UV_FIND_LINKS": ",".join(index.address for index in indexes if index.flat),
        }
        code, output = run(
            command, variables(self.settings) | {k: v for k, v in further.items() if v}
        )
        if code:
            message = f"{package.name} could not be built."
            raise EnvfitError(message, detail=excerpt(output), cause="build-failed")
        wheel = next(folder.glob("out/*.whl"))
        if not wheel.name.endswith("-any.whl"):
            if not self._is_native:
                raise self._must_compile(package.name)
            text = f"{package.name} was compiled here, and may need glibc {host_glibc()}."
            self.progress(Step(text, warning=True))
        (folder / "hash").write_text(sha256(wheel), "ascii")
        home = packed.built_folder(package, packed.python_of(self.resolution))
        yield f"wheels/{wheel.name}", wheel
        yield f"{home}/{wheel.name}.sha256", folder / "hash"

    def _compiled(self, bound: list[PipPackage]) -> Iterator[Path]:
        """They are built against the framework, and so in an environment."""
        if not (bound and self._is_native):
            return
        prefix = self.work / "env"
        folder = Path(tempfile.mkdtemp(prefix=".env.envfit-", dir=self.work))
        where = (self.settings, self.progress)
        job = Job(self.plan, prefix, *where, resolution=self.resolution, matrix=self.matrix)
        job.require_tools(self.resolution)
        job.fill(folder, self.resolution, self.packages)
        for package in bound:
            build = Build(
                package, self.plan, self.resolution, folder, self.packages, *where, self.matrix
            )
            yield from build.home.glob("*.whl")
        shutil.rmtree(folder)

    def _must_compile(self, names: str) -> EnvfitError:
        return EnvfitError(
            f"{names} must be compiled, which this machine cannot do for {self.plan.platform}.",
            hint=f"Make the pack on {self.plan.platform}. That machine needs no GPU.",
            cause="build-toolchain",
        )
