"""The manual's commands parse, its links lead somewhere, and its generated pages are current.

tests/test_packaging.py runs the guides.
"""

import re
import shlex
import sys
from pathlib import Path

import click
import guides
import pytest

from envfit.cli import main
from refreshing import manual

ROOT = Path(__file__).parent.parent.parent
TOP = [
    ROOT / name for name in ("README.md", "CONTRIBUTING.md", "CHANGELOG.md", "scripts/README.md")
]
PAGES = [*TOP, *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(languages):
    for page in PAGES:
        found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
        yield from (text for language, text in found if language in languages)


def commands():
    for text in blocks(("sh", "console")):
        yield from re.findall(r"^(?:\$ |srun .* )?envfit (.+?) *(?:#.*|>.*nodes.*)?$", text, re.M)
    for page in (ROOT / "README.md", *guides.GUIDES.values()):
        yield from re.findall(r"`envfit (\w+ [^`]+)`", page.read_text("utf-8"))


@pytest.mark.parametrize("line", sorted(set(commands())))
def test_a_command_of_the_manual_parses(line):
    words = shlex.split(line)
    command, context = main.envfit, click.Context(main.envfit)
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        command = command.get_command(context, words.pop(0))
    assert command.make_context("envfit", words).command is command


def test_the_python_example_runs(capsys):
    exec(next(blocks(("python",))), {})
    assert "torch==1.13.1" in capsys.readouterr().out


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    targets = ((page.parent / path if path else page, anchor) for path, anchor in links)
    broken = [(t, a) for t, a in targets if not t.exists() or (a and a not in anchors(t))]
    assert broken == []


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the picture shows Linux")
@pytest.mark.parametrize("name", manual.PARTS)
def test_a_generated_page_is_current(name):
    assert (ROOT / "docs" / name).read_text("utf-8") == manual.text(name), "scripts/refresh manual"


def test_a_guide_is_held_to_what_it_shows():
    assert guides.shows("It fits\n...\n  on CUDA 12", "It\nfits here, on CUDA 12")
    assert not guides.shows("It fits\n...", "It cannot run")
    assert not guides.shows("It fits", "It fits, in part")
