"""`check` on locks that the real tools wrote, against indexes on loopback."""

import json
import os
import shutil
import subprocess

import pytest
import tomli
import tomli_w
from fatbins import library
from loopback import PYTHON, Loopback
from uv import find_uv_bin

pytestmark = pytest.mark.slow
TAGS = ("manylinux_2_28_x86_64", "win_amd64", "macosx_11_0_arm64")
KERNELS = {
    "": "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120",
    "cu126": "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90",
}
LINUX = "sys_platform == 'linux'"


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    with Loopback(tmp_path_factory.mktemp("server")) as server:
        for variant in ("", "cpu", "cu126", "cu128"):
            for tag in TAGS[:2] if variant else TAGS:
                kernels = KERNELS.get(variant) if "linux" in tag else None
                files = {"torch/__init__.py": ""}
                files |= {"torch/lib/libtorch_cuda.so": library(kernels)} if kernels else {}
                server.wheel(
                    "torch",
                    f"2.11.0+{variant}".rstrip("+"),
                    page=f"{variant}/torch/" if variant else None,
                    tag=f"py3-none-{tag}",
                    files=files,
                    requires=["six"],
                )
        for tag in TAGS:
            server.wheel("torch", "2.7.1", tag=f"py3-none-{tag}")
        server.wheel("six", "1.0")
        server.wheel("trainer", "1.0", requires=["torch"])
        for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("UV_DEFAULT_INDEX", server.pypi)
        monkeypatch.setenv("UV_CACHE_DIR", str(server.folder / "uv"))
        yield server


def run(*words, **variables):
    done = subprocess.run(
        list(map(str, words)), env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def uv_lock(server, envfit, tmp_path):
    def lock(project, python=f"=={PYTHON}.*", **tables):
        project = {"name": "lab", "version": "0", "requires-python": python} | project
        text = tomli_w.dumps({"project": project, **tables})
        (tmp_path / "pyproject.toml").write_text(
            text.replace("https://download.pytorch.org/whl", server.extra)
        )
        run(find_uv_bin(), "lock")

    return lock


def indexes(*variants):
    url = "https://download.pytorch.org/whl/{}".format
    return [{"name": one, "url": url(one), "explicit": True} for one in variants]


def answers(check, target, *machines, flags=""):
    return [check(target, machine, flags)["answer"] for machine in machines]


def test_uv_a_framework_that_only_a_dependency_names(uv_lock, check):
    uv_lock({"dependencies": ["trainer"]})
    found = answers(check, ".", "v100", "4090", "laptop", "mac", "old")
    assert found == ["gpu-too-old", "fits", "cpu-only-build", "fits", "unsupported-platform"]
    assert answers(check, ".", "--gpu none --platform linux-aarch64") == ["unsupported-platform"]


def test_uv_forks_by_platform(uv_lock, check):
    sources = {"torch": [{"index": "cu126", "marker": LINUX}]}
    uv_lock(
        {"dependencies": ["torch==2.11.0"]},
        tool={"uv": {"sources": sources, "index": indexes("cu126")}},
    )
    assert answers(check, "uv.lock", "v100", "5090", "laptop") == [
        "fits",
        "gpu-too-new",
        "cpu-only-build",
    ]


def test_uv_forks_by_python(uv_lock, check, tmp_path):
    lines = ["torch==2.7.1; python_version < '3.13'", "torch==2.11.0; python_version >= '3.13'"]
    uv_lock({"dependencies": lines}, ">=3.10")
    assert answers(check, ".", "v100", "4090") == ["unknown", "fits"]
    assert answers(check, ".", "v100", flags="--python 3.13") == ["gpu-too-old"]
    (tmp_path / ".python-version").write_text("3.12\n")
    assert answers(check, ".", "v100") == ["fits"]


def test_uv_conflicting_extras_and_groups(uv_lock, check, envfit):
    variants = ("cpu", "cu126", "cu128")
    uv = {
        "conflicts": [[{"extra": one} for one in variants]],
        "sources": {"torch": [{"index": one, "extra": one} for one in variants]},
        "index": indexes(*variants),
        "environments": [LINUX],
    }
    extras = {one: ["torch==2.11.0"] for one in variants}
    uv_lock(
        {"optional-dependencies": extras},
        tool={"uv": uv},
        **{"dependency-groups": {"dev": ["six"]}},
    )
    choices = [check(".", machine)["choice"] for machine in ("v100", "5090")]
    assert choices == ["--extra cu126", "--extra cu128"]
    assert answers(check, ".", "v100", flags="--extra cu128") == ["gpu-too-old"]
    assert answers(check, ".", "v100", flags="--extra cpu") == ["cpu-only-build"]
    assert answers(check, ".", "mac") == ["unsupported-platform"]
    assert envfit("check --extra cu127").code == 2


@pytest.mark.parametrize("variant", KERNELS)
def test_uv_agrees_with_inspect_on_what_it_syncs(uv_lock, check, envfit, variant):
    uv = {"sources": {"torch": {"index": variant}}, "index": indexes(variant)} if variant else {}
    uv_lock({"dependencies": ["torch==2.11.0"]}, tool={"uv": uv})
    run(find_uv_bin(), "sync")
    codes = set()
    for gpu in ("1080", "V100", "T4", "4090", "5090"):
        flags = f"--gpu {gpu} --driver 580.65.06"
        codes.add(code := envfit(f"inspect .venv {flags}").code)
        assert [check(target, flags)["fits"] for target in ("uv.lock", ".venv")] == [code == 0] * 2
    assert codes == {0, 1}


@pytest.mark.parametrize("gpus", ["V100", "1080 5090"])
def test_uv_takes_the_advice(uv_lock, envfit, gpus):
    uv_lock({"dependencies": ["torch==2.11.0"]})
    for gpu in gpus.split():
        envfit(f"machines add --name {gpu} --gpu {gpu} --driver 570.86.10")
    envfit("machines add --name laptop --gpu 4090 --driver 560.94 --platform win-64")
    envfit("machines add --name mac --gpu none --platform osx-arm64")
    before = envfit("check --machine envfit.toml --json")
    (fix,) = before.json["fixes"]
    assert (before.code, fix["command"]) == (1, "uv lock")
    tables = tomli.loads(fix["lines"])
    uv_lock(tables["project"], tool=tables["tool"])
    assert envfit("check --machine envfit.toml").code == 0


@pytest.mark.parametrize("name", ["pylock.toml", "requirements.txt"])
def test_uvs_exports(uv_lock, check, name):
    sources = {"torch": [{"index": "cu126", "marker": LINUX}]}
    uv_lock(
        {"dependencies": ["torch==2.11.0"]},
        tool={"uv": {"sources": sources, "index": indexes("cu126")}},
    )
    run(find_uv_bin(), "export", "-o", name)
    assert answers(check, name, "v100", "5090", "laptop") == [
        "fits",
        "gpu-too-new",
        "cpu-only-build",
    ]


def test_a_dockerfile_that_syncs_the_lock(uv_lock, check, tmp_path):
    uv_lock({"dependencies": ["torch==2.11.0"]})
    (tmp_path / "Dockerfile").write_text("FROM python:3\nCOPY . .\nRUN uv sync --frozen")
    assert answers(check, "Dockerfile", "v100", "laptop") == ["gpu-too-old", "fits"]


@pytest.fixture(scope="module")
def tool(tmp_path_factory):
    """A program from PyPI, in an environment of its own."""
    variables = dict(os.environ)

    def install(name):
        venv = tmp_path_factory.mktemp(name)
        for words in (["venv", venv], ["pip", "install", "-p", venv, name]):
            subprocess.run([find_uv_bin(), "--quiet", *words], check=True, env=variables)
        return venv / "bin" / name

    return install


def test_poetry_and_its_advice(tool, server, check, tmp_path):
    def lock(tables):
        tables["source"] = [{"name": "main", "url": server.pypi}, *tables.get("source", ())]
        tables["dependencies"]["python"] = f"^{PYTHON}"
        text = tomli_w.dumps({"tool": {"poetry": tables | {"package-mode": False}}})
        (tmp_path / "pyproject.toml").write_text(
            text.replace("https://download.pytorch.org/whl", server.extra)
        )
        run(poetry, "lock", POETRY_CACHE_DIR=str(server.folder), POETRY_KEYRING_ENABLED="false")

    poetry = tool("poetry")
    lock({"dependencies": {"trainer": "*"}})
    assert answers(check, ".", "v100", "4090", "laptop") == [
        "gpu-too-old",
        "fits",
        "cpu-only-build",
    ]
    lock(tomli.loads(check(".", "v100")["fixes"][0]["lines"])["tool"]["poetry"])
    assert answers(check, "poetry.lock", "v100", "5090") == ["fits", "gpu-too-new"]


@pytest.fixture
def channel(server):
    server.python()
    for cuda in ("12.9", "13.0"):
        server.conda("cuda-version", cuda, subdir="noarch")
        build = f"cuda{cuda.replace('.', '')}_mkl_300"
        server.conda("pytorch", "2.10.0", build=build, depends=["python", f"cuda-version {cuda}.*"])
    return server.channel


def test_pixi_and_its_advice(program, server, channel, check, tmp_path):
    (tmp_path / "names.json").write_text(json.dumps({"pytorch": "torch"}))
    workspace = {
        "channels": [channel],
        "platforms": ["linux-64"],
        "conda-pypi-map": {channel: "names.json"},
        "pypi-options": {"index-url": server.pypi},
    }

    def lock(tables):
        (tmp_path / "pixi.toml").write_text(tomli_w.dumps({"workspace": workspace} | tables))
        (tmp_path / "pixi.lock").unlink(missing_ok=True)
        run(program("pixi"), "lock", PIXI_CACHE_DIR=str(server.folder / "pixi"))

    lock({"dependencies": {"pytorch": "*", "cuda-version": "13.0"}})
    assert answers(check, ".", "v100", "5090", "mac") == [
        "gpu-too-old",
        "fits",
        "unsupported-platform",
    ]
    lock(tomli.loads(check(".", "v100")["fixes"][0]["lines"]))
    assert check("pixi.lock", "v100")["stack"] == "PyTorch 2.10.0 on CUDA 12.9"

    volta = {
        "pypi-dependencies": {"torch": {"version": "==2.11.0", "index": f"{server.extra}/cu126"}}
    }
    lock(
        {
            "dependencies": {"python": "*"},
            "feature": {"new": {"pypi-dependencies": {"torch": "==2.11.0"}}, "volta": volta},
            "environments": {"new": ["new"], "volta": ["volta"]},
        }
    )
    choices = [check(".", machine)["choice"] for machine in ("v100", "5090")]
    assert choices == ["--environment volta", "--environment new"]
    assert answers(check, ".", "v100", flags="--group new") == ["gpu-too-old"]


def test_conda_lock(tool, server, channel, check, tmp_path):
    micromamba = shutil.which("micromamba") or pytest.skip("needs micromamba")
    (tmp_path / "names.yaml").write_text("pytorch: {conda_name: pytorch, pypi_name: torch}")
    (tmp_path / "environment.yml").write_text(
        f"channels: [{channel}]\nplatforms: [linux-64]\ndependencies: [pytorch, cuda-version=13.0]"
    )
    mapping = f"--pypi_to_conda_lookup_file={(tmp_path / 'names.yaml').as_uri()}"
    run(
        tool("conda-lock"),
        "lock",
        f"--conda={micromamba}",
        mapping,
        MAMBA_ROOT_PREFIX=str(server.folder),
    )
    assert answers(check, ".", "v100", "5090", "mac") == [
        "gpu-too-old",
        "fits",
        "unsupported-platform",
    ]
    assert "cuda-version=12.9" in check(".", "v100")["fixes"][0]["lines"]
