import os
import re
import subprocess
import sys

import pytest
from loopback import PYTHON, Loopback
from packaging.version import Version

from envfit.hardware.probes.system import native_platform
from envfit.installer.install import install_choice
from envfit.model.plan import Plan

_NETWORK = re.compile(r"(PIP|UV|CONDA|MAMBA|XDG|JUPYTER|SSL)_|CONDARC|.*_(PROXY|CA_BUNDLE)$", re.I)
TOY = f"""
framework = "toy"
source = "this test"

[[about]]
title = "Toy"
module = "toy"

[[index]]
name = "toyshop"
title = "The toy shop"
url = "https://toys.example/whl"

[[build]]
versions = ["1.0", "2.0"]
variant = "cpu"
platforms = ["linux-64", "win-64"]
released = 2024-01-01
python = "{PYTHON}"
pip = ["toy=={{version}}"]

[[build]]
version = "3.0"
variant = "cpu"
platform = "linux-64"
released = 2024-01-01
python = "{PYTHON}"
pip = ["toy==3.0+cpu"]
index = "toyshop"
pages = ["cpu/toy/"]
"""


@pytest.fixture
def home(monkeypatch, tmp_path):
    """A user who has set nothing up."""
    for name in filter(_NETWORK.match, list(os.environ)):
        monkeypatch.delenv(name)
    for name in ("ENVFIT_MIRROR", "VIRTUAL_ENV"):
        monkeypatch.delenv(name, raising=False)
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.setenv("WIN_PD_OVERRIDE_APPDATA", str(home / "AppData/Roaming"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("ENVFIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return home


@pytest.fixture
def server(home, monkeypatch, tmp_path):
    """Indexes that hold Python, and the framework `toy`, whose 3.0 is on the second index."""
    if native_platform() != "linux-64":
        pytest.skip("the channel on loopback has a Python for linux-64 only")
    (tmp_path / "overlay").mkdir()
    (tmp_path / "overlay" / "toy.toml").write_text(TOY)
    with Loopback(tmp_path) as server:
        monkeypatch.setenv("ENVFIT_OVERLAY", str(tmp_path / "overlay"))
        monkeypatch.setenv("ENVFIT_MIRROR", " ".join([*server.mirrors, f"toyshop={server.extra}"]))
        server.python()
        server.wheel("six", "1.0")
        for version in ("1.0", "2.0"):
            server.wheel("toy", version, requires=["six"], scripts=["toy"])
        server.wheel("toy", "3.0+cpu", requires=["six"], scripts=["toy"], page="cpu/toy/")
        yield server


@pytest.fixture
def plan():
    def make(*pip, platform="linux-64", python=PYTHON, builds=(), **fields):
        return Plan(("host",), platform, Version(python), builds, pip, **fields)

    return make


@pytest.fixture
def prefix(tmp_path):
    return tmp_path / "envs" / "my (own) env"


@pytest.fixture
def install(server, prefix):
    def build(plan, settings=None, **how):
        return install_choice(plan, prefix, settings or server.settings(), verify=False, **how)

    return build


@pytest.fixture
def python(prefix):
    """What the environment's Python prints, started as cron would start it."""

    def say(code, **variables):
        command = [prefix / "bin" / "python", "-c", code]
        variables = {"PATH": os.defpath, "PYTHONDONTWRITEBYTECODE": "1"} | variables
        return subprocess.check_output(command, env=variables, text=True).strip()

    return say


@pytest.fixture
def version(python):
    return lambda module="toy": python(f"import {module}; print({module}.__version__)")


@pytest.fixture
def command(prefix):
    """The words that install a release of `toy` in a new process."""
    start = [sys.executable, "-m", "envfit", "install", "--cpu", "--no-verify", "--prefix", prefix]
    return lambda release: [*start, f"--framework=toy=={release}"]
