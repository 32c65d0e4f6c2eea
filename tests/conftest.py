import json
import shlex
import shutil
import signal
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
import standin
from hypothesis import settings

from envfit.cli.main import run
from envfit.matrices import Matrix

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A run that was started in the background ignores Ctrl-C, and its children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def _no_user_settings(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("ENVFIT_OVERLAY", str(tmp_path_factory.getbasetemp() / "no-overlay"))
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture(scope="session")
def matrix():
    return Matrix()


@pytest.fixture(scope="session")
def cc():
    return shutil.which("cc") or pytest.skip("needs a C compiler, `cc`")


@pytest.fixture(scope="session")
def driver(cc, tmp_path_factory):
    """The folder of the stand-in driver's libraries."""
    return standin.build(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def envfit(capfd, monkeypatch, tmp_path):
    """Run a command line in this process, in `tmp_path`: `envfit("solve -f torch", path)`."""
    monkeypatch.chdir(tmp_path)

    def invoke(line="", *more):
        capfd.readouterr()
        code = run([*shlex.split(line), *map(str, more)])
        return Result(code, *capfd.readouterr())

    return invoke


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """The path of a program, taken from its conda-forge package if this machine lacks it."""

    def find(name, package=None):
        if path := shutil.which(name):
            return Path(path)
        if not shutil.which("micromamba"):
            pytest.skip(f"needs {name}, or micromamba to fetch it")
        prefix = tmp_path_factory.getbasetemp() / f"program-{name}"
        if not prefix.exists():
            create = ["create", "-qy", "-p", prefix, "-c", "conda-forge", package or name]
            subprocess.run(["micromamba", *create], check=True)
        return prefix / "bin" / name

    return find
