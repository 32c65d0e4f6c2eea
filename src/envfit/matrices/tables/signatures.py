"""What the words of a report mean: errors that point at causes, and clues to what is installed."""

import re
from itertools import product
from typing import Annotated, Literal, NamedTuple

from packaging.specifiers import SpecifierSet

from envfit.matrices.schema import Table
from envfit.model.diagnosis import CAUSES
from envfit.model.fields import Name, PinLine, one_of
from envfit.model.versions import Capability

# Literal pieces, in lower case, that follow each other closely.
Phrase = tuple[str, ...]
# In a piece, any one identifier.
NAME = "{name}"
# The rank up to which a signature is found in reports of every kind.
HINT = 3
_ERRORS = ("driver", "kernels", "libraries", "compilers", "platforms", "packages", "program")
_WEAK = ("unknown", "prose", "circumstances", "topics")
_FILES = (
    *(f"signatures/{subject}.toml" for subject in (*_ERRORS, *_WEAK)),
    "frameworks/{framework}/signatures.toml",
)
_CHOICE = re.compile(r"\{([^{}|]+\|[^{}]+)\}")


def unquoted(text: str) -> str:
    """Without the quotes and the emphasis that pasting changes."""
    for mark in "'\"`*\u2018\u2019\u201c\u201d":
        text = text.replace(mark, "")  # many times quicker than `translate` on a large text
    return text


def plain(text: str) -> str:
    return " ".join(unquoted(text).split())


def _phrases(texts: tuple[str, ...]) -> tuple[Phrase, ...]:
    """`GPU {not|never} used` is two phrases."""
    spelled: list[str] = []
    for text in texts:
        parts = enumerate(_CHOICE.split(text))
        spelled += map("".join, product(*(p.split("|") if i % 2 else [p] for i, p in parts)))
    return tuple(map(_phrase, spelled))


def _phrase(value: str) -> Phrase:
    pieces = tuple(plain(piece) for piece in value.lower().split("..."))
    if not all(pieces):
        raise ValueError(f"{value!r} needs words on both sides of each '...'")
    if any(piece.startswith(NAME) for piece in pieces):
        raise ValueError(f"{value!r} needs words before each '{NAME}'")
    return pieces


def keyword(phrase: Phrase) -> str:
    """The longest run of words that every occurrence holds."""
    return max((words for piece in phrase for words in piece.split(NAME)), key=len)


def _rank(rank: int) -> int:
    if rank not in range(1, 10):
        raise ValueError(f"{rank!r} is not from 1 to 9")
    return rank


def _causes(causes: tuple[str, ...]) -> tuple[str, ...]:
    if not causes:
        raise ValueError("the list is empty")
    return tuple(one_of(tuple(CAUSES), cause) for cause in causes)


_Phrases = Annotated[tuple[Phrase, ...], _phrases]


class Signature(NamedTuple):
    id: Name
    phrases: _Phrases
    causes: Annotated[tuple[str, ...], _causes]
    rank: Annotated[int, _rank]
    summary: str
    source: str
    framework: Name | None = None
    unless: _Phrases = ()
    otherwise: str = ""
    advice: str = ""
    pip: tuple[PinLine, ...] = ()
    question: str = ""
    # The rows of which one must match too. With any, it is a circumstance, and its rank a weight.
    beside: tuple[Name, ...] = ()
    # With these it is a topic: each of its phrases that is found votes, and each of these by half.
    lesser: _Phrases = ()
    # It counts only on a machine with a GPU under this capability.
    below: Capability | None = None

    @property
    def is_weak(self) -> bool:
        """A hint or a circumstance, which only votes."""
        return bool(self.beside) or self.rank <= HINT

    @property
    def is_noise(self) -> bool:
        """What a framework logs on working machines too."""
        return bool(self.framework) and self.rank < HINT and self.causes[0] == "not-environment"


SIGNATURE = Table("signature", Signature, key=("id",), files=_FILES)


Told = Literal["framework", "version", "cuda", "targets", "cpu", "advice", "complaint", "nvidia"]


class Clue(NamedTuple):
    id: Name
    phrases: _Phrases
    tells: Told
    source: str
    framework: Name | None = None
    versions: SpecifierSet | None = None


CLUE = Table("clue", Clue, key=("id",), files=_FILES)
