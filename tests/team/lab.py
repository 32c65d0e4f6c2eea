"""A lab's machines, and an index on loopback that has PyTorch for them."""

from dataclasses import replace
from pathlib import Path

from loopback import PYTHON

from envfit.api.machines import machines

FROZEN = Path(__file__).parent.parent / "frozen"
# Later rows of the matrices change no answer.
TORCH = "torch<=2.16.0"
_TAGS = {
    "linux-64": "manylinux_2_28_x86_64",
    "win-64": "win_amd64",
    "osx-arm64": "macosx_11_0_arm64",
}


def machine(name, gpus, driver=None, platform="linux-64", glibc=None):
    (found,) = machines(gpus=gpus.split(","), driver=driver, platform=platform, glibc=glibc)
    return replace(found, name=name)


V100 = machine("v100", "V100", "535.161.08")
RTX4090 = machine("ws", "RTX 4090", "550.54.14")
H100 = machine("h100", "H100", "580.65.06")
LAPTOP = machine("laptop", "RTX 3060 Laptop", "552.22", "win-64")
MAC = machine("mac", "none", platform="osx-arm64")
OLD = machine("old", "A100", "470.82.01")
TEAM = [V100, RTX4090, H100, LAPTOP, MAC]


def publish_torch(server, version, *variants):
    for platform, tag in _TAGS.items():
        parts = {"tag": f"py3-none-{tag}", "requires": ["six", "gast"]}
        server.wheel("torch", version, **parts)
        for variant in variants if platform != "osx-arm64" else ():
            server.wheel("torch", f"{version}+{variant}", page=f"{variant}/torch/", **parts)


def publish_lab(server):
    """Python, PyTorch with a wheel and an sdist under it, and what builds the sdist."""
    for platform in _TAGS:
        server.python(platform)
    publish_torch(server, "2.7.1", "cu118")
    publish_torch(server, "2.14.1", "cpu", "cu126", "cu130")
    publish_torch(server, "2.16.0", "cpu", "cu132")
    server.wheel("six", "1.0")
    server.wheel("numpy", "1.0")
    server.wheel("builder", "1.0")
    server.sdist("gast", "0.2", build_requires=["builder"])
    return f"-f '{TORCH}' --python {PYTHON}"
