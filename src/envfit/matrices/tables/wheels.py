"""Where a framework's releases are found, and what its wheels say of themselves."""

import re
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from packaging.specifiers import SpecifierSet

from envfit.matrices import fields as f
from envfit.matrices.schema import Table
from envfit.model.platforms import Platform

_ANY = SpecifierSet()


@dataclass(frozen=True)
class Series:
    """The wheels of one package for one platform, each of which is a build."""

    framework: str
    package: str
    platform: Platform
    # May hold `{major}` and `{minor}` of the wheel's CUDA, or be `{local}`: what follows the plus.
    variant: str
    source: str
    versions: SpecifierSet = _ANY
    index: str | None = None
    parts: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()


SERIES = Table(
    "series",
    Series,
    {
        "framework": f.name,
        "package": f.name,
        "platform": f.platform,
        "variant": f.matching(r"\{local\}|[a-z]([a-z0-9]|\{major\}|\{minor\})*", "cu{major}"),
        "versions": f.specifier,
        "index": f.name,
        "parts": f.list_of(f.name),
        "extras": f.list_of(f.name),
        "source": f.text,
    },
    key=("framework", "package", "platform", "variant"),
    files=("frameworks/{framework}/about.toml",),
    plurals={"platforms": "platform"},
)


class Declaration(NamedTuple):
    """A place in a wheel where a build states one fact about itself."""

    framework: str
    fact: Literal["cuda", "targets"]
    member: str
    pattern: re.Pattern[bytes]
    source: str


def _pattern(value: Any) -> re.Pattern[bytes]:
    try:
        pattern = re.compile(f.text(value).encode())
    except re.error as error:
        raise ValueError(f"{value!r} is not a regular expression: {error}") from error
    if pattern.groups != 1:
        raise ValueError(f"{value!r} needs exactly one group in parentheses")
    return pattern


DECLARATION = Table(
    "declaration",
    Declaration,
    {
        "framework": f.name,
        "fact": f.one_of("cuda", "targets"),
        "member": f.text,
        "pattern": _pattern,
        "source": f.text,
    },
    key=("framework", "fact", "member"),
    files=("frameworks/{framework}/about.toml",),
    plurals={"members": "member"},
)
