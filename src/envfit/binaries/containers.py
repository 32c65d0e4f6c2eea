"""What an ELF or PE file says of itself: the libraries that it links to, where its kernels are.

pyelftools reads no PE, and importing it takes longer than reading a library does.
"""

from struct import Struct
from typing import NamedTuple

from envfit.binaries.fatbin import SIGNATURE
from envfit.binaries.source import Corrupt, Source
from envfit.model.platforms import Platform

_ELF64, _PE = b"\x7fELF\x02\x01", b"MZ"
# No linker writes more imports, and each one costs a seek.
_MOST = 4096
_KERNEL_SECTIONS = (".nv_fatbin", "__nv_relfatbin", ".nv_fatb")
_BUNDLE_SECTIONS = (".hip_fatbin", ".hip_fat")


class Layout(NamedTuple):
    links: tuple[str, ...] = ()
    kernel_sections: tuple[range, ...] = ()
    platform: Platform | None = None
    # The sections that are neither code nor the linker's tables; empty if that is not known.
    data_sections: tuple[range, ...] = ()
    # Where AMD's kernels are.
    bundles: range = range(0)

    def is_for_kernels(self, offset: int) -> bool:
        return any(offset in section for section in self.kernel_sections)


def is_binary(source: Source) -> bool:
    head = source.read(0, 64)
    if head.startswith(_PE):
        # A text file may start with these two letters, but holds no zero byte.
        return b"\0" in head
    return head.startswith((_ELF64, SIGNATURE))


def layout(source: Source) -> Layout:
    """For a source that `is_binary`."""
    head = source.read(0, len(SIGNATURE))
    if head == SIGNATURE:
        return Layout(kernel_sections=(range(source.size),))
    return _elf(source) if head.startswith(_ELF64) else _pe(source)


class _Span(NamedTuple):
    address: int
    offset: int
    size: int


def _whole(source: Source, span: _Span) -> _Span:
    if span.size and span.offset + span.size > source.size:
        raise Corrupt("it is shorter than its headers say")
    return span


def _offset(spans: list[_Span], address: int) -> int:
    for span in spans:
        if 0 <= address - span.address < span.size:
            return span.offset + address - span.address
    raise Corrupt("a header points outside the file")


def _table(source: Source, row: Struct, offset: int, count: int) -> list[tuple[int, ...]]:
    data = source.read(offset, row.size * count)
    if len(data) < row.size * count:
        raise Corrupt("it is shorter than its headers say")
    return list(row.iter_unpack(data))


def _names(source: Source, offsets: list[int]) -> tuple[str, ...]:
    return tuple(source.name_at(offset) for offset in sorted(set(offsets)))


# The CPU, where segments and sections are, how many of each, and which section holds the names.
_ELF_HEADER = Struct("<18xH12xQQ8xH2xHH")
_ELF_PLATFORMS: dict[int, Platform] = {62: "linux-64", 183: "linux-aarch64"}
_SEGMENT = Struct("<I4xQQ8xQ16x")  # type, offset, address, size
_SECTION = Struct("<IIQ8xQQ24x")  # name, type, flags, offset, size
_DYNAMIC = Struct("<qQ")
_SHT_PROGBITS, _SHF_ALLOC, _SHF_EXECINSTR = 1, 2, 4
_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_NEEDED, _DT_STRTAB = 1, 5


def _elf(source: Source) -> Layout:
    cpu, segments_at, sections_at, segments, sections, names_index = source.unpack(_ELF_HEADER, 0)
    loaded = []
    dynamic: list[tuple[int, ...]] = []
    for kind, offset, address, size in _table(source, _SEGMENT, segments_at, segments):
        if kind == _PT_LOAD:
            loaded.append(_whole(source, _Span(address, offset, size)))
        elif kind == _PT_DYNAMIC and not dynamic:
            dynamic = _table(source, _DYNAMIC, offset, min(size // _DYNAMIC.size, _MOST))
    needed = [value for tag, value in dynamic if tag == _DT_NEEDED]
    address = next((value for tag, value in dynamic if tag == _DT_STRTAB), -1)
    strings = _offset(loaded, address) if needed else 0

    rows = _table(source, _SECTION, sections_at, sections)
    names = source.read(rows[names_index][3], 1 << 16) if names_index < len(rows) else b""
    wanted = [name.encode() + b"\0" for name in _KERNEL_SECTIONS]
    kernels = {
        section: range(at, at + size)
        for name, _, _, at, size in rows
        for section in wanted
        if names.startswith(section, name)
    }
    own = tuple(name.encode() + b"\0" for name in _BUNDLE_SECTIONS)
    held = (row for row in rows if row[1] == _SHT_PROGBITS and names.startswith(own, row[0]))
    data = [
        range(at, at + size)
        for _, kind, flags, at, size in rows
        if kind == _SHT_PROGBITS and flags & (_SHF_ALLOC | _SHF_EXECINSTR) == _SHF_ALLOC
    ]
    return Layout(
        _names(source, [strings + name for name in needed]),
        tuple(kernels.values()),
        _ELF_PLATFORMS.get(cpu),
        (*kernels.values(), *data),
        next((range(at, at + size) for *_, at, size in held), range(0)),
    )


_DOS_HEADER = Struct("<60xI")
_PE_HEADER = Struct("<4s2xH12xH2xH")  # signature, sections, size of the optional header, its kind
_PE_SECTION = Struct("<Q4xIII16x")  # name, address, size, offset
_ADDRESS = Struct("<I")
_PE32_PLUS = 0x20B
_MOST_PE_SECTIONS = 256
# For imports, then delayed ones: the table's place in the optional header, and a row's name.
_IMPORTS = ((120, Struct("<12xI4x")), (216, Struct("<4xI24x")))


def _pe(source: Source) -> Layout:
    (start,) = source.unpack(_DOS_HEADER, 0)
    signature, count, optional_size, kind = source.unpack(_PE_HEADER, start)
    if signature != b"PE\0\0" or kind != _PE32_PLUS:
        return Layout()
    if count > _MOST_PE_SECTIONS:
        raise Corrupt("it has an impossible number of sections")
    optional = start + 24
    spans, kernels, bundles = [], {}, range(0)
    for name, address, size, offset in _table(source, _PE_SECTION, optional + optional_size, count):
        spans.append(_whole(source, _Span(address, offset, size)))
        title = name.to_bytes(8, "little").decode(errors="replace")
        if title in _KERNEL_SECTIONS:
            kernels[name] = range(offset, offset + size)
        elif title in _BUNDLE_SECTIONS:
            bundles = range(offset, offset + size)

    names = []
    for place, row in _IMPORTS:
        (address,) = source.unpack(_ADDRESS, optional + place) if place < optional_size else (0,)
        table = _offset(spans, address) if address else 0
        for index in range(_MOST if address else 0):
            (name,) = source.unpack(row, table + index * row.size)
            if not name:
                break
            names.append(_offset(spans, name))
    return Layout(_names(source, names), tuple(kernels.values()), "win-64", bundles=bundles)
