"""A project's own packages, with real setuptools, git and the smallest framework."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import tomli

from envfit.hardware.probes.system import native_platform

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(native_platform() != "linux-64", reason="starts Linux's launchers"),
]
FILES = {
    "pyproject.toml": """
[project]
name = "demo"
version = "1"
dependencies = ["onnxruntime==1.20.1", "helper"]
optional-dependencies = { train = ["six==1.16.0"] }
scripts = { demo = "demo:main" }

[tool.uv.sources]
helper = { path = "libs/helper", editable = true }
""",
    "src/demo/__init__.py": "import helper\n\ndef main():\n    print(helper.WORD)\n",
    "libs/helper/setup.py": "from setuptools import *\nsetup(name='helper', packages=['helper'])",
    "libs/helper/helper/__init__.py": "WORD = 'one'\n",
    "train.py": "import argparse, demo\nopen('ran', 'w')\n",
}

SETUPTOOLS = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"'


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def say(*command):
    return subprocess.check_output(command, text=True).strip()


@pytest.fixture(autouse=True)
def _project(envfit, monkeypatch, tmp_path, tmp_path_factory):
    monkeypatch.setenv("ENVFIT_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "own-cache"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    (tmp_path / "repo").mkdir()
    monkeypatch.chdir(tmp_path / "repo")
    write(FILES)


def test_it_is_installed_editable_and_proven_without_running_its_scripts(envfit):
    result = envfit("install --cpu --extra train")
    assert result.code == 0, result.out + result.err
    assert result.out.splitlines()[-1].endswith("envfit run -- demo")
    assert say(".envfit/bin/python", "-c", "import six; print(six.__version__)") == "1.16.0"
    write({"libs/helper/helper/__init__.py": "WORD = 'two'\n"})
    assert say(".envfit/bin/demo") == "two"
    assert not Path("ran").exists()


def test_an_import_that_fails_is_exit_1_and_the_install_stays(envfit):
    write({"train.py": "import argparse\nimport mystery_module\n"})
    result = envfit("install --cpu --json")
    assert (result.code, result.json["action"]) == (1, "installed")
    assert result.json["plans"][0]["missing_imports"][0]["where"] == "train.py:2"
    assert "mystery_module" in result.json["fixes"][0]["summary"]
    assert say(".envfit/bin/demo") == "one"


def test_an_editable_repository_is_cloned_beside_the_environment(envfit, tmp_path):
    # With no __init__.py nothing is packaged, so it works only as an editable.
    setup = "from setuptools import *\nsetup(name='nslib', packages=find_packages())"
    write({"../nslib/setup.py": setup, "../nslib/nslib/core.py": "X = 1"})
    git = ["git", "-C", "../nslib", "-c", "user.name=x", "-c", "user.email=x@example.invalid"]
    for words in ("init -q", "add .", "commit -qm x"):
        subprocess.run([*git, *words.split()], check=True)
    write({"requirements.txt": f"-e git+{(tmp_path / 'nslib').as_uri()}#egg=nslib"})
    assert envfit("install --cpu --no-verify").code == 0
    found = say(".envfit/bin/python", "-c", "import nslib.core as m; print(m.__file__)")
    assert Path(found).is_relative_to(Path(".envfit-src").resolve())


def test_a_lock_carries_it_to_another_checkout(envfit, monkeypatch, tmp_path):
    assert envfit("init --cpu --extra train").code == 0
    assert envfit("lock").code == 0
    text = Path("envfit.lock").read_text()
    assert tomli.loads(text)["format"] == 2 and str(tmp_path) not in text
    assert "This file leaves out" in envfit("export --format requirements --output -").out

    monkeypatch.chdir(shutil.move(tmp_path / "repo", tmp_path / "other checkout"))
    assert envfit("lock --check").code == 0
    result = envfit("install")
    assert result.code == 0, result.out + result.err
    assert say(".envfit/bin/demo") == "one"
    assert say(".envfit/bin/python", "-c", "import six; print(six.__version__)") == "1.16.0"


def planned(envfit, requirement, flags):
    write({"requirements.txt": requirement})
    result = envfit(f"install --cpu --dry-run --json {flags}")
    assert result.code == 0, result.out
    return {one["name"]: one for one in result.json["packages"]["pip"]}


def test_an_old_sdist_is_built_with_a_setuptools_that_has_pkg_resources(envfit):
    package = planned(envfit, "albumentations==0.4.3", "--as-of today")["albumentations"]
    (tool,) = (one for one in package["build"] if one["name"] == "setuptools")
    assert int(tool["version"].partition(".")[0]) < 82


def test_a_pin_with_no_wheel_for_the_first_python_gets_another(envfit):
    # The matrices do not know this package's wheels, which end at Python 3.10.
    assert "cp310" in planned(envfit, "ujson==5.1.0", "")["ujson"]["files"][0]["name"]


def test_the_projects_old_packaging_does_not_break_its_build(envfit):
    write({"requirements.txt": "packaging==21.3"})
    result = envfit("install --cpu --no-verify")
    assert result.code == 0, result.err


def test_a_project_that_does_not_build_still_runs_from_its_folder(envfit):
    shutil.rmtree("src")
    write({"models/net.py": "X = 1", "utils/a.py": "", "train.py": "import argparse, models.net"})
    write({"pyproject.toml": FILES["pyproject.toml"].replace("scripts = ", "# ") + SETUPTOOLS})
    result = envfit("install --cpu")
    assert result.code == 0 and "demo could not be built" in result.err, result.out + result.err
    assert say(".envfit/bin/python", "-I", "-c", "import models.net as m; print(m.X)") == "1"


def test_a_cython_module_in_a_subfolder_is_built_as_if_in_place(envfit):
    setup = "from setuptools import setup\nfrom Cython.Build import cythonize\n"
    write(
        {
            "align/setup.py": setup + "setup(name='align', ext_modules=cythonize('core.pyx'))",
            "align/core.pyx": "X = 7",
            "align/__init__.py": "from .align.core import X",
        }
    )
    result = envfit("install --cpu --no-verify")
    assert result.code == 0, result.err
    assert say(".envfit/bin/python", "-B", "-c", "import align; print(align.X)") == "7"
    assert len(list(Path("align").iterdir())) == 3


def test_a_cache_inside_the_project_is_no_part_of_its_source(envfit):
    assert envfit("install --cpu --no-verify --cache-dir downloads").code == 0
    again = envfit("install --cpu --no-verify --cache-dir downloads --json")
    assert again.json["action"] == "unchanged"
