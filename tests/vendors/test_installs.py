"""Real uv and rattler, for each vendor's stack, on indexes that are served on loopback."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import fatbins
import pytest
import standin
from loopback import PYTHON, SITE, Loopback
from team import lab
from uv import find_uv_bin
from vendors.sysfs import RAPHAEL, RX_6600, RX_7900

from envfit.locks.text import read_lock
from envfit.verifier.problems import problems

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the trees are Linux's")
LINUX = "py3-none-manylinux_2_28_x86_64"


@pytest.fixture
def server(monkeypatch, tmp_path_factory):
    if sys.version_info >= (3, 13) or sys.version_info < (3, 11):
        pytest.skip("the index serves the running Python, which these releases must have")
    with Loopback(tmp_path_factory.mktemp("server")) as served:
        lab.publish_lab(served)
        own = [f"pytorch={served.extra}", f"amd-next={served.extra}/amd"]
        monkeypatch.setenv("ENVFIT_MIRROR", " ".join([*served.mirrors, *own]))
        monkeypatch.setenv("ENVFIT_CACHE_DIR", str(served.folder / "cache"))
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
        served.absent = 403
        yield served


def publish_amd(server):
    """As each index has it: Triton beside PyTorch's build; an sdist and devices under AMD's."""
    needs = ["six", "triton-rocm==3.7.1"]
    server.wheel("torch", "2.13.0+rocm7.2", page="rocm7.2/torch/", tag=LINUX, requires=needs)
    server.wheel("triton-rocm", "3.7.1", page="rocm7.2/triton-rocm/", tag=LINUX)
    server.wheel("triton-rocm", "3.0.0")
    own, archs = "2.13.0+rocm10.0.0", ("gfx1032", "gfx1100")
    devices = [f"amd-torch-device-{arch}=={own}; extra == 'device-{arch}'" for arch in archs]
    needs = ["six", "rocm[libraries]==10.0.0", *devices]
    server.wheel("torch", own, page="amd/torch/", tag=LINUX, requires=needs)
    needs = ["rocm-sdk-core==10.0.0", "rocm-sdk-libraries==10.0.0; extra == 'libraries'"]
    server.sdist("rocm", "10.0.0", requires=needs)
    server.pages["/extra/amd/rocm/"] = server.pages.pop("/simple/rocm/")
    for arch in archs:
        name, under = f"amd-torch-device-{arch}", f"rocm-sdk-device-{arch}"
        server.wheel(name, own, page=f"amd/{name}/", requires=[f"{under}==10.0.0"])
        server.wheel(under, "10.0.0", page=f"amd/{under}/")
    for name in ("rocm-sdk-core", "rocm-sdk-libraries", "triton"):
        server.wheel(name, "10.0.0", page=f"amd/{name}/")


def python(prefix, code):
    return subprocess.check_output([f"{prefix}/bin/python", "-c", code], text=True).strip()


@pytest.mark.slow
def test_one_lock_for_nvidia_amd_intel_and_apple(server, tree, envfit, driver, tmp_path):
    lab.publish_torch(server, "2.13.0", "cu126", "xpu")
    server.wheel("triton-xpu", "3.7.1", page="xpu/triton-xpu/")
    publish_amd(server)
    team = [
        lab.V100,
        lab.machine("radeon", "RX 7900 XTX"),
        lab.machine("small", "RX 6600"),
        lab.machine("arc", "Arc B580"),
        lab.machine("mac", "Apple M4", platform="osx-arm64"),
    ]
    (tmp_path / "team.jsonl").write_text("\n".join(json.dumps(one.to_json()) for one in team))
    assert envfit(f"lock -f torch==2.13.0 --python {PYTHON} --machine team.jsonl").code == 0
    stacks = {stack.plan.machines: stack for stack in read_lock(Path("envfit.lock")).stacks}
    assert {names: stack.versions["torch"] for names, stack in stacks.items()} == {
        ("v100",): "2.13.0+cu126",
        ("radeon",): "2.13.0+rocm7.2",
        ("small",): "2.13.0+rocm10.0.0",
        ("arc",): "2.13.0+xpu",
        ("mac",): "2.13.0",
    }
    assert envfit("lock --check").code == envfit("check --machine envfit.lock").code == 0
    version = "import torch; print(torch.__version__)"

    def installed(name):
        assert envfit(f"install --no-verify --prefix {name}").code == 0
        shutil.rmtree(tree.root)
        tree.cards = 0
        return python(name, version)

    tree.amd(*RAPHAEL).amd(*RX_7900)
    assert installed("radeon") == "2.13.0+rocm7.2"
    assert python("radeon", "import os; print(os.environ['ROCR_VISIBLE_DEVICES'])") == "1"
    tree.amd(*RX_6600)
    assert installed("small") == "2.13.0+rocm10.0.0"
    devices = {path.name for path in Path("small", SITE).glob("*device*.py")}
    assert devices == {"amd_torch_device_gfx1032.py", "rocm_sdk_device_gfx1032.py"}
    tree.card("8086", "e20b", "xe")
    assert installed("arc") == "2.13.0+xpu"
    tree.amd("731f", 100100)
    refused = envfit("install --no-verify --prefix other")
    assert refused.code == 1 and refused.err.endswith("envfit lock --add\n")

    nvidia = standin.environment(driver, [("Tesla V100-SXM2-32GB", "7.0")], "535.161.08", "12.2")
    command = [sys.executable, "-m", "envfit", "install", "--no-verify", "--prefix", "v100"]
    subprocess.run(command, env=os.environ | nvidia, check=True)
    assert python("v100", version) == "2.13.0+cu126"

    assert envfit("export --machine mac -o mac.txt --format requirements").code == 0
    flags = ["--python-platform=aarch64-apple-darwin", "--target=mac", f"--index-url={server.pypi}"]
    uv = [
        find_uv_bin(),
        "--no-config",
        "pip",
        "install",
        f"--python={sys.executable}",
        "--no-cache",
    ]
    subprocess.run([*uv, *flags, "-r", "mac.txt"], check=True)
    assert "macosx" in Path("mac/torch-2.13.0.dist-info/WHEEL").read_text()


@pytest.mark.slow
def test_a_lock_that_lists_no_such_gpu_keeps_its_cpu_stack(server, tree, envfit):
    assert envfit(f"lock -f torch==2.14.1 --python {PYTHON} --gpu none --name desk").code == 0
    tree.amd(*RX_7900)
    result = envfit("install --no-verify")
    assert result.code == 0 and "stays idle" in " ".join(result.out.split())
    assert python(".envfit", "import torch; print(torch.__version__)") == "2.14.1+cpu"
    assert envfit("install --require-gpu --no-verify").code == 1


def test_the_first_formats_lock_serves_a_mac_as_before(envfit, tmp_path):
    for name in ("envfit.toml", "envfit.lock"):
        shutil.copy(lab.FROZEN / "format-1" / name, tmp_path)
    for gpu in ("none", "'Apple M4'"):
        result = envfit(f"check --gpu {gpu} --platform osx-arm64 --json")
        assert result.json["machines"][0]["fits"] is True


def publish_tensorflow(server, targets):
    def package(name, version, files=None, needs=(), **more):
        own = {f"{SITE}/{name}.py": f"__version__ = 'conda {version}'"} | (files or {})
        own[f"{SITE}/{name}-{version}.dist-info/METADATA"] = f"Name: {name}\nVersion: {version}\n"
        own[f"{SITE}/{name}-{version}.dist-info/RECORD"] = "".join(
            f"{path.removeprefix(f'{SITE}/')},,\n" for path in own
        )
        server.conda(name, version, own, depends=["python", *needs], **more)

    kernels = {f"{SITE}/tf/libtensorflow_cc.so.2": fatbins.library(targets)}
    for build in ("cpu_py3_3", "cuda128py3_200", "cuda128py3_253", "cuda129py3_202"):
        package("tensorflow", "2.19.1", build=build)
    package("tensorflow", "2.19.1", kernels, ["numpy", "__cuda"], build="cuda128py3_203")
    for version in ("1.0", "2.0"):
        package("numpy", version)
    for name, version in (("tensorflow", "2.19.1"), ("tensorflow", "2.20.0"), ("numpy", "2.0")):
        server.wheel(name, version)
    server.wheel("numpy", "3.0")
    server.wheel("extra", "1.0", requires=["tensorflow>=2.19", "numpy", "six"])
    server.wheel("extra", "2.0", requires=["tensorflow>=2.20", "numpy>=3"])


TENSORFLOW = f"install -f tensorflow==2.19.1 --python {PYTHON} --gpu 5090 --no-verify"


@pytest.mark.slow
def test_pip_never_replaces_what_conda_brought(server, envfit):
    publish_tensorflow(server, "sm_90 sm_120")
    assert envfit(f"{TENSORFLOW} --with extra --with 'numpy<2' --as-of today").code == 0
    code = "for name in 'extra', 'numpy', 'tensorflow': print(__import__(name).__version__)"
    assert python(".envfit", code) == "1.0\nconda 1.0\nconda 2.19.1"
    assert list(Path(".envfit/conda-meta").glob("tensorflow-2.19.1-cuda128py3_203.json"))


@pytest.mark.slow
def test_a_build_that_lacks_its_recipes_kernels_is_no_fit(server, envfit):
    publish_tensorflow(server, "sm_90 compute_90")
    result = envfit(f"{TENSORFLOW} --json")
    assert (result.code, result.json["error"]["cause"]) == (1, "gpu-too-new")
    assert not Path(".envfit").exists()


@pytest.fixture(scope="module")
def pretended(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretended")
    venv.create(folder, symlinks=True)
    source = Path(__file__).parent.parent / "verifier/pretend_torch.py"
    shutil.copy(source, folder / SITE / "torch.py")
    return folder


@pytest.mark.parametrize(
    ("build", "card", "status", "words"),
    [
        ({"rocm": ["RX 7900 XTX"]}, RX_7900, "passed", "GPU 0 (RX 7900 XTX)"),
        ({"xpu": ["Arc B580", "Arc A770"]}, None, "passed", "GPU 1 (Arc A770)"),
        ({"metal": True}, None, "passed", "GPU 0 (Apple GPU)"),
        ({"rocm": ["RX"], "faults": {"matmul": "wrong"}}, RX_7900, "failed", "are wrong"),
        ({"xpu": ["Arc"], "faults": {"convolution": "fallback"}}, None, "failed", "fell back"),
        ({"rocm": []}, RX_7900, "failed", "does not list the AMD RDNA 3 GPU"),
        ({"rocm": []}, None, "unverified", "There is no GPU"),
        ({"cuda": "12.8"}, RX_7900, "failed", "another vendor's GPUs"),
        ({}, RX_7900, "failed", "CPU-only build"),
        ({}, RAPHAEL, "passed", "the CPU"),
    ],
)
def test_verify(envfit, tree, pretended, monkeypatch, build, card, status, words):
    settings = {"cuda": None, "faults": {}, "losses": problems()["training"].expected}
    monkeypatch.setenv("PRETEND", json.dumps(settings | build))
    if card:
        tree.amd(*card)
    found = envfit("verify --json --prefix", pretended).json
    assert found["status"] == status
    assert words in " ".join([found["summary"], *(check["detail"] for check in found["checks"])])
