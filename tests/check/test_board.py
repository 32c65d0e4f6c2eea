"""A fleet at a glance, from `check` and from `matrix`."""

import shutil
from html.parser import HTMLParser

import pytest
from team.lab import FROZEN

HOSTILE = "<img src=x onerror=alert(1)> | *a* [b](c) @all"
FLEET = f"""
[[machines]]
names = ["gpu01", "gpu02"]
platform = "linux-64"
gpus = ["4x V100"]
driver = "535.161.08"

[[machines]]
name = "gpu03"
platform = "linux-64"
gpus = ["4x V100"]
driver = "535.183.01"

[[machines]]
name = "a100"
platform = "linux-64"
gpus = ["A100"]
driver = "470.82.01"

[[machines]]
name = "{HOSTILE}"
platform = "linux-64"
gpus = ["5090"]
driver = "580.65.06"

[[machines]]
name = "laptop"
platform = "win-64"
gpus = ["4090"]
driver = "581.15"
cpu = true
"""
CHECK = "check requirements.txt --machine envfit.toml"
MATRIX = "matrix -f 'torch<=2.16.0' --machine envfit.toml"


@pytest.fixture(autouse=True)
def _team(tmp_path):
    (tmp_path / "envfit.toml").write_text(FLEET)
    (tmp_path / "requirements.txt").write_text("torch==2.11.0")


def states(board):
    return {row["machines"][0]: [cell["state"] for cell in row["cells"]] for row in board["rows"]}


def test_like_machines_share_a_row_and_each_has_its_verdict(envfit):
    answer = envfit(f"{CHECK} --json").json
    assert [one["fits"] for one in answer["machines"]] == [False] * 4 + [True] * 2
    board = answer["fleet"]
    assert board["columns"] == ["PyTorch 2.11.0 CUDA 13.0", "PyTorch 2.11.0 CPU"]
    assert board["rows"][0]["machines"] == ["gpu01", "gpu02", "gpu03"]
    assert board["rows"][0]["hardware"] == "4x Tesla V100, driver 535, linux-64"
    assert states(board)["laptop"] == ["absent", "cpu"]


def test_upgrades_are_ranked_and_none_is_offered_that_gains_nothing(envfit):
    notes = envfit(f"{CHECK} --json").json["fleet"]["notes"]
    holder, *_ = notes["Who holds the team back"]
    assert holder.startswith("a100: up to PyTorch 2.7.1.")
    (upgrade,) = notes["Driver upgrades, by what they unlock"]
    assert upgrade.startswith("a100: with driver 580.65.06 or later, the pins fit as they are")
    assert upgrade.endswith("the whole team can go to 2.14.1.")
    assert "580 no longer support the Tesla V100" in notes["What an upgrade would break"][0]


def test_matrix_takes_any_mix_of_platforms(envfit):
    board = envfit(f"{MATRIX} --json").json["fleet"]
    newest = {
        name: board["columns"][row.index("yes")]
        for name, row in states(board).items()
        if "yes" in row
    }
    assert newest == {"gpu01": "2.14.1", "a100": "2.7.1", HOSTILE: "2.16.0"}
    assert set(states(board)["laptop"]) == {"cpu"}
    assert all(len(line) <= 80 for line in envfit(MATRIX).out.splitlines())
    assert envfit(f"{MATRIX} --format csv").code == 2


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("command", [CHECK, MATRIX])
def test_a_page_needs_nothing_else_and_names_stay_text(envfit, command):
    page = Page(envfit(f"{command} --format html").out)
    assert page.tags.isdisjoint({"img", "script", "link", "a"}) and "table" in page.tags
    assert page.attributes.isdisjoint({"src", "href", "onerror"})
    assert HOSTILE in page.text


@pytest.mark.parametrize("command", [CHECK, MATRIX])
def test_names_stay_text_in_markdown(envfit, command):
    from markdown_it import MarkdownIt

    text = envfit(f"{command} --format markdown").out
    page = Page(MarkdownIt("commonmark").enable("table").render(text))
    assert page.tags.isdisjoint({"img", "a", "em"}) and "table" in page.tags
    assert HOSTILE.replace("@", "@\u200b") in page.text


def test_envfits_own_lock(envfit, tmp_path):
    for name in ("envfit.toml", "envfit.lock"):
        shutil.copy(FROZEN / "format-1" / name, tmp_path)
    assert envfit("check --machine envfit.toml").code == 0
    result = envfit("check envfit.lock --gpu K80 --driver 470.82.01 --json")
    assert (result.code, result.json["machines"][0]["fits"]) == (1, False)
    assert result.json["fixes"][0]["command"].startswith("envfit ")
    assert envfit("check --gpu 'Mystery=9.9' --python 3.11").code == 2
