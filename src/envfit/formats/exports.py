"""A lock's stacks in other tools' formats. What one cannot carry, its top says."""

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import tomli_w

from envfit.errors import InputError
from envfit.explain.names import named
from envfit.formats import uv_project, uv_tables
from envfit.formats.plans import require_wheels
from envfit.formats.render import render
from envfit.indexes.records import CondaPackage, File, PipPackage, local_path, portable
from envfit.locks.lock import LockedStack
from envfit.matrices import load_matrix
from envfit.model.machine import Json
from envfit.model.plan import of_the_host
from envfit.model.platforms import glibc_of, is_linux, marker, wheel_platform

# The address of each of a stack's pip files, by its name.
Locate = Callable[[LockedStack], Mapping[str, str]]


class Context(NamedTuple):
    """What an export needs beyond its stacks."""

    # conda-forge's address, or its mirror's.
    channel: Callable[[], str]
    locate: Locate
    # Sentences for the top of the file.
    notes: tuple[str, ...] = ()
    # The name of the requirements that are written beside an explicit file.
    companion: str = ""
    # By stack: the sources that were left out, as no other installer can build them.
    bound: Mapping[str, Sequence[str]] = {}


def _render(format: str, stacks: Sequence[LockedStack], context: Context, **values: object) -> str:
    values |= {"stacks": stacks, "stack": stacks[0], "notes": context.notes}
    values["bound"] = {stack.name: context.bound.get(stack.name, ()) for stack in stacks}
    return render(f"export/{format}.j2", by_hand=_by_hand, **values)


def _by_hand(package: PipPackage) -> list[str]:
    return ["pip", "install", "--no-deps", *(["-e"] if package.editable else []), package.url]


def requirements(stacks: Sequence[LockedStack], context: Context) -> str:
    return _render("requirements", stacks, context)


def explicit(stacks: Sequence[LockedStack], context: Context) -> str:
    packages = _in_order(stacks[0].resolution.conda)
    values = {"channel": context.channel(), "companion": context.companion}
    return _render("explicit", stacks, context, packages=packages, **values)


def docker(stacks: Sequence[LockedStack], context: Context) -> str:
    (stack,) = stacks
    plan, resolution = stack.plan, stack.resolution
    if not is_linux(plan.platform):
        raise InputError(
            f"A container runs Linux, and {stack.name} is for {plan.platform}.",
            hint="List a machine with --platform wsl or linux-aarch64, and export its stack.",
        )
    places = [*(p.url for p in resolution.pip if p.files), *(i.url for i in resolution.further)]
    if outside := next((place for place in places if place.startswith("file:")), None):
        hint = "Move it into this folder, and lock again."
        raise InputError(
            f"{outside} is outside this folder, so a Docker build cannot copy it.", hint=hint
        )
    return _render(
        "docker",
        stacks,
        context,
        packages=_in_order(resolution.conda),
        channel=context.channel(),
        hiding=of_the_host(plan),
        needed=[place.partition("#")[0] for place in places if place.startswith(".")],
        unhashed=[package for package in resolution.pip if not package.files],
    )


def uv(stacks: Sequence[LockedStack], context: Context) -> str:
    for stack in stacks:
        require_wheels(stack.plan)
    body = uv_tables.dumps(uv_project.document(stacks, load_matrix()))
    return _render(
        "uv", stacks, context, body=body, extras=uv_project.extras_of(stacks), named=named
    )


def _needs(package: CondaPackage) -> dict[str, str]:
    parts = (re.findall(r"([^\s=<>!~\[]*)\s*(.*)", line)[0] for line in package.depends)
    return dict(parts)


def _in_order(packages: Sequence[CondaPackage]) -> list[CondaPackage]:
    """Each after those that it needs, as conda links them in the order of the file.

    Not `graphlib`: Python and pip need each other.
    """
    waiting = {package.name: package for package in packages}

    def visit(name: str) -> Iterator[CondaPackage]:
        if package := waiting.pop(name, None):
            for needed in _needs(package):
                yield from visit(needed) if (name, needed) != ("python", "pip") else ()
            yield package

    return [package for name in ["python", *waiting] for package in visit(name)]


def pylock(stacks: Sequence[LockedStack], context: Context) -> str:
    (stack,) = stacks
    urls = context.locate(stack)
    document = {
        "lock-version": "1.0",
        "environments": [marker(stack.plan.platform)],
        "requires-python": f"=={stack.plan.python}.*",
        "created-by": "envfit",
        "packages": [_pylock_package(package, urls) for package in stack.resolution.pip],
    }
    return _render("pylock", stacks, context, body=tomli_w.dumps(document))


def _pylock_package(package: PipPackage, urls: Mapping[str, str]) -> Json:
    def file(one: File, place: Json) -> Json:
        return place | ({"size": one.size} if one.size else {}) | {"hashes": {"sha256": one.sha256}}

    entry: Json = {"name": package.name}
    if package.files and package.version:
        entry["version"] = package.version
    if not package.url:
        files = [file(one, {"name": one.name} | _place(urls[one.name])) for one in package.files]
        return entry | ({"sdist": files[0]} if package.is_sdist else {"wheels": files})
    address, _, folder = package.url.partition("#subdirectory=")
    place = _place(address)
    place |= {"subdirectory": unquote(folder)} if folder else {}
    if package.files:
        return entry | {"archive": file(package.files[0], place)}
    if found := re.fullmatch(r"(\w+)\+(.+)@(\w+)", address):
        kind, url, commit = found.groups()
        return entry | {"vcs": {"type": kind} | place | {"url": url, "commit-id": commit}}
    path = local_path(address) or address
    return entry | {"directory": {"path": str(path), "editable": package.editable}}


def _place(address: str) -> Json:
    """Installers take a file on this machine by its path, and not by a URL."""
    own = portable(address)
    path = local_path(own)
    return {"url": own} if path is None and ":" in own else {"path": str(path or own)}


def conda_lock(stacks: Sequence[LockedStack], context: Context) -> str:
    """Through conda-lock's own models and writer. It solves nothing."""
    try:
        from conda_lock.lockfile import write_conda_lock_file
        from conda_lock.lockfile.v2prelim.models import Lockfile
    except ImportError as error:
        raise InputError(
            "This format is written by conda-lock, which is not installed beside envfit.",
            hint="Install envfit with its extra, '.[conda-lock]', or use --format explicit.",
        ) from error

    hashes = {wheel_platform(s.plan.platform): s.resolution.digest for s in stacks}
    content = Lockfile.model_validate(
        {
            "package": [entry for stack in stacks for entry in _conda_lock_entries(stack, context)],
            "metadata": {
                "content_hash": hashes,
                "channels": [{"url": "conda-forge", "used_env_vars": []}],
                "platforms": list(hashes),
                "sources": [],
            },
        }
    )
    with tempfile.TemporaryDirectory(prefix="envfit-") as folder:
        path = Path(folder, "conda-lock.yml")
        write_conda_lock_file(content, path, metadata_choices=None, include_help_text=False)
        return _render("conda-lock", stacks, context, body=path.read_text("utf-8"))


def _conda_lock_entries(stack: LockedStack, context: Context) -> Iterator[dict[str, Any]]:
    common = {"platform": wheel_platform(stack.plan.platform), "categories": {"main"}}
    channel, urls = context.channel(), context.locate(stack)
    for conda in stack.resolution.conda:
        yield common | {
            "manager": "conda",
            "name": conda.name,
            "version": conda.version,
            "dependencies": _needs(conda),
            "url": f"{channel}/{conda.subdir}/{conda.filename}",
            "hash": {"md5": conda.md5, "sha256": conda.sha256},
        }
    for package in stack.resolution.pip:
        # It takes one file a package: the one that asks least of the machine.
        if file := min(package.files, key=lambda file: glibc_of(file.name), default=None):
            address = package.url or urls[file.name]
            place: Json = {"url": address, "hash": {"sha256": file.sha256}}
        else:
            place = {"url": package.url, "hash": {}, "source": {"type": "url", "url": package.url}}
        if ":" in place["url"]:
            yield (
                common
                | place
                | {"manager": "pip", "name": package.name, "version": package.version}
            )


FORMATS = {
    "conda-lock": conda_lock,
    "docker": docker,
    "explicit": explicit,
    "pylock": pylock,
    "requirements": requirements,
    "uv": uv,
}
