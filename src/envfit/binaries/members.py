"""A zip archive's members as sources, checked against the archive's sizes and checksums."""

import struct
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipInfo

from envfit.binaries.source import Corrupt, Plain, Source

Advance = Callable[[int], object]
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # signature, sizes of the name and of the extra field
_ENCRYPTED = 1
_BLOCK = 1 << 18


@contextmanager
def open_member(file: IO[bytes], size: int, member: ZipInfo, advance: Advance) -> Iterator[Source]:
    """A member of the archive `file`, whose checksum is checked on leaving."""
    if member.flag_bits & _ENCRYPTED or member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise Corrupt("it is encrypted, or compressed in a way that wheels are not")
    signature, name, extra = Plain(file, size).unpack(_LOCAL_HEADER, member.header_offset)
    start = member.header_offset + _LOCAL_HEADER.size + name + extra
    if signature != b"PK\3\4" or start + member.compress_size > size:
        raise Corrupt("it is not where the archive says")
    packed = Plain(file, member.compress_size, start)
    if member.compress_type == ZIP_DEFLATED:
        deflated = _Deflated(packed, member.file_size, advance)
        yield deflated
        checksum = deflated.checksum()
    else:
        yield packed
        checksum = 0
        for offset in range(0, packed.size, _BLOCK):
            checksum = zlib.crc32(packed.read(offset, _BLOCK), checksum)
        advance(packed.size)
    if checksum != member.CRC:
        raise Corrupt("its checksum is wrong")


class _Deflated(Source):
    """A compressed member.

    `zipfile` goes back by inflating from the start again, and a library's tables point back across
    a gigabyte. This keeps the inflater's state at intervals, and resumes from the nearest one.
    """

    _INPUT = 1 << 16
    _MARKS = 256

    def __init__(self, packed: Source, size: int, advance: Advance) -> None:
        self.size = size
        self._packed = packed
        self._advance = advance
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        self._taken = 0  # from `packed`
        self._block, self._end = b"", 0  # the last bytes inflated, and where they stop
        self._marks = [(0, 0, self._inflater.copy())]
        self._interval = max(self.size // self._MARKS, 4 * _BLOCK)
        self._checked, self._crc = 0, 0

    def read(self, offset: int, length: int) -> bytes:
        stop = min(offset + length, self.size)
        if not 0 <= offset < stop:
            return b""
        end, taken, inflater = self._marks[
            bisect_right(self._marks, offset, key=lambda mark: mark[0]) - 1
        ]
        if offset < self._end - len(self._block) or end > self._end:
            self._block, self._end, self._taken, self._inflater = b"", end, taken, inflater.copy()
        if stop > self._end:
            parts = []
            while True:
                parts.append(self._block[max(offset - self._end + len(self._block), 0) :])
                if stop <= self._end:
                    break
                self._inflate()
            # All from `offset` on is kept: a search reads ahead of what it finds.
            self._block = b"".join(parts)
        start = self._end - len(self._block)
        return self._block[offset - start : stop - start]

    def checksum(self) -> int:
        self.read(self.size - 1, 1)
        return self._crc

    def _inflate(self) -> None:
        data = self._packed.read(self._taken, self._INPUT)
        try:
            block = self._inflater.decompress(data, _BLOCK)
        except zlib.error as error:
            raise Corrupt("its compressed data is damaged") from error
        if not block and (not data or self._inflater.eof):
            raise Corrupt("it ends before the size that the archive states")
        self._taken += len(data) - len(self._inflater.unconsumed_tail)
        self._block, self._end = block, self._end + len(block)
        if self._end > self.size:
            raise Corrupt("it decompresses to more than the size that the archive states")
        if self._end > self._checked:
            self._crc = zlib.crc32(block, self._crc)
            self._advance(self._end - self._checked)
            self._checked = self._end
        if self._end >= self._marks[-1][0] + self._interval:
            self._marks.append((self._end, self._taken, self._inflater.copy()))
