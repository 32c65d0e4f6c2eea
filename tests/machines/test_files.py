"""Each file in files/ has a TOML beside it: the machines that it describes, or the error."""

import json
from pathlib import Path

import pytest
import tomli
from hypothesis import given, settings
from hypothesis import strategies as st

from envfit.api.machines import machines
from envfit.errors import InputError
from envfit.hardware.files.read import read_machines
from envfit.hardware.files.smi import read_smi

FILES = sorted(p for p in Path(__file__).with_name("files").iterdir() if p.suffix != ".toml")
GOOD = [path for path in FILES if not path.name.startswith("bad-")]
BAD = [path for path in FILES if path not in GOOD]
DEFAULTS = {"driver": None, "cuda_ceiling": None, "glibc": None, "driver_state": "ok"}
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "coloured": lambda text: f"\x1b[1;32m{text}\x1b[0m".encode(),
    "prompt": lambda text: f"[me@login ~]$ cat saved\n\n{text}\n[me@login ~]$ ".encode(),
}


def expected(path):
    return tomli.loads(path.with_suffix(".toml").read_text())


def described(found):
    return [machine.to_json() for machine in found]


@pytest.mark.parametrize("path", GOOD, ids=lambda path: path.stem)
def test_file_describes_its_machines(path):
    for machine, wanted in zip(machines([path]), expected(path)["machine"], strict=True):
        got = machine.to_json()
        assert wanted.pop("note", "") in " ".join(machine.notes)
        gpus = [" ".join([gpu.name, *map(str, gpu.capabilities)]) for gpu in machine.gpus]
        assert gpus == wanted.pop("gpus")
        for key, value in ({"name": path.stem} | DEFAULTS | wanted).items():
            assert (got[key] if key in got else [gpu[key] for gpu in got["gpus"]]) == value, key


@pytest.mark.parametrize("path", BAD, ids=lambda path: path.stem)
def test_bad_file_is_refused_with_its_cause(envfit, path):
    result = envfit("detect --json --machine", path)
    error = result.json["error"]
    assert result.code == 2
    assert str(path) in error["message"]
    assert expected(path)["error"] in error["message"] + error["detail"]


@pytest.mark.parametrize("way", SAVED_AS)
def test_files_read_the_same_however_saved(way, tmp_path):
    for path in GOOD:
        (tmp_path / path.name).write_bytes(SAVED_AS[way](path.read_text()))
        assert described(machines([tmp_path / path.name])) == described(machines([path])), path


def test_detect_reads_its_own_json(envfit, tmp_path):
    flags = [word for path in GOOD for word in ("--machine", path)]
    written = envfit("detect --json", *flags).out
    (tmp_path / "all.jsonl").write_text(written)
    assert envfit("detect --json --machine all.jsonl").out == written


def test_every_file_can_be_shown(envfit):
    shown = envfit("detect", *[word for path in GOOD for word in ("--machine", path)]).out
    assert "GeForce GT 710, Fermi (2.1) or Kepler (3.5), 2001 MiB" in shown
    assert "NVIDIA GeForce RTX 7090, capability unknown" in shown
    assert "driver    440.33.01, for CUDA up to 10.2" in shown
    assert "driver    version unknown, not working" in shown


def test_a_toolkits_version_is_no_ceiling(matrix):
    assert read_smi("CUDA version: 10.1\nDriver version: 470.57.02", matrix).cuda_ceiling is None


def test_names_from_files_stay_text(matrix):
    text = json.dumps({"name": "a\nb\x1b[2J", "gpus": [{"name": "T4\nRUN rm"}]})
    [machine] = read_machines(text, "file", "file", matrix)
    assert (machine.name, machine.gpus[0].name) == ("a b [2J", "T4 RUN rm")


@settings(max_examples=150)
@given(st.data())
def test_damaged_files_are_read_or_refused(matrix, data):
    text = data.draw(st.sampled_from(GOOD)).read_text()
    start = data.draw(st.integers(0, len(text)))
    end = start + data.draw(st.sampled_from([0, 1, 5, 40, len(text)]))
    patch = data.draw(
        st.sampled_from(["", "null", "[]", '"', "\n", "５５", "9" * 5000]) | st.text()
    )
    try:
        found = read_machines(text[:start] + patch + text[end:], "file", "file", matrix)
    except InputError as error:
        assert error.message.startswith("file") and error.message.isprintable()
    else:
        assert found
        assert all(gpu.name.isprintable() for machine in found for gpu in machine.gpus)
