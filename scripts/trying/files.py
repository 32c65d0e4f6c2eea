"""Build real environments from generated files, and use TensorFlow in each.

One is an RTX 3090's stack on driver 455, with micromamba; the other the newest TensorFlow, with
pip. Each must import, multiply on the CPU and list the stand-in driver's GPU. Needs Linux,
micromamba, a C compiler and about 12 GB.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import standin

USE = """
import tensorflow as tf
gpus = tf.config.list_physical_devices("GPU")
tf.config.set_visible_devices([], "GPU")  # the stand-in runs no kernel
product = tf.matmul([[1.0, 2.0]], [[3.0], [4.0]]).numpy().item()
print("TensorFlow", tf.__version__, "product", product, "GPUs", len(gpus))
assert (product, len(gpus)) == (11.0, 1)
"""


def solve(driver: dict[str, str], file: Path) -> dict:
    command = [sys.executable, "-m", "envfit", "solve", "-f", "tensorflow", "--json", "-o", file]
    return json.loads(subprocess.check_output(command, env=driver))["plans"][0]


def mamba(folder: Path, *words: str | Path, env: dict[str, str] | None = None) -> None:
    subprocess.run(["micromamba", "--root-prefix", folder / "root", *words], env=env, check=True)


def from_conda_file(folder: Path, driver: dict[str, str]) -> None:
    file, prefix = folder / "environment.yml", folder / "env"
    solve(driver, file)
    mamba(folder, "create", "--yes", "--quiet", "--prefix", prefix, "--file", file)
    # The file sets LD_LIBRARY_PATH. A real driver lies in the system's folders, and needs none.
    (prefix / "lib/libcuda.so.1").symlink_to(folder / "driver/libcuda.so.1")
    mamba(folder, "run", "--prefix", prefix, "python", "-c", USE, env=driver)


def from_pip_file(folder: Path, driver: dict[str, str]) -> None:
    file, prefix = folder / "requirements.txt", folder / "env"
    python = f"python={solve(driver, file)['python']}"
    mamba(folder, "create", "--yes", "--quiet", "-p", prefix, "-c", "conda-forge", python, "pip")
    pip = [prefix / "bin/python", "-m", "pip", "install", "--quiet", "--no-cache-dir"]
    subprocess.run([*pip, "--no-compile", "-r", file], check=True)
    subprocess.run([prefix / "bin/python", "-c", USE], env=driver, check=True)


def main(_arguments: list[str]) -> None:
    for build, version, cuda in [
        (from_conda_file, "455.23.04", "11.1"),
        (from_pip_file, "580.65.06", "13.0"),
    ]:
        with tempfile.TemporaryDirectory() as name:
            libraries = standin.build(Path(name, "driver"))
            build(
                Path(name), os.environ | standin.environment(libraries, driver=version, cuda=cuda)
            )
