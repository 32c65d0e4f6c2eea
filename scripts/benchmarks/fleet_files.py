"""Reading 1,000 and 10,000 machines of 50 kinds from one file, in each of a fleet's forms.

The best of three after a warm-up, in CPU seconds, from the file on disk to `Machine` values.
"""

import json
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle, islice, product
from pathlib import Path

from envfit.api.machines import machines

CARDS = {
    "Tesla V100-SXM2-16GB": "7.0",
    "Tesla T4": "7.5",
    "NVIDIA A100-SXM4-40GB": "8.0",
    "NVIDIA A10": "8.6",
    "NVIDIA RTX A6000": "8.6",
    "NVIDIA GeForce RTX 3090": "8.6",
    "NVIDIA GeForce RTX 4090": "8.9",
    "NVIDIA L4": "8.9",
    "NVIDIA H100 80GB HBM3": "9.0",
    "NVIDIA H200": "9.0",
}
DRIVERS = ["525.147.05", "535.161.08", "550.54.14", "570.133.07", "580.65.06"]
GPUS_EACH = 4


def nodes(count: int) -> Iterator[tuple[str, str, str, list[str]]]:
    for number, (card, driver) in enumerate(islice(cycle(product(CARDS, DRIVERS)), count)):
        uuids = [f"GPU-{number:08x}-0000-4000-8000-{i:012x}" for i in range(GPUS_EACH)]
        yield f"node{number}", card, driver, uuids


def json_lines(count: int) -> Iterator[str]:
    for name, card, driver, uuids in nodes(count):
        gpus = [
            {"name": card, "capability": CARDS[card], "uuid": uuid, "bus_id": f"0000:0{i}:00.0"}
            for i, uuid in enumerate(uuids)
        ]
        yield json.dumps({"hostname": name, "platform": "linux-64", "driver": driver, "gpus": gpus})


def pdsh_csv(count: int) -> Iterator[str]:
    for name, card, driver, uuids in nodes(count):
        yield f"{name}: name, driver_version, compute_cap"
        yield from (f"{name}: {card}, {driver}, {CARDS[card]}" for _ in uuids)


def pdsh_tables(count: int) -> Iterator[str]:
    for name, card, driver, uuids in nodes(count):
        rule = f"{name}: +{'-' * 89}+"
        yield rule
        yield f"{name}: | NVIDIA-SMI {driver}    Driver Version: {driver}    CUDA Version: 12.0 |"
        for i in range(len(uuids)):
            yield rule
            yield f"{name}: |   {i}  {card:30} Off |   00000000:0{i}:00.0 Off | {0:20} |"
            yield f"{name}: | N/A   42C    P0   {'98W / 300W':>21} | 9MiB / 8192MiB | 0% Default |"


def kubectl(count: int) -> Iterator[str]:
    items = []
    for name, card, driver, uuids in nodes(count):
        labels = {
            "nvidia.com/gpu.product": card.replace(" ", "-"),
            "nvidia.com/gpu.count": str(len(uuids)),
            "nvidia.com/cuda.driver-version.full": driver,
        }
        items.append({"kind": "Node", "metadata": {"name": name, "labels": labels}})
    yield json.dumps({"kind": "List", "items": items}, indent=4)


def seconds(path: Path, count: int) -> float:
    start = time.process_time()
    assert len(machines([path])) == count
    return time.process_time() - start


def main(_arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fleet.txt")
        for form, count in product((json_lines, pdsh_csv, pdsh_tables, kubectl), (1000, 10_000)):
            path.write_text("\n".join(form(count)))
            seconds(path, count)
            best = min(seconds(path, count) for _ in range(3))
            size = path.stat().st_size / 1e6
            print(f"{form.__name__:12} {count:6} machines {size:5.1f} MB {best:6.3f} s")
