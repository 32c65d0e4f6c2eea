"""Calls the build backend of the project in the current folder (PEP 517).

Runs on Python 3.6 and later. Arguments: the folder of build tools, and the `[build-system]` table
as JSON. Then a file, to which it writes what else the backend needs; or a folder, in which it
builds a wheel, and perhaps the capability of the GPU that the wheel is for.
"""

import importlib
import json
import site
import sys
from pathlib import Path


def assume_gpu(capability: str) -> None:
    """Many a setup.py compiles its kernels only if it sees a GPU, and a login node has none."""
    cuda = importlib.import_module("torch").cuda
    numbers = tuple(int(number) for number in capability.split("."))
    cuda.is_available = lambda: True
    cuda.get_device_capability = lambda device=None: numbers


def main(tools: str, table: str, result: str, capability: str = "") -> None:
    system = json.loads(table)
    sys.path.insert(0, tools)
    site.addsitedir(tools)
    sys.path[:0] = [str(Path(path).resolve()) for path in system.get("backend-path", ())]
    module, _, attributes = system["build-backend"].partition(":")
    backend = importlib.import_module(module)
    for name in filter(None, attributes.split(".")):
        backend = getattr(backend, name)
    if not Path(result).is_dir():
        hook = getattr(backend, "get_requires_for_build_wheel", list)
        Path(result).write_text(json.dumps(list(hook())), "utf-8")
        return
    if capability:
        assume_gpu(capability)
    backend.build_wheel(result)


if __name__ == "__main__":
    main(*sys.argv[1:])
