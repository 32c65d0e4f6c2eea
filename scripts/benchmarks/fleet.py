"""`envfit solve` on fleets of 50 kinds of machine, with 4 GPUs each.

scripts/bench fleet [FRAMEWORK...]     default: all five
"""

import itertools
import json
from pathlib import Path

from plumbing.timing import race, verdict, workbench

GPUS = {
    "Tesla P100-PCIE-16GB": "6.0",
    "NVIDIA GeForce GTX 1080 Ti": "6.1",
    "Tesla V100-SXM2-32GB": "7.0",
    "Tesla T4": "7.5",
    "NVIDIA A100-SXM4-80GB": "8.0",
    "NVIDIA GeForce RTX 3090": "8.6",
    "NVIDIA L40S": "8.9",
    "NVIDIA GeForce RTX 4090": "8.9",
    "NVIDIA H100 80GB HBM3": "9.0",
    "NVIDIA GeForce RTX 5090": "12.0",
}
DRIVERS = ("470.256.02", "535.161.08", "550.54.14", "570.133.07", "580.65.06")
FRAMEWORKS = ("torch", "tensorflow", "jax", "cupy", "onnxruntime")
SIZES = (2_500, 10_000, 40_000)
SECONDS, ROUNDS = 1, 3


def write_fleet(path: Path, size: int) -> None:
    kinds = itertools.cycle(itertools.product(GPUS.items(), DRIVERS))
    with path.open("w") as stream:
        for number, ((name, capability), driver) in zip(range(size), kinds, strict=False):
            gpus = [
                {"name": name, "capability": capability, "uuid": f"GPU-{number:08x}-{place}"}
                for place in range(4)
            ]
            machine = {"name": f"node{number}", "driver": driver, "glibc": "2.28", "gpus": gpus}
            print(json.dumps(machine), file=stream)


def main(frameworks: list[str]) -> int:
    missed = 0
    with workbench() as (folder, envfit):
        for size in SIZES:
            write_fleet(folder / f"{size}.jsonl", size)
        for name in frameworks or FRAMEWORKS:
            commands = [[envfit, "solve", "-f", name, "--machine", f"{n}.jsonl"] for n in SIZES]
            # Exit code 1 says that nothing fits some machines.
            timings = dict(zip(SIZES, race(commands, folder, ROUNDS, codes=(0, 1)), strict=True))
            for size, timing in timings.items():
                print(f"{name:12}{size:7,} machines {timing}")
            each = [timing.wall / size for size, timing in timings.items()]
            missed |= verdict(f"10,000 in under {SECONDS} s", timings[10_000].wall < SECONDS)
            missed |= verdict("linear", each == sorted(each, reverse=True))
    return missed
