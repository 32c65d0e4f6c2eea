"""How rows of TOML, in layers, become validated values.

The codec is slow to import, and rows that come from the cache do without it.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from types import GenericAlias
from typing import Any, Generic, NamedTuple, TypeVar

from envfit.errors import MatrixError

T = TypeVar("T")
Row = dict[str, Any]


class Document(NamedTuple):
    """One TOML file. Its top-level `framework` and `source` are defaults for its rows."""

    path: str
    content: Row


class Table(Generic[T]):
    """A kind of row, whose keys are the fields of `value`.

    A later row with the same `key` changes the fields that it names.
    """

    def __init__(
        self,
        name: str,
        value: type[T],
        *,
        key: tuple[str, ...],
        files: tuple[str, ...],
        plurals: Mapping[str, str] | None = None,
        check: Callable[[Row], None] | None = None,
        retired: Iterable[str] = (),
    ) -> None:
        """`files` hold the shipped rows; `{framework}` in one stands for a framework's name.

        `plurals` maps a list's key to the field that it fills: one row stands for one value per
        item. `check` sees a merged row, and raises `ValueError` if its fields don't agree.
        `retired` are ids that are no longer shipped: a mere change to such a row is passed over.
        """
        self.name, self.value, self.key, self.files, self.check = name, value, key, files, check
        self.plurals, self.retired = plurals or {}, frozenset(retired)

    @cached_property
    def fields(self) -> dict[str, Any]:
        from envfit import codec

        return codec.keys_of(self.value)

    @cached_property
    def _written(self) -> Any:
        from envfit import codec

        lists = {many: GenericAlias(list, self.fields[one]) for many, one in self.plurals.items()}
        return codec.table(self.fields | lists)

    def read(self, documents: Iterable[Document]) -> tuple[T, ...]:
        rows = self.merge(documents)
        return tuple(self.make(row, place) for row, place in rows if not self._is_orphan(row))

    def _is_orphan(self, row: Row) -> bool:
        from envfit import codec

        return row.get("id") in self.retired and not row.keys() >= {
            *codec.required_keys(self.value)
        }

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
        from envfit import codec

        content = document.content
        rows = content.get(self.name, [])
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise MatrixError(f"{document.path}: write '{self.name}' as [[{self.name}]] rows.")
        defaults = {k: content[k] for k in ("framework", "source") if k in content}
        defaults = {k: value for k, value in defaults.items() if k in self.fields}
        for number, raw in enumerate(rows, 1):
            place = f"{document.path}: [[{self.name}]] row {number}"
            try:
                row = codec.read(self._written, defaults | raw, strict=True)
            except codec.Invalid as error:
                raise MatrixError(f"{place}, {error}.", hint=error.hint) from error
            lists = {one: row.pop(many) for many, one in self.plurals.items() if many in row}
            require(self.key, row | lists, place)
            for items in itertools.product(*lists.values()):
                yield place, row | dict(zip(lists, items, strict=True))

    def make(self, row: Row, place: str) -> T:
        try:
            value = self.value(**row)
            if self.check:
                self.check(row)
        except TypeError:
            from envfit import codec

            require(codec.required_keys(self.value), row, place)
            raise
        except ValueError as error:
            raise MatrixError(f"{place}: {error}.") from error
        return value


def require(keys: Iterable[str], row: Row, place: str) -> None:
    if missing := [key for key in keys if key not in row]:
        raise MatrixError(f"{place} lacks the key '{missing[0]}'.")
