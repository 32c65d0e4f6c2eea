"""One thing that is asked for, and where."""

from typing import Literal, NamedTuple

from packaging.specifiers import SpecifierSet


class Place(NamedTuple):
    """A line of a file, or of a notebook's cell; or a flag. Line 0 is the file as a whole."""

    file: str
    line: int = 0
    cell: int = 0

    def __str__(self) -> str:
        cell = f", cell {self.cell}" if self.cell else ""
        return f"{self.file}{cell}:{self.line}" if self.line else self.file


TYPED = Place("--with")
LEARNT = Place("the resolver")


class Requirement(NamedTuple):
    """A framework, a package or, under the name `python`, Python itself."""

    # Canonical; empty for an address that names no package.
    name: str
    versions: SpecifierSet = SpecifierSet()
    # A build that is named outright: `cu113` in `==1.10.0+cu113`.
    variant: str = ""
    place: Place = Place("")
    # As it was written, less any credentials.
    written: str = ""
    extras: tuple[str, ...] = ()
    marker: str = ""
    url: str = ""
    # Whether it only limits a package that something else installs.
    constraint: bool = False
    # The extra or group that it belongs to, if it is optional.
    group: str = ""
    # Whether it comes from conda-forge and not from PyPI.
    conda: bool = False
    editable: bool = False
    # The framework that its source, which has been read, compiles kernels against.
    extends: str = ""
    # What it was read from, if not from a dependency file; in order of trust.
    basis: Literal["", "lock", "code", "docker", "readme"] = ""
    # Whether it replaces what other packages ask of this one.
    override: bool = False

    def __str__(self) -> str:
        """The requirement as pip, or conda, reads it."""
        name = self.name + (f"[{','.join(self.extras)}]" if self.extras else "")
        if self.url:
            address = f"{name} @ {self.url}" if name else self.url
            address = f"-e {address}" if self.editable else address
            return f"{address} ; {self.marker}" if self.marker else address
        return f"{name}{self.versions}" + (f"; {self.marker}" if self.marker else "")
