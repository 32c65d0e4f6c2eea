"""Puts a pack's project files, and then envfit, in the current folder.

A file that is there stays, unless an earlier pack brought it and nobody has edited it.
"""

import hashlib
import json
import shutil
import sys
from pathlib import Path

TOOL = Path(".envfit-tool")
LOCK = "envfit.lock"


def digest(path: Path) -> str:
    """Git may have changed a checkout's line ends."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def main(unpacked: Path) -> None:
    project, record = unpacked / "project", TOOL / "project.json"
    brought = json.loads(record.read_bytes()) if record.is_file() else {}
    new = {p.relative_to(project).as_posix(): digest(p) for p in project.rglob("*") if p.is_file()}
    there = {name: digest(Path(name)) for name in new if Path(name).is_file()}
    own = sorted(name for name in there if there[name] not in (new[name], brought.get(name)))
    if LOCK in own:
        sys.exit(f"This folder's {LOCK} differs from the pack's. Run the pack in an empty folder.")
    written = {
        name: new[name]
        for name in new
        if name not in own and (name not in there or name in brought)
    }
    for name in written:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(project / name, name)
    if own:
        sys.stderr.write(
            f"These files differ from the pack's, and were not replaced: {', '.join(own)}\n"
        )
    (unpacked / "tool/project.json").write_text(json.dumps(brought | written))
    (unpacked / "tool/.gitignore").write_text("*\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
