"""`envfit install --no-verify` from a warm cache, beside the tools under it and micromamba.

    scripts/bench install [FLAGS OF SOLVE]     default: --framework jax --cpu

Each run builds a new environment, resolving included. The three take turns, after one run each
to fill the caches.
"""

import json
import os
import shutil
import statistics
import subprocess
from pathlib import Path

from plumbing.timing import measure, variables, verdict, workbench

ROUNDS = 5
# pip unpacks every wheel again each time, so its rounds are long.
MICROMAMBA_ROUNDS = 1
TARGET = 1.1
RATTLER = """
import asyncio, os, sys, rattler
async def main(cache, prefix, *specs):
    virtual = rattler.VirtualPackage.detect()
    gateway = rattler.Gateway(f"{cache}/repodata/bare")
    records = await rattler.solve(["conda-forge"], specs, gateway, virtual_packages=virtual)
    await rattler.install(records, prefix, cache_dir=f"{cache}/conda", show_progress=False)
asyncio.run(main(*sys.argv[1:]))
os._exit(0)
"""


def main(arguments: list[str]) -> int:
    with workbench() as (folder, envfit):
        return compare(arguments or ["--framework", "jax", "--cpu"], folder, envfit)


def compare(flags: list[str], folder: Path, envfit: Path) -> int:
    cache, prefix = folder / "cache", folder / "env"
    os.environ.update(
        ENVFIT_CACHE_DIR=str(cache),
        UV_CACHE_DIR=str(cache / "uv"),
        PIP_CACHE_DIR=str(cache / "pip"),
        MAMBA_ROOT_PREFIX=str(cache / "mamba"),
    )

    def seconds(commands, afresh=True):
        if afresh:
            shutil.rmtree(prefix, ignore_errors=True)
        return sum(measure(command, folder).wall for command in commands)

    solve = [envfit, "solve", *flags, "--json", "-o", "environment.yml"]
    (plan,) = json.loads(subprocess.check_output(solve, cwd=folder, env=variables()))["plans"]
    specs = (f"python {plan['python']}.*", "pip", *plan["conda"])
    ours = [(envfit, "install", *flags, "--no-verify", "--prefix", prefix)]
    bare = [
        (envfit.with_name("python"), "-c", RATTLER, cache, prefix, *specs),
        (envfit.with_name("uv"), "pip", "install", "--python", prefix / "bin/python", *plan["pip"]),
    ]
    rounds = [(seconds(bare), seconds(ours)) for _ in range(ROUNDS + 1)][1:]
    times = dict(
        zip(("rattler, then uv", "envfit install"), zip(*rounds, strict=True), strict=True)
    )
    times["envfit install, unchanged"] = [seconds(ours, afresh=False) for _ in range(ROUNDS)]
    if shutil.which("micromamba"):
        create = [("micromamba", "create", "--yes", "-p", prefix, "-f", "environment.yml")]
        times["micromamba create -f"] = [seconds(create) for _ in range(MICROMAMBA_ROUNDS + 1)][1:]
    else:
        print("micromamba is not on PATH, and is left out.")

    print(f"{' '.join(flags)}: Python {plan['python']}, warm cache, {os.cpu_count()} cores")
    for name, each in times.items():
        spread = f"{min(each):.2f} to {max(each):.2f}, n = {len(each)}"
        print(f"  {name:28}median {statistics.median(each):6.2f} s   ({spread})")
    ratio = statistics.median(mine / theirs for theirs, mine in rounds)
    return verdict(f"at most {TARGET} times the bare tools' time ({ratio:.2f})", ratio <= TARGET)
