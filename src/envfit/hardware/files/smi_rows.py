"""One GPU as one of nvidia-smi's listings gives it."""

from functools import lru_cache
from typing import NamedTuple

from envfit.model.versions import Capability

BUS_ID = r"[0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.\d"
UUID = r"GPU-[0-9A-Fa-f-]{36}"


class Row(NamedTuple):
    name: str
    position: int | None = None
    capability: Capability | None = None
    uuid: str | None = None
    bus_id: str | None = None
    pci_id: str | None = None
    memory_mib: int | None = None
    mig_uuids: tuple[str, ...] = ()
    driver: str | None = None


@lru_cache(maxsize=4096)
def bus_id(text: str) -> str | None:
    """As Linux writes it, `0000:3b:00.0`; the driver pads the domain to eight digits."""
    return text.lower().removeprefix("0000").rjust(12, "0") if text else None


def distinct(rows: list[Row]) -> tuple[list[Row], bool]:
    """Each GPU once, as `--loop` repeats them; and whether two different GPUs claim one place."""
    seen: dict[object, Row] = {}
    conflict = False
    for number, row in enumerate(rows):
        place = row.position if row.position is not None else row.bus_id or row.uuid or -1 - number
        first = seen.setdefault(place, row)
        conflict |= (first.name, first.uuid, first.bus_id) != (row.name, row.uuid, row.bus_id)
    return list(seen.values()), conflict
