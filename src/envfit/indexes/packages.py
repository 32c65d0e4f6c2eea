"""A plan's packages, in two steps: resolve them anywhere, then install exactly those here."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from envfit.errors import EnvfitError
from envfit.hardware.probes.system import native_platform
from envfit.indexes import inventory, makers
from envfit.indexes.backend import (
    Backend,
    Progress,
    Step,
    damaged_cache,
    host_glibc,
    interpreter,
    silent,
)
from envfit.indexes.conda import Rattler
from envfit.indexes.holding import NO_ANSWER
from envfit.indexes.inventory import Installed
from envfit.indexes.layers import lay_over, lay_wheels
from envfit.indexes.packed import check_hashes
from envfit.indexes.preferences import CHANNEL
from envfit.indexes.provided import limits
from envfit.indexes.records import Resolution, recall, remember
from envfit.indexes.settings import Settings, digest, digest_of
from envfit.indexes.wheels import Uv
from envfit.matrices import load_matrix
from envfit.matrices.compiled import toolchain
from envfit.model.plan import Plan
from envfit.model.platforms import Platform, wheel_platform
from envfit.model.versions import minor

_NOTHING = Resolution()
# Assumed of a Linux machine that isn't described further, as uv does.
GLIBC = Version("2.28")


class Outcome(NamedTuple):
    """How resolving a plan went."""

    plan: Plan
    found: Resolution | EnvfitError
    # Why packages came older than their newest. Asking takes time.
    held_back: Iterator[EnvfitError]


# It may raise, in order to have another plan tried.
Review = Callable[[Outcome], None]


class Packages:
    """conda-forge's packages, then pip's on top of them. Get one from `open_packages`."""

    def __init__(
        self, settings: Settings, progress: Progress, rattler: Rattler, review: "Review | None"
    ) -> None:
        self._review = review
        self._settings, self._progress, self._rattler = settings, progress, rattler
        self.uv = Uv(settings, progress, self.python_for)
        self._backends: dict[str, Backend] = {"conda": rattler, "pip": self.uv}
        self._pythons: set[Path] = set()

    def resolve(
        self, plan: Plan, prefer: Resolution = _NOTHING, glibc: Version | None = None
    ) -> Resolution:
        """Pin a plan for any platform, keeping the versions in `prefer` that still fit.

        `glibc` is that of the oldest Linux machine to be served.
        """
        self._progress(Step("Resolving the packages"))
        located = makers.located(_for_glibc(plan, glibc), self._settings, self._progress, prefer)
        try:
            found = self._equipped(located, self._resolve(located, prefer), prefer)
        except EnvfitError as error:
            if self._review and error.cause in NO_ANSWER:
                self._review(Outcome(plan, error, iter(())))
            raise
        if self._review:
            self._review(Outcome(plan, found, self.uv.held_back(located, found, prefer)))
        return found

    def _equipped(self, plan: Plan, found: Resolution, prefer: Resolution) -> Resolution:
        """With the toolchain for sources that the plan did not foresee."""
        needs = {package.compiles for package in found.pip} - {""}
        if not needs:
            return found
        headers = not any(package.name.startswith("nvidia-cusparse") for package in found.pip)
        nvcc = "nvcc" in needs
        tools = toolchain(plan.cuda, plan.platform, load_matrix(), nvcc=nvcc, headers=headers)
        if set(tools) <= set(plan.conda):
            return found
        kept = replace(
            prefer, conda=(*{p.name: p for p in (*found.conda, *prefer.conda)}.values(),)
        )
        return self._rattler.resolve(replace(plan, conda=(*plan.conda, *tools)), found, kept)

    def _resolve(self, plan: Plan, prefer: Resolution) -> Resolution:
        self.python_for(plan)  # before the thread: rattler answers one request at a time
        if plan.from_conda:
            conda = self._rattler.resolve(plan, _NOTHING, prefer)
            while more := [line for line in limits(plan, conda) if line not in plan.conda]:
                plan = replace(plan, conda=(*plan.conda, *more))
                conda = self._rattler.resolve(plan, _NOTHING, prefer)
            return self.uv.resolve(plan, conda, prefer)
        asked = (plan.platform, plan.python, plan.conda, plan.glibc)
        note = self._settings.cache / "solved" / digest_of(asked)
        # uv needs rattler's answer, which seldom changes: it starts from the last one meanwhile.
        pool, early = ThreadPoolExecutor(1), None
        solving = pool.submit(self._rattler.resolve, plan, _NOTHING, prefer)
        pool.shutdown(wait=False)
        if last := recall(note):
            try:
                early = self.uv.resolve(plan, last, prefer)
            except EnvfitError:
                if solving.result() == last:
                    raise
        conda = solving.result()
        if early and early.conda == conda.conda:
            return early
        remember(note, conda)
        return self.uv.resolve(plan, conda, prefer)

    def install(self, resolution: Resolution, folder: Path, prefix: Path) -> None:
        """Fill `folder`, to be renamed to `prefix`. Resolves nothing, and checks every hash."""
        if self._settings.pack:
            check_hashes(resolution, self._settings.pack)
        if self._settings.read_only:
            names = {one.name for package in resolution.pip for one in (package, *package.build)}
            lay_wheels(self._settings.read_only, self._settings.cache, names)
        for kind, backend in self._backends.items():
            self._progress(Step(f"Installing the {kind} packages"))
            backend.install(resolution, folder, prefix)

    def link(self, resolution: Resolution, folder: Path, platform: Platform) -> None:
        """Fill `folder` with the conda packages, for any platform and to be run from anywhere."""
        self._rattler.install(resolution, folder, Path("/envfit"), wheel_platform(platform))

    def mend(
        self,
        resolution: Resolution,
        spoilt: Sequence[Installed],
        deviating: Mapping[str, str],
        *,
        fresh: bool,
    ) -> bool:
        """Drop from the caches the packages whose files are not as recorded. True if it did.

        Some packages' records are wrong. That is known of one that was `fresh`ly downloaded.
        """
        suspects = {}
        for package in spoilt:
            faults = sorted(
                (path.rpartition("site-packages")[2], deviating[path])
                for path, entry in package.files.items()
                if path in deviating and (entry.sha256 or not deviating[path])
            )
            mark = self._settings.cache / "as-published" / digest_of([package.record, faults])
            if fresh:
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
            elif not mark.exists():
                suspects[package.name] = package
        if not suspects:
            return False
        if self._settings.offline:
            raise damaged_cache(", ".join(suspects))
        self._progress(
            Step(f"  Downloading again, because the cached copy is damaged: {', '.join(suspects)}")
        )
        self._rattler.evict(p for p in resolution.conda if p.name in suspects)
        self.uv.evict([name for name, package in suspects.items() if package.kind == "pip"])
        return True

    def metadata(self, release: str, plan: Plan, python: Path) -> bytes | None:
        """That of the wheel which the user's indexes have of a release, if they have one."""
        return self.uv.metadata(release, plan, python)

    def locate(
        self, plan: Plan, resolution: Resolution, glibc: Version | None = None
    ) -> dict[str, str]:
        """The address of each of pip's files by its name, for formats that need one."""
        return self.uv.locate(_for_glibc(plan, glibc), resolution)

    def python_for(self, plan: Plan) -> Path | None:
        """The plan's Python in the cache: a `setup.py` answers for the Python that runs it."""
        host, glibc = native_platform(), host_glibc()
        mirror = self._settings.address(CHANNEL, "")
        name = f"{minor(plan.python)}-{digest(f'{host} {glibc} {mirror}')[:8]}"
        prefix = self._settings.cache / "pythons" / name
        if prefix in self._pythons or _is_whole(prefix):
            self._pythons.add(prefix)
            return interpreter(prefix)
        if prefix.is_symlink():  # to a read-only cache
            prefix.unlink()
        shutil.rmtree(prefix, ignore_errors=True)
        if host is None:
            return None
        bare = replace(plan, platform=host, glibc=glibc or GLIBC, conda=(), cuda=None)
        try:
            resolution = self._rattler.resolve(bare, _NOTHING, _NOTHING)
        except EnvfitError as error:
            if error.cause != "unresolvable":
                raise
            return None  # locking Python 3.7 on a Mac
        self._progress(Step(f"  Fetching Python {minor(plan.python)}"))
        prefix.parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=prefix.parent))
        try:
            self._rattler.install(resolution, folder, prefix)
            with suppress(OSError):  # another process was first
                folder.rename(prefix)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        return interpreter(prefix)


def _is_whole(prefix: Path) -> bool:
    """A purge of old files takes some from a cache, and leaves the rest."""
    paths = (path for package in inventory.read(prefix) for path in package.files)
    return interpreter(prefix).exists() and all(os.path.lexists(prefix / path) for path in paths)


def _for_glibc(plan: Plan, glibc: Version | None) -> Plan:
    """A plan's own glibc is only the least that its frameworks need."""
    return replace(plan, glibc=glibc or max(plan.glibc or GLIBC, GLIBC))


@contextmanager
def open_packages(
    settings: Settings, progress: Progress = silent, review: Review | None = None
) -> Iterator[Packages]:
    if settings.read_only:
        lay_over(settings.read_only, settings.cache)
    with closing(Rattler(settings, progress)) as rattler:
        yield Packages(settings, progress, rattler, review)
