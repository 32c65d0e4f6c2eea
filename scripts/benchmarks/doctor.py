"""`envfit doctor` on 10 MB reports: an ordinary log, and texts made to be slow."""

import random

from envfit.matrices import Matrix
from envfit.matrices.tables.signatures import SIGNATURE
from plumbing.checkout import ROOT
from plumbing.timing import race, verdict, workbench

SIZE, SECONDS = 10_000_000, 2
REPORT = ROOT / "tests/reports/story-a-tf22-rtx3090/report.txt"


def texts() -> dict[str, str]:
    numbers = random.Random(0)
    log = "".join(
        f"I trainer.py:{n % 900} epoch {n // 500} step {n} loss={numbers.random():.5f} on cuda:0\n"
        for n in range(SIZE // 100)
    )
    pieces = [piece for row in Matrix().rows(SIGNATURE) for p in row.phrases for piece in p]
    facts = "torch version 1.7.1 cuda 10.2 driver 455.23 RTX 3090 "
    return {
        "a short report": "",
        "a training log, the error inside": log + REPORT.read_text() + log,
        "one line of names and versions": facts,
        "separators after a name": "torch" + " :=(" * 400,
        "every signature, spread out": "".join(f"{p} {facts * 40}\n" for p in pieces),
        "line breaks": "x\n",
        "escapes and Chinese": "\x1b[31m显卡驱动 cuda\x1b[0m \x1b\n",
    }


def main(_arguments: list[str]) -> int:
    slowest = 0.0
    with workbench() as (folder, envfit):
        for name, text in texts().items():
            data = text.encode()
            path = folder / "report.txt"
            size = path.write_bytes(
                data * (SIZE // len(data) or 1) if data else REPORT.read_bytes()
            )
            (timing,) = race([[envfit, "doctor", path]], folder, 1, codes=(0, 1, 3))
            print(f"{name:36}{size / 1e6:5.1f} MB {timing}", flush=True)
            slowest = max(slowest, timing.wall)
    return verdict(f"each in under {SECONDS} s", slowest < SECONDS)
