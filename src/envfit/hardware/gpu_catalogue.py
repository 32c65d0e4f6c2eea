"""The cards of the matrices, searched by PCI id and by name."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from envfit.hardware import gpu_words
from envfit.hardware.gpu_words import GEFORCE, MARKS, PROFESSIONAL, SERIES, Name
from envfit.matrices import Matrix
from envfit.matrices.tables.gpus import CHIP, GPU
from envfit.model.versions import Capability

# Words that people add to a name, and that never change its chip.
_DETAIL = re.compile(r"nvidia|laptop|desktop|pcie?|e|sxm|nvl|mig|jetson|nvgpu|oem|fe|oc|.*\d.*")
_VGPU_PROFILE = re.compile(r"\d+(?:[abcq]|cme)")
_BRANDS = SERIES | {"nvidia", "jetson"}


class Card(NamedTuple):
    name: str
    chip: str
    pci_id: str | None
    # The key of the list that it is in: cards, data_centre or arm.
    kind: str


@cache
def _parsed(card: Card) -> Name:
    return gpu_words.parse(card.name) or Name("", "", frozenset())


@cache
def _marks(card: Card) -> frozenset[str]:
    """What tells a card from others of its model: Ti, SUPER, the M of 970M, the X of TITAN X."""
    name = _parsed(card)
    short = {word for word in name.words - SERIES if word.isalpha() and len(word) <= 2}
    return frozenset(short | name.words & {*MARKS, "black"} | {name.suffix} - {""})


def _spelling(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name.lower())


def _prefer(cards: list[Card], test: Callable[[Card], object]) -> list[Card]:
    return [card for card in cards if test(card)] or cards


def _in_series(word: str, card: Card) -> bool:
    """Whether people would call `card` so. They mix up GTX and RTX, but not GeForce and Quadro."""
    name = _parsed(card)
    if word in GEFORCE | PROFESSIONAL:
        return ("geforce" in name.words) == (word in GEFORCE)
    return word in name.words or (word == "rtx" and "gtx" in name.words and len(name.model) == 4)


class Catalogue:
    """Only the cards that share a name's number are ever parsed, which keeps start-up quick."""

    def __init__(self, matrix: Matrix) -> None:
        self.chips = {chip.name.upper(): chip.capability for chip in matrix.rows(CHIP)}
        self._generations = {c: a.name.lower() for c, a in matrix.architectures.items()}
        self.cards = [
            Card(text[6:], row.chip, text[:4].lower(), kind)
            if text[4:5] == ":"
            else Card(text, row.chip, None, kind)
            for row in matrix.rows(GPU)
            for kind in ("cards", "data_centre", "arm")
            for text in getattr(row, kind)
        ]

    def capabilities(self, cards: list[Card]) -> tuple[Capability, ...]:
        return tuple(sorted({c for card in cards if (c := self.chips.get(card.chip.upper()))}))

    def by_id(self, pci_id: str) -> list[Card]:
        return self._by_id.get(pci_id, [])

    @cached_property
    def _by_id(self) -> dict[str | None, list[Card]]:
        index = defaultdict(list)
        for card in self.cards:
            index[card.pci_id].append(card)
        return dict(index)

    @cached_property
    def _by_number(self) -> dict[str, list[Card]]:
        index, number = defaultdict(list), re.compile(r"TITAN|Spark|\d+|$")
        for card in self.cards:
            index[re.sub(r"\D", "", number.findall(card.name)[0])].append(card)
        return dict(index)

    def of_model(self, model: str) -> list[Card]:
        near = self._by_number.get(re.sub(r"\D", "", model), [])
        return [card for card in near if card.name and _parsed(card).model == model]

    def by_start(self, text: str) -> list[Card]:
        """The cards that a name which was cut short, such as `GeForce RTX 208`, may stand for."""
        start = _spelling(text).removeprefix("nvidia ")
        found = [card for card, spelled in self._spelled if start and spelled.startswith(start)]
        name = gpu_words.parse(text)
        # After the model, the driver's spelling may differ from the table's.
        return found or self.by_name(text) or (self.of_model(name.model) if name else [])

    @cached_property
    def _spelled(self) -> list[tuple[Card, str]]:
        return [(card, _spelling(f"{card.name} ")) for card in self.cards]

    def by_name(self, text: str) -> list[Card]:
        """The cards that `text` may stand for; none if a word of it fits none of them."""
        name = gpu_words.parse(text)
        if name is None:
            return []
        cards = self.of_model(name.model)
        for word in name.words & set(self._generations.values()):
            cards = [card for card in cards if self._generation(card) == word]
        series = name.words & SERIES
        if name.model.isdigit():
            cards = [card for card in cards if all(_in_series(word, card) for word in series)]
        cards = self._with_marks(name, cards)
        if series:
            cards = _prefer(cards, lambda card: series <= _parsed(card).words)
            cards = _prefer(cards, lambda card: series == self._series(card))
        return cards if self._accounts_for(name, cards) else []

    def _generation(self, card: Card) -> str | None:
        return next((self._generations.get(c) for c in self.capabilities([card])), None)

    def _series(self, card: Card) -> frozenset[str]:
        return _parsed(card).words & {*SERIES, *self._generations.values()}

    def _with_marks(self, name: Name, cards: list[Card]) -> list[Card]:
        known = MARKS.union(*map(_marks, cards))
        marks = name.words & known
        # A virtual GPU's name adds letters of its own: A100D-16C.
        virtual = name.suffix not in known and any(map(_VGPU_PROFILE.fullmatch, name.words))
        if name.suffix and not virtual:
            marks |= {name.suffix}
        ignored: set[str] = set()
        if "laptop" in name.words or ("m" in marks and name.model.isdigit()):
            # `960 laptop` is a 960M, and `3060M` a 3060 Laptop.
            mobile = [c for c in cards if "laptop" in _parsed(c).words or _marks(c) & {"m", "mx"}]
            cards, ignored = (mobile, {"m"}) if mobile else (cards, ignored)
        cards = [card for card in cards if marks - ignored <= _marks(card)]
        if not marks and name.model.isalpha() and not name.words & SERIES:
            return cards  # any TITAN
        return _prefer(cards, lambda card: marks - ignored == _marks(card) - ignored)

    def _accounts_for(self, name: Name, cards: list[Card]) -> bool:
        """A word that no card has is let pass only beside a brand: `MSI RTX 3090 Gaming`."""
        capabilities = set(self.capabilities(cards))
        known = SERIES.union(self._generations.values(), *(_parsed(c).words for c in cards))
        for word in name.words - known:
            other = self.capabilities(self.by_name(word)) if word[-1].isdigit() else ()
            if other and capabilities.isdisjoint(other):
                return False  # a second GPU
            if not _DETAIL.fullmatch(word) and (len(capabilities) > 1 or not name.words & _BRANDS):
                return False
        return True

    def title(self, text: str, cards: list[Card]) -> str | None:
        """The table's spelling of `text`: `Tesla V100` for v100. None if it would say more."""
        name = gpu_words.parse(text)
        if name is None or len({(self._series(card), _marks(card)) for card in cards}) > 1:
            return None
        card = max(cards, key=lambda card: len(name.words & _parsed(card).words))
        unsaid = _parsed(card).words - name.words - self._series(card) - _marks(card) - {"jetson"}
        words = re.split("[ -](?=[A-Z]|\\d+GB)", card.name)
        title = " ".join(word for word in words if unsaid.isdisjoint(gpu_words.split(word)))
        return title if self.capabilities(self.by_name(title)) == self.capabilities(cards) else None


@lru_cache(maxsize=4)
def catalogue(matrix: Matrix) -> Catalogue:
    return Catalogue(matrix)
