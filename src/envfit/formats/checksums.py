"""Files that envfit writes for users to keep. Each carries a checksum, and so shows an edit."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from envfit.errors import InputError
from envfit.files import MARK

_SEAL = re.compile(r"^# Checksum (\w+)\b.*\n", re.MULTILINE)
_FIRST_SENTENCE = re.compile(rf"{MARK}.*?\.\n", re.DOTALL)
_OBSTACLES = {
    "foreign": "exists, and envfit did not write it",
    "edited": "was edited after envfit wrote it",
    "unsealed": "has no checksum, so envfit cannot tell whether it was edited",
}


def _checksum(text: str) -> str:
    import hashlib

    return hashlib.sha256(text.removeprefix("\ufeff").encode()).hexdigest()[:16]


def sealed(text: str) -> str:
    """`text`, whose top has a sentence that starts with `MARK`, with its checksum under that."""
    seal = f"# Checksum {_checksum(text)}: if you edit this file, only --force replaces it.\n"
    return _FIRST_SENTENCE.sub(lambda found: found[0] + seal, text, count=1)


def state(path: Path, known: str) -> Literal["replaceable", "foreign", "edited", "unsealed"]:
    """Whether replacing `path` loses anything. It does not if the file holds `known`."""
    data = path.read_bytes() if path.is_file() else b""
    # Git may have changed the line ends.
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    seal, body = _SEAL.search(text), _SEAL.sub("", text, count=1)
    if seal:
        return "replaceable" if seal[1] == _checksum(body) else "edited"
    if body in ("", known.removeprefix("\ufeff")):
        return "replaceable"
    return "unsealed" if MARK in text[:300] else "foreign"


def replacements(texts: Mapping[Path, str], *, force: bool) -> dict[Path, str]:
    """The texts, sealed and ready to write. Refuses them all if one would cost the user's work."""
    for path, text in texts.items():
        if not force and (obstacle := _OBSTACLES.get(state(path, text))):
            raise InputError(
                f"{path} {obstacle}.", hint="Move it away, or add --force to replace it."
            )
    return {path: sealed(text) for path, text in texts.items()}
