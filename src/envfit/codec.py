"""Between TOML or JSON and values, through cattrs. A value's annotations are its schema.

A dataclass or a named tuple is a table, and so is a tuple of pairs. Nothing is coerced: `3.10` is
no text. `envfit.model.fields` has the annotations that say more than a type.
"""

import dataclasses
import inspect
from collections.abc import Callable, Collection, Mapping
from datetime import date
from functools import cache
from types import NoneType
from typing import Annotated, Any, Literal, TypedDict, TypeVar, get_args, get_origin, get_type_hints

from cattrs import BaseConverter, BaseValidationError, ClassValidationError
from cattrs.cols import list_structure_factory, mapping_structure_factory
from cattrs.gen.typeddicts import make_dict_structure_fn
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.errors import did_you_mean
from envfit.model.fields import any_text, one_of
from envfit.model.machine import Json
from envfit.model.versions import Capability, Driver, Pin, Target, specifier, version

T = TypeVar("T")
_Hook = Callable[[Any, Any], Any]

_PARSE: dict[type, Callable[[str], object]] = {
    Version: version,
    SpecifierSet: specifier,
    **{kind: cache(kind.parse) for kind in (Capability, Driver, Pin, Target)},
}
_EXPECTED: dict[type, str] = {
    bool: "true or false",
    int: "a whole number",
    date: "a date such as 2026-01-31, without quotes",
    list: "a list",
    dict: "a table",
}


class Invalid(ValueError):
    """Names the row and the key. The caller names the file."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


def read(kind: type[T], data: object, *, strict: bool = False) -> T:
    """Unknown keys are mistakes if `strict`, and else a later envfit's."""
    try:
        return _converter(strict).structure(data, kind)
    except (ValueError, BaseValidationError) as error:
        raise _located(error, data) from error


def plain(value: Any) -> Any:
    """As TOML and JSON hold it. A dataclass loses its empty fields."""
    if dataclasses.is_dataclass(value):
        return filled(vars(value))
    if type(value) in (tuple, list):
        return list(map(plain, value))
    return value if isinstance(value, int | date | dict) else str(value)


def filled(values: Mapping[str, Any]) -> Json:
    return {key: plain(value) for key, value in values.items() if value}


def keys_of(kind: type, only: Collection[str] = ()) -> Json:
    """The annotations of its fields."""
    found = get_type_hints(kind, include_extras=True)
    return {key: found[key] for key in only or found}


def required_keys(kind: type) -> list[str]:
    parameters = inspect.signature(kind).parameters.values()
    return [one.name for one in parameters if one.default is one.empty]


@dataclasses.dataclass(eq=False)
class _Table:
    keys: Mapping[str, Any]
    required: Collection[str]


def table(keys: Mapping[str, Any], required: Collection[str] = ()) -> Any:
    """The annotation of a table that is only part of a value. It is read as the keys it has."""
    return Annotated[Json, _Table(keys, required)]


def _located(error: Exception, data: Any) -> Invalid:
    """The first mistake, after the keys and rows that lead to it."""
    steps = []
    while isinstance(error, BaseValidationError):
        keyed = isinstance(error, ClassValidationError)
        error, note = error.group_exceptions()[0][0]  # type: ignore[attr-defined]
        data = data[note.name if keyed else note.index]
        if keyed:
            steps.append(f"key '{note.name}'")
        elif isinstance(data, dict) and isinstance(note.index, int):
            steps.append(f"row {note.index + 1}")
    if not isinstance(error, ValueError | RecursionError):
        raise error
    return Invalid(": ".join([*steps, str(error)]), getattr(error, "hint", ""))


def _exactly(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise ValueError(f"expected {_EXPECTED[kind]}, found {value!r}")
    return value


def _line(value: object, _: object) -> str:
    if not (text := any_text(value)).isprintable():
        raise ValueError(f"{value!r} has a line break or a control character")
    return text


def _parse(value: object, kind: type) -> object:
    return _PARSE[kind](any_text(value))


def _optional(kind: Any, converter: BaseConverter) -> _Hook:
    (inner,) = set(get_args(kind)) - {NoneType}
    hook = converter.get_structure_hook(inner)
    return lambda value, _: None if value is None else hook(value, inner)


def _mapping(kind: Any, converter: BaseConverter) -> _Hook:
    hook = mapping_structure_factory(kind, converter)
    return lambda value, _: hook(_exactly(value, dict), kind)


def _sequence(kind: Any, converter: BaseConverter) -> _Hook:
    make, item = get_origin(kind), get_args(kind)[0]
    if get_origin(item) is tuple and ... not in get_args(item):
        pairs = _mapping(dict[get_args(item)], converter)  # type: ignore[misc]
        return lambda value, _: make(pairs(value, None).items())
    hook = list_structure_factory(kind, converter)
    return lambda value, _: make(hook(_exactly(value, list), kind))


def _table(table: _Table, make: Callable[..., Any], strict: bool) -> _Hook:
    known, required = set(table.keys), set(table.required)

    @cache  # at its first use, as a table may hold others of its own kind
    def generated() -> _Hook:
        row = TypedDict("row", table.keys, total=False)  # type: ignore[misc]
        return make_dict_structure_fn(row, _converter(strict))

    def hook(value: Any, _: object) -> Any:
        if not known.issuperset(_exactly(value, dict)):
            if strict:
                key = next(key for key in value if key not in known)
                raise Invalid(f"unknown key {key!r}", did_you_mean(key, known))
            value = {key: item for key, item in value.items() if key in known}
        found = generated()(value, None)
        if required and not required <= found.keys():
            key = next(key for key in table.required if key not in found)
            raise ValueError(f"the key '{key}' is missing")
        return make(**found)

    return hook


@cache
def _converter(strict: bool) -> BaseConverter:
    converter = BaseConverter()

    def record(kind: Any) -> _Hook:
        return _table(_Table(keys_of(kind), required_keys(kind)), kind, strict)

    def annotated(kind: Any) -> _Hook:
        if isinstance(parse := kind.__metadata__[-1], _Table):
            return _table(parse, dict, strict)
        written = next(iter(get_type_hints(parse, include_extras=True).values()))
        if written is object:
            return lambda value, _: parse(value)
        hook = converter.get_structure_hook(written)
        return lambda value, _: parse(hook(value, written))

    def literal(kind: Any) -> _Hook:
        choices = get_args(kind)
        return lambda value, _: one_of(choices, value)

    def register(takes: Callable[[Any], bool], factory: Any) -> None:
        converter.register_structure_hook_factory(takes, factory)

    register(lambda kind: dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"), record)
    register(lambda kind: NoneType in get_args(kind), _optional)
    register(lambda kind: get_origin(kind) is dict, _mapping)
    register(lambda kind: get_origin(kind) in (tuple, list), _sequence)
    register(lambda kind: get_origin(kind) is Literal, literal)
    register(lambda kind: get_origin(kind) is Annotated, annotated)
    hooks: dict[type, _Hook] = {str: _line, bool: _exactly, int: _exactly, date: _exactly}
    for kind, hook in (hooks | dict.fromkeys(_PARSE, _parse)).items():
        converter.register_structure_hook(kind, hook)
    return converter
