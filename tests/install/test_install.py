"""`envfit install` and `envfit run`, with real uv and rattler, against indexes on loopback."""

import io
import json
import os
import platform
import shlex
import shutil
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import shapes
from loopback import SITE, Loopback, make_wheel, private_authority

from envfit.environments import staging
from envfit.hardware.probes.system import native_platform

slow = pytest.mark.slow


@pytest.fixture
def toy(envfit, server, prefix):
    start = f"install --cpu --no-verify --prefix {shlex.quote(str(prefix))}"
    return lambda release, *more: envfit(f"{start} -f toy=={release}", *more)


def test_an_install_works_and_a_rerun_does_nothing(toy, server, prefix, version):
    assert toy("1.0").code == 0
    assert version() == "1.0"
    assert subprocess.check_output([prefix / "bin/toy"], text=True).strip() == str(prefix)
    assert (prefix / "conda-meta/history").exists()
    server.requests.clear()
    assert toy("1.0", "--json").json["action"] == "unchanged"
    assert server.requests == []
    assert os.listdir(prefix.parent) == [prefix.name]  # noqa: PTH208


@slow
def test_a_second_index_serves_only_its_own_packages(toy, server, version):
    server.wheel("six", "99.0", page="cpu/six/")
    assert toy("3.0").code == 0
    assert (version(), version("six")) == ("3.0+cpu", "1.0")


@slow
@pytest.mark.parametrize("name", ["toyshop", "pypi", "conda-forge"])
def test_an_index_out_of_reach_is_named_with_its_flag(toy, prefix, name, monkeypatch):
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = toy("3.0", f"--mirror={name}=http://ann:secret@127.0.0.1:{deaf.getsockname()[1]}")
    assert result.code == 3
    assert f"index '{name}'" in result.err and f"--mirror {name}=URL" in result.err
    assert "secret" not in result.err
    assert not any(prefix.parent.iterdir())


@slow
def test_mirrors_with_a_login_leave_no_trace_of_it(toy, server, monkeypatch, tmp_path, version):
    server.login = "ann:s3cr3t!"
    server.sdist("extra", "1.0")
    assert toy("3.0").code == 3
    mirrors = os.environ["ENVFIT_MIRROR"].replace("//", "//ann:s3cr3t%21@")
    monkeypatch.setenv("ENVFIT_MIRROR", mirrors)
    result = toy("3.0", "--with=extra", "--json")
    assert (result.code, version("extra")) == (0, "1.0")
    files = (path for path in tmp_path.rglob("*") if path.is_file())
    assert [path for path in files if b"s3cr3t" in path.read_bytes()] == []
    assert "s3cr3t" not in result.out + result.err


@slow
def test_pips_proxy_and_condas_mirror(toy, server, home, monkeypatch, version):
    monkeypatch.setenv("ENVFIT_MIRROR", "")
    with socket.socket() as deaf:  # so that only the proxy can have answered
        deaf.bind(("127.0.0.1", 0))
        behind = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        (home / "pip.conf").write_text(f"[global]\nproxy={server.url}\nindex-url={behind}/simple")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(home / "pip.conf"))
        (home / ".condarc").write_text(f"mirrored_channels: {{conda-forge: [{behind}/channel]}}")
        assert toy("1.0").code == 0
    assert version() == "1.0"


@slow
@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
@pytest.mark.parametrize("setting", ["PIP_CERT", "PIP_TRUSTED_HOST"])
@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
def test_a_mirror_with_a_private_certificate(toy, server, monkeypatch, tmp_path, setting):
    with Loopback(tmp_path, private_authority(tmp_path)) as secure:
        secure.files, secure.pages, secure.repodata = server.files, server.pages, server.repodata
        flags = [*secure.flags, f"--mirror=toyshop={secure.extra}"]
        untrusted = toy("3.0", *flags)
        assert untrusted.code == 3 and "SSL_CERT_FILE" in untrusted.err, untrusted.err
        monkeypatch.setenv(setting, "ca.pem" if setting == "PIP_CERT" else "127.0.0.1")
        assert toy("3.0", *flags).code == 0


@slow
def test_folders_as_mirrors(toy, server, tmp_path, version):
    listings = [f"/channel/{subdir}/repodata.json" for subdir in ("linux-64", "noarch")]
    for path in (*server.files, *listings):
        file = tmp_path / "disk" / path[1:].replace("extra/files", "extra/cpu/toy")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(server.answer(path)[1])
    result = toy("3.0", "--mirror=conda-forge=disk/channel", "--mirror=toyshop=disk/extra")
    assert (result.code, version()) == (0, "3.0+cpu")
    assert not any(path.startswith(("/channel", "/extra")) for path in server.requests)


@slow
def test_offline_takes_what_was_installed_before(toy, server, prefix, version):
    cold = toy("3.0", "--offline")
    assert cold.code == 3 and "without --offline" in cold.err
    server.sdist("extra", "1.0", build_requires=["six"])
    toy("3.0", "--with=extra")
    server.wheel("six", "2.0")
    assert "six-2.0" in toy("3.0", "--dry-run").out  # the cache now knows of it, but lacks it
    shutil.rmtree(prefix)
    server.requests.clear()
    assert toy("3.0", "--with=extra", "--offline").code == 0
    assert (version("six"), server.requests) == ("1.0", [])
    assert toy("2.0", "--offline").code == 3


@slow
def test_a_folder_a_repository_and_a_wheel_on_disk(install, plan, python, tmp_path):
    backend = '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"'
    for name in ("mine", "theirs"):
        project = tmp_path / f"{name} code"
        (project / "src" / name).mkdir(parents=True)
        (project / "src" / name / "__init__.py").touch()
        (project / "pyproject.toml").write_text(f'[project]\nname="{name}"\nversion="1"\n{backend}')
    commit = (
        "git init -q && git add . && git -c user.name=a -c user.email=a@example.org commit -qma"
    )
    subprocess.run(commit, shell=True, cwd=project, check=True)
    filename, wheel = make_wheel("saved", "1")
    (tmp_path / filename).write_bytes(wheel)
    install(plan("-e ./mine code", f"git+{project.as_uri()}", f"./{filename}"))
    assert python("import mine, theirs, saved; print(mine.__file__)").startswith(f"{tmp_path}/mine")


@slow
def test_a_dry_run_lists_the_packages_of_any_platform(toy, server, prefix):
    server.python("win-64")
    result = toy("1.0", "--dry-run", "--platform=win-64")
    assert result.code == 0 and "six-1.0-py3-none-any.whl" in result.out
    assert not prefix.parent.exists()
    assert "not for this machine's platform" in " ".join(
        toy("1.0", "--platform=win-64").err.split()
    )


@slow
def test_a_package_removed_by_hand_is_put_back(toy, prefix):
    toy("1.0")
    shutil.rmtree(prefix / SITE / "six-1.0.dist-info")
    assert toy("1.0", "--json").json["action"] == "installed"
    assert toy("1.0", "--json", "--reinstall").json["action"] == "installed"


def test_nothing_is_built_when_nothing_fits(envfit, home, tmp_path):
    result = envfit("install -f tensorflow==2.2 --gpu 3090 --driver 455.23.04 --json")
    assert (result.code, result.json["action"]) == (1, "refused")
    assert result.json["rejections"][0]["cause"] == "gpu-too-new"
    assert not (tmp_path / ".envfit").exists()


@slow
def test_run(install, plan, prefix, tmp_path):
    install(plan("toy", env=(("DATA", "$PREFIX/data"),)))
    (tmp_path / ".envfit").symlink_to(prefix)

    def run(*words):
        command = [sys.executable, "-m", "envfit", "run", *words]
        done = subprocess.run(command, cwd=tmp_path / "home", capture_output=True, text=True)
        return done.returncode, (done.stdout + done.stderr).strip()

    assert run("--", "toy", "--json") == (0, str(prefix))
    assert run("sh", "-c", 'echo "$DATA"; exit 7') == (7, f"{prefix}/data")
    assert json.loads(run("--json", "toy")[1])["command"] == [str(prefix / "bin/toy")]
    code, text = run("train.py")
    assert code == 2 and "envfit run -- python train.py" in text
    assert run("--prefix", tmp_path, "toy")[0] == run()[0] == 2


@slow
def test_a_kernel_is_registered_but_never_over_another(toy, server, prefix, tmp_path):
    paths = f"def jupyter_data_dir(): return {str(tmp_path)!r}"
    server.wheel("ipykernel", "1", files={"ipykernel.py": "", "jupyter_core/paths.py": paths})
    for _ in range(2):
        assert toy("1.0", "--kernel=Thesis").code == 0
    path = tmp_path / "kernels/thesis/kernel.json"
    assert json.loads(path.read_text())["argv"][0] == str(prefix / "bin/python")
    path.write_text("{}")
    assert (toy("1.0", "--kernel=Thesis").code, path.read_text()) == (2, "{}")
    assert toy("1.0", "--kernel=../up").code == 2


@slow
def test_from_a_lock(envfit, server, tmp_path):
    assert envfit("lock -f toy==3.0 --cpu").code == 0
    server.wheel("six", "2.0")
    server.requests.clear()
    result = envfit("install --cpu --no-verify --json")
    assert [p["version"] for p in result.json["packages"]["pip"]] == ["1.0", "3.0+cpu"]
    assert (tmp_path / ".envfit" / SITE / "six-1.0.dist-info").exists()
    assert not any("repodata" in path for path in server.requests)
    assert "lacks it" in envfit("install --cpu --kernel a").err

    lock = (tmp_path / "envfit.lock").read_text()
    packages = result.json["packages"]
    for sha256 in (packages["conda"][0]["sha256"], packages["pip"][0]["files"][0]["sha256"]):
        (tmp_path / "envfit.lock").write_text(lock.replace(sha256, "0" * 64))
        changed = envfit("install --cpu --no-verify --json")  # with both files in the cache
        assert changed.json["error"]["cause"] == "hash-mismatch"

    beside = envfit("install --cpu --no-verify -f toy==1.0")
    assert beside.code == 2 and "--no-lock" in beside.err
    assert envfit("install --cpu --no-verify -f toy==1.0 --no-lock").code == 0
    assert (tmp_path / ".envfit" / SITE / "six-2.0.dist-info").exists()


@slow
def test_one_that_fails_to_verify_gives_way_to_the_previous(envfit, server, prefix, version):
    """Both releases lack all that the checks use."""
    for release in ("2.7.0", "2.7.1"):
        server.wheel("onnxruntime", release)
    overlay = server.folder / "overlay/toy.toml"
    rows = overlay.read_text().replace('"toy"', '"onnxruntime"').replace("toy==", "onnxruntime==")
    overlay.write_text(rows.replace('["1.0", "2.0"]', '["2.7.0", "2.7.1"]'))

    def install(release, *more):
        result = envfit(f"install --cpu --json -f onnxruntime=={release} --prefix", prefix, *more)
        return result.code, result.json["action"], version("onnxruntime")

    assert install("2.7.0") == (1, "installed", "2.7.0")
    assert install("2.7.1") == (1, "undone", "2.7.0")
    assert install("2.7.1", "--no-verify") == (0, "installed", "2.7.1")


def test_json_keeps_its_keys(toy, envfit, prefix):
    assert shapes.lost("install", toy("1.0", "--json").json) == []
    assert shapes.lost("run", envfit("run --json --prefix", prefix, "toy").json) == []


def test_a_prefix_that_would_break_python_is_refused(envfit, server, tmp_path):
    result = envfit("install --cpu -f toy==1.0 --prefix", tmp_path / "o'brien" / "env")
    assert (result.code, "a quote" in " ".join(result.err.split())) == (2, True)


@slow
def test_a_rename_that_a_scanner_holds_up_is_tried_again(toy, monkeypatch, version):
    rename, refusals = Path.rename, [PermissionError(13, "in use")] * 2

    def held_up(self, target):
        if refusals and self.name.startswith(".my"):
            raise refusals.pop()
        return rename(self, target)

    monkeypatch.setattr(Path, "rename", held_up)
    monkeypatch.setattr(staging, "_PAUSES", [0] * 3)
    assert (toy("1.0").code, version(), refusals) == (0, "1.0", [])


def test_under_rosetta_the_host_is_apple_silicon(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(platform, "version", lambda: "Darwin 24.1.0: root:xnu/RELEASE_ARM64_T8132")
    assert native_platform() == "osx-arm64"


def test_a_release_that_conda_and_pip_both_bring_is_no_damage(envfit, server, prefix):
    _, body = make_wheel("six", "1.0")
    with zipfile.ZipFile(io.BytesIO(body)) as wheel:
        files = {f"{SITE}/{name}": wheel.read(name) for name in wheel.namelist()}
    server.conda("six", "1.0", files, depends=["python"])
    server.conda("pip", "2.0", depends=["python", "six"])
    result = envfit("install -f toy==1.0 --cpu --no-verify --prefix", prefix)
    assert (result.code, result.err.count("Installing the pip packages")) == (0, 1)
    assert "REQUESTED" in (prefix / SITE / "six-1.0.dist-info/RECORD").read_text()
