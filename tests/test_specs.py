import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envfit.errors import InputError
from envfit.explain.commands import spec
from envfit.projects.specs import read_framework, read_frameworks, read_packages, read_python


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("TF", "tensorflow"),
        ("PyTorch < 2", "torch<2"),
        ("tensorflow_gpu==1.15", "tensorflow==1.15"),
        ("tensorflow=2.5", "tensorflow==2.5"),
        ("tensorflow 2.5.3", "tensorflow==2.5.3"),
        ("tensorflow[and-cuda]", "tensorflow"),
        ("torch==2.7.1+CU118", "torch==2.7.1+cu118"),
        ("torch>=2,!=2.1", "torch!=2.1,>=2"),
        ("jax[cuda12]", "jax+cu12"),
        ("nvidia-tensorflow==1.15.5+nv22.12", "nvidia-tensorflow==1.15.5+nv22.12"),
    ],
)
def test_frameworks_as_people_type_them(matrix, typed, meant):
    wanted = read_framework(typed, matrix)
    assert spec(wanted) == meant
    assert read_framework(meant, matrix) == wanted


def test_two_parts_mean_any_patch(matrix):
    assert "2.5.3" in read_framework("tensorflow==2.5", matrix).versions
    assert "2.5.3" not in read_framework("tensorflow==2.5.0", matrix).versions


def test_limits_on_one_framework_add_up(matrix):
    assert [spec(w) for w in read_frameworks(["torch>=2", "pytorch<2.3"], matrix)] == [
        "torch<2.3,>=2"
    ]


@pytest.mark.parametrize("typed", ["3.9", "3.9.18", "python3.9", "==3.9.*", ">=3.9,<3.10"])
def test_pythons_as_people_type_them(typed):
    assert [minor for minor in ("3.8", "3.9", "3.10") if minor in read_python(typed)] == ["3.9"]


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("", "Name a framework"),
        ("-f tensorflw", "Did you mean tensorflow"),
        ("-f 'torch>>2'", "Cannot read the version"),
        ("-f ==2", "is not a framework"),
        ("-f torch+cu999", "has no build"),
        ("-f tensorflow -f nvidia-tensorflow", "cannot share"),
        ("-f torch --python three", "not a Python version"),
        ("-f torch --with=--index-url=x", "is not a requirement"),
        ("-f torch --with 'a @ https://me:secret@example.invalid/a.whl'", "credentials"),
        ("-f torch --cpu --require-gpu", "contradict"),
        ("-f torch -o plan.out", "which format"),
        ("-f torch -o missing/requirements.txt", "Cannot write"),
        ("-f torch --format rpm", "--format"),
        ("-f torch --strict-drivr", "--strict-driver"),
    ],
)
def test_bad_flags_get_exit_2_and_a_sentence(envfit, flags, says):
    result = envfit(f"solve --gpu 8.6 {flags}")
    assert (result.code, result.out) == (2, "")
    assert says in " ".join(result.err.split())
    assert "secret" not in result.err


def test_a_framework_among_other_packages_is_fitted(matrix):
    frameworks, others = read_packages(["Torch<2", "tqdm"], matrix)
    assert (frameworks, list(map(str, others))) == (["Torch<2"], ["tqdm"])


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*"=<>!~,.*+[] 0129\n", "torch", "cu118", "==", "@"])).map("".join))
def test_any_text_is_read_or_refused_and_what_is_read_prints_back(matrix, text):
    try:
        wanted = read_framework(f"torch{text}", matrix)
    except InputError as error:
        assert "torch" in error.message.lower() and error.message.isprintable()
        return
    assert spec(read_framework(spec(wanted), matrix)) == spec(wanted)
