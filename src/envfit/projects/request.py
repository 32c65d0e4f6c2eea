"""From the flags that say what is wanted to one `Request`, for every command that solves."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from pathlib import Path

from envfit import workspace
from envfit.errors import InputError
from envfit.matrices import Matrix
from envfit.model.indexes import FurtherIndex
from envfit.model.project import Parts, Project
from envfit.model.request import Request
from envfit.projects.specs import (
    is_compiled,
    read_day,
    read_frameworks,
    read_index,
    read_names,
    read_packages,
    read_python,
)


def request(
    frameworks: str | Iterable[str] = (),
    *,
    python: str | None = None,
    packages: Iterable[str] = (),
    project: str | Path | None = None,
    indexes: Iterable[str] = (),
    relax: bool = False,
    as_of: str | date | None = None,
    cpu: bool = False,
    require_gpu: bool = False,
    all_gpus: bool = False,
    hide_gpus: Iterable[int] = (),
    strict_driver: bool = False,
    allow_jit: bool = False,
    toolchain: bool = False,
    without: Iterable[str] = (),
    extras: Iterable[str] = (),
    groups: Iterable[str] = (),
    no_self: bool = False,
    matrix: Matrix,
) -> Request:
    """With no framework and no `project`, the workspace is the project, if it is one."""
    if cpu and require_gpu:
        raise InputError("--cpu and --require-gpu contradict each other.")
    typed = [frameworks] if isinstance(frameworks, str) else list(frameworks)
    # A compiled package brings its framework, and so may be named as one.
    leading = [text for text in typed if is_compiled(text, matrix)]
    names = [text for text in typed if text not in leading]
    packages, more = _without_self([*packages])
    parts = Parts(
        read_names([*read_names(extras, "--extra"), *more], "--extra"),
        read_names(groups, "--group"),
        no_self,
    )
    named, others = read_packages([*leading, *packages], matrix)
    found = (
        None if typed and project is None and not any(parts) else _project(project, matrix, parts)
    )
    if any(parts) and not found:
        raise InputError(
            "--extra, --group and --no-self need a project. Name one with --project.",
            hint="Add --project.",
        )
    own = (
        {line.name for line in found.dependencies if line.url == Path(found.root).as_uri()}
        if found
        else set()
    )
    if selves := [line for line in others if line.name in own and not line.url]:
        more = [*parts.extras, *(extra for line in selves for extra in line.extras)]
        found = _project(project, matrix, parts._replace(extras=read_names(more, "--extra")))
        others = tuple(line for line in others if line not in selves)
    if not (names or named or others or found):
        raise InputError(
            "Name a framework with --framework, or a project with --project.",
            hint=f"Choose from: {', '.join(matrix.frameworks)}.",
        )
    if relax and not found:
        raise InputError("--relax needs a project. Name one with --project.", hint="Add --project.")
    return Request(
        read_frameworks([*names, *named], matrix),
        python=None if python is None else read_python(python),
        packages=others,
        project=found,
        indexes=read_indexes(indexes),
        relax=relax,
        as_of=None if as_of is None else read_day(str(as_of)),
        cpu=cpu,
        require_gpu=require_gpu,
        all_gpus=all_gpus,
        hide_gpus=tuple(sorted(set(hide_gpus))),
        strict_driver=strict_driver,
        allow_jit=allow_jit,
        toolchain=toolchain,
        without=read_names(without, "--without"),
    )


def _without_self(packages: list[str]) -> tuple[list[str], list[str]]:
    """`--with '.[train]'` is how pip would be told `--extra train`."""
    own = {text: re.fullmatch(r"\s*\./?\[(.*)\]\s*", text) for text in packages}
    return [text for text in packages if not own[text]], [m[1] for m in own.values() if m]


def read_indexes(texts: Iterable[str], beside: Path = Path()) -> tuple[FurtherIndex, ...]:
    """The values of `--index`. A folder is taken from `beside`."""
    found = map(read_index, [texts] if isinstance(texts, str) else texts)
    return tuple(
        index if "://" in index.address else replace(index, address=_uri(index.address, beside))
        for index in found
    )


def _uri(path: str, beside: Path) -> str:
    return (beside / Path(path).expanduser()).resolve().as_uri()


def _project(path: str | Path | None, matrix: Matrix, parts: Parts) -> Project | None:
    from envfit.projects.find import has_project
    from envfit.projects.read import read_project

    if path is None and not has_project(workspace.root()):
        return None
    return read_project(workspace.root() if path is None else path, matrix, parts)
