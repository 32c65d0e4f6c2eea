"""The CUDA libraries in a Linux environment, in the order in which they can be loaded."""

import re
from collections.abc import Container, Iterable
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

# In the environment's `lib`, among Python's own libraries; libcurl is not one of them.
_CUDA = re.compile(r"lib(cu(dart|blas|dnn|fft|rand|solver|sparse|pti|tensor)|nccl|nvrtc|nvJitLink)")
# Stand-ins for other libraries, which no framework asks for and some of which print on loading.
_UNWANTED = re.compile(r"nvblas|cufftw|cusolverMg|\.alt\.")


class Library(NamedTuple):
    # Relative to the environment.
    file: str
    soname: str
    # Whether the loader would not find it, even with nothing in the way.
    lost: bool


class _Links(NamedTuple):
    file: Path
    needed: tuple[str, ...]
    searches_own_folder: bool


def find(
    folder: Path, site: Path, library_dirs: Iterable[str], linked: Container[str]
) -> list[Library]:
    """Each library after those that it needs. `linked` are those that a framework itself names."""
    lost = [folder / name for name in library_dirs]
    found: dict[str, _Links] = {}
    for place in dict.fromkeys([*lost, *sorted(site.glob("nvidia/*/lib")), folder / "lib"]):
        for file in sorted(place.glob("lib*.so*")):
            wanted = _CUDA.match(file.name) or (place in lost and place != folder / "lib")
            if wanted and not _UNWANTED.search(file.name) and not file.is_symlink():
                found = _read(file) | found
    needs = {name: [n for n in found[name].needed if n in found] for name in sorted(found)}
    return [
        Library(
            found[name].file.relative_to(folder).as_posix(),
            name,
            found[name].file.parent in lost and (name in linked or not _is_plugin(name, found)),
        )
        for name in TopologicalSorter(needs).static_order()
    ]


def _read(file: Path) -> dict[str, _Links]:
    from elftools.common.exceptions import ELFError
    from elftools.elf.dynamic import DynamicSection
    from elftools.elf.elffile import ELFFile

    with file.open("rb") as stream:
        try:
            dynamic = ELFFile(stream).get_section_by_name(".dynamic")
            tags = list(dynamic.iter_tags()) if isinstance(dynamic, DynamicSection) else []
        except ELFError:  # a linker script
            return {}

    def values(*names: str) -> tuple[str, ...]:
        return tuple(getattr(tag, name) for tag in tags for name in names if hasattr(tag, name))

    paths = ":".join(values("rpath", "runpath")).split(":")
    own_folder = any(path.rstrip("/.") == "$ORIGIN" for path in paths)
    return {name: _Links(file, values("needed"), own_folder) for name in values("soname")}


def _is_plugin(name: str, found: dict[str, _Links]) -> bool:
    """libcudnn opens libcudnn_adv itself if it is used. Loading it early would cost GPU memory."""
    stem = re.split(r"[_-]", name)[0]
    return any(
        other.startswith(f"{stem}.so")
        and links.searches_own_folder
        and links.file.parent == found[name].file.parent
        for other, links in found.items()
    )
