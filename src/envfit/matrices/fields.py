"""Checks for one TOML value each. They return the typed value or raise `ValueError`."""

import re
from collections.abc import Callable
from datetime import date
from functools import cache
from typing import Any, TypeVar

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.model import versions
from envfit.model.platforms import PLATFORMS
from envfit.model.stack import Variables
from envfit.model.versions import Capability, Driver, Pin, Releases, Target

T = TypeVar("T")
Field = Callable[[Any], T]


def of_type(kind: type[T], name: str) -> Field[T]:
    def check(value: Any) -> T:
        if type(value) is not kind:
            raise ValueError(f"expected {name}, found {value!r}")
        return value

    return check


flag = of_type(bool, "true or false")
number = of_type(int, "a whole number")
day = of_type(date, "a date such as 2026-01-31, without quotes")
_string = of_type(str, "text in quotes")
_list = of_type(list, "a list")
_table = of_type(dict, "a table")


def text(value: Any) -> str:
    """One line: these are written into generated files and to the terminal."""
    if not _string(value).isprintable():
        raise ValueError(f"{value!r} has a line break or a control character")
    return str(value)


def matching(pattern: str, example: str) -> Field[str]:
    def check(value: Any) -> str:
        if not re.fullmatch(pattern, text(value)):
            raise ValueError(f"{value!r} is not like {example}")
        return str(value)

    return check


def one_of(*choices: str) -> Field[str]:
    def check(value: Any) -> str:
        if value not in choices:
            raise ValueError(f"{value!r} is not one of {', '.join(choices)}")
        return str(value)

    return check


def list_of(item: Field[T]) -> Field[tuple[T, ...]]:
    return lambda value: tuple(map(item, _list(value)))


def table_of(key: Field[Any], item: Field[T]) -> Field[tuple[tuple[Any, T], ...]]:
    return lambda value: tuple((key(k), item(v)) for k, v in _table(value).items())


def version(value: Any) -> Version:
    return versions.version(_string(value))


def specifier(value: Any) -> SpecifierSet:
    return versions.specifier(_string(value))


def capability(value: Any) -> Capability:
    return Capability.parse(_string(value))


def driver(value: Any) -> Driver:
    return Driver.parse(_string(value))


def pin(value: Any) -> Pin:
    return Pin.parse(_string(value))


def targets(value: Any) -> tuple[Target, ...]:
    return tuple(map(Target.parse, _string(value).split()))


def releases(value: Any) -> Releases:
    """`["numpy==2.5.5 six==1.17.0"]`."""
    return tuple(map(_release, " ".join(texts(value)).split()))


@cache
def _release(word: str) -> tuple[str, Version]:
    package, equals, number = word.partition("==")
    if not equals:
        raise ValueError(f"{word!r} is not like numpy==2.5.5")
    return name(versions.canonical_name(package)), versions.version(number)


def pythons(value: Any) -> tuple[Version, ...]:
    """`3.7-3.10`, or several such ranges and versions with spaces between."""
    return _pythons(_string(value))


@cache
def _pythons(value: str) -> tuple[Version, ...]:
    minors: set[int] = set()
    for part in value.split() or [""]:
        match = re.fullmatch(r"3\.(\d\d?)(?:-3\.(\d\d?))?", part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError(f"{value!r} is not a range of Pythons such as 3.7-3.10")
        minors.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(versions.version(f"3.{minor}") for minor in sorted(minors))


name = matching(r"[a-z0-9][a-z0-9.-]*", "a lower-case name")
platform = one_of(*PLATFORMS)
texts = list_of(text)
# Not an option: a line that starts with a dash would be one to pip, uv and conda.
packages = list_of(matching(r"[A-Za-z0-9].*", "numpy<2"))
variables: Field[Variables] = table_of(matching(r"[A-Za-z_]\w*", "XLA_FLAGS"), text)
