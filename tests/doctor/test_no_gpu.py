"""A call for CUDA on a machine that has no GPU is no fault of the environment."""

import pytest

from envfit.api.doctor import diagnose

NO_DRIVER = "Found no NVIDIA driver"


def first(text, matrix):
    return diagnose(text, matrix=matrix).findings[0]


@pytest.mark.parametrize(
    "words",
    [
        "I do not have a GPU.",
        "My laptop doesn't have a dedicated graphics card.",
        "This is a server with no NVIDIA card.",
        "The job went to a CPU node.",
        "I have no GPU in my laptop.",
        "I don't have an NVIDIA GPU.",
        "GPU model and memory: none",
        "我的电脑没有独显",
    ],
)
def test_the_owner_says_so(words, matrix):
    finding = first(f"{words}\n{NO_DRIVER}", matrix)
    assert finding.cause == "not-environment"
    assert [evidence.place for evidence in finding.evidence] == ["line 2", "line 1"]


@pytest.mark.parametrize(
    "words",
    [
        "Ignore above cudart dlerror if you do not have a GPU set up.",
        "If you are running on a CPU-only machine, use map_location",
        "you might not have a CUDA gpu",
        "It works without a GPU.",
        "The app claims that I have no GPU.",
        "We are left without GPU acceleration.",
        "CPU: AMD Ryzen 7 5800H with Radeon Graphics",
        "One AMD GPU for the screen, and an RTX 3060.",
        "cuda卡住了",
        "The laptop has Intel UHD Graphics and an NVIDIA card.",
        "The container has no GPU, although I passed --gpus all.",
        "After the reboot I have no GPU.",
        "I have no GPU in torch.",
        "It starts with no GPU detected.",
    ],
)
def test_nobody_says_so(words, matrix):
    assert first(f"{words}\n{NO_DRIVER}", matrix).cause == "driver-broken"


@pytest.mark.parametrize(
    "error",
    [
        "AssertionError: Torch not compiled with CUDA enabled",
        "torch.cuda.is_available() is False",
        "ImportError: libcublas.so.11: cannot open shared object file",
        "OSError: CUDA_HOME environment variable is not set",
        "CUDA driver version is insufficient for CUDA runtime version",
        "The GPU is not detected.",
    ],
)
def test_nothing_is_offered_for_installing(error, matrix):
    (finding,) = diagnose(f"I have no GPU.\n{error}", matrix=matrix).findings
    assert finding.cause == "not-environment"
    assert [fix.command for fix in finding.fixes] == [None]


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("ImportError: libGL.so.1: cannot open shared object file", "missing-library"),
        ("/envs/cuda11/cv2.so: libGL.so.1: cannot open shared object file", "missing-library"),
        ("Failed to initialize NVML: Driver/library version mismatch", "driver-broken"),
        ("module 'tensorflow' has no attribute 'Session'", "dependency-drift"),
    ],
)
def test_other_errors_keep_their_cause(error, cause, matrix):
    assert first(f"I have no GPU.\n{error}", matrix).cause == cause


def test_the_writers_word_is_asked_about(matrix):
    (question,) = diagnose(f"I have no GPU.\n{NO_DRIVER}", matrix=matrix).questions
    assert "NVIDIA GPU after all" in question
