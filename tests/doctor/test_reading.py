"""From text to facts."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envfit.doctor.findings import diagnose
from envfit.doctor.report import read_report
from envfit.doctor.report.text import READ_WHOLE
from envfit.doctor.wording import reply
from envfit.matrices.signatures import signatures
from envfit.matrices.tables.signatures import CLUE, SIGNATURE

SMI = "| NVIDIA-SMI 535.54.03 Driver Version: 535.54.03 CUDA Version: 12.2 |\n"
CASES = [
    ("Name: jax\nVersion: 0.4.23", {"framework": "jax", "version": "0.4.23"}),
    (">>> torch.__version__\n'1.7.1+cu101'", {"version": "1.7.1", "cuda": "10.1"}),
    ("pytorch  1.9.0  py3.8_cuda11.1_cudnn8.0.5_0  pytorch", {"version": "1.9.0", "cuda": "11.1"}),
    ("jaxlib 0.4.7+cuda11.cudnn86", {"framework": "jax", "cuda": "11"}),
    ("FROM pytorch/pytorch:1.7.0-cuda11.0-cudnn8-devel", {"version": "1.7.0", "cuda": "11.0"}),
    ("tensorflow版本是２.３，驱动版本：440.100", {"version": "2.3", "driver": "440.100"}),
    ("pytorch-lightning 1.5.0\nopen_clip_torch 2.20.0", {"version": None}),
    ("torch>=1.8 is needed", {"framework": "torch", "version": None}),
    ("image nvcr.io/nvidia/pytorch:23.10", {"framework": "torch", "version": None}),
    ("I tried torch 1.4.0 too. Now it is torch 1.9.0.", {"version": "1.9.0"}),
    ("I upgraded from tensorflow 2.1 to tensorflow 2.5", {"version": "2.5"}),
    ("pip install torch==1.4.0\ntorch 2.0.1", {"version": "2.0.1"}),
    ("OS (e.g., Linux Ubuntu 16.04): Windows 10", {"platform": "win-64"}),
    ("<!-- such as torch 1.0 -->\ntorch 2.1.0", {"version": "2.1.0"}),
    ("Windows 11 with WSL2\n/home/me/train.py", {"platform": "wsl"}),
    ("Jetson, Ubuntu 20.04", {"platform": "linux-aarch64"}),
    ("On my MacBook", {"platform": "osx-arm64"}),
    (SMI, {"driver": "535.54.03", "cuda_ceiling": "12.2", "toolkit": None}),
    (SMI + "Cuda compilation tools, release 11.8", {"cuda_ceiling": "12.2", "toolkit": "11.8"}),
    ("driver on your system is too old (found version 10010)", {"cuda_ceiling": "10.1"}),
    ("The jax version I'm using is 0.3.25", {"version": "0.3.25"}),
    ("We run tf gpu 1.4.1 under nvidia 384.90", {"version": "1.4.1", "driver": "384.90"}),
    ("already satisfied: torch>=1.7 in ./lib/site-packages (from a) (2.0.1)", {"version": "2.0.1"}),
    ("PyTorch 2.1.0+cu121 with CUDA 1201 (you have 2.2.0+cpu)", {"version": "2.2.0"}),
    ("The add-on turns torch2.2.2+cu121 to torch2.3.0", {"version": "2.3.0", "cuda": None}),
    ("My card does CUDA 6.1, and it wants at least CUDA 7.0", {"toolkit": None}),
    ("- [ ] Windows\n- [x] macOS\n- [ ] Linux", {"platform": "osx-arm64"}),
    ("CuPy Version : 12.3.0\nCUDA Build Version : 11080", {"framework": "cupy", "cuda": "11.8"}),
]


@pytest.mark.parametrize(("text", "wanted"), CASES)
def test_facts(text, wanted, matrix):
    facts = read_report(text, matrix).to_json()
    assert {key: facts[key] for key in wanted} == wanted


@pytest.mark.parametrize(
    ("text", "capabilities"),
    [
        ("It works on a GTX 1080, but not on my RTX 3090", ["8.6"]),
        ("RTX 5000 with compute capability 7.5", ["7.5"]),
        ("Found a device of cuda capability 3.0. The minimum cuda capability is 3.5.", ["3.0"]),
        ("We train on 2*3090.", ["8.6"]),
        ("Nodes: A100*8 and T4x2", ["8.0", "7.5"]),
        ("### Which GPU do you have?\n\n4090", ["8.9"]),
        ("My RTX: 3060 sits idle, and so does a 3090 24GB", ["8.6"]),
        ("我用的是2080，不行", ["7.5"]),
        ("It resizes to 1080*1920, or 1920x1080.", []),
        ("supports CUDA capabilities sm_37 sm_50", []),
        ("An A100 was suggested.\n| 0 Tesla T4 Off | 00000000:00:04.0 Off | 0 |", ["7.5"]),
    ],
)
def test_only_this_machines_gpus_count(text, capabilities, matrix):
    assert [str(gpu.value.capability) for gpu in read_report(text, matrix).gpus] == capabilities


def test_what_an_error_advises_is_not_installed(matrix):
    facts = read_report("protobuf 4.21.0\n1. Downgrade the protobuf package to 3.20.x", matrix)
    assert [(name, str(fact.value)) for name, fact in facts.packages] == [("protobuf", "4.21.0")]


def test_two_versions_are_not_firm(matrix):
    (install,) = read_report("I have torch 1.4.0 here, and torch 2.1.0 there", matrix).installs
    assert not install.version.firm


def test_an_error_is_found_across_a_wrapped_line_and_through_colours(matrix):
    facts = read_report("\n\n\x1b[31mno kernel image\x1b[0m is\n   available", matrix)
    assert [(s.value, s.evidence.place) for s in facts.symptoms] == [("no-kernel-image", "line 3")]


def test_a_long_log_is_searched_whole_and_keeps_its_line_numbers(matrix):
    filler = "step 1 of many, all is well\n" * (READ_WHOLE // 20)
    facts = read_report(
        f"{filler}torch==1.7.1\n{filler}device-side assert triggered\n{filler}", matrix
    )
    lines = READ_WHOLE // 20
    assert facts.installs[0].version.evidence.place == f"line {lines + 1}"
    assert facts.symptoms[0].evidence.place == f"line {2 * lines + 2}"


@pytest.mark.parametrize("before", [-20, -10, 0])
def test_an_error_is_found_wherever_a_long_log_is_divided(before, matrix):
    text = "." * (READ_WHOLE + before) + "device-side assert triggered" + "." * READ_WHOLE
    assert [s.value for s in read_report(text, matrix).symptoms] == ["device-side-assert"]


@pytest.mark.slow
def test_every_phrase_finds_its_own_row(matrix):
    rows = {row.id: row for table in (CLUE, SIGNATURE) for row in matrix.rows(table)}
    for row in signatures(matrix).values():
        text = "\n".join(" x ".join(phrase) for phrase in row.phrases)
        text += "\nGetting requirements to build wheel" * row.building
        for other in row.beside:
            text = f"{' x '.join(rows[other].phrases[0])}\n{text}"
        facts = read_report(text, matrix)
        assert row.id in {sign.value for sign in (*facts.symptoms, *facts.circumstances)}


def test_every_row_has_a_source(matrix):
    assert [row.id for row in (*matrix.rows(SIGNATURE), *matrix.rows(CLUE)) if not row.source] == []


WORDS = """torch tensorflow jax cupy onnxruntime-gpu tensorflow-directml version: == +cu118 +cpu 0.0
1.15 2.9.1 99.9 cuda cudnn 7.0 12.9 driver 999.1 300 python 3.0 RTX 3090 GT 710 Jetson Orin Windows
MacBook capability sm_20 sm_999 cu10 ( ) | \x00 \x1b İ ß numpy 2.0 libcudart.so.0 1.x"""
ERRORS = [
    "no kernel image is available",
    "Blas GEMM launch failed",
    "no GPU",
    "\n",
    "get_arch_list()",
]


@pytest.mark.slow
@settings(max_examples=60)
@given(st.lists(st.sampled_from(WORDS.split() + ERRORS) | st.text(max_size=3), max_size=25))
def test_any_text_gets_an_answer_that_its_exit_code_agrees_with(matrix, words):
    found = diagnose(read_report(" ".join(words), matrix), matrix)
    firm = {finding.cause for finding in found.findings if finding.confidence != "possible"}
    assert (found.exit_code == 1) == bool(firm - {"not-environment"})
    assert (found.exit_code == 3) == bool(not firm and (found.findings or found.questions))
    assert "\x1b" not in reply(found, matrix) + repr(found.to_json())
