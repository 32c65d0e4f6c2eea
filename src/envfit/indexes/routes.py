"""Which index each name is asked of, and how uv is told.

A name that a further index has comes only from there: uv's own rule. No name of the user's is
asked of PyPI in passing.
"""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

import tomli_w

from envfit import workspace
from envfit.credentials import HIDDEN, redact
from envfit.errors import InputError, UndecidedError
from envfit.indexes.preferences import CHANNEL, with_login
from envfit.indexes.records import PipPackage, Resolution, local_path, portable
from envfit.indexes.settings import PYPI, WITHOUT, Settings, pypi_url
from envfit.model.indexes import FLAG, FurtherIndex, is_under, merged
from envfit.model.machine import Json
from envfit.model.plan import Plan
from envfit.model.versions import package_of

_ARCHIVES = (".whl", ".tar.gz", ".zip")
_PROJECT = "envfit-routes"


@dataclass
class Routes:
    settings: Settings
    indexes: tuple[FurtherIndex, ...] = ()
    # The names that come from PyPI, or from what takes its place, whoever else has them.
    public: set[str] = field(default_factory=set)

    @staticmethod
    def for_plan(plan: Plan, settings: Settings) -> "Routes":
        """The flags' indexes, then the project's, then those of the user's settings."""
        theirs = [*settings.own_indexes, *(index.url for index in plan.indexes)]
        found = merged([*plan.further, *settings.further])
        kept, public = [], {package_of(line) for build in plan.builds for line in build.pip[:1]}
        with_pypi = any(is_under(index.address, [pypi_url()]) for index in found)
        taken = {PYPI, CHANNEL, *(index.name for index in plan.indexes)}
        for index in found:
            if index.name in taken and index.address:  # as the folder /srv/pypi
                index = replace(index, name=f"{index.name}-own")
            if is_pypi(index):
                public.update(index.packages)
            elif index.name in settings.without and index.packages:
                raise _tied(index, index.packages)
            elif not (index.name in settings.without or is_under(index.address, theirs)):
                beside = index.role == "default" and with_pypi
                kept.append(_usable(replace(index, role="outranks") if beside else index))
        # The pages of a framework's own index would be hidden from a name that is pinned to PyPI.
        public -= {p.split("/")[-2] for i in plan.indexes for p in i.pages if p.endswith("/")}
        public -= {package_of(line) for line in plan.pip if "+" in line or "@" in line}
        public -= {name for index in kept for name in index.packages}
        return Routes(settings, tuple(kept), public if kept else set())

    @staticmethod
    def for_resolution(resolution: Resolution, settings: Settings) -> "Routes":
        """Each package from the index that it was found on, at the address that is known here."""
        packages = [one for package in resolution.pip for one in (package, *package.build)]
        indexes = []
        for stored in resolution.further:
            names = tuple(sorted({one.name for one in packages if one.index == stored.name}))
            if stored.name in settings.without:
                raise _tied(stored, names)
            given = (i for i in settings.further if i.origin == FLAG and i.name == stored.name)
            same = (i for i in settings.further if portable(i.url) == stored.url)
            known = next(given, None) or next(same, stored)
            indexes.append(
                _usable(replace(known, name=stored.name, role="explicit", packages=names))
            )
        return Routes(settings, tuple(indexes))

    @property
    def default(self) -> FurtherIndex | None:
        return next((index for index in self.indexes if index.role == "default"), None)

    @property
    def reaching(self) -> Settings:
        """The settings, with these indexes among those that have an address."""
        addresses = {index.name: index.address for index in self.indexes}
        mirrors = {**self.settings.mirrors, **addresses}
        return replace(self.settings, mirrors=mirrors, further=self.indexes)

    def files(self, asked: Iterable[str], pages: Mapping[str, str]) -> dict[str, list[str]]:
        """uv's settings, and a project that ties the names `asked` for to their indexes.

        `pages` has the address for each name that comes from a framework's own index.
        """
        default = self.default
        rows = [_row(index) for index in self.indexes]
        fallback = self.settings.address(PYPI, pypi_url())
        rows += [] if default else [{"name": PYPI, "url": fallback, "default": True}]
        names = set(asked)
        ties = {name: i.name for i in self.indexes for name in i.packages if name in names}
        ties |= dict.fromkeys(self.public & names, default.name if default else PYPI)
        for name, url in pages.items():
            ties[name] = f"{_PROJECT}-{name}"
            rows.append(_row(FurtherIndex(ties[name], url, "", "explicit", flat=True)))
        project = {
            "project": {"name": _PROJECT, "version": "0", "dependencies": sorted(ties)},
            "tool": {
                "uv": {
                    "sources": {name: {"index": index} for name, index in ties.items()},
                    "index": [row for row in rows if row["name"] in ties.values()],
                }
            },
        }
        texts: Json = {"uv.toml": {"index": rows}, "pyproject.toml": project}
        return {name: tomli_w.dumps(content).splitlines() for name, content in texts.items()}

    def traced(self, packages: Iterable[PipPackage], annotated: str) -> list[PipPackage]:
        """Each with its index, by `uv pip compile --emit-index-annotation`.

        uv routes only what is asked for outright, so those that nothing else needs are dropped.
        """
        by_address = {index.url.rstrip("/"): index.name for index in self.indexes}
        origins, needers = {}, {}
        for name, notes in re.findall(r"(?m)^([\w.-]+)==.*\n((?: +#.*\n)*)", annotated):
            via, _, address = notes.partition("# from ")
            origins[name] = by_address.get(redact(address.strip()).rstrip("/"), "")
            needers[name] = set(re.findall(r"(?m)# +(?:via )?(?!via$)(\S+)", via)) - {_PROJECT}
        idle: set[str] = set()
        while more := {name for name, by in needers.items() if by <= idle} - idle:
            idle |= more
        return [replace(p, index=origins.get(p.name, "")) for p in packages if p.name not in idle]

    def used(self, names: Iterable[str]) -> tuple[FurtherIndex, ...]:
        """The indexes of these names, as a lock or a receipt stores them."""
        wanted = set(names)
        return tuple(
            FurtherIndex(index.name, portable(index.url), "", flat=index.flat)
            for index in sorted(self.indexes, key=lambda index: index.name)
            if index.name in wanted
        )


def is_pypi(index: FurtherIndex) -> bool:
    """Poetry names it without an address."""
    return is_under(index.address, [pypi_url()]) if index.address else index.name == PYPI


def _row(index: FurtherIndex) -> Json:
    # Few private indexes give upload dates, and a day is meant for PyPI's packages.
    row: Json = {"name": index.name, "url": index.address, "exclude-newer": False}
    flags = {"explicit": index.role == "explicit", "default": index.role == "default"}
    return row | flags | ({"format": "flat"} if index.flat else {})


def _usable(index: FurtherIndex) -> FurtherIndex:
    """With its variables and login filled in. uv takes a folder that is gone for an empty one."""
    origin = index.origin or workspace.LOCK
    if not index.address or HIDDEN in index.address:
        raise InputError(
            f"{origin} names the index '{index.name}', but envfit does not know its full URL.",
            hint=f"Give it with {FLAG} {index.name}=URL, or in uv's or pip's settings.",
        )
    address = re.sub(r"\$\{(\w+)\}", lambda m: os.environ.get(m[1], m[0]), index.address)
    address = re.sub(r"(?<=://)[^/]*\$\{[^/]*@", "", address)
    folder = (
        local_path(address) if "://" in address else workspace.root() / Path(address).expanduser()
    )
    if folder is None:
        with suppress(ValueError):
            if urlsplit(address).scheme in ("http", "https") and urlsplit(address).port != 0:
                return replace(index, address=with_login(index.name, address), origin=origin)
        raise InputError(f"{origin} gives no http, https or file URL for the index '{index.name}'.")
    if not folder.exists():
        raise UndecidedError(
            f"The index '{index.name}', which {origin} sets, is at {folder}, which does not exist.",
            hint=f"Give its location with {FLAG} {index.name}=URL, or add {WITHOUT} {index.name}",
            cause="index-unreachable",
        )
    flat = (
        index.flat or folder.is_file() or any(p.name.endswith(_ARCHIVES) for p in folder.iterdir())
    )
    return replace(index, address=folder.resolve().as_uri(), flat=flat, origin=origin)


def _tied(index: FurtherIndex, packages: Iterable[str]) -> InputError:
    return InputError(
        f"{', '.join(packages)} must come from the index '{index.name}', which {WITHOUT} turns "
        "off.",
        hint=f"To reach that index at another URL, use {FLAG} {index.name}=URL",
    )
