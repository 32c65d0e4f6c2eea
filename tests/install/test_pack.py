"""`envfit pack`: the other side has a shell, and no network, Python, cache or home."""

import shutil
import subprocess
import tarfile

import pytest
import shapes

pytestmark = pytest.mark.slow
NO_NETWORK = ["unshare", "--map-root-user", "--net"]
PROGRAMS = ("sh", "tail", "tar", "sha256sum", "uname", "mkdir", "rm", "mv", "dirname")
PROJECT = """
[project]
name = "lab"
version = "1"
dependencies = ["onnxruntime==1.22.0", "docopt==0.6.2"]
[project.scripts]
hello = "lab:main"
[build-system]
requires = ["flit_core<4"]
build-backend = "flit_core.buildapi"
""".replace('version = "1"', 'version = "1"\ndescription = ""')


@pytest.fixture
def isolated(tmp_path_factory):
    if subprocess.run([*NO_NETWORK, "true"], capture_output=True, check=False).returncode:
        pytest.skip("needs a network namespace")
    programs, home, folder = (tmp_path_factory.mktemp(name) for name in ("bin", "home", "a folder"))
    for name in PROGRAMS:
        (programs / name).symlink_to(shutil.which(name))

    def run(*words):
        command = [*NO_NETWORK, "env", "-i", f"PATH={programs}", f"HOME={home}", *words]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    run.folder = folder
    return run


def test_a_real_pack_installs_and_verifies(envfit, isolated, tmp_path, monkeypatch):
    monkeypatch.setenv("ENVFIT_CACHE_DIR", str(tmp_path / ".cache"))
    (tmp_path / "pyproject.toml").write_text(PROJECT)
    (tmp_path / "lab.py").write_text("import docopt\ndef main(): print(docopt.__version__)")
    (tmp_path / ".env").write_text("TOKEN=secret")
    envfit("init --python 3.11")
    assert envfit("lock").code == 0
    result = envfit("pack -o lab.sh")
    assert result.code == 0, result.err
    done = isolated("sh", tmp_path / "lab.sh")
    assert (done.returncode, "computes correctly" in done.stdout) == (0, True), done.stderr
    assert isolated(".envfit-tool/env/bin/envfit", "run", "hello").stdout == "0.6.2\n"
    assert not (isolated.folder / ".env").exists()


@pytest.fixture
def packed(envfit, server, tmp_path):
    server.wheel("builder", "1.0")
    server.sdist("source", "1.0", build_requires=["builder"])
    envfit("init -f toy==3.0 --with source")
    envfit("lock")
    result = envfit("pack -o lab.sh --json")
    assert (result.code, shapes.lost("pack", result.json)) == (0, []), result.err
    return tmp_path / "lab.sh"


def test_every_hash_is_checked_and_no_file_of_the_users_is_replaced(packed, isolated):
    (isolated.folder / "envfit.lock").write_text("another")
    assert "envfit.lock differs from the pack's" in isolated("sh", packed, "--no-verify").stderr
    assert [path.name for path in isolated.folder.iterdir()] == ["envfit.lock"]
    (isolated.folder / "envfit.lock").unlink()
    done = isolated("sh", packed, "--no-verify")
    assert done.returncode == 0, done.stderr
    tool = ".envfit-tool/env/bin/envfit"
    assert isolated(tool, "run", "python", "-c", "import source, toy").returncode == 0

    files = isolated.folder / ".envfit-tool/pack"
    shutil.rmtree(files / "cache")
    for pattern in ("wheels/source-*", "conda/*/pip-*"):
        with next(files.glob(pattern)).open("ab") as file:
            file.write(b"more")
        assert (
            "does not have the expected hash"
            in isolated(tool, "install", "--reinstall", "--no-verify").stderr
        )
    with packed.open("r+b") as file:
        file.seek(20_000)
        file.write(b"changed")
    assert "damaged" in isolated("sh", packed).stderr


def test_for_another_platform(envfit, tmp_path, monkeypatch):
    monkeypatch.setenv("ENVFIT_CACHE_DIR", str(tmp_path / ".cache"))
    arm = "--gpu none --platform linux-aarch64"
    envfit(f"init -f onnxruntime==1.22.0 --python 3.11 --with docopt {arm}")
    assert envfit("lock").code == 0
    result = envfit("pack -o arm.sh")
    assert result.code == 0, result.err
    with (tmp_path / "arm.sh").open("rb") as file:
        file.seek(8192)
        with tarfile.open(fileobj=file) as archive:
            native = (m for m in archive if m.isfile() and m.name.endswith((".so", "bin/uv")))
            heads = [archive.extractfile(member).read(20) for member in native]
    aarch64 = (183).to_bytes(2, "little")
    assert len(heads) > 10 and {h[18:] for h in heads if h.startswith(b"\x7fELF")} == {aarch64}
    done = subprocess.run(["sh", "arm.sh"], capture_output=True, text=True, check=False)
    assert (done.returncode, "for Linux on Arm" in done.stderr) == (1, True)


def test_what_is_refused_before_anything_is_downloaded(envfit, server, tmp_path):
    server.python("win-64")
    envfit("init -f toy==1.0 --name pc --gpu none --platform win-64")
    envfit("machines add --name node --gpu none --platform linux-64")
    envfit("lock")
    (tmp_path / "mine.sh").write_text("echo mine")
    server.requests.clear()
    for flags, said in (
        ("--machine pc -o p.sh", "POSIX"),
        ("--machine envfit.toml -o p.sh", "one platform"),
        ("--machine node -o mine.sh", "is not a pack"),
        ("--machine node -o no/p.sh", "does not exist"),
    ):
        assert said in envfit(f"pack --json {flags}").json["error"]["message"]
    assert server.requests == []
