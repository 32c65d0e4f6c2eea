"""Write matrices/gpus.toml from the PCI ID Project's pci.ids (https://pci-ids.ucw.cz/).

scripts/refresh gpus /usr/share/misc/pci.ids > matrices/gpus.toml
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

HEADER = """\
# Written by scripts/refresh gpus; add cards by hand in chips.toml, or in an overlay.
# From the PCI ID Project's list, copyright Martin Mares and Albert Pool, used under the
# 3-clause BSD licence (see LICENSE-pci.ids). A card is `PCI id: name`, or one of the two.
source = "https://pci-ids.ucw.cz/ version {version}"
"""
# Fermi and later. A B after the number makes another chip; GL, M and BM only name a market.
DEVICE = re.compile(
    r"\t(?P<id>[0-9a-f]{4})  (?P<chip>(?:G[FKMPVAHBR]|TU|AD)\d\d(?:\d(?:B(?!M))?|B))(?:GL|B)?M?\b"
    r"[^[]*(?:\[(?P<names>.*)\])?"
)
BOARD = re.compile(r"\t\t\S+ \S+  (GeForce (?:GTX? )?\d{3}[AM]X?)$")
NOT_A_GPU = re.compile(r"Audio|USB|NVSwitch|bridge")
PRODUCT = re.compile(
    r"(GeForce|Quadro|Tesla|GRID|NVS|TITAN|RTX|CMP|Jetson) .*(\d|TITAN|Thor)|TITAN"
    r"|(A|AX|B|H|L|T|GB|GH)\d+[A-Z]?\b|P10\d|PG5\d\d"
)
UNRELEASED = re.compile(r"Sample|FAKE|USM|SKU|DGX1|Service|GH100|GH3|A4 |TITAN Ada")
# Kepler chips that were flashed with a later card's name: NVIDIA sold no such product.
REBADGED = {"0fc5", "11c7"}
DATA_CENTRE = re.compile(r"(Tesla|GRID|T4G|PG5|(A|AX|B|H|L|GH)\d|GB\d{3})|.* Server")
SPELLINGS = {
    # Words that the driver leaves out, so that it gives several chips one name.
    r" (OEM|Rev\. \w|[vV]2|Refresh|Mac Edition|Lite Hash Rate|v?GPU)\b|^HGX | \(.*\)": "",
    r"(Mobile|Max-Q(?! Work))( / (Mobile|Max-Q))?": "Laptop",
    r"Geforce": "GeForce",
    r"Titan": "TITAN",
    r"2000 / 2000E (.*)": r"2000 \1 / RTX 2000E \1",
    r" \w+GB ?/ ?\d+GB|/T10-\d": "",
}


def product_names(listed: str) -> Iterator[str]:
    """`GeForce GT 555M/635M` holds two names, and the second borrows the first one's brand."""
    for pattern, spelling in SPELLINGS.items():
        listed = re.sub(pattern, spelling, listed)
    brand = ""
    for part in re.split(" ?/ ?", listed):
        if brand and not part.startswith(brand.split()[0]):
            if re.match(r"[A-Z]?\d", part):
                part = brand + part
            elif part.startswith("GT"):
                part = f"GeForce {part}"
        brand = re.match(r"([A-Za-z]+ )*", part)[0]
        if PRODUCT.match(part) and not UNRELEASED.search(part):
            yield part


def cards(text: str) -> dict[str, list[str]]:
    vendor = re.search(r"^10de .*\n((?:[\t#].*\n)+)", text, re.MULTILINE)
    if not vendor:
        sys.exit("This file has no section for vendor 10de.")
    found, boards, chip = defaultdict(list), [], None
    for line in vendor[1].splitlines():
        if line.startswith(("\t\t", "#")):
            if chip and (board := BOARD.match(line)):
                boards.append((chip, board[1]))
        elif (device := DEVICE.match(line)) and not NOT_A_GPU.search(line):
            chip = device["chip"]
            listed = "" if device["id"] in REBADGED else device["names"] or ""
            names = list(product_names(listed)) or [""]
            found[chip] += [f"{device['id']}: {name}".strip() for name in names]
        else:
            chip = None
    # Some laptop GPUs are named only under the boards that carry them.
    named = {card.split()[-1] for listed in found.values() for card in listed}
    for chip, name in sorted(set(boards)):
        if name.split()[-1] not in named:
            found[chip].append(name)
    return found


def main(arguments: list[str]) -> None:
    if len(arguments) != 1:
        sys.exit(__doc__)
    text = Path(arguments[0]).read_text("utf-8")
    print(HEADER.format(version=re.search(r"Version: (\S+)", text)[1]), end="")
    for chip, listed in sorted(cards(text).items()):
        print(f'\n[[gpu]]\nchip = "{chip}"')
        for key, wanted in (("cards", False), ("data_centre", True)):
            # Literal strings: they are parsed several times faster.
            rows = [f"    '{c}',\n" for c in listed if bool(DATA_CENTRE.match(c[6:])) == wanted]
            if rows:
                print(f"{key} = [\n{''.join(rows)}]")
