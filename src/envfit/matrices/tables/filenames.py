"""How an index names its wheels, for a file that can hold only addresses."""

from dataclasses import dataclass

from packaging.specifiers import SpecifierSet

from envfit.matrices import fields as f
from envfit.matrices.schema import Table


@dataclass(frozen=True)
class Filename:
    index: str
    package: str
    versions: SpecifierSet
    platform: str
    # The last part of the wheel's name: `manylinux_2_28_x86_64`.
    tag: str
    source: str
    unverified: tuple[str, ...] = ()


FILENAME = Table(
    "filename",
    Filename,
    {
        "index": f.name,
        "package": f.name,
        "versions": f.specifier,
        "platform": f.platform,
        "tag": f.matching(r"[a-z0-9_.]+", "win_amd64"),
        "source": f.text,
        "unverified": f.texts,
    },
    key=("index", "package", "versions", "platform"),
    files=("filenames.toml",),
)
