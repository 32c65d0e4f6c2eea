"""The real probe in a real process, on the stand-in driver, with a framework that misbehaves."""

import json
import shutil
import sys
import venv
from pathlib import Path

import pytest
import shapes
import standin

from envfit.verifier import runner
from envfit.verifier.problems import problems

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in driver needs Linux")
CARDS = [("NVIDIA GeForce RTX 3090", "8.6"), ("Tesla T4", "7.5")]
OLD_NVRTC = "nvrtc: error: invalid value for --gpu-architecture (-arch)"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("an environment")
    venv.create(folder, symlinks=True)
    site = next(folder.glob("lib/*/site-packages"))
    shutil.copy(Path(__file__).with_name("pretend_torch.py"), site / "torch.py")
    (site / "tensorflow").mkdir()  # what an uninstall can leave
    return folder


@pytest.fixture
def verify(envfit, prefix, driver, monkeypatch):
    def run(flags="--json", *, gpus=1, cuda="12.1", driver_faults=None, faults=None, cards=CARDS):
        variables = standin.environment(driver, cards[:gpus], faults=driver_faults)
        losses = problems()["training"].expected
        variables["PRETEND"] = json.dumps({"cuda": cuda, "faults": faults or {}, "losses": losses})
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return envfit(f"verify {flags} --prefix", prefix)

    return run


def statuses(result, gpu=0):
    return {c["name"]: c["status"] for c in result.json["checks"] if c["gpu"] == gpu}


def failure(result):
    (check,) = (check for check in result.json["checks"] if check["status"] == "failed")
    assert (result.code, result.json["status"]) == (1, "failed")
    return check["name"], check["gpu"], check["detail"]


def test_right_answers_pass_on_each_gpu(verify):
    result = verify(gpus=2, faults={"import": "noisy"})
    assert (result.code, result.json["status"]) == (0, "passed")
    stages = ["libraries", "devices", "matmul", "convolution", "elementwise", "training", "kernel"]
    assert statuses(result, 0) == statuses(result, 1) == dict.fromkeys(stages, "passed")
    (framework,) = result.json["frameworks"]
    assert [(gpu["name"], gpu["capability"]) for gpu in framework["gpus"]] == CARDS


@pytest.mark.parametrize(
    ("stage", "fault", "detail"),
    [
        ("matmul", "wrong", "1 of its 8192 numbers are wrong"),
        ("convolution", "nan", "1 of its 4480 numbers are NaN"),
        ("elementwise", "wrong", "1 of its 1024 numbers are wrong"),
        ("elementwise", "fallback", "fell back to the CPU"),
        ("training", "stuck", "Its loss does not fall as it does on the CPU"),
        ("training", "raise libcudnn_cnn_train.so.8", "libcudnn_cnn_train.so.8"),
        ("kernel", f"raise {OLD_NVRTC}", OLD_NVRTC),
        ("kernel", "fallback", "fell back to the CPU"),
        ("matmul", "crash", "Segmentation fault"),
        ("matmul", "quit", "Python quit with code 0"),
        ("libraries", "raise cuDNN version incompatibility", "cuDNN version incompatibility"),
        ("devices", "none", "is_available() is False"),
    ],
)
def test_a_fault_fails_at_its_stage(verify, stage, fault, detail):
    name, gpu, text = failure(verify(faults={stage: fault}))
    assert (name, gpu) == (stage, 0)
    assert detail in text


def test_a_build_whose_matmul_works_and_whose_own_kernels_do_not(verify):
    error = "raise CUDA error: no kernel image is available for execution on the device"
    result = verify(faults={"elementwise": error, "training": error})
    assert (result.code, result.json["status"]) == (1, "failed")
    assert {name for name, status in statuses(result).items() if status == "failed"} == {
        "elementwise",
        "training",
    }
    assert "'elementwise' on GPU 0" in result.json["summary"]


@pytest.mark.parametrize("gpus", [1, 2])
def test_the_framework_must_count_the_gpus_as_a_program_sees_them(verify, gpus):
    found = failure(verify(gpus=gpus, faults={"count on all": "none"}))
    assert found == ("devices", None, f"Its count of GPUs is 0, and should be {gpus}.")


@pytest.mark.parametrize(
    ("stage", "fault", "status"),
    [
        ("kernel", f"raise {OLD_NVRTC}", "passed"),
        ("kernel", "wrong", "failed"),
        ("kernel", "crash", "failed"),
        ("training", f"raise {OLD_NVRTC}", "failed"),
    ],
)
def test_a_compiler_that_predates_the_gpu_is_a_limit(verify, stage, fault, status):
    result = verify(cards=[("RTX 4090", "8.9")], cuda="11.3", faults={stage: fault}).json
    assert result["status"] == status
    limits = [check for check in result["checks"] if check["limit"]]
    assert [(c["name"], c["status"]) for c in limits] == [("kernel", "unverified")] * (
        status == "passed"
    )
    assert result["notes"] == [check["detail"] for check in limits]


@pytest.mark.slow
def test_a_hang_is_cut_short_and_the_next_gpu_is_tried(verify):
    result = verify("--json --timeout 5", gpus=2, faults={"convolution on 0": "hang"})
    assert failure(result) == ("convolution", 0, "It gave no answer in 5 s.")
    assert statuses(result)["kernel"] == "unverified"
    assert set(statuses(result, 1).values()) == {"passed"}


def test_a_crash_on_one_gpu_does_not_hide_the_other(verify):
    result = verify(gpus=2, faults={"devices on 0": "crash"})
    assert failure(result)[:2] == ("devices", 0)
    assert set(statuses(result, 1).values()) == {"passed"}


def test_a_long_jit_is_named_while_it_runs_and_afterwards(verify, monkeypatch):
    monkeypatch.setattr(runner, "PATIENCE", 0.4)
    result = verify("", faults={"matmul": "slow"})
    assert result.code == 0
    assert "the stage 'matmul' is slow" in result.err
    assert "CUDA_CACHE_MAXSIZE" in result.err


def test_the_users_choice_of_gpus_is_never_widened(verify, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    result = verify(gpus=2, faults={"import on 0": "crash", "matmul on 1": "wrong"})
    assert failure(result)[:2] == ("matmul", 0)
    assert "Tesla T4" in result.json["summary"]


def test_a_gpu_build_with_no_gpu_is_unverified(verify):
    result = verify(gpus=0)
    assert (result.code, result.json["status"]) == (3, "unverified")
    assert statuses(result, None)["matmul"] == "unverified"


def test_an_import_that_needs_the_absent_driver_is_unverified(verify):
    error = "raise libcuda.so.1: cannot open shared object file"
    assert verify(gpus=0, faults={"import": error}).code == 3


def test_a_broken_import_fails_even_with_no_gpu(verify):
    assert failure(verify(gpus=0, faults={"import": "raise protobuf"}))[:2] == ("import", None)


def test_a_driver_that_does_not_start_fails(verify):
    name, _, detail = failure(verify(driver_faults={"cuInit": 803}))
    assert name == "driver"
    assert "CUDA error 803" in detail


def test_cpu_runs_the_same_checks(verify):
    result = verify("--cpu")
    assert result.code == 0
    assert "on the CPU (no GPU was used)" in " ".join(result.out.split())
    assert failure(verify("--cpu --json", faults={"matmul": "wrong"}))[:2] == ("matmul", None)


def test_a_cpu_build_passes_only_where_there_is_no_gpu(verify):
    assert verify(gpus=0, cuda=None).code == 0
    assert "CPU-only build" in failure(verify(cuda=None))[2]


def test_a_frameworks_output_never_steers_the_terminal(verify):
    result = verify("", faults={"import": "noisy", "matmul": "raise \x1b[2Jgone"})
    assert "gone" in result.out
    assert "\x1b" not in result.out + result.err
    assert len(result.err) < 20_000


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-f jax -f torch", "has no JAX."),
        ("-f tensorflow", "has no TensorFlow."),
        ("-f troch", "Unknown framework"),
        ("--timeout 0", "timeout must be"),
        ("--timeout nan", "timeout must be"),
    ],
)
def test_bad_flags(verify, flags, message):
    result = verify(f"--json {flags}")
    assert result.code == 2
    assert message in result.json["error"]["message"]


def test_a_python_that_does_not_start(envfit, tmp_path):
    python = tmp_path / "bin/python"
    python.parent.mkdir()
    python.write_text("#!/bin/sh\necho 'no module named encodings' >&2; exit 1")
    python.chmod(0o755)
    result = envfit("verify --prefix .")
    assert result.code == 2
    assert "no module named encodings" in result.err


def test_condas_stored_variables_apply_but_never_widen_the_users_gpus(verify, prefix, monkeypatch):
    state = prefix / "conda-meta/state"
    state.parent.mkdir()
    try:
        state.write_text('{"env_vars": {"CUDA_VISIBLE_DEVICES": 1}}')
        assert "Tesla T4" in verify(gpus=2).json["summary"]
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        assert verify(gpus=2).code == 3
        state.write_text('{"env_vars": ')
        assert verify().code == 2
    finally:
        shutil.rmtree(state.parent)


def test_json_keeps_its_keys(verify):
    assert shapes.lost("verify", verify().json) == []
