"""The formats of `solve --format`."""

import fnmatch
import re
from dataclasses import replace
from typing import NamedTuple

from envfit.errors import InputError, did_you_mean
from envfit.model.indexes import FLAG
from envfit.model.plan import Plan
from envfit.model.versions import package_of


class Format(NamedTuple):
    template: str
    # File names that mean this format.
    patterns: tuple[str, ...]


FORMATS = {
    "conda": Format("environment.yml.j2", ("*.yml", "*.yaml")),
    "pip": Format("requirements.txt.j2", ("*.txt",)),
    "docker": Format("Dockerfile.j2", ("dockerfile*", "*.dockerfile", "containerfile")),
    "uv": Format("pyproject.toml.j2", ("*.toml",)),
}


def format_of(file_name: str) -> str:
    for name, (_, patterns) in FORMATS.items():
        if any(fnmatch.fnmatch(file_name.lower(), pattern) for pattern in patterns):
            return name
    hint = f"Add --format, with one of: {', '.join(FORMATS)}."
    raise InputError(
        f"envfit cannot tell from the name {file_name} which format to write.", hint=hint
    )


def generate(plan: Plan, format: str = "conda") -> str:
    """The text of a file that builds `plan`. What the format cannot carry, its top says."""
    from envfit.formats.render import render

    if format not in FORMATS:
        raise InputError(f"Unknown format {format!r}.", hint=did_you_mean(format, FORMATS))
    if format == "docker" and plan.platform in ("win-64", "osx-arm64"):
        inside = "wsl" if plan.platform == "win-64" else "linux-aarch64"
        raise InputError(
            f"A container runs Linux, and this plan is for {plan.platform}.",
            hint=f"Add --platform {inside}.",
        )
    if format == "uv":
        require_wheels(plan)
    strict = (index for index in plan.further if index.packages or index.origin == FLAG)
    if format != "uv" and (index := next(strict, None)):
        raise InputError(
            f"pip cannot restrict a package to the index '{index.name}', and might install an "
            "unrelated one of the same name.",
            hint="Use --format uv. Or run 'envfit lock' and export that, which checks every "
            "file's hash.",
        )
    built = {one.name for one in plan.compiled if one.origin == "build"}
    # Installed with the rest, a folder of the project's would bring back the pins that were moved.
    own = [line.partition(" @ ")[2] for line in plan.pip if re.match(r"-e \S+ @ file:", line)]
    pip = tuple(
        re.sub(r"^-e (\S+) @ (\S+)", _editable if format != "uv" else r"\1 @ \2", line)
        for line in plan.pip
        if package_of(line) not in built and line.partition(" @ ")[2] not in own
    )
    own = [url for url in own if not any(url in line for one in plan.compiled for line in one.pip)]
    return render(FORMATS[format].template, plan=replace(plan, pip=pip), own=own)


def require_wheels(plan: Plan) -> None:
    if plan.from_conda:
        raise InputError(
            f"This build of {plan.builds[0].name} is conda-forge's, which uv cannot install.",
            hint="Use --format conda or docker.",
        )


def _editable(line: re.Match[str]) -> str:
    """As every pip takes it."""
    return f"-e {line[2]}{'&' if '#' in line[2] else '#'}egg={line[1]}"
