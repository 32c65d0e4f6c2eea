"""Takes out of a report what would name its user, their machine, or a login."""

import getpass
import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from envfit.credentials import redact

_SERIAL = re.compile(r"\b(GPU|MIG)-[0-9a-f-]{36}")
_HOMES = re.compile(r"(?i)(/home/|/Users/|\\Users\\+)[^/\\\s'\"]+")


def anonymous(report: Any, folders: Mapping[Path, str]) -> Any:
    """`report`, which is JSON, with a word in place of each of `folders`, and of each name."""
    names = dict.fromkeys((platform.node(), platform.node().partition(".")[0]), "HOST")
    # A container's user may have neither a name nor a home.
    with suppress(KeyError, OSError, RuntimeError):
        names[getpass.getuser()] = "USER"
    with suppress(RuntimeError):
        folders = {Path.home(): "HOME", **folders}
    for folder, word in folders.items():
        for path in (folder, folder.resolve()) if folder.name else ():
            names |= dict.fromkeys((str(path), path.as_posix(), repr(str(path))[1:-1]), word)
    words = {name.lower(): word for name, word in names.items() if name}
    longest_first = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![^\W_])(?:{longest_first})(?![^\W_])", re.IGNORECASE)

    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: clean(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(clean, value))
        if not isinstance(value, str):
            return value
        text = pattern.sub(lambda found: words[found[0].lower()], redact(value))
        return _SERIAL.sub(r"\1-UUID", _HOMES.sub(r"\1USER", text))

    return clean(report)
