"""Reads one library: its fat binaries, grouped by their targets, and its links to CUDA."""

from collections import Counter
from pathlib import Path

from packaging.version import Version

from envfit.binaries import containers, names
from envfit.binaries.bundles import bundles
from envfit.binaries.containers import Layout
from envfit.binaries.fatbin import Stray, fat_binaries
from envfit.binaries.kernels import Binary, Group, in_order
from envfit.binaries.source import Corrupt, Plain, Source
from envfit.model.versions import Target

GROUP_LIMIT = 1000
_Kind = tuple[frozenset[Target], tuple[int, int] | None]


def read_binary(name: str, source: Source) -> Binary | None:
    """None for one that has nothing to do with a GPU. Raises `Corrupt`."""
    if not containers.is_binary(source):
        return None
    # By kind of fat binary: where each one starts, and their size.
    offsets: dict[_Kind, list[int]] = {}
    sizes: Counter[_Kind] = Counter()
    strays = []
    # TensorFlow keeps most of its kernels among its constants, so all data is searched. The list
    # of sections is at the end of a file, and in a wheel it is not worth inflating twice for.
    early = containers.layout(source) if source.skips_freely else Layout()
    for found in fat_binaries(source, early.data_sections or [range(source.size)]):
        if isinstance(found, Stray):
            strays.append(found)
        else:
            offsets.setdefault((found.targets, found.ptx), []).append(found.offset)
            sizes[found.targets, found.ptx] += found.size
        if len(offsets) + len(strays) > GROUP_LIMIT:
            raise Corrupt(f"it is over the limit of {GROUP_LIMIT:,} kinds of fat binary")
    layout = early if source.skips_freely else containers.layout(source)
    for offset, _, problem in strays:
        if layout.is_for_kernels(offset):
            raise Corrupt(f"the fat binary at byte {offset:,} {problem}")

    groups = tuple(
        Group(
            in_order(targets),
            ptx and Version("{}.{}".format(*ptx)),
            len(starts),
            sizes[targets, ptx],
            sum(not layout.is_for_kernels(start) for start in starts),
        )
        for (targets, ptx), starts in sorted(offsets.items(), key=lambda item: -len(item[1]))
    )
    needs = tuple(sorted(filter(names.is_nvidias, layout.links)))
    held = tuple(
        (tuple(sorted(archs)), count)
        for archs, count in bundles(source, layout.bundles).most_common()
    )
    if groups or needs or held or names.is_nvidias(name) or layout.kernel_sections:
        return Binary(name, groups, needs, layout.platform, bundles=held)
    return None


def read_installed(name: str, path: Path) -> Binary | None:
    """As `read_binary`, but a file whose headers show no sign of a GPU is not searched."""
    with path.open("rb") as file:
        source = Plain(file, path.stat().st_size)
        if not containers.is_binary(source):
            return None
        layout = containers.layout(source)
        if (
            layout.kernel_sections
            or layout.bundles
            or any(map(names.is_nvidias, (path.name, *layout.links)))
        ):
            return read_binary(name, source)
    return None
