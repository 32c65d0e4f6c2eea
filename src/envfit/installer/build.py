"""From a plan to a finished environment in a staging folder."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from packaging.version import Version

from envfit.backends.backend import Progress, Step, excerpt, interpreter, run
from envfit.backends.records import Resolution, recall, remember
from envfit.backends.settings import Settings, digest_of
from envfit.errors import EnvfitError
from envfit.installer import activation, space
from envfit.installer.standalone import startup
from envfit.model.machine import Json
from envfit.model.plan import Plan
from envfit.receipt import NAME, Receipt, list_packages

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

    @cached_property
    def asked(self) -> Json:
        """All that decides the packages. Receipts hold it, so a key keeps its name and its form.

        The proven versions are left out: newer data is no reason to rebuild what works.
        """
        plan = self.plan
        # A relative path means another folder when it is typed elsewhere.
        lines = [*plan.pip, *(p.url for p in (self.resolution or Resolution()).pip)]
        relative = any(word[0] == "." for line in lines for word in line.split())
        stated: Json = {"platform": plan.platform, "folder": relative and str(Path.cwd())}
        if self.resolution:
            stated["lock"] = self.resolution.digest
        else:
            keys = ("python", "conda", "pip", "find_links", "constraints", "as_of", "excluded")
            stated |= {key: value for key, value in plan.to_json().items() if key in keys}
            stated |= {"glibc": self.glibc and str(self.glibc), "newest": plan.proven is None}
        return {key: value for key, value in stated.items() if value}

    @property
    def startup_key(self) -> str:
        plan, code = self.plan, Path(startup.__file__).read_text("utf-8")
        gpus = [(fit.gpu.to_json(), fit.to_json()) for fit in plan.gpus]
        return digest_of([plan.env, plan.library_dirs, gpus, list(self.modules), code])

    @property
    def _gpus(self) -> dict[str, bool]:
        return {f.gpu.uuid: not activation.is_hidden(f) for f in self.plan.gpus if f.gpu.uuid}

    def is_done(self, receipt: Receipt) -> bool:
        usable = receipt.is_intact(self.prefix) and interpreter(self.prefix).exists()
        return usable and (receipt.asked == self.asked if receipt.asked else self._has(receipt))

    def _has(self, receipt: Receipt) -> bool:
        """For a receipt that does not state what was asked: judged by the packages it records."""
        from envfit.installer.recorded import answers

        recorded = Resolution.from_json(receipt.resolution)
        if self.resolution:
            return recorded == self.resolution
        return answers(recorded, self.plan, self.prefix / receipt.site)

    def refresh(self, receipt: Receipt) -> Receipt:
        """Bring a done prefix's start-up in line: the same packages may meet other GPUs."""
        site = self.prefix / receipt.site
        if receipt.startup_key == self.startup_key and activation.is_written(site):
            return receipt
        config = activation.configure(self.plan, self.modules, self.prefix, site, self.prefix)
        activation.write(config, site)
        receipt = replace(
            receipt, startup=config, startup_key=self.startup_key, passed_on="", gpus=self._gpus
        )
        receipt.write(self.prefix)
        return receipt

    def build(self, folder: Path | None) -> Resolution:
        """Resolve, check the disks, and fill `folder` if there is one."""
        from envfit.backends.conda import notices
        from envfit.backends.packages import open_packages

        record = space.record(digest_of(self.asked), self.settings)
        with open_packages(self.settings, self.progress) as packages:
            resolution = (
                self.resolution
                or (self.settings.offline and recall(record))
                or packages.resolve(self.plan, glibc=self.glibc)
            )
            space.check(resolution, self.prefix, self.settings, self.progress)
            if folder is None:
                return resolution
            packages.install(resolution, folder, self.prefix)
        remember(record, resolution)
        for notice in notices(folder):
            self.progress(Step(notice))
        self._finish(folder, resolution)
        return resolution

    def _finish(self, folder: Path, resolution: Resolution) -> None:
        self.progress(Step("Setting up the environment's start-up"))
        code, output = run([interpreter(folder), "-I", "-c", _SITE], os.environ)
        if code:
            raise EnvfitError("The new environment's Python fails.", detail=excerpt(output))
        site = output.splitlines()[-1]
        config = activation.configure(self.plan, self.modules, folder, folder / site, self.prefix)
        activation.write(config, folder / site)
        (folder / ".gitignore").write_text("*\n")
        Receipt(
            prefix=str(self.prefix),
            frameworks=[build.framework for build in self.plan.builds],
            uses_gpu=self.plan.uses_gpu,
            packages_key=digest_of(self.asked),
            startup_key=self.startup_key,
            site=site,
            installed=list_packages(folder, site),
            entries=sorted([NAME, *(entry.name for entry in folder.iterdir())]),
            startup=config,
            resolution=resolution.to_json(),
            asked=self.asked,
            proven={name: str(version) for name, version in resolution.proven},
            gpus=self._gpus,
        ).write(folder)
