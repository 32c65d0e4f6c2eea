"""Builds of the frameworks that come as conda packages or as images."""

from typing import Annotated, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.matrices.schema import Table
from envfit.model.fields import Name, Targets, like
from envfit.model.platforms import Platform


class CondaBuild(NamedTuple):
    """One of conda-forge's CUDA builds."""

    framework: Name
    package: Name
    version: Version
    cuda: Version
    platform: Platform
    targets: Targets
    source: str


CONDA = Table(
    "conda",
    CondaBuild,
    key=("package", "version", "cuda", "platform"),
    files=("frameworks/{framework}/conda.toml",),
    plurals={"versions": "version", "cudas": "cuda"},
)


class Image(NamedTuple):
    """A repository of container images. docs/maintainers/matrices.md describes each key."""

    name: Annotated[str, like(r"[a-z0-9/._-]+", "pytorch/pytorch")]
    tag: str
    source: str
    package: Name = ""
    cpu_package: Name = ""
    labelled: bool = False
    toolkit: bool = False
    base_cuda: tuple[tuple[SpecifierSet, Version], ...] = ()
    demanding: str = "(?!)"
    exempt_branches: tuple[int, ...] = ()
    successor: str = ""
    unverified: tuple[str, ...] = ()


IMAGE = Table("image", Image, key=("name",), files=("images.toml",))
