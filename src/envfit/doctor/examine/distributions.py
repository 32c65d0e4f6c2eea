"""The packages in an environment, from their metadata. None of their code runs."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from envfit.binaries import names
from envfit.model.facts import Distribution
from envfit.model.versions import Pin, canonical_name


class Listing(NamedTuple):
    distributions: dict[str, Distribution]
    # NVIDIA's libraries, wherever a package put them.
    libraries: list[Path]
    # As in an `Installer`.
    from_conda: tuple[tuple[str, str, str], ...]


def read_distributions(prefix: Path, sites: Sequence[str], markers: Mapping[str, str]) -> Listing:
    """Of two copies of a package, the one that Python finds first counts."""
    found: dict[str, Distribution] = {}
    writers: dict[Path, dict[str, str]] = {}
    for package in metadata.distributions(path=list(sites)):
        # Half-removed packages leave metadata of every degree of damage.
        with suppress(ValueError, TypeError, KeyError, OSError):
            name = canonical_name(package.metadata["Name"])
            if name not in found:
                requires = tuple(_requirements(package, markers))
                found[name] = Distribution(name, Version(package.version), requires)
                for path, digest in _libraries(package):
                    writers.setdefault(path, {})[name] = digest
    for digests in writers.values():
        for name, digest in digests.items():
            others = {other for other in digests if digests[other] != digest}
            found[name] = found[name]._replace(overlaps=tuple({*found[name].overlaps, *others}))
    from_conda = []
    for conda, channel in _conda(prefix):
        if found.setdefault(conda.name, conda).version == conda.version:  # or pip has replaced it
            from_conda.append(
                ({"pytorch": "torch"}.get(conda.name, conda.name), conda.name, channel)
            )
    paths = [*writers, *prefix.glob("lib/lib*.so.*"), *prefix.glob("Library/bin/*.dll")]
    return Listing(
        found, [path for path in paths if names.is_nvidias(path.name)], tuple(from_conda)
    )


def _requirements(package: metadata.Distribution, markers: Mapping[str, str]) -> Iterator[Pin]:
    for line in package.requires or ():
        with suppress(ValueError):
            needed = Requirement(line)
            if needed.marker is None or needed.marker.evaluate({**markers, "extra": ""}):
                yield Pin(canonical_name(needed.name), str(needed.specifier))


def _libraries(package: metadata.Distribution) -> Iterator[tuple[Path, str]]:
    """`files` would do, but it looks on the disk for each of tens of thousands of entries."""
    for line in (package.read_text("RECORD") or "").splitlines():
        name, _, rest = line.partition(",")
        if names.is_library(name) and not names.is_vendored(name):
            yield Path(str(package.locate_file(name))), rest


def _conda(prefix: Path) -> Iterator[tuple[Distribution, str]]:
    for path in sorted(prefix.glob("conda-meta/*.json")):
        with suppress(ValueError, TypeError, KeyError, OSError):
            record = json.loads(path.read_bytes())
            channel = (
                str(record.get("channel") or "")
                .rstrip("/")
                .removesuffix(f"/{record.get('subdir')}")
            )
            name = channel.rpartition("/")[2]
            yield (
                Distribution(canonical_name(record["name"]), Version(record["version"])),
                "" if name == "main" else name,
            )
