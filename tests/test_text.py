"""A file's bytes give the text that its writer saw."""

import random
import sys
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from envfit.files import decode

WORDS = st.text(
    st.characters(codec="utf-8", exclude_categories=["Cc"], exclude_characters="\ufeff"),
    max_size=40,
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@given(words=WORDS)
@example(words="冲垛仿季" * 4)
def test_unicode_is_never_taken_for_a_code_page(encoding, words):
    text = f'{{"name": "{words}", "platform": "linux-64"}}\n'
    assert decode(text.encode(encoding), "the file") == text


LOG = """\
tensorflow-gpu 2.2.0, GeForce RTX 3090, Driver Version: 455.23.04, Ubuntu 20.04
InternalError: Blas GEMM launch failed : a.shape=(32, 784), b.shape=(784, 128)
"""
LOGS = {
    "cp866": f"После обновления драйвера не работает:\n{LOG}".encode("cp866"),
    "cp850": f"Après la mise à jour ╔══╗\n{LOG}".encode("cp850"),
    "gb18030": f"更新驱动以后\n{LOG}".encode("gb18030"),
    "cut-character": f"{LOG}显卡".encode()[:-1],
    "cut-utf-16": LOG.encode("utf-16")[:-1],
    "nul-inside": LOG.replace("\n", "\n" + "\0" * 4096, 1).encode(),
    "nul-first": b"\0" * 100_001 + LOG.encode(),
    "appended-utf-16": b"Log\r\n" + LOG.encode("utf-16-le"),
    "no-break-spaces": LOG.replace(" ", "\xa0").encode(),
}


@pytest.mark.parametrize("form", LOGS)
def test_nothing_in_a_log_stops_its_diagnosis(envfit, form):
    Path("plain").write_text(LOG)
    Path("odd").write_bytes(LOGS[form])
    plain, odd = (envfit("doctor --json", name).json for name in ("plain", "odd"))
    assert odd["findings"][0]["cause"] == "gpu-too-new"
    assert odd["findings"][0]["fixes"] == plain["findings"][0]["fixes"]


@pytest.mark.parametrize(
    "data",
    [random.Random(0).randbytes(5000), b"\0" * 99, Path(sys.executable).read_bytes()],
    ids=["noise", "zeros", "program"],
)
def test_a_binary_file_is_no_log(envfit, data):
    Path("file").write_bytes(data)
    result = envfit("doctor file")
    assert (result.code, result.err) == (2, "error: file is not a text file.\n")


def test_a_dependency_file_in_two_encodings_is_refused_with_the_cause(envfit):
    Path("requirements.txt").write_bytes(b"torch==2.4.1\r\n" + "tqdm\r\n".encode("utf-16-le"))
    result = envfit("solve --gpu 3090 --json")
    assert result.code == 2
    assert "from line 2 on, as when PowerShell's >>" in result.json["error"]["message"]


def test_no_break_spaces_are_spaces_and_a_comment_may_be_in_any_code_page(envfit):
    Path("requirements.txt").write_bytes(
        "torch\xa0==\xa02.4.1\n".encode() + b"tqdm  # d\xe9j\xe0\n"
    )
    pip = envfit("solve --gpu 3090 --platform linux-64 --json").json["plans"][0]["pip"]
    assert pip[:2] == ["torch==2.4.1", "tqdm"]
