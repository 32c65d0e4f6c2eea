"""Indexes beyond PyPI and the frameworks' own."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from envfit.credentials import redact
from envfit.model.machine import Json

FLAG = "--index"
# Where an address is given in order to replace that of the index of its name.
_OVERRIDING = (FLAG, "envfit.toml")


@dataclass(frozen=True)
class FurtherIndex:
    """One that the user named, in a flag, a project or their settings."""

    name: str
    # With any secret that it was given with. Empty if only its name is known.
    address: str = field(repr=False)
    # Where it was set: a flag, a variable, or a file and line.
    origin: str
    # It outranks PyPI for the names that it has, serves only `packages`, or takes PyPI's place.
    role: Literal["outranks", "explicit", "default"] = "outranks"
    # Whether it is one page or folder of files, as after pip's --find-links.
    flat: bool = False
    # The packages that are tied to it.
    packages: tuple[str, ...] = ()

    @staticmethod
    def unnamed(address: str, origin: str, *, flat: bool = False) -> "FurtherIndex":
        """Named for its host, or for its folder."""
        parts = re.findall(r"[^/\\]+", re.sub(r"^[\w+]+:|/simple/?$", "", redact(address)))
        on_the_web = re.match("https?:", address, re.IGNORECASE)
        name = parts[0].partition(":")[0] if on_the_web else "".join(parts[-1:])
        name = re.sub(r"[^a-z0-9._]+", "-", name.lower()).strip("-._")
        return FurtherIndex(name or "index", address, origin, flat=flat)

    @property
    def url(self) -> str:
        """Fit to show and to store. A page's links depend on its last slash."""
        url = redact(self.address)
        return url if self.flat and url.startswith("http") else url.rstrip("/")

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "url": self.url,
            "origin": self.origin,
            "role": self.role,
            "flat": self.flat,
            "packages": list(self.packages),
        }


def merged(indexes: Iterable[FurtherIndex]) -> tuple[FurtherIndex, ...]:
    """In order of rank, with one name for each address.

    A flag gives its address to the index of its name. So does whatever knows an address, to a name
    that came with none.
    """
    found: dict[str, FurtherIndex] = {}
    for index in indexes:
        same = (known for known in found.values() if known.url and known.url == index.url)
        known = next(same, found.get(index.name))
        if known is None:
            found[index.name] = index
        elif known.url == index.url or known.origin in _OVERRIDING or not (known.url and index.url):
            found[known.name] = replace(
                known,
                address=max(known.address, index.address, key=len)
                if known.url in ("", index.url)
                else known.address,
                role="default" if index.role == "default" else known.role,
                flat=known.flat or (not known.url and index.flat),
                packages=tuple(sorted({*known.packages, *index.packages})),
            )
        else:
            names = (f"{index.name}-{number}" for number in range(2, len(found) + 3))
            name = next(name for name in names if name not in found)
            found[name] = replace(index, name=name)
    return tuple(found.values())


def is_under(address: str, roots: Iterable[str]) -> bool:
    def bare(url: str) -> str:
        return redact(url).lower().partition("://")[2].rstrip("/") + "/"

    return any(bare(address).startswith(bare(root)) for root in roots if "://" in root)
