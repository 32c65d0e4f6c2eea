"""How rows of TOML, in layers, become validated values."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from envfit.errors import MatrixError, did_you_mean
from envfit.matrices.fields import Field, list_of

T = TypeVar("T")
Row = dict[str, Any]


class Document(NamedTuple):
    """One TOML file. Its top-level `framework` and `source` are defaults for its rows."""

    path: str
    content: Row


class Table(Generic[T]):
    """A kind of row. A later row with the same `key` changes the fields that it names."""

    def __init__(
        self,
        name: str,
        value: type[T],
        fields: Mapping[str, Field[Any]],
        *,
        key: tuple[str, ...],
        files: tuple[str, ...],
        plurals: Mapping[str, str] | None = None,
        check: Callable[[Row], None] | None = None,
    ) -> None:
        """`files` hold the shipped rows; `{framework}` in one stands for a framework's name.

        `plurals` maps a list's key to the field that it fills: one row stands for one value per
        item. `check` sees a merged row, and raises `ValueError` if its fields don't agree.
        """
        self.name, self.value, self.key, self.files, self.check = name, value, key, files, check
        self.plurals = plurals or {}
        self.fields = dict(fields)
        for plural, singular in self.plurals.items():
            self.fields[plural] = list_of(fields[singular])

    def read(self, documents: Iterable[Document]) -> tuple[T, ...]:
        return tuple(self.make(row, place) for row, place in self.merge(documents))

    def merge(self, documents: Iterable[Document]) -> list[tuple[Row, str]]:
        """Each key's fields after all layers, and where its last row is."""
        merged: dict[tuple[Any, ...], Row] = {}
        places: dict[tuple[Any, ...], str] = {}
        for document in documents:
            for place, row in self._rows(document):
                key = tuple([row[name] for name in self.key])
                merged.setdefault(key, {}).update(row)
                places[key] = place
        return [(row, places[key]) for key, row in merged.items()]

    def _rows(self, document: Document) -> Iterator[tuple[str, Row]]:
        content = document.content
        rows = content.get(self.name, [])
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise MatrixError(f"{document.path}: write '{self.name}' as [[{self.name}]] rows.")
        defaults = {k: content[k] for k in ("framework", "source") if k in content}
        defaults = {k: value for k, value in defaults.items() if k in self.fields}
        for number, raw in enumerate(rows, 1):
            place = f"{document.path}: [[{self.name}]] row {number}"
            row = {k: self._field(k, value, place) for k, value in (defaults | raw).items()}
            lists = {one: row.pop(many) for many, one in self.plurals.items() if many in row}
            if missing := [k for k in self.key if k not in row and k not in lists]:
                raise MatrixError(f"{place} lacks the key '{missing[0]}'.")
            for items in itertools.product(*lists.values()):
                yield place, row | dict(zip(lists, items, strict=True))

    def _field(self, key: str, value: Any, place: str) -> Any:
        if key not in self.fields:
            hint = did_you_mean(key, self.fields)
            raise MatrixError(f"{place} has the unknown key {key!r}.", hint=hint)
        try:
            return self.fields[key](value)
        except ValueError as error:
            raise MatrixError(f"{place}, key '{key}': {error}.") from error

    def make(self, row: Row, place: str) -> T:
        try:
            value = self.value(**row)
            if self.check:
                self.check(row)
        except TypeError:
            missing = next(name for name in self._required() if name not in row)
            raise MatrixError(f"{place} lacks the key '{missing}'.") from None
        except ValueError as error:
            raise MatrixError(f"{place}: {error}.") from error
        return value

    def _required(self) -> list[str]:
        kind: Any = self.value
        if dataclasses.is_dataclass(kind):
            return [f.name for f in dataclasses.fields(kind) if f.default is dataclasses.MISSING]
        return [name for name in kind._fields if name not in kind._field_defaults]
