"""Reads `nvidia-smi --query-gpu=... --format=csv`, with any fields in any order."""

import re
from collections.abc import Mapping
from functools import lru_cache

from envfit.hardware.files.smi_rows import BUS_ID, UUID, Row, bus_id
from envfit.hardware.gpu_names import LONGEST_NAME, identify, pci_id_in
from envfit.matrices import Matrix
from envfit.model.versions import Capability

# What the value of each field looks like. Anything else, such as `[N/A]`, means unknown.
_SHAPES = {
    field: re.compile(shape, re.IGNORECASE | re.ASCII)
    for field, shape in {
        "index": r"\d{1,3}",
        "compute_cap": r"[1-9]\d?\.\d",
        "driver_version": r"[3-9]\d\d(?:\.\d{2,3}|\.\d{1,3}\.\d{1,2})",
        "uuid": UUID,
        "pci.bus_id": BUS_ID,
        "pci.device_id": r"0x[0-9a-f]{4}10de",
        "memory.total": r"\d{1,7}(?: MiB)?",
    }.items()
}
# A prompt or a login banner may come first; a log that is no CSV is given up on quickly.
_PREAMBLE_LINES = 100
_LONGEST_LINE = 5000
_IDENTIFYING = {"name", "compute_cap", "pci.device_id"}
# A name that the matrices don't know yet.
_BRAND = re.compile(r"(?:NVIDIA|GeForce|Tesla|Quadro|GRID|Graphics)(?: [A-Z\d][\w-]*){1,8}")


def _cells(line: str) -> list[str]:
    """nvidia-smi never quotes, but a spreadsheet that saved the file again may."""
    return [cell.strip(' "\xa0') for cell in re.split("[,;\t]", line)]


def _is_name(cell: str, matrix: Matrix) -> bool:
    if len(cell) > LONGEST_NAME or ":" in cell:
        return False
    # A number may be a clock rate, and P4 a performance state.
    plausible = len(cell) > 2 and cell[0].isalpha()
    return bool(_BRAND.fullmatch(cell) or (plausible and identify(cell, matrix).capabilities))


def row(cells: Mapping[str, str]) -> Row:
    """A GPU from the values of `--query-gpu`'s fields."""
    good = {k: cells[k] for k, shape in _SHAPES.items() if shape.fullmatch(cells.get(k, ""))}
    return Row(
        name=cells.get("name", ""),
        position=int(good["index"]) if "index" in good else None,
        capability=Capability.parse(good["compute_cap"]) if "compute_cap" in good else None,
        uuid=good.get("uuid"),
        bus_id=bus_id(good.get("pci.bus_id", "")),
        pci_id=pci_id_in(good.get("pci.device_id", "")),
        memory_mib=int(good["memory.total"].split()[0]) if "memory.total" in good else None,
        driver=good.get("driver_version"),
    )


# A fleet's file repeats most of its lines.
@lru_cache(maxsize=4096)
def _read_line(fields: tuple[str, ...], line: str, matrix: Matrix) -> Row | None:
    """None if the line is of another kind."""
    cells = _cells(line)
    if len(cells) != len(fields):
        return None
    found = row(dict(zip(fields, cells, strict=True)))
    known = found.capability or found.pci_id or found.uuid or found.driver
    return found if known or _is_name(found.name, matrix) else None


@lru_cache(maxsize=64)
def _header(line: str) -> tuple[str, ...]:
    fields = [cell.partition(" [")[0] for cell in _cells(line.lower())]
    if _IDENTIFYING.isdisjoint(fields) or any(" " in field for field in fields):
        return ()
    return tuple(field.replace("kmd_version", "driver_version") for field in fields)


def with_header(text: str, matrix: Matrix) -> list[Row]:
    rows = []
    fields: tuple[str, ...] = ()
    for line in filter(str.strip, text.splitlines()):
        if fields and (found := _read_line(fields, line, matrix)):
            rows.append(found)
        else:
            fields = _header(line)
    return rows


def without_header(text: str, matrix: Matrix) -> list[Row]:
    """For `noheader`: the first line that names a GPU shows what each column holds."""
    lines = text.splitlines()
    guesses = (_guess_fields(line, matrix) for line in lines[:_PREAMBLE_LINES])
    fields = next(filter(None, guesses), ())
    return [found for line in lines if fields and (found := _read_line(fields, line, matrix))]


@lru_cache(maxsize=4096)
def _guess_fields(line: str, matrix: Matrix) -> tuple[str, ...]:
    cells = _cells(line[:_LONGEST_LINE])
    name = next((i for i, cell in enumerate(cells) if _is_name(cell, matrix)), None)
    if name is None:
        return ()
    fields = ["name" if i == name else "" for i in range(len(cells))]
    for field in ("compute_cap", "driver_version", "uuid", "pci.bus_id", "pci.device_id"):
        # With `nounits` a power limit, 450.00, has the shape of a driver's version.
        fitting = [i for i, c in enumerate(cells) if _SHAPES[field].fullmatch(c) and c[3:] != ".00"]
        if len({cells[i] for i in fitting}) == 1:
            fields[fitting[0]] = field
    return tuple(fields)
