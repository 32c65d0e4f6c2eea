"""Kinds of public report that were once misread, each written anew."""

import pytest

from envfit.api.doctor import diagnose

INSUFFICIENT = "\nCUDA driver version is insufficient for CUDA runtime version"
KINDS = {
    "gpu-too-new": [
        "torch 2.5.1+cu121\nxFormers can't load C++/CUDA extensions.\n"
        "RTX 5080 with CUDA capability sm_120 is not compatible with the current PyTorch",
        "On my RTX 5090 there is some xformers problem.",
    ],
    "gpu-too-old": [
        "ValueError: Unsupported GPU architecture 70 due to the lack of 4-bit tensorcores",
        "RuntimeError: this head size requires A100 or H100 GPUs",
        "Could this be made to run on a GTX 970?",
        "AssertionError: fp8e4nv data type is not supported on CUDA arch < 89",
        "On a Tesla P4, 8-bit loading stops: Your GPU does not support Int8 Matmul!",
        "RTX 2070: ValueError: Unsupported CUDA architecture: sm75. Or not enough VRAM?",
        "tensorflow stops on my GTX 760.\nsuccessful NUMA node read from SysFS had negative value",
        "Ignoring visible gpu device, it says of my Quadro.",
    ],
    "driver-too-old": [
        "ptxas application ptx input, line 9; fatal : Unsupported .version 7.3",
        "nvidia-container-cli: requirement error: unsatis",
        "UserWarning: CUDA Toolkit is newer than CUDA driver.",
        "AssertionError:\nThe NVIDIA driver on your system is too",
        "driver 418.67" + INSUFFICIENT,
        "cupy-cuda13x 13.6.0\ndriver 565.77" + INSUFFICIENT,
        INSUFFICIENT,
        'File "torch/cuda/__init__.py", line 9, in _lazy_init\n  torch._C._cuda_init()',
        "My container is using the CPU.\nError 804: forward compatibility was attempted",
    ],
    "driver-broken": [
        "Apptainer can't see my GPU: torch.cuda.is_available() is False",
        "torch.cuda.is_available() is False, and nvidia-smi gives an error too",
        "CudaAPIError: [999] Call to cuInit results in an error",
        'In the pod I get "NVML initialization failed" after a day',
        "driver 565.77, CUDA 12.4, in Docker" + INSUFFICIENT,
        "Every job on the new node ends in CUDA error 802.",
        "libnvidia-ptxjitcompiler.so.1: cannot open shared object file",
        "nvidia-container-cli: mount error: file creation failed",
        "docker: Error response from daemon: unresolvable CDI devices nvidia.com/gpu=all",
    ],
    "missing-library": [
        "ImportError: libcusparse.so.10",
        'File "site-packages/cupy/__init__.py", line 2, in <module>\nline 1, in init cupy._core',
        "CUDA SETUP: Required library version not found: libbitsandbytes_cuda121.so",
    ],
    "build-toolchain": [
        "fatal error: crt/host_config.h: No such file\nninja: build stopped",
        "'g++' is not recognized as an internal or external command",
        "No CUDA toolkit found, so the rasterizer is disabled.",
        "launcher.c:4:10: fatal error: Python.h: No such file or directory",
        'Setting up PyTorch plugin "upfirdn2d_plugin"... Failed!',
    ],
    "library-mismatch": [
        "Unable to initialize backend 'cuda': Unexpected PJRT_Client_Create_Args size",
        "RuntimeError: No such operator xformers::efficient_attention",
        "ImportError: DLL load failed while importing flash_attn_2_cuda",
        'File "site-packages/a/__init__.py", line 3, in <module>\n  torch.ops.load_library(path)',
        "ops.abi3.so has an undefined symbol, and there are no aarch64 wheels.",
    ],
    "cpu-only-build": [
        "torch 2.4.0+cu121\nWARNING: CUDAExecutionProvider not available, using the CPU",
        "Why is the GPU not used?\npython fit.py --batch 8 --dataset a --label b --memory 2",
        # The matrices hold no GPU package of this release, which is not the platform's doing.
        "onnxruntime 1.16.2 on Windows\n['AzureExecutionProvider', 'CPUExecutionProvider']",
    ],
    "unsupported-platform": [
        "ModuleNotFoundError: No module named 'fcntl'",
        "NotImplementedError: 'aten::erfinv' is not currently implemented for the MPS device",
        "onnxruntime 1.16.2 on macOS\n['AzureExecutionProvider', 'CPUExecutionProvider']",
    ],
    "dependency-drift": [
        "ValueError: Since ORT 1.9, you are required to explicitly set the providers",
        "The demo says that scipy.misc has no attribute imread",
        'Traceback:\nFile "site-packages/a/__init__.py", line 3, in <module>',
        "NotFoundError: Op type not registered 'FusedBatchNormV3' in binary",
        "RuntimeError: stft requires the return_complex parameter be given for real inputs",
    ],
    "not-environment": [
        "Fitting on my own dataset ends early.",
        "ValueError: too many values to unpack. I downgraded pandas, to no avail.",
        "Your session crashed after using all available RAM.",
        "Internal: Dst tensor is not initialized.",
        "The input tensor cannot be reshaped to the requested shape. Which version has a fix?",
        "On Windows it logs: Force fallback to CPU execution for node: Gather_4. Why?",
        "Bad things might happen unless you revert torch to 1.x.",
    ],
}


@pytest.mark.parametrize(
    ("cause", "text"), [(cause, text) for cause, texts in KINDS.items() for text in texts]
)
def test_the_first_finding(cause, text, matrix):
    assert diagnose(text, matrix=matrix).findings[0].cause == cause


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("cuda runtime error (2) on my 1080 Ti", "Memory ran out"),
        ("cuda runtime error (38)", "sees no GPU"),
        ("onnxruntime says CUDA failure 100", "sees no GPU"),
        ("cuda runtime error (48)", "no kernel for this GPU"),
        ("CUDA error code 222", "newer CUDA"),
        ("cuda runtime error (710) in epoch two", "rejected its input"),
        ("I get a CUDA error 100% of the time", "does not know"),
    ],
)
def test_an_error_is_known_by_its_number_alone(text, words, matrix):
    assert words in diagnose(text, matrix=matrix).findings[0].summary


def test_an_insufficient_driver_has_a_fix_where_no_framework_is_named(matrix):
    (fix,) = diagnose("driver 418.67" + INSUFFICIENT, matrix=matrix).findings[0].fixes
    assert "update the driver" in fix.summary


@pytest.mark.parametrize("gap", [" ", "\0"])
def test_a_line_of_utf_16_in_a_console(gap, matrix):
    text = gap.join("FAIL : LoadLibrary failed with error 126")
    assert diagnose(text, matrix=matrix).findings[0].cause == "missing-library"


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ("801: operation not supported", "not-environment"),
        ("35: CUDA driver version is insufficient for CUDA runtime version", "driver-too-old"),
        ("100: no CUDA-capable device is detected", "driver-broken"),
        ("2: out of memory", "not-environment"),
    ],
)
def test_a_fall_back_after_cudas_own_error_is_no_missing_library(failure, cause):
    report = (
        f"EP Error onnxruntime::CudaCall CUDA failure {failure} ; GPU=0 ; hostname=box\n"
        "Falling back to ['CPUExecutionProvider'] and retrying.\nonnxruntime-gpu 1.22.0\n"
    )
    causes = [finding.cause for finding in diagnose(report).findings]
    assert causes[0] == cause and "missing-library" not in causes
