import os
import struct
import sys
from pathlib import Path

import pytest
from packaging.version import Version

from envfit.verifier.problems import TOLERANCE, _convolution, _matmul, losses, problems
from envfit.verifier.reading import cuda_libraries, read_run, toolkit
from envfit.verifier.runner import Run, Stage, run_probe

IMPORTED = Stage(1, {"backend": "cuda", "has_cpu": True, "checks": [], "optional": []})


def cut(values, bits):
    """Truncated to a mantissa of `bits`, the worst way to round."""
    if isinstance(values, list):
        return [cut(value, bits) for value in values]
    (word,) = struct.unpack("I", struct.pack("f", values))
    return struct.unpack("f", struct.pack("I", word >> 23 - bits << 23 - bits))[0]


@pytest.mark.parametrize(("name", "compute"), [("matmul", _matmul), ("convolution", _convolution)])
def test_the_tolerance_allows_for_tf32_and_little_more(name, compute):
    problem = problems()[name]
    tf32 = compute(*(cut(values, 10) for values in problem.inputs))
    error = max(abs(a - b) for a, b in zip(tf32, problem.expected, strict=True))
    assert 0 < error < TOLERANCE / 4 * max(map(abs, problem.expected))
    assert "wrong" in problem.fault(compute(*(cut(values, 6) for values in problem.inputs)))


def test_training_allows_for_tf32_and_not_for_a_wrong_gradient():
    problem = problems()["training"]
    *arrays, rate, steps = problem.inputs
    assert problem.expected == sorted(problem.expected, reverse=True)
    assert problem.fault(losses(*(cut(values, 10) for values in arrays), rate, steps)) is None
    assert "wrong" in problem.fault(losses(*arrays, rate * 0.95, steps))


@pytest.mark.parametrize(("stated", "cuda"), [("11.2", "11.2"), ("64_112", "11.2"), (None, None)])
def test_the_toolkit_as_frameworks_state_it(stated, cuda):
    assert toolkit(stated) == (cuda and Version(cuda))


@pytest.mark.parametrize("name", problems())
def test_zeros_and_short_answers_are_wrong(name):
    problem = problems()[name]
    assert "wrong" in problem.fault([0.0] * len(problem.expected))
    assert "in place of" in problem.fault(problem.expected[1:])


@pytest.mark.parametrize(
    ("log", "missing"),
    [
        ("Could not load dynamic library 'libcusolver.so.11'; dlerror", "libcusolver.so.11"),
        ("Could not dlopen library 'libcudart.so.10.0'; dlerror", "libcudart.so.10.0"),
        ("dlerror: cudnn64_8.dll not found", "cudnn64_8.dll"),
        ('depends on "cublasLt64_12.dll" which is missing.', "cublasLt64_12.dll"),
        ("with error: libcudnn.so.9: cannot open shared object file", "libcudnn.so.9"),
        ("Unable to load cuSPARSE. Is it installed?", "cuSPARSE"),
        ("Could not load dynamic library 'libnvinfer.so.7'", None),
    ],
)
def test_a_library_that_was_only_logged_as_missing(log, missing):
    stages = {"import": IMPORTED, "libraries": Stage(1), "devices": Stage(1, error="no GPU")}
    libraries = read_run(Run(stages, log), "tensorflow", 0, cpu=False)[1]
    expected = ("failed", f"It cannot load {missing}.") if missing else ("passed", "")
    assert (libraries.status, libraries.detail) == expected


def test_a_log_is_read_whatever_its_encodings(tmp_path):
    """On Windows, ONNX Runtime writes UTF-16 among Python's lines, which are in a code page."""
    said = 'depends on "cudnn64_9.dll" which is missing'
    code = f"import os; os.write(2, {said.encode('utf-16-le')}); raise OSError('Zo\\xeb')"
    (tmp_path / "noisy.py").write_text(code)
    variables = os.environ | {"PYTHONPATH": str(tmp_path), "PYTHONIOENCODING": "cp1252"}
    job = {"imports": {"noisy": ["noisy"]}, "first": [], "device": None}
    log = run_probe(Path(sys.executable), variables, job, 60, lambda *_: None).log
    assert said in log and "OSError: Zo\xeb" in log


def test_cudas_libraries_are_told_from_the_modules_named_after_them():
    theirs = ("a/cublasLt64_12.dll", "a/libcudnn.so.9", "b/CUDNN64_8.DLL")
    others = ("a/cublas.cp311-win_amd64.pyd", "a/nvrtc.cpython-311.so", "a/nvcuda.dll")
    assert cuda_libraries(theirs + others) == theirs


@pytest.mark.parametrize(
    ("stage", "status"),
    [
        (Stage(1, error="InternalError: libdevice not found"), "unverified"),
        (Stage(1, error="It gave no answer in 1 s.", hung=True), "failed"),
        (Stage(1, ([0.0] * 1024, "gpu")), "failed"),
    ],
)
def test_an_optional_compiler_may_be_absent_but_not_wrong(stage, status):
    start = Stage(1, IMPORTED.value | {"checks": ["kernel"], "optional": ["kernel"]})
    run = Run({"import": start, "libraries": Stage(1), "devices": Stage(1), "kernel": stage}, "")
    assert read_run(run, "tensorflow", 0, cpu=False)[-1].status == status
