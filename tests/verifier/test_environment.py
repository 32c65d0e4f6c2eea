import os

import pytest

from envfit.environments.find import find_environment
from envfit.errors import InputError


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "nowhere"))

    def environment(name, python="Scripts/python.exe" if os.name == "nt" else "bin/python"):
        path = tmp_path / name / python
        path.parent.mkdir(parents=True)
        path.touch(0o755)
        return tmp_path / name, path

    return environment


@pytest.mark.parametrize("python", ["bin/python", "python.exe", "Scripts/python.exe"])
def test_a_prefix_or_its_interpreter(make, python):
    expected = make("env", python)
    assert find_environment("env") == find_environment(f"env/{python}") == expected


def test_the_order_with_no_prefix(make, monkeypatch):
    with pytest.raises(InputError, match="No Python environment"):
        find_environment()
    base, own, venv, conda = map(make, ["base", ".envfit", "venv", "conda"])
    monkeypatch.setenv("CONDA_PREFIX", str(base[0]))
    monkeypatch.setenv("CONDA_DEFAULT_ENV", "base")
    assert find_environment() == own
    monkeypatch.setenv("VIRTUAL_ENV", str(venv[0]))
    assert find_environment() == venv
    monkeypatch.setenv("CONDA_PREFIX", str(conda[0]))
    monkeypatch.setenv("CONDA_DEFAULT_ENV", "conda")
    monkeypatch.setenv("PATH", str(conda[1].parent))
    assert find_environment() == conda


def test_the_python_on_path_comes_last(make, monkeypatch):
    system = make("usr")
    monkeypatch.setenv("PATH", str(system[1].parent))
    assert find_environment() == system


@pytest.mark.parametrize(("name", "problem"), [("absent", "does not exist"), (".", "is not a")])
def test_no_environment(make, name, problem):
    with pytest.raises(InputError, match=problem):
        find_environment(name)
