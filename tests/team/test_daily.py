"""A team's day: packages come and go, branches meet, and a laptop makes do with its CPU."""

import subprocess

import pytest
import shapes
import tomli
from loopback import PYTHON
from team.lab import H100, LAPTOP, V100

from envfit.locks.text import read_lock

pytestmark = pytest.mark.slow


def git(*words):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words]
    return subprocess.run(command, capture_output=True, check=False).returncode


def versions(folder):
    each = [stack.versions for stack in read_lock(folder / "envfit.lock").stacks]
    return {name: {own.get(name) for own in each} for name in each[0]}


def dependencies(folder):
    return tomli.loads((folder / "envfit.toml").read_text()).get("dependencies", [])


@pytest.fixture
def team(envfit, server, saved):
    for name in ("einops", "elk", "zoo"):
        server.wheel(name, "1.0")
    envfit(f"init {server.request} --with numpy {saved(V100, LAPTOP)}")
    assert envfit("lock").code == 0


def test_add_and_remove_say_each_change_once_and_move_no_other_pin(envfit, server, team, tmp_path):
    before = (tmp_path / "envfit.lock").read_text()
    server.wheel("numpy", "2.0")
    added = envfit("add einops --json")
    assert shapes.lost("add", added.json) == []
    assert added.json["changes"] == ["dependencies: added einops", "einops none -> 1.0"]
    assert dependencies(tmp_path) == ["numpy", "einops"]
    assert envfit("remove Einops").code == 0
    assert (tmp_path / "envfit.lock").read_text() == before
    assert "numpy" in envfit("remove numpi").err


@pytest.mark.parametrize("package", ["absent", "torch==1.0.0"])
def test_what_cannot_be_had_changes_no_file(envfit, team, tmp_path, package):
    before = [path.read_bytes() for path in sorted(tmp_path.glob("envfit.*"))]
    assert envfit(f"add {package}").code == 1
    assert [path.read_bytes() for path in sorted(tmp_path.glob("envfit.*"))] == before


def test_the_projects_own_line_is_not_envfits_to_remove(envfit, server, saved, tmp_path):
    (tmp_path / "requirements.txt").write_text("torch==2.16.0\nsix")
    envfit(f"init --python {PYTHON} {saved(H100)}")
    assert "requirements.txt:2" in envfit("remove six --json").json["error"]["message"]


def branch(envfit, name, line):
    git("checkout", "-b", name, "main")
    assert envfit(line).code == 0
    git("commit", "-am", name)


@pytest.fixture
def repository(team):
    git("init", "-b", "main")
    git("add", ".")
    git("commit", "-m", "first")


@pytest.mark.parametrize("other", ["elk", "zoo"])
@pytest.mark.parametrize("state", ["merging", "diff3", "committed"])
def test_a_merge_keeps_both_sides_pins(envfit, server, repository, tmp_path, other, state):
    branch(envfit, "one", "add einops")
    branch(envfit, "two", f"add {other}")
    for name in ("einops", other, "numpy"):
        server.wheel(name, "2.0")
    assert git(
        "-c", f"merge.conflictStyle={'diff3' if state == 'diff3' else 'merge'}", "merge", "one"
    )
    if state == "committed":  # with its markers, so that git no longer has the sides
        git("commit", "-am", "merged")
    assert envfit("lock --check").code == 2
    assert envfit("lock").code == 0
    found = versions(tmp_path)
    assert [found[name] for name in ("einops", other, "numpy")] == [{"1.0"}] * 3
    assert sorted(dependencies(tmp_path)) == sorted(["numpy", "einops", other])
    assert envfit("lock --check").code == 0


def test_a_merge_keeps_an_upgrade_and_a_removal(envfit, server, repository, tmp_path):
    server.wheel("six", "2.0")
    branch(envfit, "one", "lock --upgrade six --with elk")
    branch(envfit, "two", "remove numpy")
    server.wheel("six", "3.0")
    git("merge", "one")
    assert envfit("lock").code == 0
    found = versions(tmp_path)
    assert (found["six"], dependencies(tmp_path), "numpy" in found) == ({"2.0"}, ["elk"], False)


def test_two_answers_to_one_question_are_the_teams_to_settle(envfit, repository, tmp_path):
    branch(envfit, "one", "add 'numpy<5'")
    branch(envfit, "two", "add 'numpy<4'")
    git("merge", "one")
    before = (tmp_path / "envfit.toml").read_text()
    assert "changed numpy" in envfit("lock --json").json["error"]["message"]
    assert (tmp_path / "envfit.toml").read_text() == before


def test_a_machine_that_moves_to_another_stack_is_named(envfit, team):
    envfit("machines add --name a100 --gpu A100 --driver 470.82.01")
    envfit("lock")
    envfit("machines add --name a100 --driver 535.161.08")
    moved = [line for line in envfit("lock --json").json["changes"] if line.startswith("a100:")]
    assert moved == ["a100: linux-64-cuda11.8 -> linux-64-cuda12.6 (PyTorch 2.14.1 on CUDA 12.6)"]


def test_a_machine_that_is_content_with_the_cpu(envfit, team, tmp_path):
    assert envfit("machines add --name laptop --cpu").code == 0
    envfit("machines add --name laptop --driver 560.94")
    assert "win-64-cpu" in [stack["name"] for stack in envfit("lock --json").json["stacks"]]
    # As the laptop itself would ask, with yet another driver.
    own = "--gpu 'RTX 3060 Laptop' --driver 576.02 --platform win-64"
    assert envfit(f"install --dry-run --json {own}").json["plans"][0]["cuda"] is None
    assert envfit("install --dry-run --gpu 4090 --driver 576.02 --platform win-64").code == 1
    envfit("machines add --name laptop --no-cpu")
    assert "cpu" not in tomli.loads((tmp_path / "envfit.toml").read_text())["machines"][0]
