"""Reads the targets of clang's offload bundles, in which AMD's kernels lie.

The layout is that of LLVM's ClangOffloadBundler document; the tests hold this reader to its tool.
"""

import io
import re
import zlib
from collections import Counter
from struct import Struct

from envfit.binaries.source import Corrupt, Plain, Source

_PLAIN, _COMPRESSED = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
_COUNT = Struct("<24xQ")
_ENTRY = Struct("<QQQ")  # offset, size, the length of its id
_FORMAT = Struct("<4xHH")  # version, method
# By version: the whole header, of which only the bundle's size matters. The first has none.
_HEADERS = {1: Struct("<20x"), 2: Struct("<8xI12x"), 3: Struct("<8xQ16x")}
_ZLIB, _ZSTD = 0, 1
_MOST_ENTRIES, _LONGEST_ID = 128, 256
_LIST_SIZE = _COUNT.size + _MOST_ENTRIES * (_ENTRY.size + _LONGEST_ID)
# zstd gives nothing before it has a whole block.
_BLOCK = 1 << 18
# The linker starts each bundle on one.
_PAGE = 4096
BUNDLE_LIMIT = 100_000


def bundles(source: Source, section: range) -> Counter[frozenset[str]]:
    """How many bundles there are for each set of archs."""
    found: Counter[frozenset[str]] = Counter()
    offset = section.start
    while offset < min(section.stop, source.size):
        head = source.read(offset, min(_PAGE + len(_PLAIN), section.stop - offset))
        rest = head.lstrip(b"\0")
        if not rest.startswith((_PLAIN, _COMPRESSED)):
            offset += _PAGE - (offset - section.start) % _PAGE
            continue
        offset += len(head) - len(rest)
        archs, size = (_plain if rest.startswith(_PLAIN) else _compressed)(source, offset)
        if offset + size > section.stop:
            raise Corrupt(f"the offload bundle at byte {offset:,} is longer than its section")
        found[archs] += 1
        if found.total() > BUNDLE_LIMIT:
            raise Corrupt(f"it is over the limit of {BUNDLE_LIMIT:,} offload bundles")
        # By its size, as the letters of a signature also occur in compressed bytes.
        offset += size
    return found


def _plain(source: Source, start: int) -> tuple[frozenset[str], int]:
    (count,) = source.unpack(_COUNT, start)
    offset, size, archs = start + _COUNT.size, _COUNT.size, set()
    for _ in range(min(count, _MOST_ENTRIES)):
        at, length, id_length = source.unpack(_ENTRY, offset)
        if count > _MOST_ENTRIES or id_length > _LONGEST_ID:
            raise Corrupt(f"the offload bundle at byte {start:,} has an impossible list of targets")
        # `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`
        name = source.read(offset + _ENTRY.size, id_length).decode(errors="replace")
        archs.update(re.findall(r"-(gfx[0-9a-f]+(?:(?:-\d)?-generic)?|amdgcnspirv)(?::|$)", name))
        offset, size = offset + _ENTRY.size + id_length, max(size, at + length)
    return frozenset(archs), size


def _compressed(source: Source, start: int) -> tuple[frozenset[str], int]:
    """Only as much is inflated as holds the list of targets."""
    import zstandard

    version, method = source.unpack(_FORMAT, start)
    if version not in _HEADERS or method not in (_ZLIB, _ZSTD):
        raise Corrupt(
            f"the offload bundle at byte {start:,} is in a format that envfit cannot read"
        )
    header = _HEADERS[version]
    size = max([header.size, *source.unpack(header, start)])
    data = source.read(start + header.size, min(size - header.size, _BLOCK) or _BLOCK)
    try:
        if method == _ZLIB:
            head = zlib.decompressobj().decompress(data, _LIST_SIZE)
        else:
            inflater = zstandard.ZstdDecompressor(max_window_size=1 << 31)
            head = inflater.stream_reader(data).read(_LIST_SIZE)
    except (zlib.error, zstandard.ZstdError) as error:
        raise Corrupt(f"the offload bundle at byte {start:,} cannot be decompressed") from error
    if not head.startswith(_PLAIN):
        raise Corrupt(f"the offload bundle at byte {start:,} decompresses to something else")
    return _plain(Plain(io.BytesIO(head), len(head)), 0)[0], size
