"""Reading users' text, and writing files whole or not at all."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from envfit.errors import InputError

MB = 1_000_000
TEXT_LIMIT = 50 * MB
# What neither a terminal nor an editor writes. About a tenth of a binary file's bytes are these.
_CONTROLS = re.compile("[\x01-\x06\x0e-\x1a\x1c-\x1f\x7f]")
_SAMPLE = 65_536
_LOCK_SECONDS = 60


def decode(data: bytes, name: str, *, log: bool = False) -> str:
    """UTF-8 or UTF-16 as text with `\\n` line ends. A byte that is neither becomes U+FFFD.

    A `log` may hold NULs, as after a crash or a rotation. Any other file is ambiguous with them.
    """
    own = data.lstrip(b"\0") if data.startswith(b"\0" * 4) else data
    raw = own.decode(json.detect_encoding(own), "replace")
    text = raw.replace("\0", "")
    # Any two bytes pass for a letter of UTF-16, so only its mark vouches for it.
    marked = own.startswith((b"\xff\xfe", b"\xfe\xff"))
    sample = text[:_SAMPLE] if marked else own[:_SAMPLE].replace(b"\0", b"").decode("latin-1")
    if len(_CONTROLS.findall(sample)) > 3 + len(sample) // 25 or (b"\0" in data and not text):
        raise InputError(f"{name} is not a text file.")
    if text != raw and not log:
        line = raw.count("\n", 0, raw.index("\0")) + 1
        raise InputError(
            f"{name} has NUL bytes from line {line} on, as when PowerShell's >> adds UTF-16 to a "
            "UTF-8 file.",
            hint="Type those lines again, and save the whole file as UTF-8.",
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def plain_spaces(text: str) -> str:
    """Without the look-alike and invisible spaces that come with text from a web page."""
    if text.isascii():
        return text
    return re.sub("[\u200b\ufeff]", "", re.sub("[\xa0\u2007\u202f]", " ", text))


def read_text(path: str | Path, limit: int = TEXT_LIMIT, *, log: bool = False) -> str:
    """A user's file, or standard input for `-`. Refuses more than `limit` bytes."""
    name = "Standard input" if path == "-" else str(path)
    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > limit:
        raise InputError(f"{name} is over the limit of {limit // MB} MB.")
    return plain_spaces(decode(data, name, log=log))


def not_unicode(path: Path, text: str) -> InputError:
    line = text.count("\n", 0, text.index("\ufffd")) + 1
    return InputError(f"{path}, line {line}, is not UTF-8.", hint="Save the file as UTF-8.")


def read_toml(path: Path, hint: str = "") -> dict[str, Any]:
    return parse_toml(read_text(path), path, hint)


def parse_toml(text: str, path: Path, hint: str = "") -> dict[str, Any]:
    import tomli

    if "\ufffd" in text and "\ufffd" in (values := re.sub("#.*", "", text)):
        raise not_unicode(path, values)
    try:
        return tomli.loads(text)
    except (tomli.TOMLDecodeError, RecursionError) as error:
        if "\n=======\n" in text:
            raise InputError(f"{path} holds an unfinished merge.", hint=hint) from error
        raise InputError(f"{path} is not valid TOML: {error}.", hint=hint) from error


def write_text(path: Path, text: str, *, executable: bool = False) -> None:
    """Replace `path` in one step, so that a reader never sees half of it."""
    write_all({path: text}, executable=path if executable else None)


def write_all(texts: Mapping[Path, str], *, executable: Path | None = None) -> None:
    """Replace no file until each has been written beside its place."""
    try:
        with ExitStack() as cleanup:
            drafts = {}
            for path, text in texts.items():
                target = path.resolve()  # write through a symlink, not over it
                if target.exists() and not target.is_file():
                    raise InputError(f"Cannot write {path}: it is not a regular file.")
                # With a dot in front, a Samba share would hide it for good, and Python reads no
                # hidden .pth file.
                draft = drafts[path] = target.with_name(f"~{target.name}.{os.getpid()}.tmp")
                cleanup.callback(draft.unlink, missing_ok=True)
                draft.write_text(text, "utf-8", "surrogateescape", newline="\n")
                mode = (target if target.exists() else draft).stat().st_mode
                draft.chmod(mode | 0o111 if path == executable else mode)
            for path, draft in drafts.items():
                draft.replace(path.resolve())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Keep other envfits from `path` while it is read, changed and written."""
    # The soft kind works on NFS, and leaves no file behind.
    from filelock import SoftFileLock, Timeout

    guard = path.with_name(f".{path.name}.busy")
    try:
        held = SoftFileLock(guard).acquire(timeout=_LOCK_SECONDS)
    except Timeout as error:
        hint = f"If none is running, delete {guard}."
        raise InputError(f"Another envfit is changing {path}.", hint=hint) from error
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    with held:
        yield


MARK = "Written by envfit"


def one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
