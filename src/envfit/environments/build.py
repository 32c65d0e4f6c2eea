"""From a plan to a finished environment in a staging folder."""

import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from envfit import workspace
from envfit.builds import toolchain
from envfit.environments import activation, integrity, space, user_files
from envfit.environments.receipt import NAME, Receipt, list_packages
from envfit.environments.standalone import startup
from envfit.errors import EnvfitError
from envfit.indexes import constraints, inventory
from envfit.indexes.backend import Progress, Step, excerpt, interpreter, run
from envfit.indexes.records import Resolution, recall, remember
from envfit.indexes.settings import Settings, digest_of
from envfit.matrices import Matrix, load_matrix
from envfit.matrices.compiled import compiles, has_toolchain
from envfit.model.machine import Json
from envfit.model.plan import Plan
from envfit.paths import unlimited

if TYPE_CHECKING:
    from envfit.indexes.packages import Packages

_SITE = (
    "import os, sys, sysconfig; print(os.path.relpath(sysconfig.get_path('purelib'), sys.prefix))"
)


@dataclass(frozen=True)
class Job:
    """A plan, and where and how it is to be installed."""

    plan: Plan
    prefix: Path
    settings: Settings
    progress: Progress
    # The frameworks' import names.
    modules: Sequence[str] = ()
    # From a lock; without one, the plan is resolved.
    resolution: Resolution | None = None
    glibc: Version | None = None
    # What `--with` named, and whether the CPU was asked for.
    packages: Sequence[str] = ()
    cpu: bool = False
    matrix: Matrix = field(default_factory=load_matrix)
    # The folder of the project that it is for.
    project: str = ""
    # The limits that led to this plan, under the digest of what was first asked.
    learnt: Mapping[str, list[str]] = field(default_factory=dict)
    # As in a receipt.
    stack: str = ""
    hardware: Sequence[str] = ()
    # The packages that the user no longer wants.
    removed: Collection[str] = ()

    @cached_property
    def asked(self) -> Json:
        """All that decides the packages. Receipts hold it, so a key keeps its name and its form.

        The proven versions are left out: newer data is no reason to rebuild what works.
        """
        plan = self.plan
        # A relative path means another folder when it is typed elsewhere.
        lines = [*plan.pip, *(p.url for p in (self.resolution or Resolution()).pip)]
        relative = any(word[0] == "." for line in lines for word in line.split())
        folder = relative and str(workspace.root().resolve())
        stated: Json = {"platform": plan.platform, "folder": folder}
        if self.resolution:
            stated["lock"] = self.resolution.digest
        else:
            keys = (
                "python",
                "conda",
                "pip",
                "find_links",
                "constraints",
                "as_of",
                "excluded",
                "overrides",
            )
            stated |= {key: value for key, value in plan.to_json().items() if key in keys}
            stated |= {"glibc": self.glibc and str(self.glibc), "newest": plan.proven is None}
            stated["indexes"] = [[i.url, i.role, *i.packages] for i in plan.further]
            stated["limits"] = sorted(constraints.read(self.settings))
        return {key: value for key, value in stated.items() if value}

    @property
    def startup_key(self) -> str:
        plan, code = self.plan, Path(startup.__file__).read_text("utf-8")
        gpus = [(fit.gpu.to_json(), fit.to_json()) for fit in plan.gpus]
        return digest_of([plan.env, plan.library_dirs, gpus, list(self.modules), code])

    def answers(self, receipt: Receipt) -> bool:
        """Whether a receipt is of this job; by its packages, if it does not say what was asked."""
        if receipt.asked:
            same = receipt.asked == self.asked
            return same and receipt.sources == self.sources(
                Resolution.from_json(receipt.resolution)
            )
        from envfit.environments.recorded import answers

        recorded = Resolution.from_json(receipt.resolution)
        if self.resolution:
            return recorded == self.resolution
        # Such an environment took every package from PyPI.
        if any(index.role != "default" for index in self.plan.further):
            return False
        return answers(recorded, self.plan, self.prefix / receipt.site)

    def refresh(self, receipt: Receipt) -> Receipt:
        """Bring a done prefix's start-up in line: the same packages may meet other GPUs."""
        if receipt.startup_key == self.startup_key and activation.is_written(
            self.prefix / receipt.site
        ):
            return receipt
        receipt = self.start_up(replace(receipt, passed_on=""), self.prefix, self.prefix)
        receipt.write(self.prefix)
        return receipt

    def start_up(self, receipt: Receipt, folder: Path, prefix: Path) -> Receipt:
        """Write what `folder`'s Python runs as it starts, for when it is at `prefix`."""
        site = folder / receipt.site
        config = activation.configure(self.plan, self.modules, folder, site, prefix, self.matrix)
        activation.write(config, site)
        gpus = {f.gpu.uuid: not activation.is_hidden(f) for f in self.plan.gpus if f.gpu.uuid}
        return replace(
            receipt, prefix=str(prefix), startup=config, startup_key=self.startup_key, gpus=gpus
        )

    @property
    def _record(self) -> Path:
        return space.record(digest_of(self.asked), self.settings)

    def fixed(self) -> Resolution | None:
        """The packages, where they need no resolving."""
        return self.resolution or (recall(self._record) if self.settings.offline else None)

    def resolve(self, packages: "Packages") -> Resolution:
        return self.fixed() or packages.resolve(self.plan, glibc=self.glibc)

    def sources(self, resolution: Resolution) -> str:
        """All that decides what was compiled, beyond what was asked."""
        built = [package for package in resolution.pip if package.against]
        if not built:
            return ""
        from envfit.builds.compile import fingerprint

        return digest_of([list(map(fingerprint, built)), self.plan.capabilities])

    def require_tools(self, resolution: Resolution) -> None:
        """Before anything is downloaded. A source of which nothing is known may do without."""
        plan = self.plan
        built = {package.name for package in resolution.pip if package.compiles}
        needy = [
            one.name for one in plan.compiled if compiles(one, self.matrix) or one.name in built
        ]
        if needy and not has_toolchain(plan.cuda, plan.platform, self.matrix):
            toolchain.require(needy, plan.cuda, plan.platform)

    def _compile(
        self, folder: Path, site: str, resolution: Resolution, packages: "Packages"
    ) -> None:
        toolchain.assemble(folder, folder / site, self.plan.cuda)
        # A project's own setup.py may import what was compiled for it.
        bound = (package for package in resolution.pip if package.against)
        for package in sorted(bound, key=lambda one: one.editable):
            from envfit.builds.compile import Build

            where = (self.plan, resolution, folder, packages, self.settings, self.progress)
            Build(package, *where, self.matrix).install(folder / site, self.prefix)

    def fill(self, folder: Path, resolution: Resolution, packages: "Packages") -> Receipt:
        """Install, from a cache that is mended if it must be. The receipt is not yet written."""
        from envfit.indexes.conda import notices

        for last in (False, True):
            packages.install(resolution, folder, self.prefix)
            site = _site(folder)
            self._compile(folder, site, resolution, packages)
            installed = inventory.read(folder, site)
            integrity.detach(folder, integrity.expected(installed))
            deviating = integrity.deviations(folder, installed)
            spoilt = integrity.spoilt(installed, deviating)
            if not packages.mend(resolution, spoilt, deviating, fresh=last):
                break
            shutil.rmtree(unlimited(folder))
            folder.mkdir()
        if self.plan.from_conda:
            from envfit.environments.recipes import require_kernels

            self.progress(Step("Reading the framework's kernels"))
            require_kernels(self.plan, folder, self.matrix)
        remember(self._record, resolution)
        for notice in notices(folder):
            self.progress(Step(notice))
        (folder / ".gitignore").write_text("*\n")
        return Receipt(
            prefix=str(self.prefix),
            frameworks=[build.name for build in self.plan.builds],
            uses_gpu=self.plan.uses_gpu,
            packages_key=digest_of(self.asked),
            startup_key="",
            site=site,
            installed=[],
            entries=sorted([NAME, *(entry.name for entry in folder.iterdir())]),
            startup={},
            resolution=resolution.to_json(),
            asked=self.asked,
            proven={name: str(version) for name, version in resolution.proven},
            builds=[[b.name, str(b.version), b.variant] for b in self.plan.builds],
            packages=list(self.packages),
            cpu=self.cpu,
            capabilities=[str(capability) for capability in self.plan.capabilities],
            sources=self.sources(resolution),
            learnt=dict(self.learnt),
            project=self.project,
            stack=self.stack,
            hardware=list(self.hardware),
            archs=[*dict.fromkeys(arch for build in self.plan.builds for arch in build.archs)],
            files=deviating,
            built=(folder / ".gitignore").stat().st_mtime_ns,
            staged_as=folder.name,
        )


def with_contents(receipt: Receipt, folder: Path, kept: Collection[str]) -> Receipt:
    """The receipt of what is in `folder` now. The packages `kept` stay the user's additions."""
    packages = inventory.read(folder, receipt.site)
    theirs = [package for package in packages if package.name in kept]
    overlaid = integrity.expected(theirs).keys() & integrity.expected(
        package for package in packages if package not in theirs
    )
    places = {path: unlimited(folder / path) for path in overlaid}
    files = {path: inventory.sha256(file) for path, file in places.items() if file.is_file()}
    records = {package.record for package in theirs}
    return replace(
        receipt,
        installed=[name for name in list_packages(folder, receipt.site) if name not in records],
        kept=sorted(kept),
        files=receipt.files | files,
        unrecorded=list(user_files.unowned(folder, integrity.expected(packages))),
    )


def _site(folder: Path) -> str:
    code, output = run([interpreter(folder), "-I", "-B", "-c", _SITE], os.environ)
    if code:
        raise EnvfitError("The new environment's Python fails.", detail=excerpt(output))
    return output.splitlines()[-1]
