import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
UV = [sys.executable, "-m", "uv"]
SOLVE = ["solve", "--framework", "tensorflow", "--gpu", "3090", "--driver", "455.23.04"]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, so that it shows what that holds too."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([*UV, "build", "--quiet", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_matrices_and_templates(wheel):
    data = [path for name in ("matrices", "templates") for path in (ROOT / name).rglob("*.*")]
    expected = {f"envfit/data/{path.relative_to(ROOT).as_posix()}" for path in data}
    assert len(expected) > 20
    assert expected | {"envfit/py.typed"} <= set(zipfile.ZipFile(wheel).namelist())


def test_the_wheel_runs_outside_the_checkout(wheel, tmp_path):
    command = [*UV, "tool", "run", "--python", sys.executable, "--from", wheel, "envfit", *SOLVE]
    outside = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    printed = subprocess.check_output([*command, "--format", "pip"], cwd=tmp_path, env=outside)
    assert b"tensorflow==2." in printed
