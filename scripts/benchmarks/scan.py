"""`envfit solve --project` on 10,000 source files, beside an environment and a data folder.

The files are this Python's own library, each with TensorFlow calls added, so that none is skipped.
"""

import itertools
import sysconfig
from pathlib import Path

from plumbing.timing import race, verdict, workbench

FILES, SECONDS = 10_000, 3
TAIL = b"\nimport tensorflow as tf\nimport numpy as np\nx = tf.placeholder(tf.float32)\n"


def main(_arguments: list[str]) -> int:
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*/*.py"))
    sources = [path.read_bytes() + TAIL for path in library if path.stat().st_size < 30_000]
    with workbench() as (root, envfit):
        size = 0
        for number, source in zip(range(FILES), itertools.cycle(sources)):
            for folder, content in (("src", source), ("data", b""), (".venv", b"")):
                path = root / folder / str(number // 100) / f"m{number}.py"
                path.parent.mkdir(parents=True, exist_ok=True)
                size += path.write_bytes(content)
        (timing,) = race([[envfit, "solve", "--project", root, "--gpu", "1080"]], root, 1)
    print(f"{FILES:,} files, {size / 1e6:.0f} MB: {timing}")
    return verdict(f"under {SECONDS} s", timing.wall < SECONDS)
