"""A real CUDA extension, built with conda-forge's tools against PyPI's PyTorch. Nothing stands in.

scripts/bench build does the same on CUDA 13.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from envfit.hardware.probes.system import native_platform

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(native_platform() != "linux-64", reason="the toolchain is Linux's"),
]
AT_RUN_TIME = """
import torch, torch.utils.cpp_extension as extension
extension.load("again", ["bind.cpp", "kernel.cu"], is_python_module=False, build_directory="../jit")
print(torch.ops.tiny.twice(torch.ones(1)).item())
"""


@pytest.fixture
def bare(monkeypatch, tmp_path):
    """A machine whose own compilers and toolkit fail if they are used."""
    (programs := tmp_path / "programs").mkdir()
    for name in ("cc", "c++", "gcc", "g++", "as", "ld", "nvcc", "ninja"):
        (programs / name).write_text(f"#!/bin/sh\necho the machine\\'s {name} >&2; exit 1\n")
        (programs / name).chmod(0o755)
    path = f"{programs}:{os.defpath}"
    monkeypatch.setenv("PATH", path)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "nowhere"))
    monkeypatch.setenv("ENVFIT_CACHE_DIR", str(tmp_path / "cache"))
    yield {"PATH": path, "HOME": str(tmp_path)}
    shutil.rmtree(tmp_path)  # 12 GB


def test_it_is_built_once_for_the_named_gpu_and_compiles_at_run_time(envfit, tmp_path, bare):
    source = shutil.copytree(Path(__file__).parent / "tiny", tmp_path / "tiny")
    before = sorted(source.rglob("*"))
    line = "install --project tiny -f torch==2.8.0 --toolchain --gpu 4090 --driver 570.86.10"

    def python(prefix, code):
        command = [tmp_path / prefix / "bin" / "python", "-B", "-c", code]
        return subprocess.check_output(command, env=bare, cwd=source, text=True).strip()

    first = envfit(line, "--prefix=first")
    assert first.code == 3, first.err  # installed, with no GPU to verify on
    assert "Compiling tiny 1.0 for sm_89" in first.out + first.err
    (wheel,) = tmp_path.glob("cache/wheels/tiny-*/*.whl")
    assert envfit("inspect --json", wheel).json["packages"][0]["targets"] == ["sm_89"]

    second = envfit(line, "--prefix=second", "--no-verify")
    said = second.out + second.err
    assert "Reusing the earlier build of tiny" in said and "Compiling" not in said
    shutil.rmtree(tmp_path / "first")
    assert python("second", "import tiny, torch; print(tiny.twice(torch.ones(1)).item())") == "2.0"
    assert sorted(source.rglob("*")) == before

    (tmp_path / "jit").mkdir()
    assert python("second", AT_RUN_TIME) == "2.0"
