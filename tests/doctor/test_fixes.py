"""The first fix names a package and a version, in the terms of the person's own installer."""

import subprocess
import sys

import pytest

from envfit.api.doctor import diagnose

NO_KERNEL = "\nRuntimeError: CUDA error: no kernel image is available"
SYMBOL = ".cpython-310-x86_64-linux-gnu.so: undefined symbol: _ZN3c104cuda9SetDeviceEi"
SITE = "/v/lib/python3.10/site-packages"
CONDA = "/home/a/miniconda3/envs/a/lib/python3.10/site-packages"
LIST = "\nPackage Version\n------- -------\n"
HUB = "\nImportError: cannot import name 'cached_download' from 'huggingface_hub'"
NVCC = (
    "\nThe detected CUDA version (11.8) mismatches the version that was used "
    "to compile\nPyTorch (12.1)."
)


def frame(module):
    return f'\nFile "{SITE}/{module}/a.py", line 1, in <module>'


def first(text, matrix):
    return diagnose(text, matrix=matrix).findings[0]


# A report, its cause, and what the first command holds; after a `!`, what it must not.
CASES = {
    "pip": (HUB, "dependency-drift", ["python -m pip install 'huggingface-hub<0.26'"]),
    "uv": ("uv pip install a" + HUB, "dependency-drift", ["uv pip install 'huggingface-hub<0.26'"]),
    "uv's project": ("uv run a.py" + HUB, "dependency-drift", ["uv add 'huggingface-hub<0.26'"]),
    "conda's package": (
        "numpy 2.1.0 py311h1_0 conda-forge\n_ARRAY_API not found",
        "dependency-drift",
        ["conda install --yes --channel conda-forge 'numpy<2'"],
    ),
    "pip's package in conda": (
        "zlib 1.2 h1_0\nnumpy 2.1.0 pypi_0 pypi\n_ARRAY_API not found",
        "dependency-drift",
        ["python -m pip install 'numpy<2'"],
    ),
    "what depends on it goes back too": (
        HUB + LIST + "huggingface-hub 1.2.0\ntransformers 5.0.0",
        "dependency-drift",
        ["'huggingface-hub<0.26' transformers"],
    ),
    "the error's own limit": (
        "ImportError: Numba needs NumPy 1.24 or less",
        "dependency-drift",
        ["'numpy<1.25'"],
    ),
    "a range of mmcv": (
        "torch 1.10.0+cu113, python 3.8\n"
        "AssertionError: MMCV==1.7.0 is used but incompatible. Please "
        "install mmcv>=1.3.17, <=1.5.0.",
        "dependency-drift",
        ["mmcv-full==1.5.0", "cu113/torch1.10.0"],
    ),
    "a range of mmcv, with no build known": (
        "AssertionError: MMCV==2.2.0 is used but incompatible. Please "
        "install mmcv>=2.0.0rc4, <2.2.0.",
        "dependency-drift",
        ["--no-build-isolation mmcv==2.1.0"],
    ),
    "a package as of its user's day": (
        frame("diffusers") + "\nImportError: cannot import name 'a' from 'accelerate'"
        f"{LIST}accelerate 0.12.0\ndiffusers 0.27.2",
        "dependency-drift",
        ["'accelerate<0.29,>=0.28'"],
    ),
    "a user as of the framework's day": (
        frame("transformers") + "\nAttributeError: module 'torch' has no attribute 'a'"
        f"{LIST}torch 2.0.1\ntransformers 4.49.0",
        "dependency-drift",
        ["'transformers<4.29,>=4.28'", "!torch"],
    ),
    "an unknown user of a new package": (
        frame("lab")
        + (f"\nImportError: cannot import name 'a' from 'numpy'{LIST}lab 0.1\nnumpy 2.4.0"),
        "dependency-drift",
        ["install --upgrade lab"],
    ),
    "a name that is new": (
        "ImportError: cannot import name 'NewModel' from 'transformers'",
        "dependency-drift",
        ["install --upgrade transformers"],
    ),
    "a later framework": (
        "torch 2.0.1+cu118\nAttributeError: module 'torch' has no attribute 'compiler'",
        "dependency-drift",
        ["torch==2.9."],
    ),
    "a companion's limit moves the framework": (
        frame("a")
        + ("\nModuleNotFoundError: No module named 'torchvision.transforms.functional_tensor'"),
        "dependency-drift",
        ["torch==2.1.2", "torchvision==0.16.2"],
    ),
    "a known break moves the package": (
        frame("deepspeed") + "\nModuleNotFoundError: No module named 'torch._six'",
        "dependency-drift",
        ["'deepspeed>=0.8.2'", "!torch"],
    ),
    "an earlier era needs another Python": (
        frame("a") + "\nModuleNotFoundError: No module named 'tensorflow.contrib'",
        "dependency-drift",
        ["envfit install --framework 'tensorflow<2'"],
    ),
    "a known module": (
        ("ModuleNotFoundError: No module named 'cv2'"),
        "missing-library",
        ["opencv-python"],
    ),
    "no desktop": (
        "ImportError: libGL.so.1: cannot open shared object file",
        "missing-library",
        ["uninstall --yes opencv-python ", "install opencv-python-headless"],
    ),
    "an old C++ library": (
        f"version `GLIBCXX_3.4.29' not found (required by {CONDA}/scipy/a.so)",
        "library-mismatch",
        ["libstdcxx-ng", "LD_PRELOAD"],
    ),
    "torchvision": (
        f"RuntimeError: operator torchvision::nms does not exist{LIST}torch "
        "2.5.1+cu118\ntorchvision 0.17.2",
        "library-mismatch",
        ["torchvision==0.20.1+cu118 --extra-index-url", "!torch=="],
    ),
    "torchvision of another build": (
        f"Couldn't load custom C++ ops{LIST}torch 2.5.1+cu121\ntorchvision 0.20.1+cpu",
        "library-mismatch",
        ["torchvision==0.20.1+cu121"],
    ),
    "a makers' wheel": (
        f"torch 2.3.0+cu121\nImportError: {SITE}/flash_attn_2_cuda{SYMBOL}",
        "library-mismatch",
        ["torch2.3cxx11abiFALSE-cp310-cp310"],
    ),
    "a wheel's address is not what is installed": (
        "pip install torch-scatter -f https://data.pyg.org/whl/torch-2.1.0+cu118.html\n"
        f"OSError: {SITE}/torch_scatter/_scatter{SYMBOL}",
        "library-mismatch",
        ["--no-binary torch-scatter", "!2.1.0"],
    ),
    "an unknown extension is never asked of an index": (
        f"ImportError: {SITE}/rasterizer/_C{SYMBOL}{LIST}rasterizer 0.1 /src/r\ntorch 2.5.1",
        "library-mismatch",
        ["--force-reinstall --no-deps /src/r", "!rasterizer"],
    ),
    "kernels that an extension lacks": (
        "torch 2.1.0+cu118 RTX 4090" + frame("detectron2") + NO_KERNEL,
        "gpu-too-new",
        ["TORCH_CUDA_ARCH_LIST=8.9", "detectron2.git"],
    ),
    "another build, with all that is bound to it": (
        f"RTX 3090, python 3.8{NO_KERNEL}{LIST}torch 1.8.1+cu102\nmmcv-full "
        "1.3.9\ntorchvision 0.9.1",
        "gpu-too-new",
        ["torch==1.8.1+cu111", "torchvision==0.9.1+cu111", "mmcv-full==1.3.9", "!torchaudio"],
    ),
    "with no GPU named, a build that reaches further": (
        "torch 1.10.2+cu102" + NO_KERNEL,
        "gpu-too-new",
        ["torch==1.10.2+cu113"],
    ),
    "with no system named, never PyPI's alone": (
        "torch 2.6.0+cpu\nGPU: RTX 3060\ndriver 550.54",
        "cpu-only-build",
        ["uninstall --yes torch", "torch==2.6.0 ", "/whl/cu124"],
    ),
    "conda's framework goes first": (
        "pytorch 2.1.0 py3.11_cpu_0 pytorch\nGPU: RTX 3060\nTorch not compiled with CUDA enabled",
        "cpu-only-build",
        ["conda remove --yes --force pytorch && "],
    ),
    "an older CUDA for an old driver": (
        "torch 2.1.0\nThe NVIDIA driver on your system is too old (found version 11040).",
        "driver-too-old",
        ["torch==2.1.0+cu118"],
    ),
    "a release's fault": (
        'OSError: [WinError 126] Error loading "C:\\v\\torch\\lib\\fbgemm.dll" '
        "or one of its dependencies",
        "missing-library",
        ["torch==2.4.1+cu"],
    ),
    "a build's fault": (
        "RTX 4090, torch 2.0.1+cu117\nRuntimeError: cuFFT error: CUFFT_INTERNAL_ERROR",
        "gpu-too-new",
        ["torch==2.0.1+cu118"],
    ),
    "a library that no framework owns": (
        "Could not load library libcudnn_ops_infer.so.8",
        "missing-library",
        ["--target cuda-libraries 'nvidia-cudnn-cu12==8.9.*'", "LD_LIBRARY_PATH"],
    ),
    "a toolkit that has no wheels": (
        "ImportError: libcublas.so.10.0: cannot open shared object file",
        "missing-library",
        ["cudatoolkit=10.0"],
    ),
    "a DLL": (
        "tensorflow 2.10\ndlerror: cudart64_110.dll not found",
        "missing-library",
        ["nvidia-cuda-runtime-cu11", "nvidia-cudnn-cu11", 'set "PATH=%p;%PATH%"'],
    ),
    "a framework's own wheel": (
        f"{frame('torch')}\nImportError: libcudnn.so.9: cannot open shared "
        f"object file{LIST}torch 2.5.1",
        "missing-library",
        ["nvidia-cudnn-cu12==9.1.0.70"],
    ),
    "a listed release with no label is PyPI's": (
        f"{frame('torch')}\nOSError: libcudart.so.12: cannot open shared object{LIST}torch 2.5.1",
        "missing-library",
        ["nvidia-cuda-runtime-cu12==12.4.127", "nvidia-cufft-cu12"],
    ),
    "a library of the wrong release": (
        f"undefined symbol: __nvJitLinkComplete_12_4{LIST}torch "
        "2.5.1\nnvidia-nvjitlink-cu12 12.1.105",
        "library-mismatch",
        ["nvidia-nvjitlink-cu12==12.4.127"],
    ),
    ("the framework follows nvcc"): (
        "torch 2.4.1+cu121" + NVCC,
        "build-toolchain",
        ["torch==2.4.1+cu118"],
    ),
    "nvcc follows the framework in conda": (
        f"torch 2.4.1+cu121 in {CONDA}{NVCC}",
        "build-toolchain",
        ["cuda-nvcc", "'cuda-version >=12,<=12.1'", "CUDA_HOME="],
    ),
    "NVIDIA's channel has nvcc 11": (
        f"torch 2.0.1+cu118 in {CONDA}\nCUDA_HOME environment variable is not set",
        "build-toolchain",
        ["--channel nvidia/label/cuda-11.8.0"],
    ),
    "a wheel spares the build": (
        f"python 3.10, torch 2.4.1+cu121{NVCC}\nFailed building wheel for flash-attn",
        "build-toolchain",
        ["torch2.4cxx11abiFALSE-cp310"],
    ),
    "gcc": (
        ("unsupported GNU version! gcc versions later than 8 are not"),
        "build-toolchain",
        ["CXX=g++-8"],
    ),
    "conda's gcc": (
        f"{CONDA}: g++ (13.2) is greater than the maximum required version by CUDA 11.7",
        "build-toolchain",
        ["gxx_linux-64=11", "CXX="],
    ),
    "no Visual Studio": (
        "error: Microsoft Visual C++ 14.0 or greater is required.\nFailed "
        "building wheel for pycocotools",
        "build-toolchain",
        ["vcvars64.bat", "pip install pycocotools"],
    ),
    "nvcc before a new generation": (
        "nvcc fatal : Unsupported gpu architecture 'compute_120'",
        "build-toolchain",
        ["CUDA_HOME=/usr/local/cuda-12.8"],
    ),
    "a folder's isolated build": (
        "Processing ./ops\nGetting requirements to build wheel\nNo module named 'torch'",
        "build-toolchain",
        [" torch && ", "--no-build-isolation ./ops"],
    ),
    "an old build's tools": (
        "Collecting visdom\nGetting requirements to build wheel\nNo module named 'pkg_resources'",
        "build-toolchain",
        ["'setuptools<70'", "--no-build-isolation visdom"],
    ),
    "torch is there, and the build does not see it": (
        "torch 2.6.0\nI ran pip install quantizer, and got: No module named 'torch'",
        "build-toolchain",
        ["--no-build-isolation quantizer"],
    ),
    "a GPU package beside a CPU build": (
        "xFormers was built for: PyTorch 2.1.2+cu121 with CUDA 1201 (you have 2.1.2+cpu)",
        "cpu-only-build",
        ["torch==2.1.2", "xformers==0.0.23"],
    ),
    ("a label names the framework"): (
        "GTX 1080 Ti, 2.8.0+cu128" + NO_KERNEL,
        "gpu-too-old",
        ["2.8.0+cu126"],
    ),
    "its kernels date a build": (
        "RTX 3090 with CUDA capability sm_86 is not compatible with the current PyTorch\n"
        "PyTorch install supports CUDA capabilities sm_37 sm_50 sm_60 sm_70 sm_75.",
        "gpu-too-new",
        ["torch==1."],
    ),
    "CUDA on a Radeon": (
        "RX 7900 XTX, Ubuntu, torch 2.6.0+cu124\nFound no NVIDIA driver on your system",
        "wrong-vendor-build",
        ["torch==2.6.0+rocm"],
    ),
    "ROCm on a GeForce": (
        "Ubuntu, torch 2.6.0+rocm6.2.4\nGPU: RTX 4090",
        "wrong-vendor-build",
        ["uninstall --yes torch", "torch==2.6.0 "],
    ),
    "a Radeon that must pass for another": (
        "RX 6600\ntorch 2.4.1+rocm6.1\nHIP error: invalid device function",
        "gpu-too-new",
        ["HSA_OVERRIDE_GFX_VERSION=10.3.0"],
    ),
    "a Radeon on Windows": (
        "RX 7800 XT on Windows 11\nTorch not compiled with CUDA enabled",
        "cpu-only-build",
        ["torch[device-gfx1101]"],
    ),
    "the environment that works": (
        "Working environment:\ntimm 0.6.13\n\nFailing environment:\ntimm 1.0.9\n"
        "ImportError: cannot import name 'a' from 'timm.models'",
        "dependency-drift",
        ["timm==0.6.13"],
    ),
    "the machine that works is not blamed": (
        "This machine works:\ntorch 1.7.1+cu101\nGPU: GTX 1080\n"
        "This one fails:\ntorch 2.8.0+cu128\nGPU: GTX 1070" + NO_KERNEL,
        "gpu-too-old",
        ["torch==2.8.0+cu126"],
    ),
}


@pytest.mark.parametrize(("text", "cause", "parts"), CASES.values(), ids=CASES)
def test_the_first_command(text, cause, parts, matrix):
    finding = first(text, matrix)
    command = finding.fixes[0].command
    wrong = [part for part in parts if (part.removeprefix("!") in command) == part.startswith("!")]
    assert (finding.cause, wrong) == (cause, []), command


@pytest.mark.slow
def test_no_fix_for_a_report_hides_a_card(matrix):
    fixes = [fix for text, *_ in CASES.values() for fix in first(text, matrix).fixes]
    assert [fix.command for fix in fixes if "VISIBLE_DEVICES" in (fix.command or "")] == []


@pytest.mark.skipif(sys.platform == "win32", reason="needs sh")
@pytest.mark.slow
def test_every_command_for_a_posix_shell_parses(matrix):
    fixes = (fix for text, *_ in CASES.values() for fix in first(text, matrix).fixes)
    commands = [
        fix.command for fix in fixes if fix.command and "%" not in fix.command.replace("%2B", "")
    ]
    assert len(commands) > len(CASES)
    subprocess.run(["sh", "-n"], input="\n".join(commands), text=True, check=True)


@pytest.mark.parametrize(
    ("text", "cause", "words"),
    [
        ("MacBook M2 Pro\nTorch not compiled with CUDA enabled", "unsupported-platform", '"mps"'),
        ("Arc B580, jax 0.6.0\nNo GPU/TPU found", "wrong-vendor-build", "builds of PyTorch"),
        ("My Radeon says hipErrorNoBinaryForGpu", "gpu-too-new", "10.3.0 for RDNA 2"),
        ("RX 7900 XT\nNo HIP GPUs are available, torch", "driver-broken", "/dev/kfd"),
        ("module 'tensorflow' has no attribute 'placeholder'", "dependency-drift", "compat.v1"),
        ("RTX 5090" + NO_KERNEL, "gpu-too-new", "CUDA 12.8 or later"),
        ("cuda runtime error (802) : system not yet initialized", "driver-broken", "fabricmanager"),
        ("libmkl_sycl.so.2: cannot open shared object file", "missing-library", "libmkl_sycl.so.2"),
    ],
)
def test_where_no_command_would_do(text, cause, words, matrix):
    found = diagnose(text, matrix=matrix)
    assert (found.findings[0].cause, found.exit_code) == (cause, 1)
    assert words in found.findings[0].fixes[0].summary


def test_a_new_environment_comes_after_their_own_and_holds_the_package(matrix):
    text = f"torch 2.3.0+cu121\nImportError: {SITE}/flash_attn_2_cuda{SYMBOL}"
    *own, fresh = first(text, matrix).fixes
    assert own and not any("envfit" in fix.command for fix in own)
    assert fresh.command == "envfit install --framework torch==2.3.0 --with flash-attn"


@pytest.mark.parametrize(
    "text",
    [
        "ModuleNotFoundError: No module named 'lab_tools'",
        "ImportError: this requires lab-tools>=2, but it is not there",
    ],
)
def test_no_name_is_installed_on_a_texts_word(text, matrix):
    fixes = [fix for finding in diagnose(text, matrix=matrix).findings for fix in finding.fixes]
    assert fixes and [fix.command for fix in fixes if fix.command] == []


def test_a_folders_name_stays_text(matrix):
    text = "Processing ./a;$(reboot)\nGetting requirements to build wheel\nNo module named 'torch'"
    assert first(text, matrix).fixes[0].command.endswith(" './a;$(reboot)'")


@pytest.mark.parametrize(
    ("asked", "gpu", "platform", "taken"),
    [
        ("torch<=2.4.0,>=2.3.1", "RTX 3060", "win-64", ("2.3.1", "cu121")),
        ("torch==2.0.1", "RTX 4090", "linux-64", ("2.0.1", "cu118")),
        ("torch<=2.5.0", "RTX 3060", "linux-64", ("2.4.1", "cu121")),
    ],
)
def test_solve_keeps_clear_of_a_releases_fault(asked, gpu, platform, taken, envfit):
    result = envfit("solve --json --driver 560.94 --platform", platform, "--gpu", gpu, "-f", asked)
    (build,) = result.json["plans"][0]["frameworks"]
    assert (build["version"], build["variant"]) == taken
