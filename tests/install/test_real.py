"""One small install from the real indexes. scripts/try installs has the large ones."""

import subprocess

import pytest

from envfit.hardware.probes.system import native_platform
from envfit.indexes.backend import interpreter


@pytest.mark.slow
@pytest.mark.skipif(native_platform() != "linux-64", reason="an old wheel for Linux")
def test_an_old_python_with_an_sdist_is_installed_and_verified(envfit, tmp_path):
    # absl-py 0.9.0 has only an sdist, whose setup.py fails on today's Pythons.
    line = (
        "install -f onnxruntime --cpu --python 3.6 --with absl-py==0.9.0 --json --cache-dir cache"
    )
    first = envfit(line)
    assert (first.code, first.json["status"]) == (0, "passed"), first.err
    packages = {package["name"]: package for package in first.json["packages"]["pip"]}
    assert [tool["name"] for tool in packages["absl-py"]["build"]] == ["setuptools", "wheel"]
    pip = [interpreter(tmp_path / ".envfit"), "-m", "pip", "check"]
    assert subprocess.run(pip).returncode == 0

    again = envfit(line).json
    assert (again["action"], again["status"], again["verification"]) == (
        "unchanged",
        "passed",
        None,
    )
