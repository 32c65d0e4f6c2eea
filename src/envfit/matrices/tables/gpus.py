"""NVIDIA's chips, the cards that carry them, and Jetson's releases."""

from typing import NamedTuple

from packaging.version import Version

from envfit.matrices.schema import Table
from envfit.model.versions import Capability


class Chip(NamedTuple):
    name: str
    capability: Capability
    source: str
    device_tree: str | None = None
    unverified: tuple[str, ...] = ()


CHIP = Table(
    "chip",
    Chip,
    key=("name",),
    files=("chips.toml",),
    plurals={"names": "name"},
)


class Cards(NamedTuple):
    """Each card is `PCI id: name`, or one of the two: a row per card is too slow to load."""

    chip: str
    source: str
    cards: tuple[str, ...] = ()
    data_centre: tuple[str, ...] = ()
    arm: tuple[str, ...] = ()


GPU = Table("gpu", Cards, key=("chip", "source"), files=("gpus.toml", "chips.toml"))


class JetsonRelease(NamedTuple):
    l4t: Version
    cuda: Version
    source: str


JETSON = Table("jetson", JetsonRelease, key=("l4t",), files=("chips.toml",))
