"""From the name or PCI id of an AMD, Intel or Apple GPU to its arch."""

import re
from functools import lru_cache

from envfit.errors import InputError, did_you_mean
from envfit.matrices import Matrix
from envfit.matrices.tables.vendors import Arch
from envfit.model.machine import Gpu, Vendor

BY_PCI_ID: dict[str, Vendor] = {"1002": "amd", "8086": "intel"}
TITLES: dict[Vendor, str] = {"amd": "AMD", "intel": "Intel", "apple": "Apple"}
_MAKERS: dict[Vendor, str] = {
    "amd": r"\b(amd|ati|radeon|instinct|ryzen|1002:\w{4})\b|^(rx|mi) ?\d|\bgfx\d",
    "intel": r"\b(intel|arc|iris|uhd|8086:\w{4})\b",
    "apple": r"\b(apple|mac(book)?)\b|^m[1-9]( ?(pro|max|ultra))$",
}
_GFX = re.compile(r"gfx\d{1,2}[0-9a-f]{2}")


def _plain(name: str) -> str:
    return " ".join(re.sub(r"\((r|tm)\)|[®™_]", " ", name.lower()).split())


def maker_of(name: str) -> Vendor | None:
    """None for a name that may be NVIDIA's."""
    text = _plain(name)
    return next((vendor for vendor, words in _MAKERS.items() if re.search(words, text)), None)


@lru_cache(maxsize=4096)
def identify(
    name: str, matrix: Matrix, vendor: Vendor | None = None, pci_id: str = "", arch: str = ""
) -> Gpu | None:
    """Its own `arch` wins, then its id, then its name. None if nothing says whose it is."""
    text, vendor = _plain(name), vendor or maker_of(name)
    pci_id = pci_id or "".join(re.findall(r"\b(?:1002|8086):(\w{4})\b", text)[:1])
    arch = arch or "".join(_GFX.findall(text)[:1]) or (text if text in matrix.archs else "")
    rows = [row for row in matrix.archs.values() if vendor in (None, row.vendor)]
    # An id that the rows lack is an old GPU's, which may go by the same name as a new one.
    by_name = (row for row in rows if re.search(rf"\b(?:{row.names})\b", text) and not pci_id)
    by_id = (row for row in rows if pci_id in row.ids)
    row = matrix.archs.get(arch) if arch else next(by_id, None) or next(by_name, None)
    if not (vendor := row.vendor if row else "amd" if _GFX.fullmatch(arch) else vendor):
        return None
    arch = row.name if row else arch
    return Gpu(
        name if name and text != arch else _title(vendor, row, arch or pci_id),
        (),
        pci_id=pci_id or None,
        vendor=vendor,
        arch=arch,
        integrated=row.integrated if row else not (arch or re.search(_CARD, text)),
    )


# Of a GPU that the rows lack, the words that only a card has.
_CARD = r"\b(rx|r[579]|pro|instinct|mi\d+|firepro|hd \d{4}|arc [a-z]\d+|flex)\b"


def _title(vendor: Vendor, row: Arch | None, number: str) -> str:
    return f"{TITLES[vendor]} {row.generation} GPU" if row else f"{TITLES[vendor]} GPU ({number})"


def parse_other(text: str, matrix: Matrix) -> Gpu | None:
    """The value of `--gpu`: a name, a PCI id, an arch, or `NAME=ARCH`."""
    name, equals, arch = text.rpartition("=")
    if not equals:
        is_arch = text in matrix.archs or _GFX.fullmatch(text)
        return identify(text.upper() if text.islower() and not is_arch else text, matrix)
    arch = arch.strip().lower()
    if arch in matrix.archs or _GFX.fullmatch(arch):
        return identify(name.strip(), matrix, arch=arch)
    if maker_of(name):
        message = f"--gpu {text!r}: {arch!r} is not a target such as gfx1100."
        raise InputError(message, hint=did_you_mean(arch, matrix.archs))
    return None
