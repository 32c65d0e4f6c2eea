"""Install conda-forge's CUDA TensorFlow with pip packages beside it; it must list a GPU."""

import os
import subprocess
import sys

from plumbing.checkout import ROOT
from plumbing.timing import verdict, workbench

REQUEST = "-f tensorflow==2.14.0+conda118 --with tensorflow-addons --with pandas --with numpy<1.26"
LISTED = "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"


def main(_arguments: list[str]) -> int:
    sys.path.insert(0, str(ROOT / "tests"))
    import standin

    with workbench() as (folder, envfit):
        on_gpu = os.environ | standin.environment(standin.build(folder / "driver"))
        install = [envfit, "install", *REQUEST.split(), "--no-verify"]
        subprocess.run(install, cwd=folder, env=on_gpu, check=True)
        works = not subprocess.run([envfit, "verify", "--cpu"], cwd=folder).returncode
        listed = subprocess.check_output([folder / ".envfit/bin/python", "-c", LISTED], env=on_gpu)
        (site,) = {path.resolve() for path in folder.glob(".envfit/lib/python*/site-packages")}
        marks = (m for name in ("numpy", "tensorflow") for m in site.glob(f"{name}-*/INSTALLER"))
        kept = {mark.read_text().strip() for mark in marks} == {"conda"}
    aim = "it computes on the CPU, lists the GPU, and keeps conda's packages"
    return verdict(aim, works and kept and listed.strip() == b"1")
