"""`envfit inspect` beside cuobjdump on a library, and `zipfile -t` on a wheel. Linux only.

    scripts/bench inspect [WHEEL...]     default: cuBLAS, a download of 420 MB

Each figure is the best of 3 runs, from the page cache.
"""

import sys
import zipfile
from pathlib import Path

import cuobjdump

from plumbing.timing import race, verdict, workbench


def main(arguments: list[str]) -> int:
    wheels, missed = [Path(name).resolve() for name in arguments], 0
    with workbench() as (folder, envfit):
        program, _ = cuobjdump.install(folder)

        def compare(path, label, rival):
            inspect = [envfit, "inspect", "--gpu", "8.6", "--json", path]
            ours, theirs = race([inspect, [*rival, path]], folder, 3, codes=(0, 1), pick=min)
            print(f"{path.name}, {path.stat().st_size / 1e6:.0f} MB")
            print(f"  {'envfit inspect':16}{ours}\n  {label:16}{theirs}")
            return ours.wall / theirs.wall, ours.megabytes

        for wheel in wheels or [cuobjdump.download("nvidia-cublas==13.1.1.3", folder)]:
            with zipfile.ZipFile(wheel) as archive:
                largest = max(archive.infolist(), key=lambda member: member.file_size)
                library = Path(archive.extract(largest, folder))
            ratio, _ = compare(library, "cuobjdump", [program, "--list-elf"])
            missed |= verdict(f"5 times as fast or more ({1 / ratio:.1f})", ratio <= 1 / 5)
            library.unlink()

            ratio, megabytes = compare(wheel, "zipfile -t", [sys.executable, "-m", "zipfile", "-t"])
            aim = f"at most 1.3 times as long ({ratio:.2f}), in under 200 MB"
            missed |= verdict(aim, ratio <= 1.3 and megabytes < 200)
    return missed
