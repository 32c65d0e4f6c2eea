"""What the words of a report mean: errors that point at causes, and clues to what is installed."""

import re
from itertools import product
from typing import Any, Literal, NamedTuple, get_args

from packaging.specifiers import SpecifierSet

from envfit.matrices import fields as f
from envfit.matrices.schema import Table
from envfit.model.diagnosis import CAUSES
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


def _phrases(value: Any) -> tuple[Phrase, ...]:
    """`GPU {not|never} used` is two phrases."""
    spelled: list[str] = []
    for text in f.list_of(f.text)(value):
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


def _rank(value: Any) -> int:
    if f.number(value) not in range(1, 10):
        raise ValueError(f"{value!r} is not from 1 to 9")
    return int(value)


def _causes(value: Any) -> tuple[str, ...]:
    if causes := f.list_of(f.one_of(*CAUSES))(value):
        return causes
    raise ValueError("the list is empty")


class Signature(NamedTuple):
    id: str
    phrases: tuple[Phrase, ...]
    causes: tuple[str, ...]
    rank: int
    summary: str
    source: str
    framework: str | None = None
    unless: tuple[Phrase, ...] = ()
    otherwise: str = ""
    advice: str = ""
    pip: tuple[str, ...] = ()
    question: str = ""
    # The rows of which one must match too. With any, it is a circumstance, and its rank a weight.
    beside: tuple[str, ...] = ()
    # With these it is a topic: each of its phrases that is found votes, and each of these by half.
    lesser: tuple[Phrase, ...] = ()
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


SIGNATURE = Table(
    "signature",
    Signature,
    {
        "id": f.name,
        "framework": f.name,
        "phrases": _phrases,
        "lesser": _phrases,
        "unless": _phrases,
        "beside": f.list_of(f.name),
        "below": f.capability,
        "causes": _causes,
        "rank": _rank,
        "summary": f.text,
        "otherwise": f.text,
        "advice": f.text,
        "pip": f.list_of(lambda value: f.pin(value) and f.text(value)),
        "question": f.text,
        "source": f.text,
    },
    key=("id",),
    files=_FILES,
)


Told = Literal["framework", "version", "cuda", "targets", "cpu", "advice", "complaint", "nvidia"]


class Clue(NamedTuple):
    id: str
    phrases: tuple[Phrase, ...]
    tells: Told
    source: str
    framework: str | None = None
    versions: SpecifierSet | None = None


CLUE = Table(
    "clue",
    Clue,
    {
        "id": f.name,
        "framework": f.name,
        "phrases": _phrases,
        "tells": f.one_of(*get_args(Told)),
        "versions": f.specifier,
        "source": f.text,
    },
    key=("id",),
    files=_FILES,
)
