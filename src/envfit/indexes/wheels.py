"""Everything that pip would install, through uv."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from envfit.credentials import redact
from envfit.errors import EnvfitError, InputError
from envfit.indexes import constraints, launchers, sources
from envfit.indexes.absence import is_fitted, releases
from envfit.indexes.backend import Progress, Step, interpreter, silent
from envfit.indexes.days import days_of
from envfit.indexes.holding import NO_ANSWER, Versions, beyond, release
from envfit.indexes.packed import from_pack
from envfit.indexes.provided import holding, provided, python_packages
from envfit.indexes.records import PipPackage, Resolution
from envfit.indexes.resolver import Resolver
from envfit.indexes.routes import Routes
from envfit.indexes.settings import Settings
from envfit.indexes.uv import Command
from envfit.matrices import load_matrix
from envfit.matrices.compiled import tools_of
from envfit.model.plan import Plan
from envfit.model.versions import canonical_name, package_of


class Uv:
    """A `Backend`. `python_for` gives an interpreter on which a plan's sdists can be read."""

    def __init__(
        self, settings: Settings, progress: Progress, python_for: Callable[[Plan], Path | None]
    ) -> None:
        self._settings, self._progress, self._python_for = settings, progress, python_for

    def resolve(self, plan: Plan, so_far: Resolution, prefer: Resolution) -> Resolution:
        """The tools of a project's day are a courtesy, which an index need not have."""
        tools = tools_of(plan.as_of, load_matrix()) if plan.as_of else ()
        try:
            return self._resolve(plan, so_far, prefer)
        except EnvfitError as error:
            lacking = set(map(package_of, releases(error.detail)))
            pip = tuple(x for x in plan.pip if x not in tools or package_of(x) not in lacking)
            if pip == plan.pip:
                raise
        return self._resolve(replace(plan, pip=pip), so_far, prefer)

    def _resolve(self, plan: Plan, so_far: Resolution, prefer: Resolution) -> Resolution:
        for line in (*plan.pip, *plan.constraints, *plan.overrides):
            _check(line)
        routes, theirs = Routes.for_plan(plan, self._settings), constraints.read(self._settings)
        plan = replace(plan, constraints=(*plan.constraints, *theirs))
        python = self._python_for(plan) or Path(sys.executable)
        # What conda installs stays if it fits, and is replaced if a constraint rules it out.
        shared = {name: one.version for name, one in python_packages(so_far).items()}
        limited = [line for line in plan.constraints if _name(line) in shared]
        pins = shared | {package.name: package.version for package in prefer.pip}
        plan, condas = holding(plan, so_far), provided(plan, so_far)
        proven = self._proven(plan, routes, so_far, python, prefer)
        days = days_of(plan)
        for day in days:
            dated = replace(plan, as_of=day)
            resolver = Resolver(routes, self._progress, dated, so_far, python)
            resolver.uv.metadata += [{"name": name} for name in condas]  # conda has met their needs
            try:
                found = resolver.preferring_wheels([*plan.pip, *limited], pins, prefer.pip, proven)
                found = [package for package in found if package.name not in condas]
                break
            except EnvfitError as error:
                if error.cause not in NO_ANSWER or day == days[-1]:
                    raise constraints.blamed(error, theirs) from None
        if day != plan.as_of:
            text = (
                f"The packages of {plan.as_of} cannot be installed together, so envfit uses those "
                f"of {day or 'today'}."
            )
            self._progress(Step(text, warning=True))
        if late := [f"{p.name} {p.version}" for p in found if p.name in resolver.cutoff.later]:
            self._progress(Step(f"  These had to be newer than {day}: {', '.join(late)}"))
        earlier = {package.files: package for package in prefer.pip if package.build}
        revisions = {package.url: package.revision for package in prefer.pip}
        packages = []
        for package in found:
            if package.against:
                known = next((p for p in prefer.pip if replace(p, build=()) == package), None)
                tools = known.build if known else resolver.extension_tools(package, found)
                package = replace(package, build=tools)
            elif package.is_sdist:
                known = earlier.get(package.files)
                tools = known.build if known else resolver.build_tools(package)
                package = replace(package, build=tools)
            packages.append(replace(package, revision=revisions.get(package.url, package.revision)))
        further = routes.used(one.index for p in packages for one in (p, *p.build))
        indexes = tuple(resolver.uv.indexes)  # less the pages that proved absent
        found_in = replace(so_far, pip=tuple(packages), indexes=indexes, further=further)
        return replace(found_in, proven=tuple(proven.items()))

    def _proven(
        self, plan: Plan, routes: Routes, conda: Resolution, python: Path, prefer: Resolution
    ) -> Versions:
        """The newest that each of the frameworks' dependencies may be. A lock's own pins stand."""
        if plan.proven is None:
            return {}
        proven, _, day, requirements, exempt = plan.proven
        versions = dict(proven)
        if day:
            dated = replace(plan, as_of=day, as_of_exempt=(*exempt, *versions), constraints=())
            resolver = Resolver(routes, self._progress, dated, conda, python)
            try:
                found = resolver.held(requirements, resolver.target, pins={}, proven=versions)
            except EnvfitError as error:
                if error.cause not in NO_ANSWER:
                    raise
                found = []
                if not versions:
                    text = (
                        f"The packages of {day} cannot be installed together, so envfit tries the "
                        "newest releases."
                    )
                    self._progress(Step(text, warning=True))
            own = (p for p in found if p.name not in exempt and not p.url)
            versions = {p.name: release(p) for p in own} | versions
        return versions | beyond(versions, prefer.pip)

    def install(self, resolution: Resolution, folder: Path, prefix: Path) -> None:
        resolution = self._as_held(resolution)
        routes = Routes.for_resolution(resolution, self._settings)
        uv = Command(self._settings, resolution.indexes, self._progress, routes)
        for index in () if self._settings.pack else routes.indexes:
            own = ", ".join(
                f"{p.name} {p.version}" for p in resolution.pip if p.index == index.name
            )
            self._progress(Step(f"  From the index '{index.name}': {own}"))
        # One run takes one set of build tools, and either checks all hashes or cannot.
        groups: dict[tuple[bool, tuple[PipPackage, ...]], list[PipPackage]] = defaultdict(list)
        ordinary = [package for package in resolution.pip if not package.against]
        common = next((package.build for package in ordinary if package.is_sdist), ())
        for package in ordinary:
            tools = package.build if package.is_sdist or not package.files else common
            groups[bool(package.files), tools].append(package)
        for (hashed, tools), packages in groups.items():
            arguments = [f"--python={interpreter(folder)}", "--no-deps", "-r", "{}/packages.txt"]
            if hashed:
                arguments += ["--require-hashes"]
            if tools:
                arguments += ["--require-build-hashes", "--build-constraints", "{}/tools.txt"]
            files = {"packages.txt": [*uv.links, *_hashed(packages)], "tools.txt": _hashed(tools)}
            self._from_cache(uv, arguments, files)
        launchers.retarget(folder, prefix)

    def _as_held(self, resolution: Resolution) -> Resolution:
        return from_pack(resolution, self._settings.pack) if self._settings.pack else resolution

    def install_tools(
        self, package: PipPackage, resolution: Resolution, python: Path, target: Path
    ) -> None:
        """Those that build a package, into a folder of their own."""
        resolution = self._as_held(replace(resolution, pip=(package,)))
        (package,) = resolution.pip
        routes = Routes.for_resolution(resolution, self._settings)
        uv = Command(self._settings, (), silent, routes)
        flags = [f"--python={python}", f"--target={target}", "--no-deps", "--require-hashes"]
        self._from_cache(
            uv, [*flags, "-r", "{}/packages.txt"], {"packages.txt": _hashed(package.build)}
        )

    def install_wheels(self, wheels: Sequence[Path], folder: Path, prefix: Path) -> None:
        flags = ["--offline", f"--python={interpreter(folder)}", "--no-deps", "--reinstall"]
        Command(self._settings, (), self._progress)(["install", *flags, *wheels], {})
        launchers.retarget(folder, prefix)

    def unpack(self, package: PipPackage, plan: Plan, resolution: Resolution, into: Path) -> Path:
        """A copy of a package's source, in which it can be built."""
        routes = Routes.for_resolution(self._as_held(resolution), self._settings)
        uv = Command(self._settings, resolution.indexes, self._progress, routes)
        at_hand = package.url or sources.kept(package.files[0], self._settings).exists()
        urls = {} if at_hand else self.locate(plan, replace(resolution, pip=(package,)))
        return sources.unpack(package, urls, into, uv)

    def _from_cache(self, uv: Command, arguments: list[str], files: dict[str, list[str]]) -> None:
        try:
            # Files that are named by their hashes cannot be stale, so no index need be asked.
            uv(["install", "--offline", *arguments], files)
        except EnvfitError as error:
            if self._settings.offline or error.cause in ("build-failed", "disk-full"):
                raise
            uv(["install", *arguments], files)

    def held_back(
        self, plan: Plan, resolution: Resolution, prefer: Resolution
    ) -> Iterator[EnvfitError]:
        """Why the packages that were asked for, and came older than their newest, did so."""
        have = {p.name: p for p in resolution.pip if p.files and not (p.url or p.is_sdist)}
        open_ended = (have.keys() & plan.unresolved) - {package.name for package in prefer.pip}
        open_ended -= set(plan.as_of_exempt)  # their newest is not of the plan's day
        lines = [line for line in plan.pip if package_of(line) in open_ended and "==" not in line]
        if not lines:
            return
        routes = Routes.for_plan(plan, self._settings)
        resolver = Resolver(routes, silent, plan, resolution, Path(sys.executable))
        flags = (resolver.target, "--no-deps", "--only-binary=:all:")
        frameworks = [line for line in plan.pip if is_fitted(package_of(line))]
        with suppress(EnvfitError):
            newest = resolver.compile(lines, *flags, constraints=plan.constraints)
            for package in (p for p in newest if release(p) > release(have[p.name])):
                try:
                    resolver.compile([*frameworks, package.requirement], resolver.target)
                except EnvfitError as error:
                    yield error

    def evict(self, names: Sequence[str]) -> None:
        Command(self._settings, (), self._progress).evict(names)

    def metadata(self, release: str, plan: Plan, python: Path) -> bytes | None:
        found: list[bytes] = []

        def read(folder: Path) -> None:
            found.extend(path.read_bytes() for path in folder.glob("site/*.dist-info/METADATA"))

        flags = [f"--python={python}", "--no-deps", "--only-binary=:all:", "--target", "{}/site"]
        routes = replace(Routes.for_plan(plan, self._settings), public=set())
        uv = Command(self._settings, (), self._progress, routes)
        try:
            uv(["install", *flags, "-r", "{}/wanted.txt"], {"wanted.txt": [release]}, read)
        except EnvfitError as error:
            if error.cause not in NO_ANSWER:
                raise
        return next(iter(found), None)

    def locate(self, plan: Plan, resolution: Resolution) -> dict[str, str]:
        """Each file's address by its name, with no credentials. PyPI's are on its mirror."""
        python = Path(sys.executable)
        routes = Routes.for_resolution(resolution, self._settings)
        plan = replace(plan, compiled=(), as_of=None, overrides=())
        resolver = Resolver(routes, self._progress, plan, resolution, python)
        lines = [p.requirement for p in resolution.pip if p.files and not (p.against and p.url)]
        resolver.uv.metadata += [{"name": p.name} for p in resolution.pip if p.against]
        resolver.compile(lines, resolver.target, "--no-deps")
        return {name: resolver.uv.unmirrored(url) for name, url in resolver.urls.items()}


def _name(line: str) -> str:
    return canonical_name(re.split(r"[^\w.-]", line.strip())[0])


def _check(line: str) -> None:
    """A requirement must stay one requirement, and must be safe to record."""
    if re.search(r"[\r\n]|^\s*-(?!e\s)|\s--|\\$", line):
        raise InputError(f"{redact(line)!r} is not a requirement such as numpy<2.")
    if redact(line) != line or re.search(r"://[^/]*\$\{", line):
        raise InputError(
            f"The requirement {redact(line)!r} holds credentials, which envfit never stores.",
            hint="Move them to ~/.netrc, or to a git credential helper.",
        )


def _hashed(packages: Iterable[PipPackage]) -> list[str]:
    return [
        " ".join([package.requirement, *(f"--hash=sha256:{f.sha256}" for f in package.files)])
        for package in packages
    ]
