"""pip's `requirements.txt`, and the `conda list --export` that often goes by that name."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from envfit.model.requirement import Place
from envfit.projects.files.declared import Declared, Include

_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[\s=]*(.*)", re.IGNORECASE)
_TRAILING_OPTION = re.compile(r"\s(?=--[a-zA-Z]|-[fi](?:[\s=]|https?:))")
_PROMPT = re.compile(r"(?:.{0,300}[$>#%] ?)?(?:python\S* -m |uv )?pip3? freeze\b.*", re.IGNORECASE)
_DEFAULT, _FLAT = ("-i", "--index-url"), ("-f", "--find-links")
HASHES = "envfit may choose other files, with other hashes. To record new ones, run 'envfit lock'"


def read(text: str, file: str) -> Declared:
    declared = Declared()
    add_lines(declared, ((Place(file, number), line) for number, line in logical_lines(text)))
    return declared


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Lines joined at their backslashes and cut at their comments, by their first number."""
    first, parts = 0, []
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        # Files joined with `cat` have a byte order mark in the middle.
        line = re.split(r"(?:^|\s)#", raw.replace("\ufeff", ""), maxsplit=1)[0].strip()
        first = first or number
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if joined := "".join(parts).strip():
                yield first, joined
            first, parts = 0, []


def add_lines(declared: Declared, lines: Iterable[tuple[Place, str]]) -> None:
    hashed = None
    for place, line in lines:
        head, *options = _TRAILING_OPTION.split(
            f" {line}" if line[:6].lower() == "--hash" else line
        )
        for option in options:
            if option.lower().startswith("--hash"):
                hashed = hashed or Place(place.file)
            else:
                _option(declared, option, place)
        if _OPTION.fullmatch(head):
            _option(declared, head, place)
        elif head and not _PROMPT.fullmatch(head):
            declared.require(head, place)
    if hashed:
        declared.leave(hashed, "--hash", HASHES)


def _option(declared: Declared, text: str, place: Place) -> None:
    ((option, value),) = _OPTION.findall(text)
    option, value = option.lower(), value.strip("\"' ")
    constraint = option in ("-c", "--constraint")
    if option in ("-e", "--editable"):
        declared.require(
            value if re.search(r"[:/\\]|^\.", value) else f"./{value}", place, editable=True
        )
    elif value and option in (*_DEFAULT, *_FLAT, "--extra-index-url"):
        role = "default" if option in _DEFAULT else "outranks"
        declared.index(place, value, option, flat=option in _FLAT, role=role)
    elif option not in ("-r", "--requirement") and not constraint:
        declared.leave(place, f"{option} {value}", "envfit does not pass options on to pip")
    elif value.lower().startswith("file:"):
        path = unquote(re.sub(r"(?i)^file:(//)?(/(?=\w:))?", "", value))
        declared.includes.append(Include(path, place, constraint))
    elif "://" in value:
        declared.leave(
            place, f"{option} {value}", "envfit does not read requirement files from the network"
        )
    else:
        declared.includes.append(Include(value, place, constraint))
