"""Whatever happens to an install, the previous environment works and a rerun finishes the job."""

import os
import shutil
import signal
import subprocess
import sys
import threading

import pytest

from envfit.environments import staging
from envfit.errors import EnvfitError, InputError
from envfit.indexes import conda

slow = pytest.mark.slow
SIGNALS = [getattr(signal, name) for name in ("SIGKILL", "SIGINT") if hasattr(signal, name)]
# Runs envfit, and signals it and its children just before the call that it is told to.
KILLER = """
import os, pkgutil, sys
from envfit.cli.main import main
owner, _, name = sys.argv.pop(1).rpartition(".")
number = int(sys.argv.pop(1))
setattr(pkgutil.resolve_name(owner), name, lambda *_, **__: os.killpg(0, number))
main()
"""


def beside(prefix):
    return [path.name for path in prefix.parent.iterdir() if path != prefix]


@slow
def test_a_kill_at_each_stage(server, command, install, plan, prefix, version):
    subprocess.run(command("1.0"), check=True, capture_output=True)
    (prefix / "notes.txt").write_text("mine")
    for call, survivor in [
        ("envfit.indexes.conda.Rattler.resolve", "1.0"),
        ("envfit.indexes.wheels.Uv.resolve", "1.0"),
        ("envfit.indexes.conda.Rattler.install", "1.0"),
        ("envfit.indexes.wheels.Uv.install", "1.0"),
        ("envfit.indexes.launchers.retarget", "1.0"),
        ("envfit.environments.integrity.detach", "1.0"),
        ("envfit.environments.replacement.Replacement.carry", "1.0"),
        ("envfit.environments.receipt.Receipt.write", "1.0"),
        ("envfit.environments.user_files.Passage.share", "1.0"),
        ("envfit.environments.staging.Staging.swap", "1.0"),
        ("envfit.environments.user_files.Passage.move", "2.0"),
    ]:
        words = [sys.executable, "-c", KILLER, call, str(signal.SIGKILL.value), *command("2.0")[3:]]
        done = subprocess.run(words, start_new_session=True, capture_output=True)
        assert (call, done.returncode, version()) == (call, -signal.SIGKILL, survivor)
        assert (prefix / "notes.txt").read_text() == "mine"
    subprocess.run(command("2.0"), check=True, capture_output=True)
    assert (version(), (prefix / "notes.txt").read_text(), beside(prefix)) == ("2.0", "mine", [])


@slow
@pytest.mark.parametrize("number", SIGNALS)
@pytest.mark.parametrize("file", [".tar.bz2", ".whl"])
def test_a_signal_to_envfit_alone_in_a_download(server, command, prefix, version, file, number):
    subprocess.run(command("1.0"), check=True, capture_output=True)
    server.conda("pip", "2.0")
    process = subprocess.Popen(command("2.0"), stderr=subprocess.PIPE, stdout=subprocess.DEVNULL)

    def stop(path):
        if path.endswith(file) and "2.0" in path:
            process.send_signal(number)
            process.wait()

    server.before = stop
    said = process.communicate()[1].decode()
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    assert version() == "1.0" and "Traceback" not in said
    subprocess.run(command("2.0"), check=True, capture_output=True)
    assert (version(), beside(prefix)) == ("2.0", [])


@slow
@pytest.mark.parametrize("kind", ["conda", "wheel"])
def test_a_dropped_connection(server, install, plan, version, kind, monkeypatch):
    monkeypatch.setenv("UV_HTTP_RETRIES", "1")
    install(plan("toy==1.0"))
    path = server.conda("big", "1") if kind == "conda" else server.wheel("big", "1")
    wanted = plan("toy==2.0", conda=("big",)) if kind == "conda" else plan("toy==2.0", "big")
    server.drops[path] = 100
    with pytest.raises(EnvfitError) as caught:
        install(wanted)
    assert (caught.value.exit_code, version()) == (3, "1.0"), caught.value.detail
    server.drops[path] = 1
    install(wanted)
    assert version() == "2.0"


@slow
def test_a_download_that_goes_silent_is_tried_again(server, install, plan, version, monkeypatch):
    monkeypatch.setattr(conda, "_PATIENCE", 3)
    path, over = server.conda("big", "1"), threading.Event()
    server.before = lambda asked: (
        asked == path and server.requests.count(path) == 1 and over.wait(60)
    )
    install(plan("toy", conda=("big",)))
    over.set()
    assert (version(), server.requests.count(path)) == ("2.0", 2)


@slow
@pytest.mark.parametrize("kind", ["conda", "wheel", "sdist"])
def test_a_wrong_hash(server, install, plan, prefix, version, kind):
    install(plan("toy==1.0"))
    publish = getattr(server, kind)
    path = publish("bad", "1")
    listed = {page: list(files) for page, files in server.pages.items()}
    index = {name: dict(records) for name, records in server.repodata.items()}
    assert publish("bad", "1", files={"changed.py": ""}) == path
    server.pages, server.repodata = listed, index
    with pytest.raises(EnvfitError) as caught:
        install(plan("toy==2.0", conda=("bad",)) if kind == "conda" else plan("toy==2.0", "bad"))
    assert caught.value.cause == "hash-mismatch", caught.value.detail
    assert (version(), beside(prefix)) == ("1.0", [])


@slow
def test_too_little_space_is_refused_before_any_download(server, install, plan):
    path = server.conda("huge", "1", size=10**15)
    with pytest.raises(EnvfitError, match=r"needs 1500000\.0 GB") as caught:
        install(plan("toy", conda=("huge",)))
    assert caught.value.cause == "disk-full" and path not in server.requests


@slow
@pytest.mark.parametrize("kind", ["conda", "wheel"])
def test_a_disk_that_fills_up(server, command, prefix, version, kind):
    """A limit on file size fails writes as a full disk or quota does, and needs no root."""
    subprocess.run(command("1.0"), check=True, capture_output=True)
    getattr(server, kind)("pip" if kind == "conda" else "six", "2.0", files={"big": bytes(2**21)})
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1024; exec "$@"', "sh", *command("2.0")]
    done = subprocess.run(limited, capture_output=True, text=True)
    assert done.returncode == 1 and "The disk is full" in done.stderr, done.stderr
    assert (version(), beside(prefix)) == ("1.0", [])
    subprocess.run(command("2.0"), check=True, capture_output=True)
    assert version() == "2.0"


@slow
def test_two_installs_take_turns(server, command, prefix, version):
    held, go = threading.Event(), threading.Event()
    server.before = lambda path: (held.set(), go.wait(60))
    first = subprocess.Popen(command("1.0"), stdout=subprocess.DEVNULL)
    assert held.wait(60)
    with subprocess.Popen(command("2.0"), stderr=subprocess.PIPE, text=True) as second:
        assert any("Waiting for another install" in line for line in second.stderr)
        go.set()
        second.communicate()
    assert (first.wait(), second.returncode, version(), beside(prefix)) == (0, 0, "2.0", [])


@slow
def test_an_install_says_when_another_has_the_cache(server, install, command, plan, tmp_path):
    install(plan("toy"))
    path, held, go = server.conda("pip", "2.0"), threading.Event(), threading.Event()
    server.before = lambda asked: asked == path and (held.set(), go.wait(60))
    with subprocess.Popen([*command("1.0"), "--prefix", tmp_path / "other"]) as other:
        assert held.wait(60)
        install(plan("six"), progress=lambda step: "Waiting for the" in step.text and go.set())
        assert go.is_set()
    assert other.returncode == 0


@slow
@pytest.mark.parametrize("number", SIGNALS)
def test_a_signal_during_the_check(server, prefix, version, number, tmp_path):
    overlay = server.folder / "overlay/toy.toml"
    rows = overlay.read_text().replace('"toy"', '"onnxruntime"').replace("toy==", "onnxruntime==")
    overlay.write_text(rows.replace('["1.0", "2.0"]', '["90.0", "90.1"]'))
    server.wheel("onnxruntime", "90.0")
    server.wheel(
        "onnxruntime", "90.1", files={"onnxruntime.py": f"import os; os.killpg(0, {number:d})"}
    )
    start = [sys.executable, "-m", "envfit", "install", "--cpu", "--prefix", prefix, "-f"]
    subprocess.run([*start, "onnxruntime==90.0", "--no-verify"], check=True, capture_output=True)
    (prefix / "notes.txt").write_text("mine")
    for _ in range(2):
        done = subprocess.run(
            [*start, "onnxruntime==90.1"], start_new_session=True, capture_output=True
        )
        assert done.returncode == (130 if number == signal.SIGINT else -number)
        assert (version("onnxruntime"), (prefix / "notes.txt").read_text()) == ("90.0", "mine")


@slow
@pytest.mark.parametrize("before", ["absent", "empty", "an environment"])
@pytest.mark.parametrize("moment", ["Resolving", "Moving"])
def test_files_that_come_during_an_install_survive(install, plan, prefix, version, before, moment):
    if before == "empty":
        prefix.mkdir(parents=True)
    elif before != "absent":
        install(plan("toy==1.0"))

    def meanwhile(step):
        if step.text.startswith(moment):
            for name in ("data/results.csv", "bin/mine.sh"):
                (prefix / name).parent.mkdir(parents=True, exist_ok=True)
                (prefix / name).write_text("precious")

    install(plan("toy==2.0"), progress=meanwhile)
    texts = [path.read_text() for path in (*prefix.glob("data/*"), *prefix.glob("bin/mine*"))]
    assert (version(), texts, beside(prefix)) == ("2.0", ["precious"] * 2, [])


@slow
def test_where_names_cannot_be_traded_in_one_step(install, plan, prefix, version, monkeypatch):
    monkeypatch.setattr(staging, "_exchange", lambda *_: False)
    install(plan("toy==1.0"))
    install(plan("toy==2.0"))
    prefix.rename(staging.Staging(prefix).beside("old"))  # killed between the two renames
    with pytest.raises(EnvfitError):
        install(plan("toy==9"))
    assert (version(), beside(prefix)) == ("2.0", [])


@pytest.mark.parametrize(
    "files", [{"thesis.tex": ""}, {"conda-meta/history": "", "envfit.json": '{"schema": 1}'}]
)
def test_a_folder_that_envfit_did_not_create_is_untouched(install, plan, prefix, server, files):
    for name, text in files.items():
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).write_text(text)
    before = {path: path.stat().st_mtime_ns for path in (prefix.parent, *prefix.rglob("*"))}
    with pytest.raises(InputError, match="envfit did not create it"):
        install(plan("toy"))
    assert {path: path.stat().st_mtime_ns for path in before} == before
    assert server.requests == []


def test_a_link_that_leads_back_to_itself(envfit, server, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert "leads back to itself" in envfit("install -f toy --cpu --json --prefix loop").out


def test_a_prefix_that_cannot_be_replaced(envfit, server, tmp_path, monkeypatch):
    (tmp_path / "file").write_text("")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    for prefix in ("", ".", "../file", "../file/env", f"a{os.pathsep}b", "a\nb"):
        assert envfit("install -f toy --cpu --prefix", prefix).code == 2
    assert server.requests == []


@slow
def test_a_wheel_that_was_purged_whole_from_the_cache_is_fetched_again(
    server, install, plan, version
):
    install(plan("toy==1.0"))
    (unpacked,) = server.folder.glob("cache/**/archive-v*/*/toy.py")
    shutil.rmtree(unpacked.parent)
    install(plan("toy==1.0"), reinstall=True)
    assert version() == "1.0"
