"""Takes a GPU's name apart, so that `rtx3070ti` and `GeForce RTX 3070 Ti` compare equal."""

import re
from typing import NamedTuple

GEFORCE = frozenset({"geforce", "gt", "gts", "gtx"})
PROFESSIONAL = frozenset({"quadro", "tesla", "grid"})
SERIES = GEFORCE | PROFESSIONAL | {"rtx", "pro"}
# These make another card of any model; other marks count only where the table has them.
MARKS = frozenset({"ti", "super"})
# Models with no number. The first one present wins: an Orin Nano is no Nano.
WORD_MODELS = ("titan", "orin", "xavier", "thor", "spark", "nano")
# They tell nothing, in any name.
_NOISE = frozenset({"corporation", "gpu", "graphics", "card", "with", "design", "lovelace"})

_GLUED = re.compile(
    r"(nvidia|geforce|quadro|tesla|titan|rtx|gtx|gts|gt(?=\d|\b)|pro(?=\d)|super|laptop"
    r"|(?<=\d)(?:ti|ada))"
)
_PARTED = re.compile(r"\b(mx|nvs|cmp|[abhklmptv]) (?=\d+(?!\d| ?g))")
_MEMORY = re.compile(r"\b(\d+) ?[gm]i?b?\b(?<!m)")
_MOBILE = re.compile(r"\b(?:mobile|notebook|max ?q)\b")
_MODEL = re.compile(r"((?:nvs|cmp|[a-z]{0,2})\d{1,4})([a-z]{0,2})")


class Name(NamedTuple):
    # `3070`, `a100`, `titan`
    model: str
    # The letters that are joined to it: `m` in 970M, `s` in L40S.
    suffix: str
    words: frozenset[str]


def split(text: str) -> list[str]:
    """Lower-case words, with brands parted from numbers and one spelling for each synonym."""
    text = " ".join(re.findall(r"[^\W_]+", _GLUED.sub(r" \1 ", text.lower())))
    text = _MEMORY.sub(r"\1_gb", _MOBILE.sub("laptop", _PARTED.sub(r"\1", text)))
    return [word for word in text.split() if word not in _NOISE]


def parse(text: str) -> Name | None:
    """None when no word of `text` could be a model."""
    words = split(text)
    for word in WORD_MODELS:
        if word in words:
            return Name(word, "", frozenset(words) - {word})
    for word in words:
        if match := _MODEL.fullmatch(word):
            model, suffix, others = match[1], match[2], frozenset(words) - {word}
            if suffix == "s" and model.isdigit():
                return Name(model, "", others | {"super"})
            return Name(model, suffix, others)
    return None
