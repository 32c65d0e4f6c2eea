"""One plan's requirements to pinned packages, and the tools that build its sources."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from envfit.errors import EnvfitError
from envfit.hardware.probes.system import native_platform
from envfit.indexes import pylock, sdists
from envfit.indexes.absence import is_fitted
from envfit.indexes.backend import BuildFailed, Progress, Step, host_glibc
from envfit.indexes.bound import Bound
from envfit.indexes.days import BUILD_TOOLS, Cutoff
from envfit.indexes.holding import NO_ANSWER, Versions, hold, release
from envfit.indexes.records import PipPackage, Resolution
from envfit.indexes.routes import Routes
from envfit.indexes.uv import Command
from envfit.indexes.wheelhouses import Wheelhouses
from envfit.matrices import load_matrix
from envfit.matrices.compiled import build_tools
from envfit.matrices.names import known_names
from envfit.model.plan import Plan
from envfit.model.platforms import SYSTEMS, is_linux, wheel_platform
from envfit.model.versions import canonical_name, package_of

# The glibc 2.x versions that `--python-platform` can name.
_MANYLINUX = (17, 28, *range(31, 41))
# setuptools takes whichever it finds, and fails on an old project's.
_UNDER_SETUPTOOLS = "packaging"


class Resolver:
    """`uv pip compile`, for one plan's platform, Python and day."""

    def __init__(
        self, routes: Routes, progress: Progress, plan: Plan, conda: Resolution, python: Path
    ) -> None:
        self.uv = Command(routes.settings, plan.indexes, progress, routes)
        self.routes, self._wheelhouses = routes, Wheelhouses(routes)
        self.uv.may_look_past = self._wheelhouses.may_look_past
        self.plan, self.python, self.progress, self._conda = plan, python, progress, conda
        # Where each file seen so far is, by its name.
        self.urls: dict[str, str] = {}
        self._awaited: set[str] = set()
        self._tools: dict[tuple[str, ...], tuple[PipPackage, ...]] = {(): ()}
        # Given "3.7", uv would pass over whatever needs 3.7.1.
        version = next((p.version for p in conda.conda if p.name == "python"), plan.python)
        self.common = [f"--python={python}", f"--python-version={version}"]
        self.target = _platform(plan)
        self._bound, self.cutoff = Bound(plan, self.uv, self.urls), Cutoff(plan)

    def compile(
        self,
        lines: Iterable[str],
        *flags: str,
        pins: dict[str, str] | None = None,
        constraints: Iterable[str] = (),
    ) -> list[PipPackage]:
        """Again for as long as names turn out to be PyPI's, of which a wheelhouse has copies."""
        lines, constraints = list(lines), list(constraints)
        while True:
            try:
                found = self._compile(lines, flags, pins or {}, constraints)
                copies = self._wheelhouses.copies(p.name for p in found if p.index)
                if not copies and ("--no-deps" in flags or self._bound.knows_all(found)):
                    return found
            except EnvfitError as error:
                if self._bound.learns_from(error, lines):
                    continue
                if isinstance(error, BuildFailed) and self._was_driven_to(error.source):
                    continue
                words = map(canonical_name, re.findall(r"[A-Za-z][\w.-]*\w", error.detail))
                copies = self._wheelhouses.copies(words if error.cause == "unresolvable" else ())
                if not copies:
                    raise
            self.routes.public |= copies

    def _was_driven_to(self, source: str) -> bool:
        """Whether uv went back to an old sdist because a wheelhouse hid what the wheels need."""
        before = len(self.routes.public)
        if self._wheelhouses and "==" in source:
            with suppress(EnvfitError):
                self.compile([package_of(source)], self.target, "--only-binary=:all:")
        return len(self.routes.public) > before

    def _compile(
        self, lines: list[str], flags: Sequence[str], pins: dict[str, str], constraints: list[str]
    ) -> list[PipPackage]:
        found: list[PipPackage] = []
        annotated: list[str] = []

        def read(folder: Path) -> None:
            found.extend(pylock.read(folder / "pylock.toml", self.uv.unmirrored, self.urls))

        arguments = ["compile", "{}/wanted.txt", "-c", "{}/limits.txt", *self.common]
        arguments += ["--excludes", "{}/excluded.txt", *filter(None, flags)]
        arguments += ["--overrides", "{}/overrides.txt"] if self.plan.overrides else []
        arguments += self.cutoff.flags
        files = {
            "wanted.txt": [*self.uv.links, *self._bound.lines(lines)],
            "limits.txt": constraints,
            "overrides.txt": self.plan.overrides,
            "excluded.txt": [*self.plan.excluded, *self._bound.direct],
        }
        # uv keeps the versions that its output file already has.
        earlier = {"pylock.toml": pylock.preferring(pins)}
        self.uv([*arguments, "-o", "{}/pylock.toml"], files | earlier, read)
        if not self.routes.indexes:
            return found
        # Only its other format tells each package's index, and what needs it.
        earlier = {"found.txt": [f"{p.name}=={p.version}" for p in found if not p.url]}
        self.uv(
            [*arguments, "-o", "{}/found.txt", "--emit-index-annotation"],
            files | earlier,
            lambda folder: annotated.append((folder / "found.txt").read_text("utf-8")),
        )
        found = self.routes.traced(found, annotated[0])
        public = (p.name for p in found if not (p.index or p.url or "+" in p.version))
        if self.uv.looked_past and (strays := self._wheelhouses.own(public)):
            raise EnvfitError(
                f"The extra index that has {strays[0]} has no release of it that fits.",
                hint="envfit does not fall back to PyPI, where that name may be an unrelated "
                "package.",
                cause="unresolvable",
            )
        return found

    def held(
        self, lines: Sequence[str], *flags: str, pins: dict[str, str], proven: Versions
    ) -> list[PipPackage]:
        def attempt(limits: list[str], preferred: Versions) -> list[PipPackage]:
            first = {name: str(version) for name, version in preferred.items()} | pins
            limits = [*self.plan.constraints, *limits]
            return self.compile(lines, *flags, pins=first, constraints=limits)

        return hold(proven, attempt)

    def preferring_wheels(
        self,
        lines: Sequence[str],
        pins: dict[str, str],
        earlier: Sequence[PipPackage],
        proven: Versions,
    ) -> list[PipPackage]:
        """Resolve, taking an older release of a compiled package over compiling the newest.

        A package that has no wheel for any platform is pure Python as a rule, and is built.
        """
        lines = [_at_commit(line, earlier) for line in lines]
        self._bound.read_direct(lines)
        binary = list[str]()
        found = self._of_their_day(lines, pins, proven)
        judged = {package.name for package in earlier if package.is_sdist}
        while new := [
            p
            for p in self._bound.marked(found)
            if p.is_sdist and not (p.url or p.against) and p.name not in judged
        ]:
            judged |= {package.name for package in new}
            anywhere = self.compile([p.requirement for p in new], "--universal", "--no-deps")
            for name in (package.name for package in anywhere if not package.is_sdist):
                flags = [f"--only-binary={each}" for each in (*binary, name)]
                try:
                    found = self.held(lines, self.target, *flags, pins=pins, proven=proven)
                    binary.append(name)
                except EnvfitError as error:
                    if error.cause != "unresolvable":
                        raise
                    text = f"{name} has no wheel for this platform and Python: it needs a compiler."
                    self.progress(Step(text, warning=True))
        return self._bound.marked(pylock.with_sizes(found, self.urls, self.uv))

    def soonest(self, attempt: Callable[[], list[PipPackage]]) -> list[PipPackage]:
        while True:
            try:
                return attempt()
            except EnvfitError as error:
                if not (error.cause in NO_ANSWER and self.cutoff.gives_way(error)):
                    raise

    def _of_their_day(
        self, lines: Sequence[str], pins: dict[str, str], proven: Versions
    ) -> list[PipPackage]:
        """A package that must be compiled, or cannot be had, is taken from as soon after as can."""
        while True:
            found = self.soonest(lambda: self.held(lines, self.target, pins=pins, proven=proven))
            if self._wheelhouses and self._uncovers(lines, found, pins):
                continue
            wanted = (self._better(p) for p in found if p.name not in pins)
            if not [line for line in filter(None, wanted) if self._awaits(line)]:
                return found

    def _uncovers(
        self, lines: Sequence[str], found: Sequence[PipPackage], pins: dict[str, str]
    ) -> bool:
        """Whether a package came older only because a wheelhouse hid what its newest needs.

        uv goes back in silence. Asked for the newest, it names what is in the way.
        """
        asked = {package_of(line): line for line in lines if not re.search("==|@", line)}
        old = (p for p in found if p.files and not (p.url or p.index or p.name in pins))
        have = {p.name: p for p in old if p.name in asked or p.is_sdist}
        before, wanted = len(self.routes.public), [asked.get(name, name) for name in have]
        limits = self.plan.constraints
        with suppress(EnvfitError):
            newest = (
                self.compile(wanted, self.target, "--no-deps", constraints=limits) if have else []
            )
            for one in (p for p in newest if p.name in have and release(p) > release(have[p.name])):
                with suppress(EnvfitError):
                    self.compile([one.requirement], self.target, "--only-binary=:all:")
        return len(self.routes.public) > before

    def _better(self, package: PipPackage) -> str:
        """The releases that are better than this one, if it needs what a machine may lack."""
        known = known_names(load_matrix()).packages.get(package.name)
        if known and package.version and package.version not in known.self_contained:
            return f"{package.name}{known.self_contained}"
        return f"{package.name}>{package.version}" * self._bound.needs_compiler(package)

    def _awaits(self, line: str) -> bool:
        """Whether its package's day has been put off until such a wheel."""
        name, before = package_of(line), dict(self.cutoff.later)
        if name in self._awaited:
            return False
        self._awaited.add(name)
        while self.cutoff.postpone([name]):
            with suppress(EnvfitError):
                return bool(self.compile([line], self.target, "--no-deps", "--only-binary=:all:"))
        self.cutoff.later = before
        return False

    def extension_tools(
        self, package: PipPackage, found: Sequence[PipPackage]
    ) -> tuple[PipPackage, ...]:
        """What it declares, less what the environment has: it is built against that."""
        there = {one.name for one in found} - {*BUILD_TOOLS, _UNDER_SETUPTOOLS}
        declared = [t for t in self._bound.tools(package) if not is_fitted(package_of(t))]
        declared = [line for line in declared if package_of(line) not in there]
        usual = [
            pin for pin in build_tools(self.plan.builds, load_matrix()) if pin.name not in there
        ]
        try:
            return self._pinned((*declared, *map(str, usual)))
        except EnvfitError as error:
            if error.cause != "unresolvable":
                raise
            return self._pinned((*declared, *(pin.name for pin in usual)))

    def _pinned(self, wanted: tuple[str, ...]) -> tuple[PipPackage, ...]:
        if wanted not in self._tools:
            # A name that is routed to PyPI counts as asked for, so the plan's are left out.
            routes = replace(self.routes, public=set())
            plan = replace(self.plan, overrides=(), excluded=(), compiled=())
            plan = replace(plan, as_of_exempt=(*plan.as_of_exempt, _UNDER_SETUPTOOLS))
            own = Resolver(routes, self.progress, plan, self._conda, self.python)
            found = own.soonest(lambda: own.compile(wanted, self.target, "--only-binary=:all:"))
            self._tools[wanted] = tuple(pylock.with_sizes(found, own.urls, own.uv))
        return self._tools[wanted]

    def build_tools(self, sdist: PipPackage) -> tuple[PipPackage, ...]:
        try:
            return self._pinned(sdists.build_requirements(sdist, self.urls, self.python, self.uv))
        except EnvfitError as error:
            if error.cause not in NO_ANSWER:
                raise
            self.progress(Step(f"The tools that build {sdist.name} are not pinned.", warning=True))
            return ()


def _platform(plan: Plan) -> str:
    """The flag that names the plan's platform; none when only the interpreter can tell it."""
    subdir = wheel_platform(plan.platform)
    if not is_linux(subdir):
        return f"--python-platform={SYSTEMS[subdir].triple}"
    glibc = plan.glibc.minor if plan.glibc else 0
    if glibc not in _MANYLINUX and (subdir, plan.glibc) == (native_platform(), host_glibc()):
        return ""
    nearest = max((known for known in _MANYLINUX if known <= glibc), default=_MANYLINUX[0])
    return f"--python-platform={SYSTEMS[subdir].triple}_2_{nearest}"


def _at_commit(line: str, earlier: Iterable[PipPackage]) -> str:
    """uv's preferences are versions, so a repository keeps its commit by being named at it."""
    for package in (package for package in earlier if package.url.startswith("git+")):
        pinned = package.url.partition("#")[0]
        asked = "@".join(filter(None, (pinned.rpartition("@")[0], package.revision)))
        if re.search(rf"{re.escape(asked)}(?=$|[#\s;])", line):
            return line.replace(asked, pinned)
    return line
