import os
import subprocess
import sys

import pytest

from envfit.matrices import Matrix, cache
from envfit.matrices.load import all_tables
from envfit.matrices.schema import Document

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "FOLDER", tmp_path / "rows")
    return cache.FOLDER


@pytest.fixture
def source(tmp_path, folder):
    """A file for which the cache holds "old"."""
    path = tmp_path / "a.toml"
    path.write_text("1")
    assert cache.cached("a", [path], lambda: "old") == "old"
    return path


def again(source):
    return cache.cached("a", [source], lambda: "new")


def test_cached_rows_equal_those_that_were_read(folder):
    tables = all_tables()
    first = [Matrix().rows(table) for table in tables.values()]
    assert {path.name for path in folder.iterdir()} == set(tables)
    assert [Matrix().rows(table) for table in tables.values()] == first


def test_an_unchanged_file_is_not_read_again(source):
    assert again(source) == "old"


def test_a_changed_file_is_read_again(source):
    os.utime(source, (1, 1))
    assert again(source) == "new"


def test_changed_code_reads_again(source, monkeypatch):
    monkeypatch.setattr(cache, "_code", lambda: "another release")
    assert again(source) == "new"


@pytest.mark.parametrize(
    "harm", [lambda data: b"", lambda data: data[:-1], lambda data: data.replace(b"old", b"odd")]
)
def test_a_damaged_cache_is_replaced(source, folder, harm):
    (folder / "a").write_bytes(harm((folder / "a").read_bytes()))
    assert again(source) == "new"
    assert cache.cached("a", [source], lambda: "newer") == "new"


@posix
def test_a_folder_that_others_can_write_is_not_used(source, folder):
    folder.chmod(0o775)
    assert again(source) == "new"
    folder.chmod(0o755)
    assert again(source) == "old"


def test_a_cache_that_cannot_be_written_is_done_without(folder):
    folder.touch()
    assert Matrix().builds("torch")


def test_an_overlay_is_never_cached(folder):
    row = {"name": "ours", "title": "Ours", "url": "https://a.example", "source": "us"}
    assert "ours" in Matrix(overlay=[Document("a.toml", {"index": [row]})]).index_urls
    assert not folder.exists()


def test_a_second_solve_needs_no_parser(tmp_path):
    code = f"""
import pathlib, sys
from envfit.matrices import cache
cache.FOLDER = pathlib.Path({str(tmp_path / "rows")!r})
from envfit.cli.main import run
assert run(["solve", "--framework", "torch", "--gpu", "3090"]) == 0
print("loaded:", *sorted({{"cattrs", "tomli"}} & set(sys.modules)))
"""
    command = [sys.executable, "-c", code]
    lines = [subprocess.check_output(command, text=True).splitlines()[-1] for _ in range(2)]
    assert lines == ["loaded: cattrs tomli", "loaded:"]
