"""How an index names its wheels, for a file that can hold only addresses."""

from dataclasses import dataclass
from typing import Annotated

from packaging.specifiers import SpecifierSet

from envfit.matrices.schema import Table
from envfit.model.fields import Name, like
from envfit.model.platforms import Platform


@dataclass(frozen=True)
class Filename:
    index: Name
    package: Name
    versions: SpecifierSet
    platform: Platform
    # The last part of the wheel's name: `manylinux_2_28_x86_64`.
    tag: Annotated[str, like(r"[a-z0-9_.]+", "win_amd64")]
    source: str
    unverified: tuple[str, ...] = ()


FILENAME = Table(
    "filename",
    Filename,
    key=("index", "package", "versions", "platform"),
    files=("filenames.toml",),
)
