"""Wheels from the makers' own sites, laid out on loopback as they are there."""

import hashlib
import re
import sys
from pathlib import Path

import pytest
import tomli
from loopback import PYTHON, make_wheel

from envfit.builds import toolchain

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.version_info >= (3, 14), reason="the makers' wheels end at 3.13"),
]
TAG = "cp{0}-cp{0}-linux_x86_64".format(PYTHON.replace(".", ""))
FLASH = f"-f torch==2.8.0 --with flash-attn==2.8.3 --python {PYTHON} --gpu 4090 --driver 580.65.06"
SCATTER = FLASH.replace("flash-attn==2.8.3", "torch-scatter")
TOOLS = {"gxx_linux-64": "11.4", "sysroot_linux-64": "2.17", "ninja": "1", "cuda-version": "12.8"}
TOOLS |= {"cuda-nvcc": "12.8", "cuda-cudart-dev": "12.8", "libxcrypt": "4"}


@pytest.fixture
def makers(server, monkeypatch):
    homes = [f"{name}={server.extra}" for name in ("flash-attn", "pyg", "openmmlab")]
    monkeypatch.setenv("ENVFIT_MIRROR", " ".join([*server.mirrors, *homes]))
    for version in ("2.1.2", "2.8.0"):
        server.wheel("torch", version, requires=["nvidia-cusparse-cu12"])
    for name in ("nvidia-cusparse-cu12", "numpy", "setuptools", "wheel", "packaging", "psutil"):
        server.wheel(name, "1.0")
    for name, version in TOOLS.items():
        server.conda(name, version)
    for name, version in (("flash-attn", "2.8.3"), ("torch-scatter", "2.1.2")):
        server.sdist(name, version, build_requires=["torch"], build="raise SystemExit('too early')")
    return server


def release(server, torch, abi):
    """A file of a release on GitHub: no page lists it, and its metadata lacks its label."""
    name = f"flash_attn-2.8.3+cu12torch{torch}cxx11abi{abi}-{TAG}.whl"
    body = make_wheel("flash-attn", "2.8.3", requires=["six"], tag=TAG, files={"f.py": name})[1]
    server.files[f"/extra/v2.8.3/{name}"] = body
    return name, hashlib.sha256(body).hexdigest()


def planned(envfit, flags, name):
    result = envfit(f"install --dry-run --json {flags}")
    assert result.code == 0, result.out
    packages = result.json["packages"]
    (package,) = (one for one in packages["pip"] if one["name"] == name)
    has_nvcc = "cuda-nvcc" in [one["name"] for one in packages["conda"]]
    return package["files"][0]["name"], has_nvcc, " ".join(result.json["warnings"])


def test_the_wheel_for_this_release_and_abi_is_taken(makers, envfit):
    release(makers, "2.7", "TRUE")
    release(makers, "2.8", "FALSE")
    name, _ = release(makers, "2.8", "TRUE")
    assert planned(envfit, f"{FLASH} --glibc 2.35", "flash-attn") == (name, False, "")


def test_a_wheel_that_needs_glibc_2_32_is_not_taken_on_an_older_one(makers, envfit):
    release(makers, "2.8", "TRUE")
    found = planned(envfit, f"{FLASH} --glibc 2.31", "flash-attn")
    assert found[:2] == ("flash_attn-2.8.3.tar.gz", True)
    assert not [path for path in makers.requests if path.startswith("/extra/")]


@pytest.mark.parametrize(("flags", "name"), [(FLASH, "flash-attn"), (SCATTER, "torch-scatter")])
def test_a_missing_file_or_page_means_a_build(makers, envfit, flags, name):
    file, has_nvcc, warnings = planned(envfit, f"{flags} --glibc 2.35", name)
    assert file.endswith(".tar.gz") and has_nvcc
    assert re.search(rf"{name} \S+ has no official wheel", warnings)


def test_pygs_page_gives_this_python_and_platform_and_no_other_package(makers, envfit):
    page = {"page": "torch-2.8.0+cu128.html", "folder": "torch-2.8.0+cu128", "hashed": False}
    for tag in (TAG, "cp39-cp39-linux_x86_64", TAG.replace("linux_x86_64", "win_amd64")):
        wheel = make_wheel("torch-scatter", "2.1.2+pt28cu128", requires=["six"], tag=tag)
        makers.publish("torch-scatter", *wheel, **page)
    makers.publish("six", *make_wheel("six", "9.0"), **page)
    file = f"torch_scatter-2.1.2+pt28cu128-{TAG}.whl"
    assert planned(envfit, f"{SCATTER} --glibc 2.35", "torch-scatter") == (file, False, "")
    assert planned(envfit, f"{SCATTER} --glibc 2.35", "six")[0].startswith("six-1.0")


def test_openmmlabs_page_gives_the_release_that_was_planned(makers, envfit):
    page = {"page": "cu121/torch2.1.0/index.html", "folder": "cu121/torch2.1.0", "hashed": False}
    tag = TAG.replace("linux", "manylinux1")
    for version in ("2.1.0", "2.2.0"):
        makers.publish("mmcv", *make_wheel("mmcv", version, tag=tag), **page)
    if sys.version_info < (3, 12):
        flags = f"-f torch==2.1.2 --with mmcv==2.1.0 --python {PYTHON} --gpu 3090"
        assert planned(envfit, flags, "mmcv")[0] == f"mmcv-2.1.0-{tag}.whl"


def test_a_lock_pins_it_by_hash_at_its_makers_address(makers, envfit):
    name, digest = release(makers, "2.8", "TRUE")
    assert envfit(f"init {FLASH} --glibc 2.35 --name lab").code == 0
    assert envfit("lock").code == 0
    text = Path("envfit.lock").read_text()
    assert digest in text and "github.com/Dao-AILab" in text and makers.url not in text
    assert tomli.loads(text)["format"] == 1

    makers.files[f"/extra/v2.8.3/{name}"] = make_wheel("flash-attn", "2.8.3", tag=TAG)[1]
    result = envfit("install --machine lab --no-verify --cache-dir empty")
    assert result.code == 1 and "hash" in result.err.lower()


def test_with_no_toolchain_to_be_had_nothing_is_downloaded(makers, envfit, monkeypatch):
    monkeypatch.setattr(toolchain, "machine_nvcc", lambda cuda: None)
    result = envfit("install -f torch==1.13.1 --with detectron2 --gpu 3090 --driver 535.161.08")
    assert result.code == 1 and "Install the CUDA 11.7 toolkit" in result.err
    assert "With a compiler that envfit installs" in result.out
    assert makers.requests == []
