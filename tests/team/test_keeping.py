"""No command for teams loses a line, a machine or a package."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import tomli
from team.lab import H100, MAC, V100, machine

from envfit.api.lock import lock
from envfit.api.team import add_machines, list_machines
from envfit.errors import InputError
from envfit.locks.inputs import Inputs
from envfit.locks.team import joined
from envfit.locks.text import read_lock
from envfit.matrices.tables.frameworks import INDEX
from envfit.measure.recording import record

CONFIG, LOCK = Path("envfit.toml"), Path("envfit.lock")
WRITERS = {
    "Dockerfile": "solve -f onnxruntime --cpu --gpu none --platform linux-64 -o Dockerfile",
    "pyproject.toml": "solve -f onnxruntime --cpu --gpu none -o pyproject.toml",
    "a.requirements.txt": "export --format explicit --stack mac -o a.txt",
    "setup.sh": "onboard --source envfit==1",
    "setup.ps1": "onboard --source envfit==1 --prefix \u00e9",
}


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def entries():
    return {name: m for m in list_machines().inputs.machines for name in m.names}


@pytest.mark.parametrize("name", WRITERS)
def test_a_generated_file_is_replaced_until_it_is_edited(frozen, envfit, name):
    path, command, before = Path(name), WRITERS[name], snapshot()
    assert envfit(command).code == 0
    written = path.read_bytes()
    path.write_bytes(written.replace(b"\n", b"\r\n"))
    assert envfit(command).code == 0 and path.read_bytes() == written

    for other in snapshot().keys() - before.keys():
        other.unlink()
    path.write_bytes(written + b"# mine\n")
    before, result = snapshot(), envfit(command)
    assert result.code == 2 and "was edited after" in result.err
    assert snapshot() == before
    assert envfit(f"{command} --force").code == 0 and path.read_bytes() == written


def test_a_file_with_no_checksum_is_replaced_only_by_its_own_text(envfit):
    line = "solve -f onnxruntime --cpu --gpu none --format pip"
    Path("a.txt").write_text(envfit(line).out)
    result = envfit(f"{line} --with six -o a.txt")
    assert result.code == 2 and "has no checksum" in result.err
    assert envfit(f"{line} -o a.txt").code == envfit(f"{line} --with six -o a.txt").code == 0


def test_measured_rows_that_were_edited_are_kept(tmp_path):
    path, row = tmp_path / "rows.toml", {"title": "A", "url": "https://a.example", "source": "-"}
    record(path, INDEX, {"name": "a"} | row)
    first, _, *rest = path.read_text().splitlines(keepends=True)
    path.write_text("".join([first, *rest]))  # as it was written with no checksum
    record(path, INDEX, {"name": "b"} | row)
    path.write_text(edited := path.read_text().replace('"A"', '"Ours"'))
    with pytest.raises(InputError, match="was edited"):
        record(path, INDEX, {"name": "a"} | row)
    assert path.read_text() == edited and len(tomli.loads(edited)["index"]) == 2


@pytest.mark.skipif(not shutil.which("sh"), reason="needs sh")
def test_setup_sh_runs_with_crlf_and_git_is_told_to_keep_lf(frozen, envfit):
    Path(".gitattributes").write_bytes(b"*.pt binary # \xe9")
    for _ in range(2):
        assert envfit("onboard --source envfit==1").code == 0
    assert Path(".gitattributes").read_bytes() == b"*.pt binary # \xe9\n/setup.sh text eol=lf\n"
    script, python = Path("setup.sh"), Path(".envfit-tool/env/bin/python")
    script.write_bytes(script.read_bytes().replace(b"\n", b"\r\n"))
    python.parent.mkdir(parents=True)
    python.write_text('#!/bin/sh\necho "$*"\n')
    python.chmod(0o755)
    Path(".envfit-tool/source").write_text("envfit==1\n")
    said = subprocess.check_output(["sh", "setup.sh", "--cpu"], stderr=subprocess.STDOUT)
    assert said.startswith(b"-I -m envfit install --prefix=.envfit --cpu\nReady.")


@pytest.mark.slow
def test_parallel_edits_all_land(envfit):
    envfit("init -f onnxruntime --gpu none --name login")
    add = [sys.executable, "-m", "envfit", "machines", "add", "--gpu", "3090", "--name"]
    runs = [subprocess.Popen([*add, f"gpu{number}"]) for number in range(8)]
    assert [run.wait() for run in runs] == [0] * 8
    assert len(entries()) == 9 and list(snapshot()) == [CONFIG]


def test_an_update_keeps_what_was_not_restated(envfit):
    text = '[[machines]]\nname = "d"\n# Room\xa04\nplatform = "linux-aarch64"\ngpus = ["3090"]\n'
    text += 'driver = "535.161.08"\nglibc = "2.31"\n'
    CONFIG.write_text(text, "utf-8")
    assert envfit("machines add --name d --driver 580.65.06").code == 0
    assert CONFIG.read_text("utf-8") == text.replace("535.161.08", "580.65.06")
    envfit("machines add --name d --gpu A100")
    assert entries()["d"].description == "linux-aarch64, A100, driver 580.65.06, glibc 2.31"
    Path("smi.txt").write_text("NVIDIA A100, 590.48.01\n")
    envfit("machines add --name d --machine smi.txt")
    assert (entries()["d"].platform, entries()["d"].glibc) == ("linux-aarch64", "2.31")


@pytest.mark.parametrize("hostnames", [True, False])
def test_two_files_of_one_name_are_two_machines(envfit, hostnames):
    def add(folder, driver):
        one = replace(machine("host", "V100", driver), hostname=folder if hostnames else None)
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "node.json").write_text(json.dumps(one.to_json()))
        assert envfit(f"machines add --machine {folder}/node.json").code == 0
        return {name: member.driver for name, member in entries().items()}

    add("a", "535.161.08")
    assert add("b", "550.54.14") == {"node": "535.161.08", "node-2": "550.54.14"}
    assert add("b", "570.86.10") == {"node": "535.161.08", "node-2": "570.86.10"}


def test_two_typed_machines_that_get_one_name_are_two_machines(envfit):
    for gpus in ("4090", "2x4090", "4090"):
        envfit(f"machines add --gpu {gpus} --driver 550.54.14")
    assert list(entries()) == ["geforce-rtx-4090-550", "geforce-rtx-4090-550-2"]


def test_init_beside_a_lock_keeps_its_machines_and_stores_no_token(frozen, envfit):
    CONFIG.unlink()
    assert envfit("init --with 'a @ https://h.example/a-1-py3-none-any.whl?token=x'").code == 2
    assert not CONFIG.exists()
    assert envfit("init").code == envfit("lock --check").code == 0 and CONFIG.exists()


def test_a_damaged_lock_that_alone_lists_the_machines_is_not_replaced(frozen, envfit):
    CONFIG.unlink()
    LOCK.write_text(cut := LOCK.read_text()[:-30])
    assert envfit("lock -f torch --upgrade --offline").code == 2 and LOCK.read_text() == cut


def test_a_config_in_a_code_page_is_neither_misread_nor_spoilt(frozen, envfit):
    CONFIG.write_bytes(data := b"# B\xfcro\n" + CONFIG.read_bytes())
    assert envfit("lock --check").code == 0
    assert "line 1, is not UTF-8" in envfit("machines remove mac").err
    assert CONFIG.read_bytes() == data
    CONFIG.write_bytes(data.replace(b'"ws"', b'"b\xfcro"'))
    assert envfit("machines list").code == 2


@pytest.mark.slow
@pytest.mark.parametrize("config", [True, False])
def test_the_flags_of_lock_add_to_what_the_team_has(server, envfit, saved, config):
    server.wheel("attrs", "1.0")
    envfit(f"{'init' if config else 'lock'} {server.request} --with numpy {saved(V100, MAC)}")
    assert envfit(f"lock {saved(H100)}").code == envfit("lock --with attrs").code == 0
    assert envfit("lock -f torch==2.14.1 --with 'NumPy<2'").code == 0
    inputs = read_lock(LOCK).inputs
    assert sorted(inputs.names) == ["h100", "mac", "v100"]
    assert (inputs.frameworks, inputs.dependencies) == (("torch==2.14.1",), ("NumPy<2", "attrs"))
    assert envfit("lock --check").code == 0 and CONFIG.exists() == config
    before = snapshot()
    assert envfit("lock --with absent").code == 1 and snapshot() == before


@pytest.mark.slow
def test_a_machine_that_is_added_while_lock_resolves_is_locked_too(server, envfit, saved):
    envfit(f"init {server.request} {saved(V100)}")
    lock(machines=H100, progress=lambda step: add_machines(MAC))
    assert sorted(entries()) == sorted(read_lock(LOCK).inputs.names) == ["h100", "mac", "v100"]


def test_a_flag_replaces_only_the_line_on_its_own_subject(matrix):
    kept = ("git+https://git.example/a", "numpy<2; os_name == 'nt'")
    flags = Inputs(("tf",), ("git+https://git.example/b", "NumPy>=2"), cpu=True)
    before = Inputs(("torch", "tensorflow<2"), (*kept, "numpy"), require_gpu=True)
    after = Inputs(("torch", "tf"), (*kept, *flags.dependencies), cpu=True)
    assert joined(before, flags, matrix) == after
