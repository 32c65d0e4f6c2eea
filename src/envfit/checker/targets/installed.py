"""An environment that is installed, by its packages' records."""

from __future__ import annotations

import re
from collections.abc import Iterator
from importlib.metadata import PathDistribution
from pathlib import Path

from envfit.binaries.installed import sites
from envfit.checker.targets.locks import with_its_python
from envfit.checker.targets.pinned import Pinned, Reading, Target, release
from envfit.indexes import inventory
from envfit.model.requirement import Place
from envfit.model.versions import canonical_name


def read(prefix: Path, reading: Reading) -> Target:
    packages = [*_conda(prefix), *(one for site in sites(prefix) for one in _pip(site, reading))]
    folders = (re.search(r"python(3\.\d+)", site.as_posix()) for site in sites(prefix))
    pythons = tuple(filter(None, (release(found[1]) for found in folders if found)))
    own = with_its_python(packages, reading._replace(pythons=pythons[:1] or reading.pythons))
    return Target(str(prefix), "environment", lambda platform: own.selections(packages, platform))


def _conda(prefix: Path) -> Iterator[Pinned]:
    for one in inventory.read(prefix):
        channel = (
            re.sub(r"/(noarch|\w+-\w*\d\d)/?$", "", one.channel).rstrip("/").rpartition("/")[2]
        )
        build = one.record.removesuffix(".json").rpartition("-")[2]
        name = canonical_name(one.name)
        yield Pinned(name, release(one.version), Place(str(prefix)), channel=channel, build=build)


def _pip(site: Path, reading: Reading) -> Iterator[Pinned]:
    for record in sorted(site.glob("*.dist-info")):
        name, _, version = record.stem.partition("-")
        read = PathDistribution(record).read_text
        if reading.watches(canonical_name(name)) and (read("INSTALLER") or "").strip() != "conda":
            tags = re.findall(r"(?m)^Tag: *(\S+)", read("WHEEL") or "")
            wheels = tuple(f"{record.stem}-{tag}.whl" for tag in tags) or None
            yield Pinned(canonical_name(name), release(version), Place(record.name), wheels=wheels)
