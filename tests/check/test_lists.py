"""`check` on what people write by hand: requirements, environments, Dockerfiles, images' names."""

import shlex
from pathlib import Path

import pytest
import tomli
from hypothesis import given, settings
from hypothesis import strategies as st

import envfit

CASES = tomli.loads(Path(__file__).with_name("lists.toml").read_text("utf-8"))["case"]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text + "\n")
    return next(iter(files))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_each_machine_gets_its_answer(check, tmp_path, case):
    target = write(tmp_path, case["files"])
    verdicts = {machine: check(target, machine) for machine in case["answers"]}
    assert {machine: one["answer"] for machine, one in verdicts.items()} == case["answers"]
    assert all(one["fixes"] for one in verdicts.values() if one["fits"] is False)


@pytest.mark.parametrize(
    ("image", "machine", "answer"),
    [
        ("pytorch/pytorch:2.7.1-cuda12.8-cudnn9-runtime", "5090", "fits"),
        ("docker.io/pytorch/pytorch:2.7.1-cuda12.8-cudnn9-runtime", "v100", "gpu-too-old"),
        ("pytorch/pytorch:2.7.1-cuda12.8-cudnn9-runtime", "--gpu 3090 --driver 535", "fits"),
        (
            "pytorch/pytorch:2.7.1-cuda12.8-cudnn9-devel",
            "--gpu 3090 --driver 535",
            "driver-too-old",
        ),
        ("pytorch/pytorch:latest", "4090", "unknown"),
        ("pytorch/pytorch", "4090", "unknown"),
        ("tensorflow/tensorflow:2.15.0-gpu-jupyter", "4090", "fits"),
        ("tensorflow/tensorflow:2.15.0", "4090", "cpu-only-build"),
        ("nvidia/cuda:12.2.2-base-ubuntu22.04", "v100", "fits"),
        ("nvidia/cuda:13.0.0-base-ubuntu24.04", "--gpu V100 --driver 580", "gpu-too-old"),
        ("nvidia/cuda:12.4.1-base-ubuntu22.04", "--gpu 3090 --driver 535", "driver-too-old"),
    ],
)
def test_an_images_name(check, image, machine, answer):
    assert check(image, machine)["answer"] == answer


@pytest.mark.parametrize(
    ("files", "machine"),
    [
        ({"requirements.txt": "torch==2.11.0\ntorchvision==0.26.0"}, "v100"),
        ({"requirements.txt": "torch==2.11.0"}, "laptop"),
        ({"requirements.txt": "torch==2.2.2\nnumpy==2.1.0"}, "4090"),
        ({"requirements.txt": "torch==2.5.1\ntorchvision==0.20.1"}, "5090"),
        ({"requirements.txt": "jax[cuda12]==0.6.0"}, "v100"),
        ({"requirements.txt": "jax==0.6.0"}, "4090"),
        ({"environment.yml": "dependencies: [pip: [torch==2.11.0]]"}, "v100"),
        ({"environment.yml": "dependencies: ['pytorch=2.10.0=cuda*', cuda-version=13.0]"}, "v100"),
        ({"Dockerfile": "FROM pytorch/pytorch:2.7.1-cuda12.8-cudnn9-runtime"}, "v100"),
        ({"Dockerfile": "FROM python:3.12\nRUN pip install torch==2.11.0"}, "v100"),
    ],
)
def test_the_lines_of_a_fix_pass(check, tmp_path, files, machine):
    target = write(tmp_path, files)
    (fix,) = check(target, machine)["fixes"]
    start = "FROM python:3.12\n" * fix["lines"].startswith("RUN")
    write(tmp_path, {target: start + fix["lines"]})
    assert check(target, machine)["fits"]


def test_a_package_that_cannot_serve_the_gpu_is_named_in_the_fix(check, tmp_path):
    target = write(tmp_path, {"requirements.txt": "torch==2.8.0\nflash-attn==2.8.3"})
    verdict = check(target, "v100")
    assert verdict["reasons"][0]["package"] == "flash-attn"
    assert "flash-attn" in verdict["fixes"][0]["summary"]


def test_a_machine_may_be_content_with_the_cpu_or_hide_a_card(check, tmp_path):
    target = write(tmp_path, {"requirements.txt": "torch==2.11.0"})
    assert check(target, "laptop", "--cpu")["fits"]
    both = "--gpu 1080 --gpu 4090 --driver 580.65.06"
    assert (check(target, both)["fits"], check(target, both, "--hide-gpu 0")["fits"]) == (
        False,
        True,
    )
    assert check(target, "cpu", "--require-gpu")["answer"] == "no-gpu"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(check, tmp_path, encoding):
    text = "PS C:\\> pip freeze\r\n\r\nTorch==2.11.0+CU126\r\n"
    (tmp_path / "Requirements.TXT").write_bytes(text.encode(encoding))
    assert check(".", "v100")["stack"] == "PyTorch 2.11.0 on CUDA 12.6"


@pytest.mark.parametrize(
    ("files", "target", "said"),
    [
        ({}, "absent.txt", "neither a file nor an image"),
        ({}, ".", "has no lock file"),
        ({"uv.lock": "version = 1\n[[package]]\nname = 3"}, "uv.lock", "not laid out"),
        ({"uv.lock": "version = 2"}, ".", "newer format"),
        ({"uv.lock": "<<<<<<< HEAD\n"}, ".", "merge conflict"),
        ({"poetry.lock": "[[package]]\nname ="}, ".", "cut short"),
        ({"pixi.toml": ""}, "pixi.toml", "no pixi.lock next to"),
        ({"requirements.txt": "-r requirements.txt"}, ".", "includes itself"),
        ({"requirements.txt": "-r gone.txt"}, ".", "does not exist"),
        ({"Dockerfile": "RUN true"}, ".", "no FROM"),
    ],
)
def test_bad_input_is_named(envfit, tmp_path, files, target, said):
    if files:
        write(tmp_path, files)
    result = envfit(f"check {shlex.quote(target)} --gpu 4090 --json")
    assert (result.code, said in result.json["error"]["message"]) == (2, True)


GPUS = ["K80", "1080", "V100", "T4", "A100", "4090", "H100", "5090", "none"]
DRIVERS = ["470.82.01", "535.161.08", "570.86.10", "580.65.06"]
FRAMEWORKS = [
    "torch",
    "torch<2",
    "torch==2.7.1",
    "jax",
    "tensorflow",
    "tensorflow<2.11",
    "onnxruntime",
    "cupy",
]


def machine(gpu, driver, platform="linux-64"):
    return envfit.machines(gpus=gpu, driver=None if gpu == "none" else driver, platform=platform)[0]


@settings(max_examples=80)
@given(
    st.sampled_from(FRAMEWORKS),
    st.sampled_from(["conda", "docker", "pip"]),
    st.sampled_from(["linux-64", "win-64"]),
    st.tuples(st.sampled_from(GPUS), st.sampled_from(DRIVERS)),
    st.tuples(st.sampled_from(GPUS[:-1]), st.sampled_from(DRIVERS)),
)
@pytest.mark.slow
def test_it_agrees_with_solve_on_envfits_own_files(
    tmp_path_factory, framework, format, platform, made_for, tried_on
):
    platform = "linux-64" if format == "docker" else platform
    own, other = machine(*made_for, platform), machine(*tried_on, platform)
    solution = envfit.solve(framework, own)
    if not solution.fits:
        return
    (plan,) = solution.plans
    names = {"conda": "environment.yml", "docker": "Dockerfile", "pip": "requirements.txt"}
    path = tmp_path_factory.getbasetemp() / names[format]
    path.write_text(envfit.generate(plan, format))
    # pip cannot hold conda's libraries, so those stay in doubt.
    fits = None if format == "pip" and plan.conda and plan.uses_gpu else True
    assert envfit.check(path, own).machines[0].fits is fits
    (build,) = plan.builds
    same = f"{build.name}=={build.version}+{build.variant}"
    again = envfit.solve(same, other, python=str(plan.python))
    verdict = envfit.check(path, other).machines[0].fits
    if not (again.fits and plan.uses_gpu):
        assert verdict is False
    elif again.plans[0].pip == plan.pip:
        assert verdict is fits


def test_a_driver_from_before_the_gpu_is_named_with_the_one_that_it_needs(envfit, tmp_path):
    (tmp_path / "requirements.txt").write_text("torch==2.5.1\n")
    result = envfit("check requirements.txt --gpu 4090 --driver 470 --platform win-64")
    advice = " ".join(result.out.partition("What to change:")[2].split())
    assert "No other build would help on this machine." in advice
    assert "needs driver 520.06 or later" in advice
