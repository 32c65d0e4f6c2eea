"""Resolves with uv, for another platform or Python, the plans that the sweep doesn't install."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from envfit.errors import EnvfitError
from envfit.indexes.backend import host_glibc, interpreter, silent
from envfit.indexes.packages import GLIBC, open_packages
from envfit.indexes.resolver import _platform as platform_flag
from envfit.indexes.settings import Settings, digest
from envfit.indexes.uv import Command
from envfit.matrices import Matrix
from envfit.matrices.tables.frameworks import PYTHON
from envfit.model.plan import Plan
from envfit.model.platforms import wheel_platform
from envfit.projects.specs import read_framework
from sweeping.cases import Case, is_swept


def cases(matrix: Matrix, specs: list[str]) -> Iterator[Case]:
    """Each row on PyPI: for Linux x86_64 on each of its Pythons, elsewhere on the plan's own."""
    known = {row.version for row in matrix.rows(PYTHON)}
    for spec in specs or matrix.frameworks:
        wanted = read_framework(spec, matrix)
        for build in matrix.builds(wanted.name):
            if build.index or not is_swept(build) or build.version not in wanted.versions:
                continue
            if wheel_platform(build.platform) != "linux-64":
                yield Case(build)
            else:
                yield from (Case(build, str(python)) for python in build.python if python in known)


def outcomes(todo: list[Case], matrix: Matrix, work: Path) -> Iterator[tuple[Case, str | None]]:
    """Why each plan doesn't resolve, or None. What the solver refuses has no plan to try."""
    settings = Settings.load(cache=work / "cache")
    done = work / "resolved"
    done.mkdir(parents=True, exist_ok=True)
    plans = {case: solved[1] for case in todo if (solved := case.plan(matrix))}
    pythons = {plan.python: _python(plan, settings, work) for plan in plans.values()}

    def failure(plan: Plan) -> str | None:
        mark = done / digest(f"{plan.platform} {plan.python} {plan.pip} {plan.constraints}")
        try:
            if not mark.exists():
                _resolve(plan, settings, pythons[plan.python])
                mark.touch()
        except EnvfitError as error:
            return " ".join(f"{error.message} {error.detail}".split())[:400]
        return None

    with ThreadPoolExecutor(8) as pool:  # most of the time goes in waiting for the index
        yield from zip(plans, pool.map(failure, plans.values()), strict=True)


def _resolve(plan: Plan, settings: Settings, python: Path) -> None:
    plan = replace(plan, glibc=max(plan.glibc or GLIBC, GLIBC))  # as a lock assumes
    files = {"wanted.txt": plan.pip, "limits.txt": plan.constraints, "own.txt": plan.pip[:1]}
    common = ["compile", f"--python={python}", *filter(None, [platform_flag(plan)])]
    arguments = [*common, "{}/wanted.txt", "-c", "{}/limits.txt"]
    wheel = "--only-binary=" + re.split(r"[^\w.-]", plan.pip[0])[0]
    online = Command(settings, (), silent)
    # Neighbours need the same pages of the index, and asking for them again takes seconds.
    for uv in (Command(replace(settings, offline=True), (), silent), online):
        with suppress(EnvfitError):
            return uv([*arguments, wheel], files)
    try:
        online([*common[:2], "{}/own.txt", "--universal", "--no-deps", wheel], files)
    except EnvfitError:  # it has no wheel for any platform, and so is pure Python
        return online(arguments, files)
    return online([*arguments, wheel], files)


def _python(plan: Plan, settings: Settings, work: Path) -> Path:
    """The plan's own Python, since an sdist's setup.py answers for the one that runs it."""
    prefix = work / "pythons" / str(plan.python)
    if not interpreter(prefix).exists():
        bare = replace(plan, platform="linux-64", glibc=host_glibc(), cuda=None, conda=())
        with open_packages(settings) as packages:
            resolution = packages.resolve(replace(bare, pip=("pip",), constraints=()))
            packages.install(replace(resolution, pip=()), prefix, prefix)
    return interpreter(prefix)
