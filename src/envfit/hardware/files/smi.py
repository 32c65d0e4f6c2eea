"""Reads nvidia-smi's output: the table, `-q`, `-L`, `--version` and CSV, alone or together."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from packaging.version import Version

from envfit.hardware.files import smi_csv
from envfit.hardware.files.smi_failures import FAILURES
from envfit.hardware.files.smi_rows import BUS_ID, UUID, Row, bus_id, distinct
from envfit.hardware.gpu_names import identify, pci_id_in
from envfit.matrices import Matrix
from envfit.model.machine import DriverState, Gpu
from envfit.model.platforms import Platform
from envfit.model.versions import Driver, version

# These three are matched in lower case. From driver 610 the labels are KMD and CUDA UMD.
_DRIVER = re.compile(
    r"version(?:(?<=driver version)|(?<=kmd version)) *: *([1-9]\d\d(?:\.\d{1,3}){1,2})\b", re.ASCII
)
_CUDA = re.compile(r"cuda (?:umd )?version *: *([1-9]\d?\.\d)\b(?!\.\d)", re.ASCII)
_TOOL = re.compile(r"nvidia-smi (?:version *: *)?([1-9]\d\d(?:\.\d{1,3}){1,2})\b", re.ASCII)

# No part of this depends on columns or line ends, which pasting loses.
_TABLE_ROW = re.compile(
    r"\| {0,9}(\d{1,3}) {1,9}([^|\s][^|\n]{0,70}?) {1,30}(On|Off|N/A|ERR!|WDDM|TCC|MCDM) {0,9}\|"
    rf" {{0,9}}(?:({BUS_ID})|N/A)"
    r"(?:[^|]{0,40}\|[^|]{0,40}\|[^|]{0,20}\|[^|]{0,60}\| {0,20}\d{1,7}MiB / {0,9}(\d{1,7})MiB)?",
    re.IGNORECASE | re.ASCII,
)
_LISTED = re.compile(
    rf"GPU (\d{{1,3}}): ([^\n]{{1,100}}?) \(UUID: ({UUID})?|\(UUID: (MIG-[\w/-]{{1,60}})\)",
    re.IGNORECASE | re.ASCII,
)
_QUERIED = re.compile(
    r"(Product Name|GPU UUID|Device Id|Bus Id|(?<!Shared )FB Memory Usage\s{1,99}Total)"
    r" {0,99}: ([^\n]{1,100})",
    re.IGNORECASE | re.ASCII,
)
# The table's column, `-q`'s line and a whole CSV cell; not the prose of `--help-query-gpu`.
_DRIVER_MODEL = re.compile(
    r"(?:wddm|tcc|mcdm) {0,9}\||current {0,99}: (?:wddm|tcc|mcdm)\b"
    r"|, (?:wddm|tcc|mcdm) {0,9}(?:[,\r\n]|$)"
)
# From this branch on, Linux's branches are multiples of five.
ROUND_BRANCHES_FROM = 430
_driver = lru_cache(maxsize=256)(Driver.parse)


class Smi(NamedTuple):
    """What the text says; None or empty where it is silent."""

    gpus: tuple[Gpu, ...]
    driver: Driver | None
    cuda_ceiling: Version | None
    # Only win-64 and wsl can be told from the text.
    platform: Platform | None
    # The state of the driver and a sentence, if nvidia-smi printed an error and no GPU.
    failure: tuple[DriverState, str] | None
    # Whether the text contradicts itself, as the output of several machines does.
    mixed: bool


def read_smi(text: str, matrix: Matrix) -> Smi:
    """Finds nvidia-smi's output anywhere in `text`, in linear time."""
    cells, text = text, text.replace("\xa0", " ").replace("\t", " ")
    lower = text.lower()
    table = _TABLE_ROW.findall(text)
    # The fullest forms come first. A test for a word is far quicker than a search that fails.
    listings = [
        smi_csv.with_header(cells, matrix) if "," in text or ";" in text or not table else [],
        _queried(text) if "product name" in lower else [],
        _listed(text) if "(uuid:" in lower else [],
        [
            Row(name, int(index), bus_id=bus_id(bus), memory_mib=int(mib) if mib else None)
            for index, name, _, bus, mib in table
        ],
    ]
    smi = summary(listings, _DRIVER.findall(lower), matrix)
    tool = _TOOL.search(lower)
    platform: Platform | None = None
    if tool and smi.driver and _is_wsl(_driver(tool[1]), smi.driver):
        platform = "wsl"
    elif _on_windows(lower) or (smi.driver and windows_only(smi.driver)):
        # Only the Linux tool has this column. One from a distribution may be of any release.
        linux_tool = "persistence-m" in lower
        platform = "wsl" if linux_tool else "win-64" if _on_windows(lower) else None
    failures = () if smi.gpus else (found for words, found in FAILURES.items() if words in lower)
    # A report's own `CUDA version:` line is the toolkit's, and has no driver beside it.
    anchor = tool or _DRIVER.search(lower)
    cuda = anchor and _CUDA.search(lower, anchor.end(), anchor.end() + 400)
    return smi._replace(
        cuda_ceiling=cuda and version(cuda[1]),
        platform=platform,
        failure=next(iter(failures), None),
    )


def summary(listings: list[list[Row]], drivers: list[str], matrix: Matrix) -> Smi:
    """One list of GPUs from several listings of them, each of which knows other fields."""
    drivers = drivers + [row.driver for rows in listings for row in rows if row.driver]
    checked = [distinct(rows) for rows in listings if rows]
    longest = max((len(rows) for rows, _ in checked), default=0)
    complete = [rows for rows, _ in checked if len(rows) == longest]
    return Smi(
        gpus=tuple(_gpu(rows, matrix) for rows in zip(*complete, strict=True)),
        driver=_driver(drivers[0]) if drivers else None,
        cuda_ceiling=None,
        platform=None,
        failure=None,
        mixed=len(set(drivers)) > 1 or any(conflict for _, conflict in checked),
    )


@lru_cache(maxsize=4096)
def _gpu(rows: tuple[Row, ...], matrix: Matrix) -> Gpu:
    row = rows[0]
    if len(rows) > 1:
        row = Row._make(next(filter(None, values), values[0]) for values in zip(*rows, strict=True))
    gpu = identify(row.name, matrix, row.capability, row.pci_id)
    return replace(
        gpu, uuid=row.uuid, bus_id=row.bus_id, memory_mib=row.memory_mib, mig_uuids=row.mig_uuids
    )


def _listed(text: str) -> list[Row]:
    rows: list[Row] = []
    for index, name, uuid, instance in _LISTED.findall(text):
        if name:
            rows.append(Row(name, int(index), uuid=uuid or None))
        elif rows and len(rows[-1].mig_uuids) < 64:
            rows[-1] = rows[-1]._replace(mig_uuids=(*rows[-1].mig_uuids, instance))
    return rows


def _queried(text: str) -> list[Row]:
    sections: list[dict[str, str]] = []
    for key, value in _QUERIED.findall(text):
        if key.lower() == "product name":
            sections.append({})
        if sections:
            sections[-1].setdefault(key.lower().split()[0], value.strip())
    return [
        smi_csv.row(
            {
                "name": section["product"],
                "uuid": section.get("gpu", ""),
                "pci.bus_id": section.get("bus", ""),
                "memory.total": section.get("fb", ""),
            }
        )._replace(pci_id=pci_id_in(section.get("device", "")))
        for section in sections
    ]


def _on_windows(lower: str) -> bool:
    if "wddm" not in lower and "tcc" not in lower and "mcdm" not in lower:
        return False
    return bool(_DRIVER_MODEL.search(lower))


def windows_only(driver: Driver) -> bool:
    """Whether no Linux driver has such a number."""
    branch = driver.numbers[0]
    return len(driver.numbers) == 2 and branch > ROUND_BRANCHES_FROM and branch % 5 != 0


def _is_wsl(tool: Driver, driver: Driver) -> bool:
    """In WSL2 the tool has a Linux number and the driver the Windows one of the same release."""
    windows_form = re.fullmatch(r"\d{3}\.\d\d", driver.text)
    return bool(windows_form and tool != driver and 0 <= driver.numbers[0] - tool.numbers[0] < 10)
