"""What only Windows does. `scripts/try wine tests` runs these from Linux."""

import ctypes
import hashlib
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from envfit.environments import integrity, user_files
from envfit.environments.receipt import Receipt
from envfit.environments.staging import Staging
from envfit.files import write_text
from envfit.indexes.inventory import Entry, Installed
from envfit.indexes.records import local_path
from envfit.paths import relative, unlimited
from envfit.verifier.standalone import probe

pytestmark = pytest.mark.skipif(os.name != "nt", reason="needs Windows")
DEEP = "/".join(["include" * 8] * 5) + "/header.h"


@pytest.fixture
def deep(tmp_path, monkeypatch):
    """A half-built environment with a long path, under Windows' default limit.

    Wine has no such limit, and GitHub's runners have lifted it.
    """

    def limited(call):
        def refuse(path=".", *more, **options):
            name = str(path.path if isinstance(path, os.DirEntry) else path)
            if len(name) >= 260 and not name.startswith("\\\\?\\"):
                raise FileNotFoundError(name)
            return call(path, *more, **options)

        return refuse

    folder = Staging(tmp_path / "env").stage()
    unlimited(folder / DEEP).parent.mkdir(parents=True)
    unlimited(folder / DEEP).write_bytes(b"text")
    for name in ("stat", "lstat", "scandir", "unlink", "rmdir", "link"):
        monkeypatch.setattr(os, name, limited(getattr(os, name)))
    monkeypatch.setattr(io, "open", limited(io.open))
    return folder


def test_a_file_with_a_long_path_is_not_taken_for_lost(deep):
    entry = Entry(hashlib.sha256(b"text").hexdigest(), 4)
    assert integrity.deviations(deep, [Installed("pip", "tf", "1", "", {DEEP: entry})]) == {}


def test_a_users_file_with_a_long_path_is_found_and_kept(deep, tmp_path):
    found = user_files.find(deep)
    user_files.Passage(deep, tmp_path / "new").share(found)
    assert (found, unlimited(tmp_path / "new" / DEEP).read_bytes()) == ([DEEP], b"text")


def test_a_folder_with_long_paths_is_deleted(deep, tmp_path):
    Staging(tmp_path / "env").tidy()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", [r"\\lab\home\Zoë's thèse", r"D:\Zoë's thèse #2"])
def test_a_path_on_another_drive_or_a_share(name):
    path = Path(name)
    assert local_path(path.as_uri()) == path
    assert Path("C:/work", relative(path, Path("C:/work"))) == path
    assert unlimited(unlimited(path)) == unlimited(path) != path


def test_a_written_file_is_not_hidden(tmp_path):
    """Wine, like a Samba share, hides for good a file whose first name had a dot in front."""
    write_text(tmp_path / "start.pth", "")
    assert not (tmp_path / "start.pth").stat().st_file_attributes & 2


def test_the_probe_lists_the_dlls_that_are_loaded():
    ctypes.WinDLL("winmm")
    assert "winmm.dll" in [Path(name).name.lower() for name in probe.mapped()]


def test_run_ends_with_the_status_of_a_crash(tmp_path):
    startup = {"env": {}, "flags": {}, "path": [], "cards": []}
    (tmp_path / "conda-meta").mkdir()
    Receipt(str(tmp_path.resolve()), [], False, "", "", "Lib", [], [], startup, {}).write(tmp_path)
    crash = [sys.executable, "-c", "import ctypes; ctypes.windll.kernel32.ExitProcess(0xC0000005)"]
    run = [sys.executable, "-m", "envfit", "run", "--prefix", tmp_path, "--", *crash]
    assert subprocess.call(run) == 0xC0000005
