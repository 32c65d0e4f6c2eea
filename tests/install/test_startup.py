"""What the environment's Python does as it starts, with no activation."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import standin

from envfit.environments import activation
from envfit.matrices import Matrix, load_matrix
from envfit.model.machine import Gpu
from envfit.model.plan import GpuFit
from envfit.model.versions import Capability

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's loader")
OLD, NEW = ("GeForce GT 710", "3.5"), ("GeForce RTX 2060", "7.5")
U0, U1, U2 = map(standin.uuid, range(3))
BY_BUS = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


@pytest.fixture
def start(tmp_path):
    """Set `tmp_path/an env` up for a plan, and give what code prints once its `.pth` has run."""
    prefix = tmp_path / "an env"
    site = prefix / "site"
    site.mkdir(parents=True)

    def run(plan, code, **variables):
        activation.write(
            activation.configure(plan, ["toy"], prefix, site, prefix, load_matrix()), site
        )
        code = f"import os, site; site.addsitedir({str(site)!r}); {code}"
        command = [sys.executable, "-ISc", code]
        return subprocess.check_output(command, env=variables, text=True).strip()

    run.prefix = prefix
    return run


def fit(card, uuid, hidden=False, visible=True, support=None):
    gpu = Gpu(card[0], (Capability.parse(card[1]),), uuid, visible=visible)
    return GpuFit(gpu, support or ("none" if hidden else "native"), hidden)


@pytest.mark.parametrize(
    ("present", "given", "more", "expected"),
    [
        ([OLD, NEW, NEW], None, {}, "1,2"),
        ([OLD, NEW, NEW], None, {"CUDA_DEVICE_ORDER": "FASTEST_FIRST"}, f"{U1},{U2}"),
        ([OLD, NEW, NEW], "1,2", BY_BUS, "1,2"),
        ([OLD, NEW, NEW], "", {}, ""),
        ([OLD, NEW, NEW], "-1", {}, "-1"),
        ([OLD, NEW, NEW], U2, {}, U2),
        ([OLD, NEW, NEW], f"{U2},{U0[:8]}", {}, U2),
        ([OLD, NEW, NEW], U0, {}, U0),
        ([OLD, NEW, NEW], "0,1,2", {}, "1,2"),
        ([OLD, NEW, NEW], "0,1", {}, "0,1"),
        ([OLD, NEW, NEW], "2,0", BY_BUS, "2"),
        # Other machines that share the folder.
        ([NEW], None, {}, "None"),
        ([NEW], "0", {}, "0"),
        ([NEW, OLD], None, {}, "0"),
    ],
)
def test_hiding_never_widens(start, plan, driver, present, given, more, expected):
    gpus = (fit(OLD, U0, hidden=True), fit(NEW, U1), fit(NEW, U2))
    hiding = plan(gpus=gpus, env=(("CUDA_VISIBLE_DEVICES", f"{U1},{U2}"),))
    variables = standin.environment(driver, present) | more
    variables |= {} if given is None else {"CUDA_VISIBLE_DEVICES": given}
    assert start(hiding, "print(os.getenv('CUDA_VISIBLE_DEVICES'))", **variables) == expected


def test_cards_described_by_flags_are_found_on_the_machine(start, plan, driver):
    described = plan(gpus=(fit(NEW, None), fit(NEW, None, hidden=True, support="native")))
    variables = standin.environment(driver, [NEW, NEW])
    code = "print(os.getenv('CUDA_VISIBLE_DEVICES'), os.getenv('CUDA_DEVICE_ORDER'))"
    assert start(described, code, **variables) == "0 PCI_BUS_ID"


def test_a_card_that_the_user_left_out_once_is_not_hidden_for_good(start, plan, driver):
    gpus = (fit(NEW, U0), fit(NEW, U1, hidden=True, visible=False, support="native"))
    narrowed = plan(gpus=gpus, env=(("CUDA_VISIBLE_DEVICES", U0),))
    variables = standin.environment(driver, [NEW, NEW])
    assert start(narrowed, "print(os.getenv('CUDA_VISIBLE_DEVICES'))", **variables) == "None"


def test_variables_yield_to_the_users_and_flags_join_them(start, plan):
    compiler = start.prefix / "site/nvidia/cuda_nvcc/bin/ptxas"
    compiler.parent.mkdir(parents=True)
    compiler.touch()
    env = (("XLA_FLAGS", "--data=$PREFIX/x --fast=1"), ("A", "$PREFIX/é'"), ("B", "ours"))
    code = "print(*map(os.getenv, ['XLA_FLAGS', 'A', 'B', 'PATH']), sep='\\n')"
    assert start(plan(env=env), code, XLA_FLAGS="--fast=0", B="own", PATH="/x").splitlines() == [
        f'--fast=0 --data="{start.prefix}/x"',
        f"{start.prefix}/é'",
        "own",
        f"{compiler.parent}{os.pathsep}/x",
    ]


def library(path: Path, code: str, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path, "-xc", "-"]
    subprocess.run([*command, "-xnone", *flags], input=code, text=True, check=True)
    return path


@pytest.mark.usefixtures("cc")
def test_libraries_are_found_and_a_stray_cuda_is_overruled(start, plan, tmp_path):
    lib, stray = start.prefix / "lib", tmp_path / "stray"
    # It sorts after the library that needs it.
    sparse = library(lib / "libcusparse.so.11", "int own() { return 1; }")
    library(lib / "libcusolver.so.11", "int own(); int ask() { return own(); }", sparse)
    library(lib / "libcudnn.so.8", "", "-Wl,-rpath,$ORIGIN/.")
    for name in ("libcudnn_adv.so.8", "libcurl.so.4"):
        library(lib / name, "")
    (lib / "libcudart.so").write_text("INPUT(libcudart.so.11)")
    library(stray / sparse.name, "int own() { return 2; }")
    (start.prefix / "site/toy.py").write_text(
        "import ctypes\nuse = ctypes.CDLL('libcusolver.so.11')"
    )
    lost = plan(library_dirs=("lib",))
    loaded = "print(sorted({w.split('/')[-1] for w in open('/proc/self/maps') if 'libcu' in w}))"

    assert start(lost, loaded) == "[]"
    assert start(lost, f"import toy; {loaded}").replace("\\n", "") == str(
        ["libcudnn.so.8", "libcusolver.so.11", "libcusparse.so.11"]
    )
    ask = "import toy; print(toy.use.ask())"
    assert start(lost, ask, LD_LIBRARY_PATH=str(stray)) == "1"
    assert start(plan(), ask, LD_LIBRARY_PATH=f"{stray}:{lib}") == "1"


@pytest.mark.usefixtures("cc")
def test_a_part_of_cudnn_is_loaded_early_if_the_framework_links_it(start, plan):
    lib = start.prefix / "lib"
    library(lib / "libcudnn.so.9", "", "-Wl,-rpath,$ORIGIN")
    parts = [library(lib / name, "") for name in ("libcudnn_adv.so.9", "libcudnn_ops.so.9")]
    (start.prefix / "site/toy.py").touch()
    build = replace(next(iter(Matrix().builds("onnxruntime"))), needs=(parts[0].name,))
    maps = start(
        plan(builds=(build,), library_dirs=("lib",)),
        "import toy; print(open('/proc/self/maps').read())",
    )
    assert [part.name in maps for part in parts] == [True, False]
