"""What the dynamic loader reads in an ELF library: its needs, its symbols and their versions."""

import mmap
import struct
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

_HEADER = struct.Struct("<40xQ12xH")  # where the sections are, and how many
_SECTION = struct.Struct("<4xI16xQQII16x")  # type, offset, size, link, info
_SYMBOL = struct.Struct("<IBxH16x")  # name, binding and type, section
_RELOCATION = struct.Struct("<12xI8x")  # symbol
_DYNAMIC = struct.Struct("<qQ")
_NEEDED_FILE = struct.Struct("<2xHIII")  # versions, file, first version, next file
_NEEDED_VERSION = struct.Struct("<4xH2xII")  # flags, name, next
_DEFINED_VERSION = struct.Struct("<12xII")  # its name's entry, next
_RELA, _DYNAMIC_SECTION, _DYNSYM, _VERDEF, _VERNEED = 4, 6, 11, 0x6FFFFFFD, 0x6FFFFFFE
_DT_NEEDED, _DT_RPATH, _DT_RUNPATH = 1, 15, 29
_GLOBAL, _WEAK_VERSION = 1, 2


class _Section(NamedTuple):
    kind: int
    offset: int
    size: int
    link: int
    info: int


class Elf:
    """Raises `ValueError` for what is no 64-bit library. A damaged one may raise `DAMAGE` later."""

    DAMAGE = (ValueError, IndexError, OSError, struct.error)

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            if file.read(6) != b"\x7fELF\x02\x01":
                raise ValueError(path)
            self._data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        start, count = _HEADER.unpack_from(self._data)
        table = self._data[start : start + count * _SECTION.size]
        self._sections = [_Section(*row) for row in _SECTION.iter_unpack(table)]

    def _of(self, kind: int) -> Iterator[_Section]:
        return (section for section in self._sections if section.kind == kind)

    def _rows(self, section: _Section, row: struct.Struct) -> Iterator[tuple[int, ...]]:
        return row.iter_unpack(self._data[section.offset : section.offset + section.size])

    def _name(self, section: _Section, at: int) -> bytes:
        start = self._sections[section.link].offset + at
        return self._data[start : self._data.find(b"\0", start)]

    def _dynamic(self, *tags: int) -> list[str]:
        return [
            self._name(section, value).decode(errors="replace")
            for section in self._of(_DYNAMIC_SECTION)
            for tag, value in self._rows(section, _DYNAMIC)
            if tag in tags
        ]

    @cached_property
    def needed(self) -> list[str]:
        return self._dynamic(_DT_NEEDED)

    @cached_property
    def search_path(self) -> list[Path]:
        folders = ":".join(self._dynamic(_DT_RPATH, _DT_RUNPATH)).replace("${ORIGIN}", "$ORIGIN")
        return [
            Path(one.replace("$ORIGIN", str(self.path.parent))) for one in folders.split(":") if one
        ]

    @cached_property
    def exported(self) -> set[bytes]:
        return {
            self._name(table, name)
            for table in self._of(_DYNSYM)
            for name, _, section in self._rows(table, _SYMBOL)
            if section
        }

    @property
    def imported(self) -> set[bytes]:
        """The strong ones that a relocation uses. The loader never looks for the others."""
        used = {row[0] for section in self._of(_RELA) for row in self._rows(section, _RELOCATION)}
        return {
            self._name(table, name)
            for table in self._of(_DYNSYM)
            for number, (name, info, section) in enumerate(self._rows(table, _SYMBOL))
            if not section and info >> 4 == _GLOBAL and number in used
        }

    @property
    def versions_needed(self) -> Iterator[tuple[str, str]]:
        """Each after the library that must define it."""
        for section in self._of(_VERNEED):
            at = section.offset
            for _ in range(min(section.info, section.size)):
                count, file, first, following = _NEEDED_FILE.unpack_from(self._data, at)
                entry, at = at + first, at + following
                for _ in range(count):
                    flags, name, step = _NEEDED_VERSION.unpack_from(self._data, entry)
                    entry += step
                    if not flags & _WEAK_VERSION:
                        yield self._name(section, file).decode(), self._name(section, name).decode()

    @cached_property
    def versions_defined(self) -> set[str]:
        found = set()
        for section in self._of(_VERDEF):
            at = section.offset
            for _ in range(min(section.info, section.size)):
                entry, following = _DEFINED_VERSION.unpack_from(self._data, at)
                name = struct.unpack_from("<I", self._data, at + entry)[0]
                found.add(self._name(section, name).decode())
                at += following
        return found
