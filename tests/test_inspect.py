"""`envfit inspect`: what a package serves, and the verdict for a GPU."""

import json
import os
import zipfile

import cuobjdump
import pytest
import recorded
from fatbins import elf, fatbin, install, library, wheel
from loopback import Loopback

from envfit.api.inspect import inspect
from envfit.binaries.installed import read_environment
from envfit.binaries.wheel import read_wheel
from envfit.model.machine import Gpu, Machine


@pytest.fixture
def inspected(envfit, tmp_path):
    """The JSON and the exit code for a wheel of these libraries."""

    def run(files, flags="--gpu 8.6", **metadata):
        (tmp_path / "ops.whl").write_bytes(wheel(files, **metadata))
        result = envfit(f"inspect ops.whl --json {flags}")
        return result.json | {"code": result.code}

    return run


@pytest.mark.parametrize("case", recorded.CASES.values(), ids=recorded.CASES)
def test_verdicts_on_real_wheels(case, matrix):
    assert recorded.verdicts(case, recorded.package(case, matrix), matrix) == case["support"]


@pytest.mark.parametrize(
    ("targets", "flags", "support", "cause"),
    [
        ("sm_70 sm_80", "--gpu 8.9", "native", None),
        ("sm_70 sm_86", "--gpu 8.0", "none", "gpu-too-new"),
        ("sm_80 compute_80", "--gpu 7.5", "none", "gpu-too-old"),
        ("sm_80 compute_80", "--gpu 12.0", "jit", None),
        ("sm_90a compute_90a", "--gpu 10.0", "none", "gpu-too-new"),
        ("sm_100f", "--gpu 10.3", "native", None),
        ("sm_80 compute_80", "--gpu 9.0 --driver 525.60.13", "none", "driver-too-old"),
        ("sm_80 compute_80", "--gpu 8.0 --driver 525.60.13", "native", None),
        ("sm_80 compute_80", "--gpu 8.0 --driver 470.82.01", "none", "driver-too-old"),
    ],
)
def test_the_rules_of_solve_apply(inspected, targets, flags, support, cause):
    found = inspected({"ops.so": library(targets, ptx=(8, 4))}, flags)
    (gpu,) = found["gpus"]
    assert (gpu["support"], gpu["cause"], found["code"]) == (support, cause, int(bool(cause)))


def test_the_library_that_falls_short_is_named(inspected):
    files = {"a.so": library("sm_60 sm_70 sm_80"), "b.so": library("sm_75 sm_80 sm_90")}
    found = inspected(files, "--gpu 7.0 --gpu 7.5 --gpu 9.0")
    assert found["targets"] == ["sm_75", "sm_80"]
    verdicts = [(gpu["support"], gpu["library"]) for gpu in found["gpus"]]
    assert verdicts == [("none", "b.so"), ("native", None), ("none", "a.so")]


def test_a_cubin_in_one_library_and_ptx_in_another_is_jit(inspected):
    files = {"a.so": library("sm_70 sm_80"), "b.so": library("sm_60 sm_70 compute_70")}
    assert inspected(files)["gpus"][0]["support"] == "jit"


def test_an_optional_library_gets_a_warning(inspected):
    files = {"a.so": library("sm_70 sm_80 sm_90"), "hopper.so": library("sm_90a", payload=9000)}
    files["only_linked_by_nvcc.so"] = library("sm_52")
    (gpu,) = inspected(files)["gpus"]
    assert gpu["support"] == "native"
    assert gpu["warnings"] == ["hopper.so lacks kernels for Ampere (8.6); parts may fail."]


def test_one_source_file_with_fewer_targets_gets_a_warning(inspected):
    (gpu,) = inspected(
        {"a.so": elf(fatbin("sm_70 sm_80", payload=900) + fatbin("sm_70", payload=900))}
    )["gpus"]
    assert "In 1 of the 2 groups of kernels of a.so" in gpu["warnings"][0]


def test_a_build_for_one_gpu_is_not_widened_by_nccl_or_the_linkers_stub(inspected):
    own, stub = fatbin("sm_86", payload=900) * 30, fatbin("sm_52") * 3
    nccl = fatbin("sm_50 sm_60 sm_70 sm_80", payload=90_000)
    assert inspected({"a.so": elf(own + stub + nccl)})["targets"] == ["sm_86"]


def test_a_few_heavy_kernels_for_newer_gpus_are_optional(inspected):
    general, attention = fatbin("sm_75 sm_80 sm_90") * 30, fatbin("sm_80 sm_90", payload=2000) * 9
    assert inspected({"a.so": elf(general + attention)})["targets"] == ["sm_75", "sm_80", "sm_90"]


def test_libraries_with_no_gpu_in_common_are_alternatives(inspected):
    found = inspected({"ampere.so": library("sm_80"), "hopper.so": library("sm_90a")})
    assert (found["targets"], found["gpus"][0]["support"]) == (["sm_80", "sm_90a"], "native")


def test_ptx_does_not_help_when_a_needed_library_does_not_follow(inspected):
    files = {"ops.so": library("sm_70 compute_70", "libcublas.so.10", ptx=(6, 4))}
    found = inspected(files, requires=["numpy", "nvidia-cublas-cu11==11.1"])
    assert (found["gpus"][0]["support"], found["gpus"][0]["library"]) == ("none", "cuBLAS 10")
    assert found["packages"][0]["needs"] == ["libcublas.so.10"]
    assert found["packages"][0]["requires"] == ["nvidia-cublas-cu11==11.1"]


def test_a_known_fault_of_jit_is_repeated(inspected):
    files = {"libtensorflow_cc.so.2": library("sm_60 sm_80 compute_90")}
    (gpu,) = inspected(files, "--gpu 5090", name="tensorflow", version="2.20.0")["gpus"]
    assert gpu["support"] == "jit"
    assert "reported to fail" in gpu["warnings"][0]


def test_a_name_that_spans_chips_gets_its_worst_case(inspected):
    (gpu,) = inspected({"a.so": library("sm_35 sm_50")}, "--gpu 'GT 710'")["gpus"]
    assert gpu["support"] == "none"
    assert "worst case" in gpu["warnings"][0]


def test_a_gpu_of_unknown_capability_stays_unknown(tmp_path, matrix):
    (tmp_path / "a.so").write_bytes(library("sm_80"))
    result = inspect(tmp_path / "a.so", [Machine(gpus=(Gpu("new", ()),))], matrix=matrix)
    assert (result.gpus[0].whole.support, result.exit_code) == ("unknown", 3)


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"ops.py": b"import triton"}, "no CUDA kernels that can be read"),
        ({"ops.so": elf(needs=["libnvrtc.so.12"])}, "at run time"),
        ({"ops.so": library("sm_80", kind=8)}, "no finished kernels"),
    ],
)
def test_kernels_that_cannot_be_read_are_unknown(inspected, files, why):
    found = inspected(files)
    assert (found["targets"], found["gpus"][0]["support"], found["code"]) == ([], "unknown", 3)
    assert why in found["unknown"]


def test_a_cpu_build_serves_no_gpu_and_a_pure_front_end_is_unknown(inspected):
    (gpu,) = inspected({"libtorch_cpu.so": elf()}, name="torch", version="2.6.0+cpu")["gpus"]
    assert (gpu["support"], gpu["cause"]) == ("none", "cpu-only-build")
    assert inspected({"jax.py": b""}, name="jax", version="0.4.30")["code"] == 3


def test_text(envfit, tmp_path):
    kernels = fatbin("sm_75 sm_80 compute_80") * 2 + fatbin("sm_90a")
    files = {"ops/\x1b[2J_C.so": elf(kernels, needs=["libcudart.so.12"])}
    (tmp_path / "ops.whl").write_bytes(wheel(files))
    assert envfit("inspect ops.whl --gpu 3090 --gpu 1080 --groups")[:2] == (
        1,
        """\
ops 1.0
  runs on   sm_75 sm_80 compute_80
  PTX       8.0
  needs     libcudart.so.12

  ops/ [2J_C.so
    runs on   sm_75 sm_80 compute_80
    partly on sm_90a
    PTX       8.0
    needs     libcudart.so.12
    2 x       sm_75 sm_80 compute_80 (0.0 MB, PTX 8.0)
    1 x       sm_90a (0.0 MB)

GeForce RTX 3090 (8.6): native
GeForce GTX 1080 (6.1): none
  ops/ [2J_C.so does not support Pascal (6.1), only sm_75 sm_80 compute_80.
""",
    )


@pytest.fixture
def site(tmp_path):
    site = tmp_path / "env/lib/python3.9/site-packages"
    install(site, "ops", "1.0", {"ops/_C.so": library("sm_60 sm_70 sm_80")})
    install(site, "numpy", "2.0", {"numpy/core.so": elf()})
    return site


def test_in_an_environment_cudnn_decides_and_nccl_only_warns(envfit, site):
    install(site, "nvidia-nccl-cu12", "2.0", {"nvidia/libnccl.so.2": library("sm_80 sm_90")})
    install(site, "nvidia-cudnn-cu12", "9.11", {"nvidia/libcudnn_ops.so.9": library("sm_75 sm_80")})
    found = envfit("inspect env --gpu 6.1 --gpu 7.5 --json").json
    assert [p["name"] for p in found["packages"]] == [
        "nvidia-cudnn-cu12",
        "nvidia-nccl-cu12",
        "ops",
    ]
    assert found["targets"] == ["sm_75", "sm_80"]
    pascal, turing = found["gpus"]
    assert (pascal["support"], pascal["library"]) == ("none", "nvidia/libcudnn_ops.so.9")
    assert turing["support"] == "native"
    assert "libnccl.so.2" in turing["warnings"][0]
    assert "env as a whole\n  runs on   sm_75 sm_80\n" in envfit("inspect env --gpu 7.5").out


def test_a_frameworks_ptx_counts_where_cudnn_has_a_cubin(envfit, tmp_path):
    install(tmp_path, "ops", "1.0", {"ops.so": library("sm_80 compute_90")})
    install(tmp_path, "cudnn", "9", {"libcudnn_ops.so.9": library("sm_80 sm_90a")})
    found = envfit("inspect . --gpu 9.0 --json").json
    assert (found["targets"], found["gpus"][0]["support"]) == (["sm_80", "compute_90"], "jit")


@pytest.mark.skipif(os.name == "nt", reason="needs links, which few may make on Windows")
def test_conda_packages_eggs_and_editable_builds_are_found_once_each(site, tmp_path, matrix):
    env, kernels = tmp_path / "env", library("sm_80")
    for path in (
        env / "lib/libcudnn.so.8.1",
        site / "apex-0.1-py3.9.egg/amp_C.so",
        tmp_path / "old/old_ops/_C.so",
        tmp_path / "new/src/new_ops/_C.so",
        tmp_path / "new/data/unrelated.so",
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(kernels)
    (tmp_path / "old/old_ops/__init__.py").touch()
    (tmp_path / "new/src/new_ops/__init__.py").touch()
    (site / "old-ops.egg-link").write_text(f"{tmp_path / 'old'}\n.")
    origin = {"url": (tmp_path / "new").as_uri(), "dir_info": {"editable": True}}
    (install(site, "new-ops", "2", {}) / "direct_url.json").write_text(json.dumps(origin))
    (env / "lib/libcudnn.so.8").symlink_to("libcudnn.so.8.1")
    (env / "conda-meta").mkdir()
    files = ["lib/libcudnn.so.8", "lib/libcudnn.so.8.1", "lib/gone.so"]
    record = {"name": "cudnn", "version": "8.1", "files": files}
    (env / "conda-meta/cudnn.json").write_text(json.dumps(record))
    (env / "conda-meta/broken.json").write_text("{")

    found = {p.title: [b.name for b in p.libraries] for p in read_environment(env, matrix)}
    assert found == {
        "apex": ["apex-0.1-py3.9.egg/amp_C.so"],
        "cudnn 8.1": ["lib/libcudnn.so.8"],
        "new-ops 2": ["new_ops/_C.so"],
        "old-ops": ["old_ops/_C.so"],
        "ops 1.0": ["ops/_C.so"],
    }
    assert [p.name for p in read_environment(env, matrix, only="ops".__eq__)] == ["ops"]


def test_a_damaged_library_leaves_an_environment_in_doubt(envfit, site):
    install(site, "cut", "1", {"cut.so": library("sm_80")[:300]})
    result = envfit("inspect env --gpu 8.0 --json")
    assert (result.code, result.json["gpus"][0]["support"]) == (3, "unknown")
    assert result.json["unknown"] == "Cannot read cut.so: it is shorter than its headers say."


def test_the_default_is_the_active_environment(envfit, site, tmp_path, monkeypatch):
    (tmp_path / "env/bin").mkdir()
    (tmp_path / "env/bin/python").touch()
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    assert envfit("inspect --gpu 8.0 --json").json["packages"][0]["name"] == "ops"


def test_a_plain_folder_is_one_package(envfit, site):
    assert envfit("inspect --gpu 8.0 --json", site / "ops").json["libraries"][0]["name"] == "_C.so"


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("gone.whl", "does not exist"),
        ("~nobody-here/a.so", "does not exist"),
        ("torch==", "neither a file nor"),
        ("https://me:secret@host.invalid/a.whl", "cannot inspect a URL"),
        (os.devnull, "not a regular file"),
    ],
)
def test_bad_targets(envfit, target, message):
    result = envfit("inspect --gpu 8.6", target)
    assert result.code == 2
    assert message in result.err
    assert "secret" not in result.err


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("ENVFIT_CACHE_DIR", str(tmp_path / "cache"))
    with Loopback(tmp_path) as server:
        monkeypatch.setenv("ENVFIT_MIRROR", f"pypi={server.pypi} pytorch={server.extra}")
        for version, tag, targets in [
            ("1.3.0", "manylinux2014_x86_64", "sm_70"),
            ("1.3.1", "manylinux2014_x86_64", "sm_75"),
            ("1.3.1", "win_amd64", "sm_80"),
            ("1.4.0", "manylinux2014_aarch64", "sm_90"),
        ]:
            server.wheel("ops", version, files={"a.so": library(targets)}, tag=f"py3-none-{tag}")
        server.wheel("torch", "2.7.1+cu118", files={"a.so": library("sm_37")}, page="cu118/torch/")
        yield server


@pytest.mark.parametrize(
    ("line", "target"),
    [
        ("Ops==1.3.0", "sm_70"),
        ("ops==1.3", "sm_75"),
        ("ops>=1", "sm_75"),
        ("ops==1.3.1 --platform win-64", "sm_80"),
        ("pytorch==2.7.1+cu118", "sm_37"),
    ],
)
def test_a_release_is_fetched_for_the_platform_and_deleted(envfit, server, tmp_path, line, target):
    found = envfit(f"inspect --gpu 8.6 --platform linux-64 --json {line}").json
    assert found["targets"] == [target]
    assert not list(tmp_path.glob("cache/**/*.whl"))


def test_a_release_that_the_index_lacks(envfit, server):
    result = envfit("inspect ops==1.4.0 --gpu 8.6 --platform linux-64")
    assert result.code == 2
    assert "The newest that it has: 1.3.0, 1.3.1." in result.err
    assert "no wheel of opz" in envfit("inspect opz==1 --gpu 8.6").err


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return cuobjdump.install(tmp_path_factory.mktemp("cuobjdump"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "platform", "needs"),
    [
        ("torchvision==0.4.2", "linux-64", "libcudart.so.10.1"),
        ("torchvision==0.15.2", "linux-64", "libcudart.so.11.0"),
        ("torchvision==0.21.0", "linux-64", "libcudart.so.12"),
        ("torchvision==0.29.1", "linux-aarch64", "libcudart.so.13"),
        ("xformers==0.0.28.post3", "linux-64", "libcudart.so.12"),
        ("nvidia-nvjpeg-cu12==12.3.1.117", "win-64", None),
    ],
)
def test_real_libraries_have_the_entries_that_cuobjdump_lists(
    release, platform, needs, programs, tmp_path, matrix
):
    path = cuobjdump.download(release, tmp_path, platform)
    package = read_wheel(path, matrix)
    assert package.targets
    assert needs is None or needs in package.needs
    for found in package.libraries:
        with zipfile.ZipFile(path) as archive:
            archive.extract(found.name, tmp_path)
        assert found.platform == platform
        assert cuobjdump.found(found) == cuobjdump.listed(programs, tmp_path / found.name)
