"""Break real environments, ask `envfit doctor`, run its first fix, and ask again.

    scripts/try doctor FOLDER [CASE...]

The GPU is a stand-in RTX 3090, which runs no kernel. It downloads about 8 GB; FOLDER is reused.
"""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import standin

# What a plain pip install is given, on which Python, and the cause that it must get.
CASES = {
    "protobuf": (["tensorflow==2.5.3"], "3.8", "dependency-drift"),
    "cusolver": (["tensorflow[and-cuda]==2.21.0"], "3.11", "missing-library"),
    "kernels": (["torch==1.7.1"], "3.8", "gpu-too-new"),
    "cpu": (["tensorflow-cpu==2.5.3", "protobuf<3.21"], "3.8", "cpu-only-build"),
}
ENVFIT = [sys.executable, "-m", "envfit"]
UNREACHABLE = 3


def findings(prefix: Path, variables: dict[str, str], before: str = ":") -> list[dict]:
    doctor = shlex.join([*ENVFIT, "doctor", "--json", "--prefix", str(prefix)])
    done = subprocess.run(
        ["sh", "-c", f"{before} >&2; {doctor}"], env=variables, capture_output=True
    )
    return json.loads(done.stdout)["findings"]


def plain_install(prefix: Path, packages: list[str], python: str) -> None:
    """A venv on a Python that envfit fetches, so that the machine needs none of its own."""
    base = prefix.parent / f"python{python}"
    flags = ["-f", "onnxruntime", "--cpu", "--python", python, "--no-lock", "--no-verify"]
    subprocess.run([*ENVFIT, "install", *flags, "--prefix", base], check=True, capture_output=True)
    subprocess.run([base / "bin/python", "-m", "venv", "--clear", prefix], check=True)
    uv = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", prefix]
    subprocess.run([*uv, *packages], check=True)


def try_case(name: str, folder: Path, variables: dict[str, str]) -> bool:
    packages, python, cause = CASES[name]
    prefix = folder / name
    plain_install(prefix, packages, python)
    first = findings(prefix, variables)[0]
    command = first["fixes"][0]["command"]
    print(f"{name}: {first['cause']}, {first['confidence']}\n  fix: {command}", flush=True)
    if command.startswith("envfit "):
        prefix = folder / f"{name}-fixed"
        flags = [*shlex.split(command)[1:], "--no-lock", "--no-verify", "--prefix", prefix]
        done = subprocess.run([*ENVFIT, *flags], env=variables, capture_output=True, text=True)
        if done.returncode:
            print(f"  not installed: {done.stderr.strip()}")
            return first["cause"] == cause and done.returncode == UNREACHABLE
        command = ":"
    left = findings(prefix, variables, command)
    print(f"  then: {', '.join(finding['cause'] for finding in left) or 'no finding'}", flush=True)
    return first["cause"] == cause and all(finding["cause"] != cause for finding in left)


def main(arguments: list[str]) -> None:
    if not arguments:
        sys.exit(__doc__)
    folder = Path(arguments[0]).resolve()
    (folder / "driver").mkdir(parents=True, exist_ok=True)
    gpus = [("NVIDIA GeForce RTX 3090", "8.6")]
    driver = standin.environment(
        standin.build(folder / "driver"), gpus=gpus, driver="570.133.07", cuda="12.8"
    )
    results = [try_case(name, folder, os.environ | driver) for name in arguments[1:] or CASES]
    sys.exit(not all(results))
