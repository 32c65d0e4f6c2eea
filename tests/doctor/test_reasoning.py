"""From facts to findings, and how sure they are."""

import pytest

from envfit.api.doctor import diagnose
from envfit.doctor.findings import diagnose as reason
from envfit.doctor.report import read_report
from envfit.errors import EnvfitError
from envfit.matrices import load_matrix
from envfit.model.machine import Gpu, Machine
from envfit.model.versions import Capability, Driver

NO_KERNEL = "\nRuntimeError: CUDA error: no kernel image is available for execution on the device"
GEMM = "\nInternalError: Blas GEMM launch failed"


@pytest.mark.parametrize(
    ("text", "cause", "confidence", "code"),
    [
        ("torch 1.7.1+cu101\nGPU: RTX 3090", "gpu-too-new", "certain", 1),
        # One of the release's builds does serve the card.
        ("torch 1.7.1\nGPU: RTX 3090" + NO_KERNEL, "gpu-too-new", "likely", 1),
        ("torch 1.7.1\nGPU: RTX 3090", "gpu-too-new", "possible", 3),
        ("torch 1.6.0, built from source\nGPU: RTX 3090" + NO_KERNEL, "gpu-too-new", "likely", 1),
        ("torch 0.4.1, cuda 9.0\nGPU: RTX 3070" + NO_KERNEL, "gpu-too-new", "likely", 1),
        ("torch 2.1.2+cu118\nGPU: RTX 4090" + NO_KERNEL, "gpu-too-new", "likely", 1),
        ("tensorflow 2.2.0\nGPU: RTX 3090" + GEMM, "gpu-too-new", "certain", 1),
        ("tensorflow 2.2.0\nGPU: GTX 1080" + GEMM, "not-environment", "likely", 0),
        ("tensorflow 1.x\nGPU: RTX 3090" + GEMM, "gpu-too-new", "likely", 1),
        ("tensorflow-cpu 2.10.0\nGPU: RTX 3090", "cpu-only-build", "certain", 1),
        ("tensorflow-gpu 1.15.2\ncuda 10.1\nNum GPUs Available: 0", "missing-library", "likely", 1),
        ("tensorflow 2.16.1 on Ubuntu\nNum GPUs Available: 0", "missing-library", "likely", 1),
        ("tensorflow 2.5.0\nprotobuf 4.25.0", "dependency-drift", "likely", 1),
        ("torch 2.1.0+cu121\ndriver 535.54\nCUDA available: False", "driver-broken", "likely", 1),
        ("torch 2.1.0+cu121\ndriver 470.82\nCUDA available: False", "driver-too-old", "certain", 1),
        (
            "torch 2.1.0 on my MacBook\nTorch not compiled with CUDA enabled",
            "unsupported-platform",
            "likely",
            1,
        ),
        # With no error to go by.
        ("It does not start on my RTX 5090.", "gpu-too-new", "possible", 3),
        ("I ran it on a V100 successfully, but not on an A100.", "gpu-too-new", "possible", 3),
        ("tensorflow 2.11.0\nCUDA 12.0", "missing-library", "possible", 3),
        (
            "Unable to initialize backend 'rocm': module has no attribute 'GpuAllocatorConfig'\n"
            "Unable to initialize backend 'tpu': libtpu.so: cannot open shared object file",
            "not-environment",
            "possible",
            3,
        ),
        ("KeyError: 'label'", "not-environment", "possible", 3),
        # An unknown error of CUDA's goes by the card.
        ("GPU: GTX 970\nCUDA error: operation not permitted", "gpu-too-old", "possible", 3),
        ("GPU: RTX 5090\nCUDA error: operation not permitted", "gpu-too-new", "possible", 3),
        ("CUDA error: operation not permitted", "not-environment", "possible", 3),
        # What was printed outweighs what the writer supposes.
        ("Am I out of memory?\ntensorflow 1.x\nGPU: RTX 3090" + GEMM, "gpu-too-new", "likely", 1),
        # A package that lacks a module is there, in another release.
        ("No module named 'timm.layers'", "dependency-drift", "likely", 1),
        ("No module named 'timm'. Why?", "missing-library", "possible", 3),
        # The matrices lack the release, but not what the distribution is.
        ("onnxruntime-gpu 1.99.0\n['CPUExecutionProvider']", "missing-library", "likely", 1),
    ],
)
def test_cause_and_confidence(text, cause, confidence, code, matrix):
    found = diagnose(text, matrix=matrix)
    assert (found.findings[0].cause, found.findings[0].confidence) == (cause, confidence)
    assert found.exit_code == code


def test_a_broken_rule_that_does_not_explain_the_error_comes_second_and_is_not_certain(matrix):
    text = "tensorflow 2.2.0\nGPU: RTX 3090\nTypeError: Descriptors cannot not be created directly."
    findings = diagnose(text, matrix=matrix).findings
    assert [(f.cause, f.confidence) for f in findings] == [
        ("dependency-drift", "likely"),
        ("gpu-too-new", "likely"),
    ]


def test_no_driver_is_too_old_for_a_toolkit_that_predates_the_matrices(matrix):
    text = "tensorflow opened libcublas.so.7.5\nKernel Module 352.99\nfailed call to cuInit"
    assert [f.cause for f in diagnose(text, matrix=matrix).findings] == ["driver-broken"]


def test_what_holds_for_some_releases_is_not_said_of_all(matrix):
    def summary(release):
        text = f"TensorFlow {release} on Windows does not use the GPU"
        return diagnose(text, matrix=matrix).findings[0].summary

    assert "TensorFlow 2.15 has no GPU build" in summary("2.15")
    assert "Some releases of TensorFlow" in summary("")


def test_a_name_with_several_chips_is_not_said_to_be_one_of_them(matrix):
    finding = diagnose("GT 730, pytorch 1.5: no kernel image", matrix=matrix).findings[0]
    assert "One kind of GeForce GT 730 is Fermi" in finding.summary


def test_a_stack_that_fits_has_no_finding_and_too_few_facts_get_one_question(matrix):
    fits = diagnose("torch 2.6.0+cu124\nGPU: RTX 4090\ndriver 550.54.14", matrix=matrix)
    assert (fits.findings, fits.questions, fits.exit_code) == ((), (), 0)
    for text, asked in [
        ("It does not work.", "nvidia-smi"),
        ("GPU: Tesla T4", "pip list"),
        ("torch 0.4.1\nGPU: Tesla T4", "whole error"),
    ]:
        found = diagnose(text, matrix=matrix)
        assert found.exit_code == 3
        assert [asked in question for question in found.questions] == [True]


@pytest.mark.parametrize(
    "text", ["Debug build: No\nCUDA used: yes", "I do not see why. The GPU is busy and fast."]
)
def test_a_hint_is_not_pieced_together_from_two_sentences(text, matrix):
    assert diagnose(text, matrix=matrix).findings == ()


def test_a_phrase_may_hold_choices_and_a_name_but_not_begin_with_a_name(tmp_path):
    def overlay(phrase):
        (tmp_path / "lab.toml").write_text(
            f'[[signature]]\nid = "lab"\nphrases = ["{phrase}"]\nrank = 8\nsource = "our test"\n'
            'causes = ["driver-broken"]\nsummary = "Our node."\n'
        )
        return load_matrix(tmp_path)

    matrix = overlay("node {name} {is|went} down")
    (finding,) = diagnose("Node ann_pc went down", matrix=matrix).findings
    assert finding.evidence[0].words == "node ... went down"
    assert diagnose("node 7 never went down", matrix=matrix).findings == ()
    with pytest.raises(EnvfitError, match="lab"):
        diagnose("down", matrix=overlay("{name} went down"))


def commands(found):
    return [fix.command for fix in found.findings[0].fixes]


def test_a_pin_comes_before_a_rebuild_and_a_rebuild_before_a_driver(matrix):
    drift = diagnose("tensorflow 2.5.3\nDescriptors cannot not be created directly", matrix=matrix)
    assert commands(drift) == [
        "python -m pip install 'protobuf<3.21'",
        "envfit install --framework tensorflow==2.5.3",
    ]
    old = diagnose("torch 2.8.0\nUbuntu\nGPU: A100\ndriver 470.82.01", matrix=matrix)
    summaries = [fix.summary for fix in old.findings[0].fixes]
    assert summaries[0].startswith("Install PyTorch 2.7.1 on CUDA 11.8")
    assert any(summary.startswith("Install driver 525") for summary in summaries[1:])


def test_a_pin_that_the_framework_forbids_takes_the_framework_along(matrix):
    found = diagnose("tensorflow 2.21.0\nDescriptors cannot be created directly", matrix=matrix)
    own, fresh = commands(found)
    assert own.endswith("==2.19.1' 'protobuf<3.21'")
    assert fresh == "envfit install --framework tensorflow --with 'protobuf<3.21'"


def test_the_device_that_failed_names_the_card(matrix):
    text = "torch 2.8.0+cu128\nGPU 0: GTX 1080\nGPU 1: GTX 970\nerror in replica 1 on device 1"
    assert "GTX 970" in diagnose(text + NO_KERNEL, matrix=matrix).findings[0].summary


def test_on_this_host_an_old_card_is_hidden_by_number(matrix):
    gpus = (
        Gpu("RTX 2060", (Capability(7, 5),), uuid="GPU-new"),
        Gpu("GT 710", (Capability(3, 5),), uuid="GPU-old"),
    )
    host = Machine(gpus=gpus, driver=Driver.parse("440.33.01"), probe="nvml", stated=())
    found = reason(read_report("torch 1.3.1" + NO_KERNEL, matrix).on(host), matrix)
    assert commands(found)[0] == "export CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=0"
    assert "envfit install --framework torch==1.3.1" in commands(found)


def test_an_overlays_fault_and_signature_are_diagnosed(tmp_path):
    (tmp_path / "lab.toml").write_text(
        'framework = "torch"\nsource = "our test"\n'
        '[[fault]]\nid = "lab"\nversions = "==2.6.*"\neffect = "remedy"\n'
        'cause = "dependency-drift"\nsummary = "The loader breaks."\npip = ["pillow<11"]\n'
        '[[signature]]\nid = "lab"\nphrases = ["loader ... gave up"]\nrank = 8\n'
        'causes = ["dependency-drift"]\nsummary = "Our loader."\npip = ["pillow<11"]\n'
    )
    text = "torch 2.6.0\nPillow 11.1.0\nThe loader soon gave up."
    (finding,) = diagnose(text, matrix=load_matrix(tmp_path)).findings
    assert (finding.confidence, finding.summary.endswith("The loader breaks.")) == ("certain", True)
    assert finding.fixes[0].command == "python -m pip install 'pillow<11'"
