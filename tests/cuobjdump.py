"""NVIDIA's own reader of fat binaries, as the reference for envfit's."""

import re
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

from envfit.indexes.lookup import fetched
from envfit.indexes.settings import Settings
from envfit.matrices import Matrix
from envfit.model.versions import Pin

# py-rattler may crash as the interpreter exits.
_FROM_CONDA = """
import asyncio, os, sys, rattler
async def main():
    host = rattler.VirtualPackage.detect()
    found = await rattler.solve(["conda-forge"], ["cuda-cuobjdump=12.1.111"], virtual_packages=host)
    only = [record for record in found if record.name.normalized == "cuda-cuobjdump"]
    await rattler.install(only, sys.argv[1], show_progress=False)
asyncio.run(main())
os._exit(0)
"""


def download(release, folder, platform="linux-64"):
    """The wheel of `NAME==VERSION`, in `folder`."""
    with fetched(Pin.parse(release), platform, Settings.load(), Matrix(), None) as path:
        return Path(shutil.copy(path, folder))


def install(folder):
    """Two releases: CUDA 13's refuses Kepler's kernels, and CUDA 12.1's does not know Blackwell."""
    with zipfile.ZipFile(download("nvidia-cuda-cuobjdump==13.5.76", folder)) as wheel:
        (name,) = [name for name in wheel.namelist() if name.endswith("/cuobjdump")]
        newer = Path(wheel.extract(name, folder))
    newer.chmod(0o755)
    subprocess.run([sys.executable, "-c", _FROM_CONDA, folder / "older"], check=True)
    return newer, folder / "older" / "bin" / "cuobjdump"


def listed(programs, library):
    """How many cubins and PTX files the first program that can read it lists for each target."""
    if library.suffix in (".dll", ".pyd"):
        library = _as_elf(library)
    for program in programs:
        command = [program, "--all-fatbin", "--list-elf", "--list-ptx", library]
        run = subprocess.run(command, capture_output=True, text=True)
        if run.returncode == 0:
            break
    # It calls a few of CUDA 10's cubins `sm_60a`; there is no such target before `sm_90a`.
    text = re.sub(r"(sm_[1-8]\d)a\.", r"\1.", run.stdout)
    entries = re.findall(r"sm_(\d+[af]?)\.(cubin|ptx)$", text, re.MULTILINE)
    return Counter(f"{'sm' if kind == 'cubin' else 'compute'}_{name}" for name, kind in entries)


def _as_elf(library):
    """On Linux it reads no DLL, so binutils move the kernels' section into an object file."""
    section, wrapped = library.with_suffix(".section"), library.with_suffix(".o")
    subprocess.run(["objcopy", "-O", "binary", "-j", ".nv_fatb", library, section], check=True)
    wrap = ["-I", "binary", "-O", "elf64-x86-64", "--rename-section", ".data=.nv_fatbin"]
    subprocess.run(["objcopy", *wrap, section, wrapped], check=True)
    return wrapped


def found(library):
    """The same for a library that envfit read. cuobjdump lists an `f` cubin with no suffix."""
    counts = Counter()
    for group in library.groups:
        for target in group.targets:
            name = str(target)
            counts[name.removesuffix("f") if target.kind == "sm" else name] += (
                group.count - group.embedded
            )
    return +counts
