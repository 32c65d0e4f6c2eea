from pathlib import Path

import pytest
import tomli
from hypothesis import given, settings
from hypothesis import strategies as st
from team.lab import FROZEN, H100, LAPTOP, MAC, V100, machine

from envfit.api import team
from envfit.errors import InputError
from envfit.locks.config import find_config
from envfit.locks.inputs import Member
from envfit.locks.members import machine_of
from envfit.solver.fleet.kinds import kind_of

NODE = '[[machines]]\nname = "a"\nplatform = "linux-64"\ngpus = ["V100"]\n'


def listed(envfit):
    return {n: m for m in envfit("machines list --json").json["machines"] for n in m["names"]}


def test_init_takes_the_project_and_this_host(envfit):
    Path("requirements.txt").write_text("torch==2.6.0\npandas\n")
    assert envfit("init").code == 0
    written = tomli.loads(Path("envfit.toml").read_text())
    assert (written["format"], written["project"]) == (1, ".")
    assert written["machines"][0]["name"] == envfit("detect --json").json["hostname"]


def test_init_replaces_nothing_unasked_and_writes_nothing_that_is_wrong(envfit):
    assert envfit("init").code == envfit("init -f torhc").code == 2
    assert not Path("envfit.toml").exists()
    assert envfit("init -f torch --gpu V100").code == 0
    assert "--force" in envfit("init -f jax").err
    assert envfit("init -f jax --force --json").json["frameworks"] == ["jax"]


def test_machines_come_from_flags_and_files_and_equal_ones_share_a_table(envfit, saved):
    envfit("init -f torch --gpu 4xV100 --driver 535.161.08 --name lab")
    nodes = [machine(f"node{number}", "H100", "580.65.06") for number in range(3)]
    assert envfit(f"machines add {saved(*nodes, MAC)}").code == 0
    assert Path("envfit.toml").read_text().count("[[machines]]") == 3
    assert listed(envfit)["lab"]["gpus"] == ["4x Tesla V100=7.0"]

    envfit("machines add --name node1 --gpu H100 --driver 590.48.01")
    envfit("machines remove node0 mac")
    drivers = {name: member["driver"] for name, member in listed(envfit).items()}
    assert drivers == {"lab": "535.161.08", "node2": "580.65.06", "node1": "590.48.01"}
    result = envfit("machines remove node3")
    assert result.code == 2 and "Did you mean" in result.err


def test_a_machine_with_no_name_is_called_after_its_hardware(envfit):
    envfit("machines add --gpu 4090 --driver 550.54.14")
    envfit("machines add --gpu none --platform osx-arm64")
    assert list(listed(envfit)) == ["geforce-rtx-4090-550", "osx-arm64-cpu"]


@pytest.mark.parametrize("one", [V100, LAPTOP, MAC, machine("x", "GT 710,9xA100,8.6", "none")])
def test_a_listed_machine_is_the_one_that_was_added(one, matrix):
    assert kind_of(machine_of(Member.of(one), matrix)) == kind_of(one)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_editing_a_pyproject_keeps_its_comments_and_line_ends(envfit, ending):
    node = NODE.replace("[[", "[[tool.envfit.")
    before = (
        f'[tool.envfit]\nframeworks = ["torch"]  # ours\n\n{node}\n# Lint\n[tool.ruff]\nx = 1\n'
    )
    Path("pyproject.toml").write_bytes(before.replace("\n", ending).encode())
    assert envfit("machines remove a").code == envfit("machines add --gpu H100 --name b").code == 0
    after = Path("pyproject.toml").read_bytes().decode()
    assert after.count("\n") == after.count(ending)
    assert "# ours" in after and "# Lint" in after
    assert list(listed(envfit)) == ["b"] and not Path("envfit.toml").exists()


@pytest.mark.parametrize(
    "text",
    [
        '[tool]\nenvfit = {frameworks = ["torch"]}\n',
        '[tool]\nenvfit.frameworks = ["torch"]\nother.key = 1\n',
        '[tool.envfit]\nmachines = [{name = "b", platform = "wsl", gpus = []}]',
        "[tool.envfit]\nmachines = []\n",
    ],
)
def test_any_layout_is_edited_rightly_or_left_alone(envfit, text):
    Path("pyproject.toml").write_text(text)
    if envfit("machines add --gpu H100 --name b").code:
        assert Path("pyproject.toml").read_text() == text
    else:
        assert listed(envfit)["b"]["gpus"] == ["H100=9.0"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('framework = ["torch"]', "Did you mean frameworks"),
        ("python = 3.10", "text in quotes"),
        ("format = 2", "Update envfit"),
        ('format = "1"', "key 'format'"),
        ("frameworks = [", "not valid TOML"),
        (NODE.replace('gpus = ["V100"]', ""), "row 1: the key 'gpus' is missing"),
        (NODE.replace('name = "a"', ""), "'name' is missing"),
        (NODE + "driver = 535.10", "key 'driver'"),
        (NODE * 2, "two machines are named 'a'"),
        (f'frameworks = ["torch"]\n{NODE.replace("V100", "V1000x")}', "The machine a: Unknown GPU"),
    ],
)
def test_a_mistake_in_the_file_is_named(envfit, text, words):
    Path("envfit.toml").write_text(text)
    result = envfit("lock")
    assert result.code == 2 and words in " ".join(result.err.split())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_may_be_saved_by_windows(tmp_path, encoding):
    text = (FROZEN / "format-1" / "envfit.toml").read_text()
    (tmp_path / "envfit.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert find_config(tmp_path).inputs == find_config(FROZEN / "format-1").inputs


@settings(max_examples=25)
@given(name=st.text(max_size=12))
def test_any_name_is_kept_as_it_is_or_refused(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("names")
    try:
        team.add_machines(H100, name=name, folder=folder)
    except InputError:
        assert not (name.strip() and name.strip().isprintable())
    else:
        assert team.list_machines(folder).inputs.names == [name.strip()]
