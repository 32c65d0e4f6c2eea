"""`doctor --fix`, on a real ONNX Runtime."""

import subprocess
import sys
from dataclasses import replace

import pytest
import shapes

import envfit as api
from envfit.environments.receipt import Receipt, list_packages
from envfit.errors import EnvfitError
from envfit.installer.repair import carry_out
from envfit.model.diagnosis import Fix

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason=("Linux's wheels")),
]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repair") / "env"
    api.install(
        "onnxruntime==1.17.1",
        prefix=folder,
        cpu=True,
        python="3.11",
        packages=["six"],
        verify=False,
        no_lock=True,
    )
    return folder


def uv(prefix, *words):
    return (sys.executable, "-m", "uv", "pip", *words, "--quiet", "--python", str(prefix))


def state(prefix):
    return list_packages(prefix, Receipt.read(prefix).site), sorted(prefix.parent.iterdir())


@pytest.fixture
def broken(prefix):
    subprocess.run(uv(prefix, "install", "numpy>=2"), check=True)
    return prefix


def test_the_first_fix_is_shown_applied_and_verified(broken, envfit):
    result = envfit("doctor --fix --prefix", broken)
    assert result.code == 0, result.out + result.err
    assert result.out.index("numpy<2") < result.out.index("The fix is applied")
    subprocess.run([broken / "bin/python", "-c", "import onnxruntime"], check=True)
    assert [path.name for path in broken.parent.iterdir()] == ["env"]
    assert envfit("doctor --fix --json --prefix", broken).json["action"] == "none"


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (("install", "numpy==2.0.2"), "fails its checks"),
        (("uninstall", "six"), "would have removed six"),
        (("install", "numpy<0"), "command failed"),
    ],
)
def test_a_fix_that_does_not_work_is_undone(words, reason, broken, matrix):
    before, found = state(broken), api.diagnose(prefix=broken)
    fix = Fix("Try this.", "uv", (uv(broken, *words),))
    found = replace(found, findings=(replace(found.findings[0], fixes=(fix,)),))
    done = carry_out(found, str, matrix)
    assert (done.action, done.exit_code, reason in done.reason) == ("undone", 1, True)
    assert state(broken) == before


def test_the_copy_of_a_fix_that_was_cut_off_is_kept(broken):
    (copy := broken.with_name(".env.before-fix")).mkdir()
    with pytest.raises(EnvfitError, match="cut off"):
        api.repair(prefix=broken)
    copy.rmdir()


def test_another_tools_environment_is_left_alone(broken, envfit):
    before, receipt = state(broken)[0], broken / "envfit.json"
    receipt.rename(aside := broken / "aside")
    result = envfit("doctor --fix --json --prefix", broken)
    aside.rename(receipt)
    assert (result.code, result.json["action"], state(broken)[0]) == (1, "shown", before)
    assert "numpy<2" in result.json["fix"]["command"]
    assert shapes.lost("doctor-fix", result.json) == []
