from pathlib import Path

import pytest

from envfit.builds import renames
from envfit.builds.failure import failure


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("g++: fatal error: Killed signal terminated program cc1plus", "ran out of memory"),
        (
            "host_config.h:139:2: error: #error -- unsupported GNU version!",
            "accept the C++ compiler",
        ),
        (
            "OSError: CUDA_HOME environment variable is not set.",
            "it needs the CUDA compiler (nvcc)",
        ),
        (
            "nvcc fatal   : Unsupported gpu architecture 'compute_70'",
            "asks for the GPU architecture compute_70",
        ),
        ("a.cu:3:10: fatal error: THC/THC.h: No such file or directory", "framework lacks"),
        ("a.cu:3:10: fatal error: glm/glm.hpp: No such file or directory", "glm/glm.hpp"),
        ("ModuleNotFoundError: No module named 'pybind11'", "imports pybind11"),
        ("/src/a.cu(64): error: no suitable conversion function", "does not compile against"),
        ("something else", "its build failed"),
    ],
)
def test_a_failure_names_its_cause_its_line_and_the_log(line, cause):
    error = failure("op", f"[1/2] compiling\n{line}\nninja: build stopped", Path("build.log"))
    assert cause in error.message
    assert line in error.detail and error.detail.endswith("build.log")
    assert error.hint.endswith("--without op")


@pytest.mark.parametrize(
    ("old", "error", "new"),
    [
        (
            'AT_DISPATCH_FLOATING_TYPES(\n  value.type(), "f", [&] { x.type().is_cuda(); })',
            'no suitable conversion function from "const at::DeprecatedTypeProperties" to '
            '"c10::ScalarType" exists',
            'AT_DISPATCH_FLOATING_TYPES(\n  value.scalar_type(), "f", [&] { x.type().is_cuda(); })',
        ),
        ("AT_CHECK(x);", "'AT_CHECK' was not declared in this scope", "TORCH_CHECK(x);"),
        (
            "float x = FLT_MAX;",
            'identifier "FLT_MAX" is undefined',
            "#include <cfloat>\n#include <cstdint>\nfloat x = FLT_MAX;",
        ),
        ("AT_CHECK(x);", "expected a ;", "AT_CHECK(x);"),
    ],
)
def test_a_name_that_changed_is_renamed_where_the_compiler_met_it(
    tmp_path, matrix, old, error, new
):
    for name in ("op.cu", "other_op.cu"):
        (tmp_path / name).write_text(old)
    said = list(renames.apply(tmp_path, f"/x/op.cu(2): error: {error}", matrix))
    assert [(tmp_path / name).read_text() for name in ("op.cu", "other_op.cu")] == [new, old]
    assert len(said) == (new != old)
