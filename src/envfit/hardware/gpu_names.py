"""From a GPU's name or PCI id, typed or reported, to its compute capability."""

import re
from functools import lru_cache

from envfit.errors import InputError
from envfit.hardware import gpu_words
from envfit.hardware.gpu_catalogue import Card, catalogue
from envfit.matrices import Matrix
from envfit.model.machine import UNKNOWN_GPU, Gpu
from envfit.model.versions import Capability

LONGEST_NAME = 200
_CUT = re.compile(r"(.*?)(?:\.{2,}|…)\s*")
_CHIP = re.compile(r"\b((?:G[A-Z]|TU|AD)\d\d(?:\dB?|[AB]))(?:GL)?M?\b")
# A virtual GPU's profile decides whether it has CUDA, so a name keeps it.
_VIRTUAL = re.compile(r"-\d{1,3}[ABCQ]4?$", re.IGNORECASE)
_PCI_ID = re.compile(r"\b10de:([0-9a-f]{4})\b|\b0x([0-9a-f]{4})10de\b|\bdevice ([0-9a-f]{4})\b")


def one_line(text: str) -> str:
    """A name fit for a message or a generated file's comment."""
    text = text[:LONGEST_NAME]
    if not text.isprintable():
        text = "".join(c if c.isprintable() else " " for c in text)
    return " ".join(text.split())


def pci_id_in(text: str) -> str | None:
    """The device's id in `10de:2204`, nvidia-smi's `0x220410DE` or lspci's `Device 2204`."""
    match = _PCI_ID.search(text.lower())
    return match and "".join(match.groups(""))


@lru_cache(maxsize=4096)
def _cards(text: str, matrix: Matrix) -> list[Card]:
    table = catalogue(matrix)
    if pci_id := pci_id_in(text):
        return table.by_id(pci_id)
    if cut := _CUT.fullmatch(text):
        return table.by_start(cut[1])
    for chip in _CHIP.findall(text.upper()):
        if chip in table.chips:
            # lspci's `GA102 [GeForce RTX 3090]`: the chip settles it.
            named = table.by_name(re.sub(rf"(?i).*{chip}\w*", "", text))
            return [card for card in named if card.chip == chip] or [Card("", chip, None, "cards")]
    return table.by_name(text)


def _gpu(name: str, cards: list[Card], matrix: Matrix, pci_id: str | None = None) -> Gpu:
    data_centre = any(card.kind == "data_centre" for card in cards)
    data_centre &= all(card.kind != "cards" for card in cards)
    return Gpu(name, catalogue(matrix).capabilities(cards), pci_id=pci_id, data_centre=data_centre)


@lru_cache(maxsize=4096)
def identify(
    name: str, matrix: Matrix, capability: Capability | None = None, pci_id: str | None = None
) -> Gpu:
    """The GPU that a driver reported. Its own `capability` wins, then its id, then its name."""
    name = one_line(name)
    by_id = catalogue(matrix).by_id(pci_id) if pci_id else []
    cards = [card for card in by_id if card.name] or by_id or _cards(name, matrix)
    if not name and pci_id:
        name = " / ".join(c.name for c in by_id if c.name) or f"NVIDIA device {pci_id}"
    gpu = _gpu(name or UNKNOWN_GPU.name, cards, matrix, pci_id)
    if capability:
        return Gpu(gpu.name, (capability,), pci_id=pci_id, data_centre=gpu.data_centre)
    return gpu


def gpu_named(text: str, matrix: Matrix) -> Gpu | None:
    """The GPU that a person means by `text`, under its usual name; None if that isn't known."""
    text = one_line(text)
    cards = _cards(text, matrix)
    if not catalogue(matrix).capabilities(cards):
        return None
    if pci_id := pci_id_in(text):
        return identify("", matrix, pci_id=pci_id)
    in_full = _CUT.fullmatch(text) or text.startswith(("NVIDIA ", "GeForce ", "Tesla ", "Quadro "))
    title = None if in_full or _VIRTUAL.search(text) else catalogue(matrix).title(text, cards)
    return _gpu(title or (text.upper() if text.islower() else text), cards, matrix)


def parse_gpu(text: str, matrix: Matrix) -> Gpu:
    """The value of `--gpu`: a name, a PCI id, a capability, or `NAME=CAPABILITY`."""
    name, equals, number = one_line(text).rpartition("=")
    try:
        capability = Capability.parse(number)
    except ValueError as error:
        if equals:
            raise InputError(f"--gpu {text[:LONGEST_NAME]!r}: {error}.") from error
    else:
        if name.strip():
            return identify(name, matrix, capability)
        return Gpu(f"NVIDIA GPU ({capability})", (capability,))
    if gpu := gpu_named(number, matrix):
        return gpu
    hint = "Give one GPU per --gpu, by its name in nvidia-smi or its compute capability (8.6)."
    if close := suggestions(number, matrix):
        hint = f"Did you mean {' or '.join(close)}? For a new card, give its capability: NAME=12.0."
    raise InputError(f"Unknown GPU {number!r}.", hint=hint)


def suggestions(text: str, matrix: Matrix) -> list[str]:
    """Up to three names that `text` comes close to."""
    import difflib

    def essence(name: str) -> str:
        return "".join(w for w in gpu_words.split(name) if w not in ("nvidia", "geforce"))

    table, name = catalogue(matrix), gpu_words.parse(text)
    same_model = table.of_model(name.model) if name else []
    names = {essence(card.name): card.name for card in same_model or table.cards if card.name}
    close = difflib.get_close_matches(essence(text), names, cutoff=0 if same_model else 0.6)
    return [names[key] for key in close]


@lru_cache(maxsize=4096)
def needs_arm(gpu: Gpu, matrix: Matrix) -> bool:
    """Whether the GPU comes only beside an Arm CPU: a Jetson, a Grace superchip."""
    rows = [matrix.architectures.get(capability) for capability in gpu.capabilities]
    if rows and all(row and row.jetson for row in rows):
        return True
    cards = [] if gpu.name == f"NVIDIA GPU ({gpu.capability})" else _cards(gpu.name, matrix)
    return bool(gpu.capability) and any(card.kind == "arm" for card in cards)
