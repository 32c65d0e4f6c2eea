import shlex

import pytest
import shapes
from fatbins import library

from envfit.matrices import load_matrix

LINUX = "cp313-cp313-manylinux_2_28_x86_64"
ADD = "matrix add --overlay mine --platform linux-64"
MACHINE = ("--gpu", "8.6", "--driver", "610.57.04", "--platform", "linux-64", "--json")


def added(tmp_path, framework):
    """The builds that the overlay has of releases which do not exist."""
    builds = load_matrix(tmp_path / "mine").builds(framework)
    return {(b.variant, b.platform): b for b in builds if b.version.major >= 90}


def test_an_added_release_is_solved_for(envfit, index, tmp_path):
    requires = [
        'nvidia-cudnn-cu13==9.29.0.40; platform_system == "Linux"',
        'nvidia-nccl-cu13==1; platform_system == "Darwin"',
        'nvidia-dali; extra == "other"',
        "filelock",
    ]
    index.torch("90.0.0", cuda="13.1", requires=requires, day="2027-03-01")
    index.torch("90.0.0", tag="cp312-cp312-manylinux_2_28_x86_64", day="2027-03-02")
    index.torch("90.0.0", tag="cp314-cp314t-manylinux_2_28_x86_64", day="2027-03-02")
    result = envfit(ADD, "pytorch==90.0", "--json").json

    build = added(tmp_path, "torch")["cu131", "linux-64"]
    assert [str(pin) for pin in build.requires] == ["nvidia-cudnn-cu13==9.29.0.40"]
    assert [str(python) for python in build.python] == ["3.12", "3.13"]
    facts = (build.released, build.glibc, build.cuda, build.cudnn, build.evidence)
    assert tuple(map(str, facts)) == ("2027-03-01", "2.28", "13.1", "9.29", "measured")
    assert build.needs == ("libcudnn.so.9",)
    assert build.sha256 == index.pages["/simple/torch/"][0]["hashes"]["sha256"]
    assert not build.remark
    assert not build.unverified

    plan = envfit(shlex.join(shlex.split(result["command"])[1:]), *MACHINE).json["plans"][0]
    assert plan["pip"] == ["torch==90.0.0"]
    assert not list((tmp_path / "cache").rglob("*.whl"))


def test_adding_twice_downloads_once(envfit, index, tmp_path):
    index.torch("90.0.0")
    assert "Added torch 90.0.0" in envfit(ADD, "torch==90.0.0").out
    before = (tmp_path / "mine" / "torch-measured.toml").read_text()
    assert "already" in envfit(ADD, "torch==90.0.0").out
    assert len(index.downloads()) == 1
    assert (tmp_path / "mine" / "torch-measured.toml").read_text() == before


def test_a_bare_name_is_the_newest_final_release(envfit, index, tmp_path, monkeypatch):
    monkeypatch.setenv("ENVFIT_OVERLAY", str(tmp_path / "new" / "folder"))
    for version in ("90.0.0", "90.1.0", "90.2.0rc1", "90.3.0"):
        index.torch(version)
    index.pages["/simple/torch/"][-1]["yanked"] = True
    result = envfit("matrix add torch --platform wsl --json").json
    assert result["command"] == "envfit solve --framework torch==90.1.0"
    assert envfit("solve -f torch", *MACHINE).json["plans"][0]["pip"] == ["torch==90.1.0"]


def test_windows_takes_its_gpu_build_from_the_other_index(envfit, index, tmp_path):
    windows = {"tag": "cp313-cp313-win_amd64"}
    index.wheel("torch", "90.0.0", day="2027-03-01", **windows)
    for label, cuda in (("cu135", "13.5"), ("cu132", "13.2"), ("rocm9", None)):
        index.torch(f"90.0.0+{label}", cuda=cuda, page="torch/", **windows)
    add = "matrix add --overlay mine --platform win-64"
    assert "envfit matrix add torch==90.0.0+cu" in envfit(add, "torch==90.0.0").out
    assert not index.downloads()

    assert envfit(add, "torch==90.0.0+cu135").code == 0
    builds = added(tmp_path, "torch")
    assert set(builds) == {("cpu", "win-64"), ("cu135", "win-64")}
    gpu = builds["cu135", "win-64"]
    assert (gpu.index, gpu.pip) == ("pytorch", ("torch=={version}+{variant}",))
    assert str(gpu.released) == "2027-03-01"
    assert gpu.unverified == ("cudnn",)


def test_a_wheel_corrects_the_row_that_it_had(envfit, index):
    tag = "cp312-cp312-manylinux_2_28_x86_64"
    index.torch("2.7.0", "sm_70 sm_75 sm_80 sm_86 sm_90", cuda="12.6", tag=tag)
    solve = "solve -f torch==2.7.0+cu126 --gpu 6.1 --platform linux-64 --driver 560.35.03"
    assert envfit(solve).code == 0
    (build,) = envfit(ADD, "torch==2.7.0", "--json").json["builds"]
    assert build["differences"] == [
        "support for 5.0, 5.2, 6.0, 6.1: native, measured as none",
        "python: 3.9-3.13, measured as 3.12",
    ]
    assert envfit(solve, "--overlay", "mine").code == 1


def test_a_row_says_why_it_differs_from_what_its_build_declares(envfit, index, tmp_path):
    index.torch("90.0.0", "sm_80 sm_90 compute_90", declared="sm_75 sm_80 sm_90")
    envfit(ADD, "torch")
    remark = added(tmp_path, "torch")["cu132", "linux-64"].remark
    assert remark == (
        "The general kernels of libtorch_cuda.so omit 7.5. "
        "It holds PTX that its declaration does not mention."
    )


def publish_jax(index, *, pjrt=True):
    plugin = {"plugin.so": library("sm_75 sm_80 sm_90")}
    requires = ['nvidia-cudnn-cu13<10.0,>=9.20; extra == "with-cuda"']
    index.wheel("jax-cuda13-plugin", "90.0.0", files=plugin, requires=requires, tag=LINUX)
    index.wheel("jax", "90.0.0", requires=["numpy>=3", "scipy>=2"])
    index.wheel("jaxlib", "90.0.0", tag=LINUX)
    if pjrt:
        xla = {"xla.so": library("sm_80 sm_90")}
        index.wheel("jax-cuda13-pjrt", "90.0.0", files=xla, tag="py3-none-manylinux2014_x86_64")


def test_a_build_of_several_wheels_serves_what_they_all_do(envfit, index, tmp_path):
    publish_jax(index)
    index.wheel("jaxlib", "90.0.1", tag=LINUX)  # its GPU wheels are not out yet
    assert "does not confirm" in envfit(ADD, "jax").err
    builds = added(tmp_path, "jax")
    gpu, cpu = builds["cu13", "linux-64"], builds["cpu", "linux-64"]
    assert [str(target) for target in gpu.targets] == ["sm_80", "sm_90"]
    assert [str(pin) for pin in gpu.requires] == ["numpy>=3", "nvidia-cudnn-cu13>=9.20,<10.0"]
    assert (gpu.pip, gpu.unverified) == (("jax[cuda13]=={version}",), ("cuda",))
    assert [str(pin) for pin in cpu.requires] == ["numpy>=3"]


def test_a_build_that_lacks_a_part_gets_no_row(envfit, index, tmp_path):
    publish_jax(index, pjrt=False)
    result = envfit(ADD, "jax[cuda13]==90.0.0")
    assert (result.code, "jax-cuda13-pjrt" in result.err) == (3, True)
    assert not (tmp_path / "mine").exists()


def test_kernels_compiled_at_run_time_stay_so(envfit, index, tmp_path):
    index.wheel("cupy-cuda13x", "90.0.0", files={"thrust.so": library("sm_75")}, tag=LINUX)
    assert envfit(ADD, "cupy").code == 0
    assert added(tmp_path, "cupy")["cu13", "linux-64"].targets == ()


@pytest.mark.parametrize(
    ("release", "code", "says"),
    [
        ("troch==1", 2, "Did you mean torch"),
        ("torch==91.0.0", 2, "The newest on the index: 90.0.0, 90.0.1, 90.0.2, 90.0.3."),
        ("torch==90.0.0+cu999", 2, "Found no build"),
        ("torch==x", 2, "Cannot read the version"),
        ("nvidia-tensorflow", 2, "[[series]]"),
        ("torch==90.0.0", 3, "does not say which CUDA"),
        ("torch==90.0.1", 3, "no GPU kernels"),
        ("torch==90.0.2", 2, "cut short or damaged"),
        ("torch==90.0.3", 2, "Cannot read torch-90.0.3"),
    ],
)
def test_what_cannot_be_added_leaves_nothing(envfit, index, tmp_path, release, code, says):
    index.torch("90.0.0", cuda=None)
    index.wheel("torch", "90.0.1", files={"torch/version.py": "\ncuda = '13.2'"}, tag=LINUX)
    index.publish("torch", f"torch-90.0.2-{LINUX}.whl", b"PK not a wheel")
    index.torch("90.0.3", requires=["numpy ==== 1"])
    result = envfit(ADD, release)
    assert result.code == code
    assert says in " ".join(result.err.split())
    assert not (tmp_path / "mine").exists()


def test_a_users_own_file_is_never_replaced(envfit, index, tmp_path):
    index.torch("90.0.0")
    own = tmp_path / "mine" / "torch-measured.toml"
    own.parent.mkdir()
    own.write_text("# my notes\n")
    assert envfit(ADD, "torch").code == 2
    assert own.read_text() == "# my notes\n"


def test_json_keeps_its_keys(envfit, index):
    index.torch("90.0.0", cuda="13.1")
    assert shapes.lost("matrix-add", envfit(ADD, "torch==90.0", "--json").json) == []
