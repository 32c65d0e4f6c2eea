import shutil
from datetime import date

import pytest
from click.testing import CliRunner
from fatbins import library

from envfit import resources
from envfit.matrices import Matrix
from envfit.matrices.tables.frameworks import REFRESH
from envfit.matrices.tables.hardware import LIBRARY
from refreshing import wheels


@pytest.fixture
def root(tmp_path):
    """The published rows alone."""
    unmeasured = shutil.ignore_patterns("*measured.toml", "refreshed.toml")
    return shutil.copytree(resources.MATRICES, tmp_path / "matrices", ignore=unmeasured)


def refresh(root, *arguments):
    return CliRunner().invoke(
        wheels.refresh, ["--matrices", str(root), *arguments], catch_exceptions=False
    )


def measured(root):
    builds = Matrix(root).builds("torch")
    return sorted(str(build.version) for build in builds if build.evidence == "measured")


def test_it_measures_new_releases_and_the_last_patch_of_known_ones(index, root, tmp_path):
    for version in ("2.9.0", "2.9.1"):
        index.torch(version, "sm_75 sm_80 sm_90 sm_100 sm_120", cuda="12.8")
    index.torch("90.0.0")
    index.torch("90.0.1")
    assert len(refresh(root, "torch", "--list").stdout.splitlines()) == 3
    assert not index.downloads()

    result = refresh(root, "torch")
    assert result.exit_code == 0
    assert "x86_64.whl: support for 7.0: native, measured as none\n" in result.stdout
    assert measured(root) == ["2.9.1", "90.0.0", "90.0.1"]
    assert not list((tmp_path / "cache").rglob("*.whl"))
    assert not Matrix(root).rows(REFRESH)


def test_a_run_that_failed_in_part_resumes_and_ends_with_the_same_file(index, root):
    paths = [index.torch(version) for version in ("90.2.0", "90.9.0", "90.10.0")]
    file = root / "frameworks" / "torch" / "measured.toml"
    refresh(root, "torch")
    uninterrupted = file.read_text()
    file.unlink()

    body = index.files.pop(paths[0])
    assert refresh(root).exit_code == 3
    assert measured(root) == ["90.10.0", "90.9.0"]
    assert not Matrix(root).rows(REFRESH)

    index.files[paths[0]] = body
    index.requests.clear()
    assert refresh(root).exit_code == 0
    assert [name.split("-")[1] for name in index.downloads()] == ["90.2.0"]
    assert file.read_text() == uninterrupted
    assert [row.day for row in Matrix(root).rows(REFRESH)] == [date.today()]


def test_another_index_is_asked_only_when_named_and_never_for_what_pypi_has(index, root):
    index.torch("90.0.0")
    for label, cuda in (("cu132", "13.2"), ("cu134", "13.4"), ("cpu", None)):
        index.torch(f"90.0.0+{label}", cuda=cuda, page="torch/")
    refresh(root, "torch")
    assert "/extra/torch/" not in index.requests

    refresh(root, "torch", "--index", "pytorch")
    homes = {b.variant: b.index for b in Matrix(root).builds("torch") if b.version.major == 90}
    assert homes == {"cu132": None, "cu134": "pytorch", "cpu": "pytorch"}
    assert len(index.downloads()) == 2


def test_a_library_that_drops_a_generation_gets_a_row(index, root):
    ends = "sm_90 sm_100 sm_120 compute_120"
    for version, targets in (("9.12.0", "sm_75 sm_80"), ("9.13.0", "sm_75"), ("90.1.0", "sm_80")):
        files = {"nvidia/cudnn/lib/libcudnn_ops.so.9": library(f"{targets} {ends}")}
        index.wheel("nvidia-cudnn-cu13", version, files=files, tag="py3-none-manylinux1_x86_64")
    result = refresh(root, "libraries")
    assert result.stdout.splitlines() == [
        "nvidia_cudnn_cu13-90.1.0-py3-none-manylinux1_x86_64.whl: "
        "support for 7.5: native, measured as none"
    ]
    rows = {str(r.version): r for r in Matrix(root).rows(LIBRARY) if r.evidence == "measured"}
    assert set(rows) == {"9.12", "90.1"}
    # Thor's cubin is in the wheel for Arm alone.
    served = " ".join(map(str, rows["90.1"].targets))
    assert served == "sm_80 sm_90 sm_100 sm_110 sm_120 compute_120"
    assert not refresh(root, "libraries", "--list").stdout
