"""What the words of a report mean: errors that point at causes, and clues to what is installed."""

import re
from itertools import product
from typing import Annotated, Literal, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envfit.matrices.schema import Table
from envfit.model.diagnosis import CAUSES
from envfit.model.fields import Name, PackageLine, PinLine, Words, one_of
from envfit.model.platforms import Platform
from envfit.model.stack import Variables
from envfit.model.versions import Capability

# Literal pieces, in lower case, that follow each other closely.
Phrase = tuple[str, ...]
# In a piece, any one identifier.
NAME = "{name}"
# The rank up to which a signature is found in reports of every kind.
HINT = 3
_ERRORS = ("driver", "kernels", "libraries", "compilers", "platforms", "packages", "program")
_WEAK = ("unknown", "prose")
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


# What an error calls for, whatever the stack. doctor/fixes has a function for each.
Mend = Literal[
    "", "extension", "library", "shadowing", "toolkit", "target", "compiler", "isolation", "module"
]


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
    conda: tuple[PackageLine, ...] = ()
    uninstall: tuple[Name, ...] = ()
    env: Variables = ()
    mend: Mend = ""
    question: str = ""
    # It counts only while a package is being built; in releases with this `[[fault]]`; or there.
    building: bool = False
    fault: Name = ""
    platforms: tuple[Platform, ...] = ()
    # The rows of which one must match too. With any, it is a circumstance, and its rank a weight.
    beside: tuple[Name, ...] = ()
    # Further phrases, which count half.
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


# Rows that 0.1 had. An overlay may still change a key or two of one.
_RETIRED = """
    cpu-build-named drift-named newer-gpu-named newer-build-named old-driver-named
    broken-driver-named no-wheel-named silent-failure install-fails-named build-fails-named
    memory-named library-path-named mismatch-named other-cuda-named crash regression-named
    unseen-after-update seen-but-idle unseen-by-gpu-package driver-answers dropped-by-update
    gpu-in-use new-gpu-topic old-gpu-topic old-driver-topic driver-topic library-topic
    extension-topic cpu-topic platform-topic packages-topic program-topic
"""
SIGNATURE = Table("signature", Signature, key=("id",), files=_FILES, retired=_RETIRED.split())


Told = Literal[
    "framework",
    "version",
    "cuda",
    "targets",
    "cpu",
    "rocm",
    "xpu",
    "advice",
    "complaint",
    "nvidia",
    "building",
]


class Clue(NamedTuple):
    id: Name
    phrases: _Phrases
    tells: Told
    source: str
    framework: Name | None = None
    versions: SpecifierSet | None = None


CLUE = Table("clue", Clue, key=("id",), files=_FILES)


class Symptom(NamedTuple):
    """An error that one thing alone gives: a package outside `pin`, or a framework's `fault`."""

    phrases: _Phrases
    source: str
    pin: PinLine = ""
    framework: Name = ""
    fault: Name = ""


SYMPTOM = Table("symptom", Symptom, key=("phrases",), files=("signatures/symptoms.toml",))


class Provider(NamedTuple):
    """The packages that hold some of NVIDIA's libraries."""

    id: Name
    title: str
    cuda: Version
    # `cublas.12` is libcublas.so.12 and cublas64_12.dll.
    files: Words
    source: str
    pip: tuple[PinLine, ...] = ()
    conda: tuple[PackageLine, ...] = ()


PROVIDER = Table("provider", Provider, key=("id",), files=("providers.toml",))
