"""From all the targets that a package holds to those that it serves.

Their union is too generous: PyTorch 1.3.1 holds `sm_35` in NVIDIA's static libraries, and its own
kernels start at 3.7. Their intersection is too strict: libraries carry optional kernels for one or
two generations, and run without them. What counts is the general kernels, which were compiled for
the build's whole list of GPUs, in the libraries that hold most of them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from packaging.version import Version

from envfit.binaries import names
from envfit.binaries.kernels import Binary, Group, Package, in_order
from envfit.fit import reach
from envfit.matrices import Matrix
from envfit.matrices.names import known_names
from envfit.model.versions import Target

# Among this many fat binaries, one or two are a static library such as NCCL, whatever their size.
_MANY, _FEW = 20, 2
# How much commoner than the largest group a wider one must be, to stand for the library alone.
_OUTNUMBERS = 1.5
# General kernels are more than this share of a library's, if it has any.
_GENERAL_SHARE = 1 / 12
# A library with less than this share of the largest one's general kernels is an add-on.
_CORE_SHARE = 1 / 5
# With less than this share, it is the empty fat binary that the linker adds.
_STUB_SHARE = 1 / 50


def summarise(package: Package, matrix: Matrix) -> Package:
    """`package`, with what it and each of its libraries serve worked out from their groups."""
    general = {library.name: _general(library.groups, matrix) for library in package.libraries}
    core = _core(general)
    if _picks_kernels(package.name, matrix):
        general = {one.name: _General(one.holds) for one in package.libraries}
        widest = max(general, key=lambda name: len(general[name].targets), default="")
        kin = (n for n in general if names.without_toolkit(n) == names.without_toolkit(widest))
        core = {name for name in kin if general[name].targets}
    libraries = tuple(
        replace(library, serves=general[library.name].targets, core=library.name in core)
        for library in package.libraries
    )
    parts = [part.targets for part in core_parts(libraries, matrix)]
    brought = {PurePosixPath(library.name).name.lower() for library in libraries}
    needs = {name for library in libraries for name in library.needs}
    return replace(
        package,
        libraries=libraries,
        targets=common(parts, matrix),
        ptx=_ptx([group for library in libraries if library.core for group in library.groups]),
        needs=tuple(sorted(name for name in needs if name.lower() not in brought)),
    )


def _picks_kernels(name: str, matrix: Matrix) -> bool:
    """Whether most of its kernels are for one generation, and it chooses among them as it runs."""
    known = known_names(matrix).compiled.values()
    return any(row.measured and name in (row.name, *row.kernels_in) for row in known)


class Core(NamedTuple):
    """A library that the package needs, or several of which it needs one."""

    choices: tuple[str, ...]
    targets: tuple[Target, ...]


def core_parts(libraries: Iterable[Binary], matrix: Matrix) -> list[Core]:
    def part(choices: Sequence[Binary]) -> Core:
        targets = in_order(target for library in choices for target in library.serves)
        return Core(tuple(library.name for library in choices), targets)

    core = [library for library in libraries if library.core]
    alike: dict[str, list[Binary]] = {}
    for library in core:
        alike.setdefault(names.without_toolkit(library.name), []).append(library)
    parts = [part(choices) for choices in alike.values()]
    # Libraries with no GPU in common can only be alternatives too.
    return parts if not core or common([p.targets for p in parts], matrix) else [part(core)]


def common(lists: Sequence[Sequence[Target]], matrix: Matrix) -> tuple[Target, ...]:
    """The targets whose GPUs every list serves as well: `sm_61` of `sm_60` and `sm_61`."""

    def covers(other: Target, target: Target) -> bool:
        as_wide = other.suffix in ("", target.suffix) or (other.kind, other.suffix) == ("sm", "f")
        return (
            other.kind == target.kind
            and as_wide
            and reach([other], target.capability, None, matrix).support != "none"
        )

    kept = set().union(*lists)
    for targets in set(map(frozenset, lists)):
        kept = {t for t in kept if t in targets or any(covers(other, t) for other in targets)}
    # A list that the others all serve says the same, in the words of a real build.
    kept = set(min((targets for targets in lists if kept >= {*targets}), key=len, default=kept))
    # As cubins, `sm_100f` and `sm_100` serve the same GPUs.
    plain = {target._replace(suffix="f") for target in kept if not target.suffix}
    return in_order(kept - plain)


class _General(NamedTuple):
    """A library's general kernels."""

    targets: tuple[Target, ...] = ()
    size: int = 0


def _span(targets: Iterable[Target]) -> int:
    return len({target.capability.major for target in targets})


def _general(groups: Sequence[Group], matrix: Matrix) -> _General:
    groups = [group for group in groups if group.targets]
    many = sum(group.count for group in groups) >= _MANY
    if many:
        groups = [group for group in groups if group.count > _FEW] or groups
    if not groups:
        return _General()
    groups = sorted(groups, key=lambda group: -group.size)
    widest = max(_span(group.targets) for group in groups)
    if widest == 1:
        largest = {group.targets[0].capability.major: group for group in reversed(groups)}
        return _joined(list(largest.values()))
    broad = next(group for group in groups if _span(group.targets) > widest / 2)
    if many and broad.size < _GENERAL_SHARE * sum(group.size for group in groups):
        return _joined(groups)._replace(size=broad.size)
    # TensorFlow's many small generated kernels have fewer targets than its few large ones.
    as_broad = (group for group in groups if _span(group.targets) >= _span(broad.targets))
    commonest = max(as_broad, key=lambda group: group.count)
    # A few heavy kernels for the newer GPUs, such as flash attention's, are optional.
    if commonest.count > _OUTNUMBERS * broad.count and {*commonest.targets} > {*broad.targets}:
        return _General(commonest.targets, broad.size)
    return _General(common([broad.targets, commonest.targets], matrix), broad.size)


def _joined(groups: Sequence[Group]) -> _General:
    """For a library that is built for one generation, or for each generation apart."""
    size = max(group.size for group in groups)
    real = [group for group in groups if group.size >= size * _STUB_SHARE]
    return _General(in_order(target for group in real for target in group.targets), size)


def _core(general: dict[str, _General]) -> set[str]:
    """The package's own main libraries, and those of the cuBLAS and cuDNN that it brings."""
    held = [name for name, found in general.items() if found.targets]
    own = [name for name in held if not (names.is_nvidias(name) or names.is_vendored(name))]
    under = [name for name in held if names.is_under_every_framework(name)]
    return _main(own, general) | _main(under, general) or _main(held, general)


def _main(among: Sequence[str], general: dict[str, _General]) -> set[str]:
    spans = {name: _span(general[name].targets) for name in among}
    widest = max(spans.values(), default=0)
    sizes = {name: general[name].size for name in among if spans[name] >= widest / 2}
    least = max(sizes.values(), default=0) * _CORE_SHARE
    return {name for name, size in sizes.items() if size >= least}


def _ptx(groups: Sequence[Group]) -> Version | None:
    """PTX beside a cubin of its own generation is left out, if other PTX is needed sooner."""

    def needed(group: Group) -> bool:
        cubins = {target.capability.major for target in group.targets if target.kind == "sm"}
        return any(target.capability.major not in cubins for target in group.targets)

    versions = [group.ptx for group in groups if group.ptx and needed(group)]
    return max(versions or [group.ptx for group in groups if group.ptx], default=None)
