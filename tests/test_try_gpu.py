"""`scripts/try gpu`, on the stand-in driver and a framework that only pretends to use it."""

import json
import os
import platform
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import standin
from fatbins import library

from envfit.verifier.problems import problems
from plumbing.anonymous import anonymous

ROOT = Path(__file__).parent.parent
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in driver is Linux's")


def test_a_report_names_nobody(monkeypatch, tmp_path):
    monkeypatch.setenv("LOGNAME", "ann")
    monkeypatch.setattr(platform, "node", lambda: "gpu07.lab.example")
    said = [
        f"{tmp_path / 'env'} of Ann@gpu07 cannot",
        "hostname=GPU07.lab.example; /scratch/ann/x /home/bob/x C:\\Users\\bob\\x",
        f"https://me:secret@index.example/simple {standin.uuid(0)}",
    ]
    assert anonymous({"said": said, "code": 1}, {tmp_path / "env": "PREFIX"}) == {
        "said": [
            "PREFIX of USER@HOST cannot",
            "hostname=HOST; /scratch/USER/x /home/USER/x C:\\Users\\USER\\x",
            "https://index.example/simple GPU-UUID",
        ],
        "code": 1,
    }


@pytest.fixture
def attempt(driver, tmp_path):
    """Runs it on a PyTorch with kernels for `targets`. Gives the exit code and the results."""
    venv.create(prefix := tmp_path / "ann-lee" / "env", symlinks=True)
    site = next(prefix.glob("lib/*/site-packages"))
    shutil.copy(ROOT / "tests/verifier/pretend_torch.py", site / "torch.py")
    (record := site / "torch-2.1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: torch\nVersion: 2.1.0\n")
    (record / "RECORD").write_text("torch.py,,\nlibtorch_cuda.so,,\n")

    def run(targets, faults=None, start=(sys.executable, ROOT / "scripts/try", "gpu"), named=True):
        (site / "libtorch_cuda.so").write_bytes(library(targets))
        pretence = {
            "cuda": "12.1",
            "faults": faults or {},
            "losses": problems()["training"].expected,
        }
        variables = os.environ | standin.environment(driver) | {"PRETEND": json.dumps(pretence)}
        variables |= {"PATH": str(tmp_path), "CUDA_HOME": str(tmp_path), "LOGNAME": "ann-lee"}
        code = subprocess.call([*start, *["--prefix", prefix] * named], cwd=tmp_path, env=variables)
        text = (tmp_path / "envfit-gpu-report.json").read_text()
        assert "ann-lee" not in text and standin.uuid(0) not in text
        return code, json.loads(text)["results"]

    return run


@on_linux
@pytest.mark.slow
def test_a_wrong_answer_and_a_wrong_forecast_are_missed(attempt):
    code, results = attempt("sm_86", {"matmul": "wrong"})
    missed = [line.split(": ")[1] for line in results if line.startswith("MISSED")]
    assert (code, missed) == (1, ["verify", "inspect"]), results


@on_linux
@pytest.mark.slow
def test_the_one_file_needs_nothing_but_python(attempt, tmp_path):
    file = tmp_path / "try.pyz"
    subprocess.run([sys.executable, ROOT / "scripts/try", "gpu", "--bundle", file], check=True)
    code, results = attempt("sm_86", start=(tmp_path / "ann-lee/env/bin/python", file))
    met = {line.split(": ")[1] for line in results if line.startswith("Met")}
    assert (code, met) == (0, {"detect", "verify", "inspect", "doctor"}), results


@on_linux
@pytest.mark.slow
def test_a_python_that_lacks_envfit_has_its_own_frameworks_tried(attempt, tmp_path):
    start = (tmp_path / "ann-lee/env/bin/python", ROOT / "scripts/try", "gpu")
    code, results = attempt("sm_86", start=start, named=False)
    assert code == 0 and any("verify: PyTorch 2.1.0" in line for line in results), results
