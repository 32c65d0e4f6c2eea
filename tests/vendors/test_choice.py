"""Which build each vendor's GPU gets, and what the answer says."""

import shlex
from pathlib import Path

import pytest
import tomli

PAIRS = tomli.loads(Path(__file__).with_name("pairs.toml").read_text("utf-8"))["pair"]


def flags_of(pair):
    linux = "" if "Apple" in pair["gpu"] else "--platform linux-64"
    return f"-f '{pair['wanted']}' --gpu '{pair['gpu']}' {linux} {pair.get('flags', '')}"


def outcome(answer):
    if answer["rejections"]:
        return answer["rejections"][0]["cause"]
    (plan,) = answer["plans"]
    build, override = plan["frameworks"][0], plan["env"].get("HSA_OVERRIDE_GFX_VERSION")
    if plan["runtime"] is None:
        return "cpu"
    return f"{build['version']}+{build['variant']}" + (f" as {override}" if override else "")


def said(result):
    return " ".join((result.out + result.err).split())


@pytest.mark.parametrize("pair", PAIRS, ids=flags_of)
def test_pair(envfit, pair):
    answer = envfit(f"solve {flags_of(pair)} --json").json
    assert outcome(answer) == pair["gets"]
    assert answer["plans"] or answer["alternatives"]
    for alternative in answer["alternatives"][:1]:
        again = envfit("", *shlex.split(alternative["command"])[1:], "--json")
        assert again.json["plans"][0]["pip"] == alternative["plan"]["pip"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-f tensorflow --gpu gfx1100", "no build of TensorFlow for the AMD RDNA 3 GPU"),
        ("-f tensorflow --gpu 'Arc B580'", "PyTorch has one"),
        ("-f jax --gpu 'Apple M4'", "jax-metal is abandoned"),
        ("-f tensorflow==2.20 --gpu 'Apple M4'", "does not load from 2.20 on"),
        ("-f torch==2.9.1 --gpu 'Apple M1' --macos 13.6", "needs macOS 14.0"),
        ("-f torch --gpu 'Radeon R9 290'", "does not know the Radeon R9 290"),
    ],
)
def test_a_cpu_plan_begins_with_why(envfit, flags, words):
    result = envfit(f"solve {flags}")
    first = " ".join(result.out.partition("\n  ")[0].split())
    assert result.code == 0 and first.startswith("CPU plan") and words in first
    assert envfit(f"solve {flags} --require-gpu").code == 1


@pytest.mark.parametrize(
    ("flags", "runtime", "words"),
    [
        ("--gpu 3090 --gpu gfx1100", "cuda", "leaves GPU 1, the AMD RDNA 3 GPU, idle"),
        ("--gpu 3090 --gpu gfx1100 --hide-gpu 0", "rocm", "fits"),
        ("--gpu 'GT 710' --gpu gfx1100", "rocm", "leaves GPU 0, the GeForce GT 710, idle"),
        ("--gpu 'Radeon 890M' --gpu 'Arc B580'", "xpu", "fits this Arc B580"),
        ("--gpu gfx803 --gpu gfx1100", "rocm", "ROCR_VISIBLE_DEVICES=1"),
    ],
)
def test_several_gpus(envfit, flags, runtime, words):
    line = f"solve -f torch --platform linux-64 {flags}"
    assert envfit(f"{line} --json").json["plans"][0]["runtime"] == runtime
    assert words in said(envfit(line))


def test_an_integrated_gpu_never_takes_the_place_of_a_card(envfit):
    line = "solve -f torch==2.6 --gpu 'RTX 5070' --gpu 'Arc 140T' --platform win-64 --json"
    assert outcome(envfit(line).json) == "gpu-too-new"


def test_one_card_does_not_pass_for_another_at_a_third_ones_cost(envfit):
    line = "solve -f torch==2.5.1 --gpu gfx1032 --gpu gfx1100 --platform linux-64 --json"
    assert envfit(line).json["plans"][0]["env"] == {"ROCR_VISIBLE_DEVICES": "1"}
    assert envfit(f"{line} --all-gpus").code == 1


@pytest.mark.parametrize("package", ["flash-attn", "xformers", "vllm", "mamba-ssm"])
@pytest.mark.parametrize("gpu", ["gfx1100", "bmg"])
def test_cuda_only_packages_are_refused(envfit, package, gpu):
    answer = envfit(f"solve -f torch --with {package} --gpu {gpu} --platform linux-64 --json").json
    assert outcome(answer) == "wrong-vendor-build"
    assert answer["alternatives"][-1]["kind"] == "without"


def test_companions_follow_amds_own_build(envfit):
    line = "solve -f torch==2.14.0 --with torchvision --with torchaudio --gpu gfx1032 --json"
    (plan,) = envfit(f"{line} --platform win-64").json["plans"]
    assert set(plan["pip"]) == {
        "torch[device-gfx1032]==2.14.0+rocm10.1.0",
        "torchvision[device-gfx1032]==0.29.0a0+rocm10.1.0",
        "torchaudio==2.11.0.3+rocm10.1.0",
    }
    assert not any("{" in link for link in plan["find_links"])


@pytest.mark.parametrize(
    ("release", "words"), [("2.17", "25.02-tf2-py3 has it"), ("1.15", "No container has it")]
)
def test_a_container_is_named(envfit, release, words):
    assert words in said(envfit(f"solve -f tensorflow=={release} --gpu 5090 --platform linux-64"))


def test_conda_forges_build_is_pinned_and_is_not_for_uv(envfit):
    line = "solve -f tensorflow==2.19.1 --gpu 5090 --platform linux-64"
    assert envfit(f"{line} --json").json["plans"][0]["conda"] == [
        "tensorflow ==2.19.1 cuda128*_203"
    ]
    assert envfit(f"{line} -o pyproject.toml").code == 2


def test_a_dockerfile_passes_amds_devices(envfit, tmp_path):
    envfit("solve -f torch==2.5.1 --gpu gfx1032 --platform linux-64 -o Dockerfile")
    text = (tmp_path / "Dockerfile").read_text()
    assert "--device=/dev/kfd" in text and "--env HSA_OVERRIDE_GFX_VERSION=10.3.0" in text
    assert "NVIDIA" not in text


def test_the_matrix_has_the_machines_vendor(envfit):
    line = "matrix -f 'torch==2.12.0' --gpu 'RX 6700 XT' --platform linux-64"
    rows = {row["variant"]: row for row in envfit(f"{line} --json").json["rows"]}
    assert rows.keys() == {"rocm7.14.0", "rocm7.2", "rocm7.1"}
    assert "gfx1031" in rows["rocm7.2"]["override"] and not rows["rocm7.14.0"]["override"]
    assert rows["rocm7.2"]["support"]["gfx1010"] == "none"
    assert "HSA_OVERRIDE_GFX_VERSION" in envfit(line).out


@pytest.mark.parametrize(
    ("pins", "gpu", "answer"),
    [
        ("torch==2.9.1+rocm6.4", "gfx1100", "fits"),
        ("torch==2.9.1+rocm6.4", "gfx1031", "gpu-too-new"),
        ("torch==2.9.1+rocm6.4", "gfx906", "gpu-too-old"),
        ("torch==2.9.1+rocm6.4", "4090", "wrong-vendor-build"),
        ("torch==2.9.1+rocm9.9", "gfx1100", "unknown"),
        ("torch==2.9.1", "gfx1100", "wrong-vendor-build"),
        ("torch==2.9.1+cpu", "gfx1100", "cpu-only-build"),
        ("torch==2.9.1+cpu", "'Arc 140V'", "fits"),
        ("torch==2.9.1+xpu", "'Arc B580'", "fits"),
        ("torch==2.9.1+xpu", "gfx1100", "wrong-vendor-build"),
        ("torch==2.9.1+rocm6.4 flash-attn==2.8.3", "gfx1100", "wrong-vendor-build"),
        ("torch==2.13.0+rocm10.0.0 rocm-sdk-device-gfx1032==10.0.0", "gfx1032", "fits"),
        ("torch==2.13.0+rocm10.0.0 rocm-sdk-device-gfx1032==10.0.0", "gfx1100", "gpu-too-new"),
        ("jax==0.12.0 jax-rocm7-plugin==0.12.0", "gfx1100", "fits"),
        ("tensorflow-cpu==2.20.0", "gfx1100", "fits"),
        ("torch==2.9.1", "'Apple M4' --macos 15.1", "fits"),
        ("torch==2.9.1", "'Apple M1' --macos 13.6", "unsupported-platform"),
        ("tensorflow==2.18.1 tensorflow-metal==1.2.0", "'Apple M4'", "fits"),
        ("tensorflow==2.20.0 tensorflow-metal==1.2.0", "'Apple M4'", "unknown"),
    ],
)
def test_check(envfit, tmp_path, pins, gpu, answer):
    (tmp_path / "requirements.txt").write_text("\n".join(pins.split()))
    linux = "" if "Apple" in gpu else "--platform linux-64"
    found = envfit(f"check requirements.txt --gpu {gpu} {linux} --json").json
    (machine,) = found["machines"]
    assert next((reason["cause"] for reason in machine["reasons"]), "fits") == answer
    assert bool(found["fixes"]) or machine["fits"] is not False


@pytest.mark.parametrize(
    ("gpu", "line"),
    [
        ("gfx1100", "torch==2.9.1+rocm6.4"),
        ("bmg", "torch==2.9.1+xpu"),
        ("gfx1032", "[device-gfx1032]"),
    ],
)
def test_checks_advice_is_that_makers_build(envfit, tmp_path, gpu, line):
    (tmp_path / "requirements.txt").write_text("torch==2.9.1")
    assert line in envfit(f"check requirements.txt --gpu {gpu} --platform linux-64").out
