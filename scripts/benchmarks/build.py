"""Builds the small CUDA extension of the tests through envfit, and by hand with the same tools.

    scripts/bench build [FLAGS OF SOLVE]     default: -f torch==2.16.0 --gpu 5090 --driver 580.65.06

Both start from a new environment with the framework and the toolchain, made from a warm cache. By
hand, that is `envfit install --no-self --toolchain` and then `pip install --no-build-isolation`.
"""

import json
import os
import shutil
import statistics
import subprocess
from pathlib import Path

from plumbing.checkout import ROOT
from plumbing.timing import measure, verdict, workbench

ROUNDS, TARGET = 3, 1.1
FLAGS = ["-f", "torch==2.16.0", "--gpu", "5090", "--driver", "580.65.06"]


def main(arguments: list[str]) -> int:
    with workbench() as (folder, envfit):
        os.environ["ENVFIT_CACHE_DIR"] = str(folder / "cache")
        return compare(arguments or FLAGS, folder, envfit)


def compare(flags: list[str], folder: Path, envfit: Path) -> int:
    source, prefix = folder / "tiny", folder / "env"
    install = [envfit, "install", "--project", source, "--prefix", prefix, "--no-verify", *flags]
    pip = [prefix / "bin" / "python", "-m", "pip", "install", "--no-deps", "--no-build-isolation"]

    def seconds(*commands) -> list[float]:
        for stale in (source, prefix, folder / "cache" / "wheels"):
            shutil.rmtree(stale, ignore_errors=True)
        shutil.copytree(ROOT / "tests" / "builds" / "tiny", source)
        return [measure(command, folder).wall for command in commands]

    ours, theirs = [], []
    for _ in range(ROUNDS + 1):
        theirs.append(seconds([*install, "--no-self", "--toolchain"], [*pip, source]))
        ours += seconds(install)
    (wheel,) = folder.glob("cache/wheels/*/*.whl")
    read = subprocess.run([envfit, "inspect", "--json", wheel], capture_output=True, check=False)
    print("Kernels:", *json.loads(read.stdout)["packages"][0]["targets"])
    subprocess.run([prefix / "bin" / "python", "-c", "import tiny"], check=True)
    shutil.rmtree(prefix)
    again = subprocess.run(install, capture_output=True, text=True, check=True)
    assert "Compiling" not in again.stdout + again.stderr

    own = statistics.median(ours[1:])
    base, build = map(statistics.median, zip(*theirs[1:], strict=True))
    ratio = own / (base + build)
    print(f"envfit: {own:.1f} s. By hand: {base:.1f} s, and {build:.1f} s to build. {ratio:.2f}")
    return verdict(f"at most {TARGET} times", ratio <= TARGET)
