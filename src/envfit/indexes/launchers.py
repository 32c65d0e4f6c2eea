"""Points the commands in a folder at the name that it is about to get, as text that stays text."""

import os
import re
import shlex
from pathlib import Path

# A launcher names its Python in its first lines; on Windows, anywhere in a small program.
_HEAD = 4096
_SHELL = re.compile(rb"#!\s*\S*(/|env +)(ba|da|z)?sh\b")
# Python and sh both read it: rattler's form of a launcher whose path has a space, or is long.
_BOTH = re.compile(rb"""(?m)^('''exec' )"(.*)"( "\$0" "\$@")""")
_SPECIAL = re.compile(rb"[$`;&|<>() *?\[\]#~!{}]")


def retarget(folder: Path, prefix: Path) -> None:
    """`folder` is beside `prefix`, under a longer name that contains `prefix`'s.

    So the form of shebang that uv chose for it, plain or through `sh`, also suits `prefix`.
    """
    old, new = os.fsencode(folder), os.fsencode(prefix)
    hooks = folder.glob("etc/conda/*activate.d/*.sh")
    for script in (*folder.glob("bin/*"), *folder.glob("Scripts/*"), *hooks):
        if script.is_symlink() or not script.is_file():
            continue
        with script.open("rb") as stream:
            before = stream.read(-1 if script.suffix == ".exe" else _HEAD)
            is_shell = script.suffix == ".sh" or bool(_SHELL.match(before))
            if is_shell or (before.startswith(b"#!") and old in before):
                before += stream.read()
                after = (_quoted(before, new) if is_shell else before).replace(old, new)
            elif script.suffix == ".exe":
                # A program's offsets must not move, and Windows ignores repeated separators.
                after = before.replace(old, new.ljust(len(old), b"\\"))
            else:
                continue
        if after != before:
            mode = script.stat().st_mode
            script.unlink()  # it may be a link into the cache
            script.write_bytes(after)
            script.chmod(mode)


def _quoted(script: bytes, prefix: bytes) -> bytes:
    """conda's packages have the prefix pasted into their scripts, wherever their build had it."""
    if found := _BOTH.search(script[:_HEAD]):
        word = os.fsencode(shlex.quote(os.fsdecode(found[2])))
        return script[: found.start()] + found[1] + word + found[3] + script[found.end() :]

    def escaped(match: re.Match[bytes]) -> bytes:
        line = script[script.rfind(b"\n", 0, match.start()) + 1 : match.start()]
        opened = re.sub(rb"""\\.|'[^']*'|"(\\.|[^"\\])*"|[^'"\\]""", b"", line)[:1]
        special = {b"'": rb"(?!)", b'"': rb"[$`]"}.get(opened, _SPECIAL.pattern)
        return re.sub(special, rb"\\\g<0>", prefix)

    return re.sub(re.escape(prefix), escaped, script) if _SPECIAL.search(prefix) else script
