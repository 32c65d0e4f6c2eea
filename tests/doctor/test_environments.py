"""Small made-up environments. scripts/try doctor has the real, large ones."""

import subprocess
import sys
import sysconfig
import venv
from dataclasses import replace
from pathlib import Path

import pytest
from fatbins import elf, install, library

from envfit.api.doctor import diagnose as diagnose_here
from envfit.doctor.examine.facts import examine
from envfit.doctor.findings import diagnose
from envfit.doctor.wording import reply
from envfit.environments.find import find_environment
from envfit.matrices import load_matrix
from envfit.model.machine import Gpu, Machine
from envfit.model.versions import Capability, Driver

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the libraries are ELF files"),
]

AMPERE = Machine(
    gpus=(Gpu("RTX 3090", (Capability(8, 6),)),),
    driver=Driver.parse("570.133.07"),
    probe="nvml",
    stated=(),
)
PASCAL = replace(AMPERE, gpus=(Gpu("GTX 1080", (Capability(6, 1),)),))
MODERN = "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90"
TORCH = """
from types import SimpleNamespace as Bag
__version__, version = "2.6.0", Bag(cuda="12.4")
backends, cuda = Bag(cudnn=Bag(version=int)), Bag(is_available=lambda: True, device_count=lambda: 1)
"""


class Folder:
    def __init__(self, prefix, matrix):
        venv.create(prefix, symlinks=True)
        self.prefix, self.matrix = prefix, matrix
        self.site = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": str(prefix)}))

    def add(self, name, version, files=None, requires=()):
        info = install(self.site, name, version, files or {})
        with (info / "METADATA").open("a") as file:
            file.writelines(f"Requires-Dist: {line}\n" for line in requires)
        record = info / "RECORD"
        record.write_text(record.read_text().replace("sha256=x", f"sha256={name}"))

    def torch(self, version="2.6.0", targets=MODERN, cudart="12", code=TORCH, requires=()):
        kernels = library(targets, f"libcudart.so.{cudart}") if targets else elf()
        files = {"torch/__init__.py": code.encode(), "torch/lib/libtorch_cuda.so": kernels}
        self.add("torch", version, files, requires)

    def diagnose(self, host=AMPERE, imports=False):
        environment = find_environment(self.prefix)
        facts = examine(environment, host, self.matrix, progress=str, imports=imports)
        return diagnose(facts, self.matrix)

    def finding(self, host=AMPERE, imports=False):
        (finding,) = self.diagnose(host, imports).findings
        return finding


@pytest.fixture
def env(tmp_path, matrix):
    return Folder(tmp_path / "env of ann", matrix)


def test_a_sound_environment_has_no_finding_and_is_never_imported_here(env):
    env.torch(requires=["numpy>=1.20", 'absent; python_version < "3"', "not a requirement"])
    env.add("numpy", "2.1.0")
    env.add("nvidia-cusparselt-cu12", "0.6", {"nvidia/libcusparseLt.so.0": library("sm_90")})
    env.add("triton", "3.2.0", {"triton/lib/libcupti.so": library("sm_90 sm_100")})
    (env.site / "half-0.dist-info").mkdir()
    found = env.diagnose(imports=True)
    assert (found.findings, found.exit_code, found.to_json()["facts"]["cuda"]) == ((), 0, "12.4")
    assert "torch" not in sys.modules
    assert reply(found, env.matrix).startswith("No problem found in this environment.")


def test_no_framework_is_undecided(env, envfit):
    result = envfit("doctor --prefix", env.prefix)
    assert (result.code, "No framework is in" in result.out) == (3, True)


def test_a_python_that_does_not_run(tmp_path, envfit):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").touch()
    result = envfit("doctor --prefix .")
    assert (result.code, "does not run" in " ".join(result.err.split())) == (2, True)


def test_the_real_kernels_decide(env):
    env.torch("1.7.1", "sm_37 sm_50 sm_60 sm_70 sm_75", "10.2")
    finding = env.finding()
    assert (finding.cause, finding.confidence) == ("gpu-too-new", "certain")
    # No later build of this release has a wheel for its Python, so the release moves or Python
    # does.
    own, fresh, *_ = finding.fixes
    assert own.command.startswith(f"uv pip install --python '{env.prefix}/bin/python' torch==")
    assert fresh.command == "envfit install --framework torch==1.7.1"
    assert env.diagnose(PASCAL).findings == ()


def test_a_cpu_build_is_a_fault_only_beside_a_gpu(env):
    env.torch("2.6.0+cpu", "", code=TORCH.replace('"12.4"', "None"))
    assert env.finding(imports=True).cause == "cpu-only-build"
    assert env.diagnose(Machine(probe="none", driver_state="missing")).findings == ()


def test_a_broken_driver(env):
    env.torch()
    finding = env.finding(replace(AMPERE, driver=None, driver_state="missing"))
    assert (finding.cause, finding.confidence) == ("driver-broken", "certain")
    assert finding.fixes[0].summary.startswith("Install driver")


def test_an_extension_is_named_and_the_framework_is_left_alone(env):
    env.torch()
    env.add("rasterizer", "0.1", {"rasterizer/_C.so": library("sm_75", "libcudart.so.12")})
    finding = env.finding()
    assert (finding.cause, finding.summary.split()[0]) == ("gpu-too-new", "rasterizer")
    (fix,) = finding.fixes
    assert fix.summary.startswith("Compile rasterizer 0.1 again, against PyTorch 2.6.0.")
    assert fix.command.startswith("export TORCH_CUDA_ARCH_LIST=8.6 && ")


def test_a_cudnn_that_dropped_the_gpu_is_capped(env):
    plugin = {"jax_plugins/xla_cuda12/plugin.so": library(MODERN, "libcudart.so.12")}
    env.add("jax-cuda12-plugin", "0.6.0", plugin)
    env.add("nvidia-cudnn-cu12", "9.11", {"nvidia/libcudnn_ops.so.9": library("sm_75 sm_80")})
    finding = env.finding(PASCAL)
    assert (finding.cause, finding.summary.split()[0]) == ("gpu-too-old", "nvidia-cudnn-cu12")
    assert finding.fixes[0].command.endswith(" 'nvidia-cudnn-cu12<9.11'")


@pytest.mark.parametrize(
    ("version", "needs", "cudart", "words"),
    [
        ("0.20.1", "torch==2.5.1", "12", "built for torch==2.5.1"),
        ("0.21.0+cu126", "torch==2.6.0", "12", "built for torch's cu126 build"),
        ("0.21.0", "torch==2.6.0", "11.0", "built for CUDA 11"),
    ],
)
def test_a_torchvision_of_another_torch(env, version, needs, cudart, words):
    env.torch("2.6.0+cu124")
    kernels = library(MODERN, f"libcudart.so.{cudart}", ptx=(7, 0))
    env.add("torchvision", version, {"torchvision/_C.so": kernels}, [needs])
    finding = env.finding()
    assert (finding.cause, words in finding.summary) == ("library-mismatch", True)
    own, fresh = finding.fixes
    assert own.command.endswith(" torchvision==0.21.0")
    assert ("uninstall" in own.command) == version.startswith("0.21")  # or it would count as done
    assert fresh.command.endswith("torch==2.6.0 --with torchvision")


def test_two_packages_at_one_path(env):
    env.torch()
    for name in ("nvidia-nccl-cu12", "nvidia-nccl-cu13"):
        env.add(name, "2.27", {"nvidia/nccl/lib/libnccl.so.2": elf()})
    assert "one has overwritten the other" in env.finding().summary


def test_frameworks_on_two_cuda_majors(env):
    env.torch("2.6.0+cu118", cudart="11.0")
    env.add("onnxruntime-gpu", "1.20.1", {"ort/cuda.so": library(MODERN, "libcudart.so.12")})
    finding = env.finding()
    assert (finding.cause, "needs CUDA 11" in finding.summary) == ("library-mismatch", True)


def test_a_shadowed_library(env, cc, tmp_path):
    system = tmp_path / "libcublas.so.12"
    subprocess.run([cc, "-shared", "-x", "c", "-o", system, "/dev/null"], check=True)
    env.torch(code=f"import ctypes; ctypes.CDLL({str(system)!r})\n{TORCH}")
    env.add("nvidia-cublas-cu12", "12.4", {"nvidia/cublas/lib/libcublas.so.12": elf()})
    finding = env.finding(imports=True)
    assert (finding.cause, finding.evidence[0].text) == ("library-mismatch", str(system))


def test_a_drifted_package_gets_one_pin_and_markdown_hides_the_folder(env):
    env.torch("2.2.2", code="raise ImportError('_ARRAY_API not found')")
    env.add("numpy", "2.1.0")
    env.add("pip", "25.0")
    found = env.diagnose(imports=True)
    (finding,) = found.findings
    assert (finding.cause, finding.confidence) == ("dependency-drift", "certain")
    assert finding.fixes[0].command == f"'{env.prefix}/bin/python' -m pip install 'numpy<2'"
    assert "of ann" not in reply(found, env.matrix)


def test_a_requirement_that_is_broken_or_absent(env):
    error = "raise ImportError('libcudnn.so.9: cannot open shared object file')"
    env.torch(code=error, requires=["nvidia-cudnn-cu12==9.1.0.70", "sympy==1.13.1"])
    env.add("sympy", "1.14.0")
    missing, drift = env.diagnose(imports=True).findings
    assert (missing.cause, drift.cause) == ("missing-library", "dependency-drift")
    assert missing.fixes[0].command.endswith(" nvidia-cudnn-cu12==9.1.0.70")
    assert missing.fixes[0].command.startswith("uv pip install --python ")


def test_an_import_that_fails_in_an_unknown_way_is_still_a_finding(env):
    env.torch(code="import os; os._exit(9)")
    assert "quit with code 9" in env.finding(imports=True).evidence[0].text


def test_a_release_that_needs_a_driver_to_import_is_fine_with_no_gpu(env):
    env.torch(code="raise ImportError('libcuda.so.1: cannot open shared object file')")
    assert env.diagnose(Machine(probe="none", driver_state="missing"), imports=True).findings == ()


def test_a_faults_folders_and_variables_come_from_data(env, tmp_path, monkeypatch):
    overlay = tmp_path / "overlay"
    overlay.mkdir()
    (overlay / "lab.toml").write_text(
        'framework = "torch"\nsource = "our test"\n[[fault]]\nid = "lab"\neffect = "remedy"\n'
        'cause = "missing-library"\nsummary = "It misses cuFFT."\n'
        'library_dirs = ["{site}/nvidia/cufft"]\nenv = { LAB = "$PREFIX/x" }\n'
    )
    env.matrix = load_matrix(overlay)
    env.torch()
    env.add("nvidia-cufft-cu12", "11", {"nvidia/cufft/libcufft.so.11": elf()})
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    folder = env.site / "nvidia/cufft"
    command = f"export LAB='{env.prefix}/x' LD_LIBRARY_PATH='{folder}'"
    assert env.finding().fixes[0].command == command
    monkeypatch.setenv("LAB", "x")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    assert env.diagnose().findings == ()


def test_an_error_from_the_environment_is_weighed_with_it(env):
    env.torch(code="while True: pass")
    found = diagnose_here("CUDA out of memory", prefix=env.prefix, matrix=env.matrix)
    assert (found.findings[0].cause, found.to_json()["facts"]["version"]) == (
        "not-environment",
        "2.6.0",
    )


def test_an_environment_that_left_its_lock_is_sent_back_to_it(matrix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("envfit.doctor.diagnose.detect_host", lambda matrix: PASCAL)
    (tmp_path / "envfit.lock").touch()
    Folder(tmp_path / ".envfit", matrix).torch(targets="sm_80 sm_90")
    first, *others = diagnose_here(prefix=".envfit").findings[0].fixes
    assert first.command == "envfit install"
    assert others and all(fix.command.endswith(" --no-lock") for fix in others)
