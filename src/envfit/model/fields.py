"""Annotations that tell `envfit.codec` what a key of a file may hold.

In `Annotated[T, parse]` the file holds what `parse` takes, and `parse` returns the `T` or raises
`ValueError`. A bare `str` is one printable line, as it may reach a script or the terminal.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Annotated, TypeVar

from packaging.version import Version

from envfit.model.versions import Pin, Releases, Target, canonical_name, version

T = TypeVar("T")


def like(pattern: str, example: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} is not like {example}")
        return text

    return check


def one_of(choices: tuple[T, ...], value: object) -> T:
    if value not in choices:
        raise ValueError(f"{value!r} is not one of {', '.join(map(str, choices))}")
    return choices[choices.index(value)]


def any_text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected text in quotes, found {value!r}")
    return value


AnyText = Annotated[str, any_text]
_name = like(r"[a-z0-9][a-z0-9.-]*", "a lower-case name")


def words(lines: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(" ".join(lines).split())


def _pin_as_written(text: str) -> str:
    Pin.parse(text)
    return text


def _targets(text: AnyText) -> tuple[Target, ...]:
    return tuple(map(Target.parse, text.split()))


def _releases(lines: tuple[str, ...]) -> Releases:
    """`["numpy==2.5.5 six==1.17.0"]`."""
    return tuple(map(_release, words(lines)))


@cache
def _release(word: str) -> tuple[str, Version]:
    package, equals, number = word.partition("==")
    if not equals:
        raise ValueError(f"{word!r} is not like numpy==2.5.5")
    return _name(canonical_name(package)), version(number)


@cache
def _pythons(text: AnyText) -> tuple[Version, ...]:
    """`3.7-3.10`, or several such ranges and versions with spaces between."""
    minors: set[int] = set()
    for part in text.split() or [""]:
        match = re.fullmatch(r"3\.(\d\d?)(?:-3\.(\d\d?))?", part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError(f"{text!r} is not a range of Pythons such as 3.7-3.10")
        minors.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(version(f"3.{minor}") for minor in sorted(minors))


def _names(text: AnyText) -> tuple[str, ...]:
    return tuple(map(_name, text.split()))


Name = Annotated[str, _name]
Words = Annotated[tuple[str, ...], _names]
# Not an option: a line that starts with a dash would be one to pip, uv and conda.
PackageLine = Annotated[str, like(r"[A-Za-z0-9].*", "numpy<2")]
PinLine = Annotated[str, _pin_as_written]
VariableName = Annotated[str, like(r"[A-Za-z_]\w*", "XLA_FLAGS")]
Targets = Annotated[tuple[Target, ...], _targets]
ReleaseList = Annotated[Releases, _releases]
Pythons = Annotated[tuple[Version, ...], _pythons]
