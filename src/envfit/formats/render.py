"""Runs a template. Its filters are what keeps a user's text from becoming a file's syntax."""

import json
import re
import shlex
import textwrap
from collections.abc import Iterable
from functools import cache

import jinja2
from packaging.requirements import Requirement

from envfit import files, resources
from envfit.builds.targets import recipe, targets_for
from envfit.explain.commands import command_line
from envfit.files import one_line
from envfit.formats.addresses import addressed
from envfit.matrices import load_matrix
from envfit.matrices.names import known_names
from envfit.model.indexes import FurtherIndex
from envfit.model.plan import PREFIX, Plan, of_the_host
from envfit.model.platforms import Platform, marker
from envfit.model.stack import Artifact
from envfit.model.versions import Pin, package_of

_PROVEN = "The versions that envfit tested. Drop a limit if a package needs more."


def comment(text: str) -> str:
    """Wrapped `#` lines. pip joins a line that ends in a backslash to the next, so none does."""
    lines = textwrap.wrap(one_line(text), 78, break_long_words=False, break_on_hyphens=False)
    return "\n".join(f"# {line}".rstrip("\\") for line in lines)


def quoted(value: object) -> str:
    """A string or a list as JSON, which YAML, TOML and a Dockerfile all read as it is."""
    return json.dumps(value, ensure_ascii=False)


def command(words: Iterable[str], platform: Platform) -> str:
    return one_line(command_line(tuple(words), platform))


def shell_value(value: str, prefix: str) -> str:
    """One word of sh, in which only `$PREFIX` expands: to the variable `prefix`."""
    parts = one_line(value).split(PREFIX)
    return f'"${prefix}"'.join(part and shlex.quote(part) for part in parts) or "''"


def powershell_value(value: str, prefix: str) -> str:
    """One string of PowerShell, in which only `$PREFIX` expands: to the variable `prefix`."""
    parts = [
        re.sub('[`$"\u201c-\u201e]', r"`\g<0>", part) for part in one_line(value).split(PREFIX)
    ]
    return '"' + f"${{{prefix}}}".join(parts) + '"'


def docker_value(value: str, prefix: str) -> str:
    return '"' + re.sub(r'[\\$"]', r"\\\g<0>", one_line(value).replace(PREFIX, prefix)) + '"'


def devices(plan: Plan) -> str:
    """The flags of `docker run` that pass the GPUs."""
    own = {"rocm": "--device=/dev/kfd --device=/dev/dri ", "xpu": "--device=/dev/dri "}
    return own.get(plan.runtime or "", "--gpus all " * plan.uses_gpu)


def is_unnamed(requirement: str) -> bool:
    """Whether it is a bare address, which pip takes and `pyproject.toml` does not."""
    return re.match(r"[\w+.-]+:/", requirement) is not None


def option(index: FurtherIndex) -> list[str]:
    """What names it to pip."""
    kind = "--index-url" if index.role == "default" else "--extra-index-url"
    return ["--find-links" if index.flat else kind, index.url.replace(" ", "%20")]


def proven(plan: Plan) -> list[str]:
    """Limits that keep what the frameworks need as it was proven, where no line asks otherwise."""
    limits = {n: Pin(n, f"<={v}") for n, v in (plan.proven.portable if plan.proven else ())}
    for line in (*plan.pip, *plan.constraints):
        if limit := limits.get(package_of(line)):
            wanted = Requirement(line)
            if wanted.url or wanted.specifier.is_disjoint(limit.specifier):
                del limits[limit.name]
    return list(map(str, limits.values()))


def by_hand(one: Artifact, plan: Plan) -> str:
    """The command that builds a compiled package, and lets its setup.py download nothing."""
    matrix = load_matrix()
    row = known_names(matrix).compiled.get(one.name)
    targets = targets_for(plan, matrix, one.name, str(one.version))
    variables = recipe(row, targets) if plan.platform != "win-64" else {}
    own = one.pip[0].startswith("-e ")
    source = ["--no-deps", "-e", one.pip[0].partition(" @ ")[2]] if own else one.pip
    words = command(["pip", "install", "--no-build-isolation", *source], plan.platform)
    return " ".join([*(f"{k}={shlex.quote(value)}" for k, value in variables.items()), words])


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(resources.TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    filters = (one_line, comment, quoted, command, shell_value, powershell_value, docker_value)
    environment.filters.update({function.__name__: function for function in filters})
    environment.filters.update(
        marker=marker, package=package_of, proven=proven, option=option, addressed=addressed
    )
    environment.filters.update(by_hand=by_hand, devices=devices, of_the_host=of_the_host)
    environment.tests.update(unnamed=is_unnamed, relative=lambda url: url.startswith("."))
    environment.globals.update(MARK=files.MARK, PREFIX=PREFIX, PROVEN=_PROVEN)
    return environment


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)
