"""The scripts are not type-checked, so a rename in the source can break them unseen."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parent.parent / "scripts"
COMMANDS = {"bench": "benchmarks", "refresh": "refreshing", "try": "trying"}
# The fuzzer needs atheris, which is no dependency.
MODULES = [path for path in sorted(SCRIPTS.glob("*/[a-z]*.py")) if path.stem != "fuzz"]


@pytest.mark.skipif(sys.platform != "linux", reason="most of them are for Linux")
@pytest.mark.parametrize("name", [f"{path.parent.name}.{path.stem}" for path in MODULES])
def test_a_module_imports(name):
    module = importlib.import_module(name)
    assert module.__doc__
    if module.__package__ in COMMANDS.values():
        assert module.main.__code__.co_argcount == 1


@pytest.mark.parametrize(("command", "package"), COMMANDS.items())
def test_a_command_lists_its_names_with_nothing_but_python_and_so_does_the_index(command, package):
    names = [path.stem.replace("_", "-") for path in (SCRIPTS / package).glob("[a-z]*.py")]
    listed = subprocess.check_output([sys.executable, "-S", SCRIPTS / command, "-h"], text=True)
    index = (SCRIPTS / "README.md").read_text("utf-8").splitlines()
    rows = " ".join(row for row in index if row.startswith(f"| `{command} "))
    assert names
    assert [name for name in names if f"\n  {name} " not in listed or f"{name}`" not in rows] == []
