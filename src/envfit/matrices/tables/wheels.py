"""Where a framework's releases are found, and what its wheels say of themselves."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from packaging.specifiers import SpecifierSet

from envfit.matrices.schema import Table
from envfit.model.fields import Name, like
from envfit.model.platforms import Platform

_ANY = SpecifierSet()


@dataclass(frozen=True)
class Series:
    """The wheels of one package for one platform, each of which is a build."""

    framework: Name
    package: Name
    platform: Platform
    # May hold `{major}` and `{minor}` of the wheel's CUDA, or be `{local}`: what follows the plus.
    variant: Annotated[str, like(r"\{local\}|[a-z]([a-z0-9]|\{major\}|\{minor\})*", "cu{major}")]
    source: str
    versions: SpecifierSet = _ANY
    index: Name | None = None
    parts: tuple[Name, ...] = ()
    extras: tuple[Name, ...] = ()


SERIES = Table(
    "series",
    Series,
    key=("framework", "package", "platform", "variant"),
    files=("frameworks/{framework}/about.toml",),
    plurals={"platforms": "platform"},
)


def _pattern(text: str) -> re.Pattern[bytes]:
    try:
        pattern = re.compile(text.encode())
    except re.error as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from error
    if pattern.groups != 1:
        raise ValueError(f"{text!r} needs exactly one group in parentheses")
    return pattern


class Declaration(NamedTuple):
    """A place in a wheel where a build states one fact about itself."""

    framework: Name
    fact: Literal["cuda", "targets"]
    member: str
    pattern: Annotated[re.Pattern[bytes], _pattern]
    source: str


DECLARATION = Table(
    "declaration",
    Declaration,
    key=("framework", "fact", "member"),
    files=("frameworks/{framework}/about.toml",),
    plurals={"members": "member"},
)


@dataclass(frozen=True)
class Filename:
    index: Name
    package: Name
    versions: SpecifierSet
    platform: Platform
    # The last part of the wheel's name: `manylinux_2_28_x86_64`.
    tag: Annotated[str, like(r"[a-z0-9_.]+", "win_amd64")]
    source: str
    unverified: tuple[str, ...] = ()


FILENAME = Table(
    "filename",
    Filename,
    key=("index", "package", "versions", "platform"),
    files=("filenames.toml",),
)
