"""The manual's commands are real: all are parsed, and those that need no index are run."""

import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

from envfit.cli import main

ROOT = Path(__file__).parent.parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
OFFLINE = ("detect", "solve", "doctor", "init", "machines")
# These show a fault, or a refusal.
FAULTY = ("doctor", "solve -f tensorflow-gpu==2.2 --gpu 3090")


def blocks(languages):
    for page in PAGES:
        found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
        yield from (text for language, text in found if language in languages)


COMMANDS = sorted(
    {
        line
        for text in blocks(("sh", "console"))
        for line in re.findall(r"^(?:\$ )?envfit (.*?) *(?:#.*)?$", text, re.M)
        if line
    }
)


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_of_the_manual(envfit, desk, line):
    words = shlex.split(line)
    command, context = main.envfit, click.Context(main.envfit)
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        command = command.get_command(context, words.pop(0))
    command.make_context("envfit", words)  # raises on a flag that does not exist

    if line.startswith(OFFLINE) and line != "doctor":
        shutil.copytree(desk / "repo", desk / "path/to/repo")
        shutil.copy(desk / "machine.json", desk / "nodes.jsonl")
        shutil.copy(desk / "error.txt", desk / "issue.txt")
        if line.startswith("init"):
            (desk / "envfit.toml").unlink()
        if line.startswith("solve") and not re.search("--gpu|--machine", line):
            line += " --gpu 1080 --driver 535.161.08 --platform linux-64"  # in place of this host
        assert envfit(line).code == (1 if line.startswith(FAULTY) else 0)


def test_the_readmes_output_is_real(envfit):
    prompt, *shown = next(blocks(("console",))).splitlines()
    assert envfit(prompt.removeprefix("$ envfit")).out.splitlines()[: len(shown) - 1] == shown[:-1]


def test_the_python_example_runs(capsys):
    exec(next(blocks(("python",))), {})
    assert "torch==1.13.1" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
