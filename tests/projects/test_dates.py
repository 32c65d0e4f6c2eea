"""A repository's day, from real git histories."""

import os
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture
def commit(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)

    def make(day, files, author="someone"):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        git = ["git", "-c", f"user.name={author}", "-c", "user.email=x@example.invalid"]
        for words in (["add", "."], ["commit", "-qm", "x", f"--date={day}T12:00:00"]):
            subprocess.run([*git, *words], cwd=tmp_path, env=os.environ, check=True)

    return make


def answer(envfit, gpu="3090"):
    plan = envfit(f"solve --gpu {gpu} --platform linux-64 --json").json["plans"][0]
    return plan["frameworks"][0]["version"], plan["python"], plan["as_of"]


def test_the_last_change_of_its_dependency_files_by_a_person_dates_it(envfit, commit):
    commit("2021-08-01", {"requirements.txt": "torch\n"})
    commit("2024-01-01", {"train.py": "import torch\n"})
    commit("2025-01-01", {"requirements.txt": "torch\ntqdm\n"}, "dependabot[bot]")
    assert answer(envfit) == ("1.9.0", "3.9", "2021-08-01")


def test_a_newer_card_gets_the_nearest_release_and_keeps_the_day(envfit, commit):
    commit("2021-08-01", {"requirements.txt": "torch\n"})
    assert answer(envfit, "5090") == ("2.7.1", "3.9", "2021-08-01")


def test_with_no_dependency_file_its_code_dates_it(envfit, commit):
    commit("2023-03-01", {"train.py": "import torch\n"})
    commit("2026-01-01", {"README.md": "News\n"})
    assert answer(envfit) == ("1.13.1", "3.10", "2023-03-01")


def test_old_pins_outweigh_a_later_touch(envfit, commit):
    commit("2025-06-01", {"requirements.txt": "torch==1.13.1\ntqdm\n"})
    assert answer(envfit)[2] == "2023-06-16"
