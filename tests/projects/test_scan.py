import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envfit.projects import scan as scanning
from envfit.projects.code import Watcher

WATCHER = Watcher(["tensorflow.contrib", "tensorflow.train.Saver", "torch._six", "torch._six.abc"])
TF = "import tensorflow as tf\n"
OLD = TF + "tf.contrib.slim\n"


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        (TF + "x = tf.contrib.a + tf.contrib.b\ntf.train.Saver()", [2, 3]),
        ("import os, tensorflow.python\ntensorflow.contrib", [2]),
        ("from tensorflow import (\n  train as t,\n  contrib)\nt.Saver()", [1, 4]),
        ("from torch._six import abc, inf", [1, 1]),
        (TF + "print 'python 2', tf.contrib", [2]),
        (TF + "def f():\n    if x:\n        return tf.contrib", [4]),
        (TF + "'''\ntf.contrib\n''' # tf.contrib\n\"tf.contrib\" + r'\\'' + tf.contrib", [5]),
        (TF + "self.tf.contrib, mytf.contrib, tf.contribute, tf.train.Checkpoint", []),
        ("import other as tf\ntf.contrib", []),
        ("try:\n    from torch._six import inf\nexcept ImportError:\n    import torch._six", []),
        (TF + "if tf.__version__ < '2':\n    tf.contrib\nelse:\n    tf.contrib\ntf.contrib", [6]),
        (TF + "x = tf.contrib if hasattr(tf, 'contrib') else None", []),
        ("if a:\n    import tensorflow.compat.v1 as tf\nelse:\n    " + OLD, []),
    ],
)
def test_which_lines_count(source, lines):
    assert [mention.line for mention in WATCHER.read(source).mentions] == lines


def test_only_imports_that_always_run_count():
    source = "'''import a'''\nimport b.c as d\nfrom . import e\ntry:\n    import f\nfrom g import h"
    assert WATCHER.read(source).imports == {"b": 2, "g": 6}


WORDS = ["import ", "from ", "tensorflow", " as ", "tf", ".contrib", "try:", *"\n '\"\\#(),."]


@given(st.lists(st.sampled_from(WORDS), max_size=30).map("".join))
def test_any_text_gives_lines_that_exist(text):
    source = f"{OLD}\n{text}"
    lines = [mention.line for mention in WATCHER.read(source).mentions]
    assert 2 in lines
    assert all(0 < line <= source.count("\n") + 1 for line in lines)


def scanned(folder, matrix, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return scanning.scan(folder, matrix)


def test_environments_and_data_are_skipped(tmp_path, matrix):
    skipped = ["py37/pyvenv.cfg", "py37/a.py", "c/conda-meta/x", "c/a.py", ".git/a.py", "runs/a.py"]
    skipped += ["uv/CACHEDIR.TAG", "uv/archive/a.py", "data/cats/0.jpg", "data/cats/raw/a.py"]
    read = ["data/loader.py", "pkg/data/__init__.py", "pkg/data/load.py"]
    found = scanned(tmp_path, matrix, dict.fromkeys(skipped + read, OLD))
    assert [use.place.file for use in found.uses] == read


@pytest.mark.parametrize("version", [3, 4])
def test_a_notebook_gives_cell_and_line(tmp_path, matrix, version):
    key = "source" if version == 4 else "input"
    cells = [
        {"cell_type": "code", key: ["!pip install it's\n", TF]},
        {"cell_type": "markdown", key: ["tf.contrib"]},
        {"cell_type": "code", key: "%time\ntf.contrib", "outputs": ["tf.contrib"]},
    ]
    notebook = {"cells": cells} if version == 4 else {"worksheets": [{"cells": cells}]}
    found = scanned(tmp_path, matrix, {"a.ipynb": json.dumps(notebook)})
    assert [str(use.place) for use in found.uses] == ["a.ipynb, cell 3:2"]


@pytest.mark.skipif(os.name == "nt", reason="needs a named pipe")
def test_what_cannot_be_scanned_is_named(tmp_path, matrix, monkeypatch):
    monkeypatch.setattr(scanning, "FILE_LIMIT", 5)
    os.mkfifo(tmp_path / "d.py")
    (tmp_path / "loop").symlink_to(tmp_path)
    files = {"a.ipynb": "{", "b.ipynb": "[]", "c.py": "#" * 3_000_000, "e.py": OLD, "f.py": OLD}
    found = scanned(tmp_path, matrix, files)
    assert [line.place.file for line in found.unread] == [
        "a.ipynb",
        "b.ipynb",
        "c.py",
        "d.py",
        "f.py",
    ]
    assert [use.place.file for use in found.uses] == ["e.py"]
