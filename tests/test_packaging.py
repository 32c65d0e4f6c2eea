import subprocess
import sys
import zipfile
from pathlib import Path

import guides
import pytest

ROOT = Path(__file__).parent.parent
UV = [sys.executable, "-m", "uv"]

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


@pytest.fixture(scope="module")
def installed(wheel):
    """The command, from the wheel alone."""
    tool = wheel.parent / "tool"
    subprocess.run([*UV, "venv", "--quiet", "--python", sys.executable, tool], check=True)
    subprocess.run([*UV, "pip", "install", "--quiet", "--python", tool, wheel], check=True)
    return [tool / "bin/envfit"]


@pytest.mark.skipif(sys.platform != "linux", reason="the guides show Linux")
@pytest.mark.parametrize("name", guides.GUIDES)
def test_a_guide_goes_as_shown_outside_the_checkout(name, installed, driver, tmp_path):
    wrong = list(guides.follow(name, installed, tmp_path / name, driver))
    assert not wrong, "\n\n".join(wrong)
