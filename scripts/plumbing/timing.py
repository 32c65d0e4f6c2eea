"""Installs programs as a user would have them, and times them as whole processes. POSIX only."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from plumbing.checkout import ROOT

Command = Sequence[str | Path]
# A process starts out with its parent's peak memory, so a small one in between does the measuring.
_TIMER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
wall, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
unit = 1 if sys.platform == "darwin" else 1024
print(wall, used.ru_utime + used.ru_stime, used.ru_maxrss * unit / 1e6)
sys.exit(code)
"""


class Timing(NamedTuple):
    wall: float
    cpu: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.wall:7.3f} s {self.cpu:7.3f} s of CPU {self.megabytes:5.0f} MB"


def variables() -> dict[str, str]:
    """Without those that would make a child compile anew, or run other code than was installed."""
    dropped = ("PYTHONDONTWRITEBYTECODE", "PYTHONPATH")
    return {name: value for name, value in os.environ.items() if name not in dropped}


def install(venv: Path, package: str) -> Path:
    """From wheels, with compiled bytecode. Gives the folder of its programs."""
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    subprocess.run([*uv, "pip", "install", "--compile-bytecode", "-p", venv, package], check=True)
    return venv / "bin"


@contextmanager
def workbench(extras: str = "") -> Iterator[tuple[Path, Path]]:
    """An empty folder to work in, and the `envfit` program of a wheel of this checkout."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name, "work")).mkdir()
        yield folder, install(Path(name, "envfit"), f"{ROOT}{extras}") / "envfit"


def measure(command: Command, folder: Path, codes: Sequence[int] = (0,)) -> Timing:
    """One run in `folder`. An exit code that is not among `codes` ends the benchmark."""
    timed = [sys.executable, "-c", _TIMER, *command]
    done = subprocess.run(timed, cwd=folder, env=variables(), capture_output=True, text=True)
    if done.returncode not in codes or "Traceback" in done.stderr:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return Timing(*map(float, done.stdout.split()))


def race(
    commands: Sequence[Command],
    folder: Path,
    rounds: int,
    *,
    codes: Sequence[int] = (0,),
    pick=statistics.median,
    before=lambda command: None,
) -> list[Timing]:
    """Each command's time, by `pick`, and peak memory. They take turns, after a warm-up of each."""

    def once(command: Command) -> Timing:
        before(command)
        return measure(command, folder, codes)

    _, *timed = [[once(command) for command in commands] for _ in range(rounds + 1)]
    columns = (zip(*runs, strict=True) for runs in zip(*timed, strict=True))
    return [Timing(pick(wall), pick(cpu), max(memory)) for wall, cpu, memory in columns]


def verdict(aim: str, met: bool) -> int:
    """Say whether an aim was met, and give the exit code."""
    print(f"{'Met' if met else 'MISSED'}: {aim}.", flush=True)
    return int(not met)
