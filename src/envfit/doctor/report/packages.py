"""The packages that a report lists or names, and what the person installs them with."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from packaging.version import Version

from envfit.doctor.report.mentions import LINK, Attribution, Mention, Weight, same_numbers
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.matrices.signatures import signatures
from envfit.matrices.tables.frameworks import FAULT
from envfit.model.facts import Fact, Installer
from envfit.model.versions import Pin, canonical_name

NUMBER = r"(\d{1,2}(?:\.\d{1,3}){1,2})(?!\d)"
_VERSION = (
    r"\d{1,8}(?:\.\d{1,6}){0,4}(?:\.?(?:post|dev|rc|a|b)\d{1,10})?"
    r"(?:\+[a-z\d]+(?:\.[a-z\d]+){0,5})?"
)
# A line of `pip list`, `pip freeze`, `conda list` or PyTorch's `collect_env`.
_ROW = re.compile(
    rf"^(?:\[(?:pip3?|conda)\] )?(?P<name>[a-z][\w.-]{{0,60}})(?: |==)(?P<version>{_VERSION})"
    r"(?: (?P<build>[a-z\d][\w.+]{0,60})(?: (?P<channel>[a-z][\w/.-]{0,40}))?| "
    r"(?P<folder>(?:/|[a-z]:).{1,200}))?$",
    re.MULTILINE,
)
# More lines than these are a tool's whole list.
_LIST, _MOST = 8, 2000
_CONDA_BUILD = re.compile(r"\w+_\d+|py\w*\d\w*|\d+")
_HAS_CONDA = re.compile(
    r"(?:ana|mini)conda|miniforge|mambaforge|micromamba|[/\\]\.?conda[/\\]|\[conda\] (?!could|no )"
    r"|\bconda (?:install|create|env|list|activate)|\b(?:set up|using|with|in|a|my) conda\b"
)
_UV_PROJECT = re.compile(r"\buv (?:sync|run|add|lock)\b|\buv\.lock")
_UV = re.compile(
    r"\buv (?:pip|venv)\b|using python [\d.]{3,12} environment at|[/\\]uv[/\\](?:builds|python)"
)


class Listing(NamedTuple):
    packages: tuple[tuple[str, Fact[Version]], ...]
    is_whole: bool
    installer: Installer
    # Of the packages that were installed from a folder.
    folders: dict[str, str]


def named(names: Iterable[str]) -> str:
    """A pattern for any of `names` as a word of its own, however its dashes are written."""
    longest_first = sorted(names, key=lambda name: (-len(name), name))
    choices = "|".join("[-_ ]?".join(map(re.escape, n.split("-"))) for n in longest_first)
    return rf"(?<![a-z0-9_.])(?<![a-z0-9]-)({choices})"


def key(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


@cache
def known_packages(matrix: Matrix) -> dict[str, str]:
    """By `key`. They are on PyPI under these names, or the matrices say where else."""
    names = known_names(matrix)
    limits = [line for row in signatures(matrix).values() for line in row.pip]
    limits += [line for row in matrix.rows(FAULT) for line in row.pip]
    own = (name for about in matrix.frameworks.values() for name in about.packages)
    every = (
        *(Pin.parse(x).name for x in limits),
        *names.packages,
        *names.companions,
        *names.compiled,
        *own,
    )
    return {key(name): name for name in every} | {
        key(n): r.name for r in names.compiled.values() for n in r.aliases
    }


@cache
def known_modules(matrix: Matrix) -> dict[str, str]:
    """The package that has each, by its name in lower case."""
    names = known_names(matrix)
    plain = (name.replace("-", "_") for name in known_packages(matrix).values())
    found = {module: names.from_module(module) or canonical_name(module) for module in plain}
    found |= {m.lower(): row.name for row in names.packages.values() for m in row.modules}
    return found | {m.lower(): row.name for row in names.compiled.values() for m in row.binaries}


def read_packages(attribution: Attribution, matrix: Matrix) -> Listing:
    text, names = attribution.text, known_names(matrix)
    rows = [row for row, _ in zip(_ROW.finditer(text.lower), range(_MOST), strict=False)]
    rows = [
        row
        for row in rows
        if not row["build"] or _CONDA_BUILD.fullmatch(row["build"].replace(".", "_"))
    ]
    mentions: dict[str, list[Mention[Version]]] = {}
    from_conda, folders = [], {}
    for row in rows:
        name = canonical_name(row["name"])
        if row["build"] and row["build"] != "pypi_0":
            about = matrix.find_framework(name)
            name = (
                about.framework
                if about and name in about.aliases
                else names.from_conda(name) or name
            )
            from_conda.append((name, row["name"], row["channel"] or ""))
        if row["folder"]:
            folders[name] = text.shown[slice(*row.span("folder"))]
        mentions.setdefault(name, []).append(
            attribution.printed(Version(row["version"]), row.span())
        )
    for name, mention in _in_prose(attribution, matrix):
        mentions.setdefault(name, []).append(mention)
    facts = ((name, attribution.settle(heard, _agree)) for name, heard in mentions.items())
    tool = _UV_PROJECT.search(text.lower) or _UV.search(text.lower)
    installer = Installer(
        "pip" if not tool else "uv-project" if tool.re is _UV_PROJECT else "uv",
        bool(from_conda or _HAS_CONDA.search(text.lower)),
        tuple(dict.fromkeys(from_conda)),
    )
    is_whole = "package version" in text.lower or (len(rows) > _LIST and "[pip" not in text.lower)
    return Listing(
        tuple((name, fact) for name, fact in facts if fact), is_whole, installer, folders
    )


def _agree(one: Version, other: Version) -> bool:
    return same_numbers(one.base_version, other.base_version)


def _in_prose(attribution: Attribution, matrix: Matrix) -> Iterator[tuple[str, Mention[Version]]]:
    """One that was only tried, or is somewhere else, is not installed."""
    known = known_packages(matrix)
    pattern = re.compile(
        rf"(?<![\w.-])([a-z][a-z\d]{{1,20}}(?:[-_][a-z][a-z\d]{{0,20}}){{0,3}}){LINK}"
        rf"(?={NUMBER})({_VERSION})"
    )
    for found in attribution.matches(pattern):
        if name := known.get(key(found[1])):
            mention = attribution.mention(Version(found[3]), found.span(), Weight.STATED)
            if mention.weight > Weight.ELSEWHERE:
                yield name, mention
