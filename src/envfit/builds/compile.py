"""Builds a source against the framework of an environment, once for all that decides the wheel."""

import json
import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from envfit.binaries.wheel import read_wheel
from envfit.builds import editable, limits, renames, toolchain
from envfit.builds.failure import failure
from envfit.builds.targets import recipe, targets_for
from envfit.errors import EnvfitError
from envfit.explain.names import duration
from envfit.files import MB
from envfit.fit import reach
from envfit.indexes import sources
from envfit.indexes.backend import Progress, Step, interpreter, run
from envfit.indexes.inventory import sha256
from envfit.indexes.packages import Packages
from envfit.indexes.records import PipPackage, Resolution
from envfit.indexes.sdists import HOOK
from envfit.indexes.settings import Settings, digest_of
from envfit.indexes.uv import variables
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.matrices.tables.compiled import Compiled
from envfit.model.plan import Plan
from envfit.model.versions import Target
from envfit.projects.source import build_system

# What one compiler is taken to need, unless the package's row says.
_GIGABYTES = 3
# The user's own toolchain must not leak into a wheel that others will get from the cache.
_FOREIGN = re.compile(
    r"(C|CXX|CPP|LD|NVCC_\w+_)FLAGS|C(PLUS)?_INCLUDE_PATH|CPATH|LIBRARY_PATH|CUDAHOSTCXX"
)
# The files that decide what is compiled. The rest of an editable source is used where it is.
_COMPILED = re.compile(
    r"\.(cu|cuh|c|cc|cpp|cxx|h|hpp|inl|pyx|pxd|cmake)$|^(setup\.(py|cfg)|pyproject\.toml|CMakeLists\.txt)$"
)


def fingerprint(package: PipPackage) -> object:
    """What stands for a source. A folder's files may have changed since it was resolved."""
    folder = None if package.files else sources.folder_of(package.url)
    if folder is None:
        return [package.url, [file.sha256 for file in package.files]]
    paths = (path for path in sources.files_of(folder) if path.is_file())
    return digest_of(
        [
            (path.relative_to(folder).as_posix(), sha256(path))
            for path in paths
            if _COMPILED.search(path.name) or (path.stat().st_size < MB and not package.editable)
        ]
    )


@dataclass
class Build:
    """One source, for the environment that has been filled in `folder`."""

    package: PipPackage
    plan: Plan
    resolution: Resolution
    folder: Path
    packages: Packages
    settings: Settings
    progress: Progress
    matrix: Matrix

    @cached_property
    def _row(self) -> Compiled:
        known = known_names(self.matrix).compiled.get(self.package.name)
        return known or Compiled(self.package.against, self.package.name, "")

    @cached_property
    def _targets(self) -> tuple[Target, ...]:
        package = self.package
        wanted = package.compiles == "nvcc"
        return targets_for(self.plan, self.matrix, package.name, package.version) if wanted else ()

    def install(self, site: Path, prefix: Path) -> None:
        package = self.package
        source = editable.home_of(package, prefix, self.settings) if package.editable else None
        with tempfile.TemporaryDirectory(prefix="envfit-") as name:
            wheel = self._wheel_or_bare(Path(name))
            own = editable.rewritten(wheel, source, Path(name)) if source else wheel
            self.packages.uv.install_wheels([own], self.folder, prefix)
            editable.state_origin(wheel, package, source, site)

    def _wheel_or_bare(self, folder: Path) -> Path:
        """Many a repository is run from its folder, and has a package's files that nobody tries."""
        try:
            return self._wheel()
        except EnvfitError as error:
            is_plain = self.package.editable and not self.package.compiles
            if not (is_plain and error.cause == "build-toolchain"):
                raise
            log = error.detail.splitlines()[-1]
            text = (
                f"{self.package.name} could not be built, so its folder is added to Python's path "
                "instead."
            )
            self.progress(Step(f"{text} {log}", warning=True))
            return editable.bare(self.package, folder / "bare")

    @property
    def home(self) -> Path:
        """Its wheel's folder in the cache."""
        return self.settings.cache / "wheels" / f"{self.package.name}-{digest_of(self._key)}"

    def _wheel(self) -> Path:
        home = self.home
        home.mkdir(parents=True, exist_ok=True)
        # Inside a project it must not pass for a part of it. Its time is that of its last use.
        (home / "CACHEDIR.TAG").touch()
        with FileLock(home / "lock"):
            if found := next(home.glob("*.whl"), None):
                self.progress(Step(f"  Reusing the earlier build of {self.package.name}"))
                return found
            with tempfile.TemporaryDirectory(prefix="building-", dir=home) as name:
                built = self._build(Path(name), home / "build.log")
                self._check(built, home / "build.log")
                return built.rename(home / built.name)

    @property
    def _key(self) -> object:
        plan, versions = self.plan, {p.name: p.version for p in self.resolution.conda}
        versions |= {p.name: p.version for p in self.resolution.pip}
        deciding = re.compile(rf"gxx_|cuda-nvcc$|numpy$|{re.escape(self.package.against)}$")
        nvcc = self.folder / toolchain.FOLDER / "bin" / "nvcc"
        return [
            fingerprint(self.package),
            [(build.name, build.version, build.variant) for build in plan.builds],
            [plan.platform, plan.python, list(map(str, self._targets)), self._row.variables],
            {name: version for name, version in versions.items() if deciding.match(name)},
            # It names the machine's own nvcc, if that is the one.
            sha256(nvcc) if nvcc.exists() and self._targets else "",
        ]

    def _build(self, work: Path, log: Path) -> Path:
        package, jobs = self.package, limits.jobs(self._row.gigabytes or _GIGABYTES, os.environ)
        self.progress(Step(self._announcement(jobs)))
        source = self.packages.uv.unpack(package, self.plan, self.resolution, work)
        self.packages.uv.install_tools(
            package, self.resolution, interpreter(self.folder), work / "tools"
        )
        (work / "out").mkdir()
        # PyTorch gives ninja paths unquoted, and the cache's or the prefix's may have spaces.
        with (
            tempfile.TemporaryDirectory(prefix="envfit-") as name,
            log.open("w", 1, "utf-8") as kept,
        ):
            folder, tools = self.folder, work / "tools"
            if os.name != "nt":
                folder = Path(name, "env")
                folder.symlink_to(self.folder.absolute())
            if " " in str(source):
                top = Path(shutil.move(work / "source", name))
                source = top / source.relative_to(work / "source")

            def follow(line: str) -> None:
                kept.write(f"{line}\n")
                if step := re.match(r"\[(\d+)/(\d+)\] ", line):
                    self.progress(Step("Compiling", 100 * int(step[1]) // int(step[2])))

            command: list[str | Path] = [interpreter(folder), "-B", "-s", HOOK, tools]
            command += [json.dumps(build_system(source)), work / "out"]
            if self._targets and package.against == "torch":
                command.append(str(self._targets[-1].capability))
            given, renamed = self._variables(folder, tools, jobs), set[str]()
            while True:
                code, output = run(command, given, follow, source)
                if not code:
                    return next((work / "out").glob("*.whl"))
                changes = {*renames.apply(source.resolve(), output, self.matrix)} - renamed
                if not changes:
                    raise failure(package.name, output, log)
                renamed |= changes
                for change in sorted(changes):
                    text = f"envfit compiles an edited copy of {package.name}, with {change}."
                    self.progress(Step(text, warning=True))

    def _announcement(self, jobs: int) -> str:
        package, targets = self.package, self._targets
        name = f"{package.name} {package.version}".strip()
        if not package.compiles:
            return f"Building {name}"
        text = f"Compiling {name}" + (f" for {' '.join(map(str, targets))}" if targets else "")
        text += f", with {jobs} job{'s' * (jobs > 1)}"
        if not self._row.minutes:
            return f"{text}. This can take several minutes."
        return f"{text}. Expect about {duration(self._row.minutes * max(len(targets), 1) / jobs)}."

    def _variables(self, folder: Path, tools: Path, jobs: int) -> dict[str, str]:
        own = toolchain.variables(folder, folder)
        given = variables(self.settings)
        found = {k: v for k, v in given.items() if not (own and _FOREIGN.fullmatch(k))} | own
        programs = [folder / toolchain.FOLDER / "bin", tools / "bin", interpreter(folder).parent]
        found["PATH"] = os.pathsep.join([*map(str, programs), found.get("PATH", os.defpath)])
        found |= {"PYTHONPATH": str(tools), "PYTHONUNBUFFERED": "1", "PIP_NO_INDEX": "1"}
        found |= dict.fromkeys(("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"), str(jobs))
        if own:  # Python's own commands name the folder where the environment will be
            found |= {"LDSHARED": "gcc -shared", "LDCXXSHARED": "g++ -shared"}
        elif self.plan.cuda and (nvcc := toolchain.machine_nvcc(self.plan.cuda)):
            found["CUDA_HOME"] = str(nvcc.path.parent.parent)
        if not self._targets:
            found["CUDA_VISIBLE_DEVICES"] = ""
        elif self._row.retarget:
            flags = (f"-gencode=arch={t._replace(kind='compute')},code={t}" for t in self._targets)
            found["ENVFIT_GENCODE"] = " ".join(flags)
        return found | recipe(self._row, self._targets)

    def _check(self, wheel: Path, log: Path) -> None:
        """A source may go on without its kernels, or compile them for GPUs of its own choice."""
        if not self._targets:
            return
        found, name = read_wheel(wheel, self.matrix), self.package.name
        held = [target for library in found.libraries for target in library.holds]
        if not held and not found.compiled and (self._row.packed or not self._row.source):
            if re.search(r"(?m)^FAILED: |: error: ", log.read_text("utf-8")):
                text = f"{name} was built without its kernels, which failed to compile. See {log}"
                self.progress(Step(text, warning=True))
            return
        served = (
            c for c in self.plan.capabilities if reach(held, c, self.plan.cuda, self.matrix).target
        )
        if lacking := sorted({*self.plan.capabilities} - {*served}):
            what = f"with no kernels for {lacking[0]}" if held else "for the CPU only"
            raise EnvfitError(
                f"{name} was built {what}.",
                detail=f"The whole log is {log}",
                hint="Its setup.py may need an environment variable to build for the GPU. To "
                f"install without it, add --without {name}",
                cause="gpu-too-new" if held else "cpu-only-build",
            )
