"""Checked TOML tables. A `ValueError` from here names the key; the caller names the file."""

import re
from collections.abc import Callable, Collection, Mapping
from datetime import date
from pathlib import Path
from typing import Any, TypeVar

import tomli

from envfit.errors import InputError, did_you_mean
from envfit.files import read_text
from envfit.matrices import fields as f
from envfit.model.machine import Json

T = TypeVar("T")
Fields = Mapping[str, f.Field[Any]]


def not_unicode(path: Path, text: str) -> InputError:
    line = text.count("\n", 0, text.index("\ufffd")) + 1
    return InputError(f"{path}, line {line}, is not UTF-8.", hint="Save the file as UTF-8.")


def read_toml(path: Path, hint: str = "") -> Json:
    text = read_text(path)
    if "\ufffd" in text and "\ufffd" in (values := re.sub("#.*", "", text)):
        raise not_unicode(path, values)
    try:
        return tomli.loads(text)
    except (tomli.TOMLDecodeError, RecursionError) as error:
        if "\n=======\n" in text:
            raise InputError(f"{path} holds an unfinished merge.", hint=hint) from error
        raise InputError(f"{path} is not valid TOML: {error}.", hint=hint) from error


def table(value: Any, fields: Fields, required: Collection[str], *, strict: bool = False) -> Json:
    """The known keys' values. Others are mistakes if `strict`, and else a later envfit's."""
    found = {}
    for key, item in f.of_type(dict, "a table")(value).items():
        if key in fields:
            try:
                found[key] = fields[key](item)
            except ValueError as error:
                raise ValueError(f"key '{key}': {error}") from error
        elif strict:
            raise ValueError(f"unknown key {key!r}. {did_you_mean(key, fields)[:-1]}")
    if missing := [key for key in required if key not in found]:
        raise ValueError(f"the key '{missing[0]}' is missing")
    return found


def rows(read: Callable[[Any], T]) -> f.Field[tuple[T, ...]]:
    def check(value: Any) -> tuple[T, ...]:
        found = []
        for number, row in enumerate(f.of_type(list, "a list of tables")(value), 1):
            try:
                found.append(read(row))
            except ValueError as error:
                raise ValueError(f"row {number}: {error}") from error
        return tuple(found)

    return check


def plain(values: Mapping[str, Any]) -> Json:
    """Values as TOML holds them, less those that are empty."""
    return {key: _plain(value) for key, value in values.items() if value}


def _plain(value: Any) -> Any:
    if type(value) in (tuple, list):
        return list(map(_plain, value))
    return value if isinstance(value, bool | int | date | dict) else str(value)
