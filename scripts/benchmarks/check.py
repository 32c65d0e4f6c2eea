"""`envfit check` of a `uv.lock` of 2,000 packages, against 1,000 machines of which many fail.

The lock is generated in uv's layout: each package has five dependencies and eight wheels.
"""

import itertools
import json
import random
from dataclasses import replace

import envfit
from plumbing.timing import race, verdict, workbench

PACKAGES, MACHINES, SECONDS = 2_000, 1_000, 1
GPUS = ("1080", "4xV100", "T4", "8xA100", "3090", "4090", "L40S", "8xH100", "5090", "none")
DRIVERS = ("470.82.01", "525.105.17", "535.161.08", "550.54.14", "570.86.10", "580.65.06")
TAGS = ("manylinux_2_28_x86_64", "manylinux_2_28_aarch64", "win_amd64", "macosx_11_0_arm64")


def package(name: str, version: str, needs: list[str]) -> str:
    files = (f"{name}-{version}-cp{p}-cp{p}-{tag}.whl" for p in (311, 312) for tag in TAGS)
    wheels = "".join(
        f'    {{ url = "https://i.example/{file}", hash = "sha256:{"0" * 64}", size = 1 }},\n'
        for file in files
    )
    source = 'virtual = "."' if name == "lab" else 'registry = "https://i.example/simple"'
    edges = "".join(f'    {{ name = "{one}" }},\n' for one in needs)
    return (
        f'\n[[package]]\nname = "{name}"\nversion = "{version}"\nsource = {{ {source} }}\n'
        f"dependencies = [\n{edges}]\nwheels = [\n{wheels}]\n"
    )


def main(_arguments: list[str]) -> int:
    chance, names = random.Random(0), [f"p{number}" for number in range(PACKAGES - 2)]
    lock = 'version = 1\nrequires-python = ">=3.11"\n'
    lock += package("lab", "0", names[:100]) + package("torch", "2.11.0", [])
    lock += "".join(package(name, "1", chance.sample([*names, "torch"], 5)) for name in names)
    kinds = [
        envfit.machines(gpus=gpu, driver=None if gpu == "none" else driver, glibc="2.28")[0]
        for gpu, driver in itertools.product(GPUS, DRIVERS)
    ]
    kinds += envfit.machines(gpus="4090", driver="560.94", platform="win-64")
    kinds += envfit.machines(gpus="none", platform="osx-arm64")
    fleet = (replace(chance.choice(kinds), name=f"node{number}") for number in range(MACHINES))
    with workbench() as (folder, program):
        (folder / "uv.lock").write_text(lock)
        (folder / "fleet.jsonl").write_text("\n".join(json.dumps(m.to_json()) for m in fleet))
        (timing,) = race([[program, "check", "--machine", "fleet.jsonl"]], folder, 5, codes=[1])
    print(f"{len(lock) / 1e6:.1f} MB, {len(set(kinds))} kinds of machine: {timing}")
    return verdict(f"under {SECONDS} s", timing.wall < SECONDS)
