"""Weak signs choose among an error's causes, or add up to a guess."""

import re
from pathlib import Path

import pytest

import envfit
from envfit.api.doctor import diagnose
from envfit.matrices import load_matrix
from envfit.matrices.tables.signatures import CLUE, SIGNATURE

UNSEEN = "\n>>> torch.cuda.is_available()\nFalse"
NO_KERNEL = "\nCUDA error: no kernel image is available for execution on the device"
COMPAT = "\nError 804: forward compatibility was attempted on non supported HW"
INSUFFICIENT = "\nCUDA driver version is insufficient for CUDA runtime version"


@pytest.mark.parametrize(
    ("error", "alone", "circumstance", "cause"),
    [
        (UNSEEN, "cpu-only-build", "This is in a Docker image.", "driver-broken"),
        (UNSEEN, "cpu-only-build", "It suddenly began this morning.", "driver-broken"),
        (COMPAT, "driver-broken", "I start it with docker run.", "driver-too-old"),
    ],
)
def test_a_circumstance_tips_an_error(error, alone, circumstance, cause, matrix):
    assert diagnose("Hello" + error, matrix=matrix).findings[0].cause == alone
    finding = diagnose(circumstance + error, matrix=matrix).findings[0]
    assert finding.cause == cause
    assert any(evidence.place == "line 1" for evidence in finding.evidence)
    on_one_line = " ".join((circumstance + error).split())
    assert diagnose(on_one_line, matrix=matrix).findings[0].cause == cause


def test_a_tipped_finding_gives_the_circumstances_reason_and_advice(matrix):
    (finding,) = diagnose("This is in a Docker image." + UNSEEN, matrix=matrix).findings
    assert "container" in finding.summary
    assert "--gpus all" in finding.fixes[0].summary


def test_noise_tips_no_error(matrix):
    text = (
        "FutureWarning: this is deprecated\nSuccessfully opened dynamic library libcuda.so.1\n"
        "Traceback (most recent call last):\nCUDA error\nFound no NVIDIA driver"
    )
    assert diagnose(text, matrix=matrix).findings[0].cause == "driver-broken"


def test_no_circumstance_outweighs_a_rule(matrix):
    text = "This is in a Docker image.\ntorch 2.1.0+cpu\nGPU: RTX 3090" + UNSEEN
    finding = diagnose(text, matrix=matrix).findings[0]
    assert (finding.cause, finding.confidence) == ("cpu-only-build", "certain")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Hello\nThe bf16 checkpoint fails on my RTX 2070.", "gpu-too-old"),
        ("Hello\nThe fp8 checkpoint fails on my RTX 3090.", "gpu-too-old"),
    ],
)
def test_a_guess_is_never_more_than_possible(text, cause, matrix):
    found = diagnose(text, matrix=matrix)
    assert [(f.cause, f.confidence) for f in found.findings] == [(cause, "possible")]
    assert (found.exit_code, len(found.questions)) == (3, 1)


@pytest.mark.parametrize(
    "text",
    [
        "Hello\nThe bf16 checkpoint fails.",
        "It fails on my RTX 3090, with torch 2.6.0+cu124 and bf16.",  # the rules clear the card
        "We use Docker, cuDNN and numpy on a Jetson.",  # no complaint
        "The bathroom camera fails.",  # OOM
        "The agent uses one GPU and fails.",  # n't use ... GPU
        "It fails.\n- [ ] I am on a MacBook",
    ],
)
def test_words_that_are_no_sign(text, matrix):
    assert diagnose(text, matrix=matrix).findings == ()


def test_the_runtimes_word_on_an_old_driver_outweighs_prose(matrix):
    def cause(facts):
        return diagnose(facts + INSUFFICIENT, matrix=matrix).findings[0].cause

    assert cause("I have tensorflow 1.12 and driver 384.130") == "driver-too-old"
    assert cause("torch 1.1.0+cu90\ndriver 384.130") == "driver-broken"


def test_an_overlays_circumstance_votes(tmp_path):
    (tmp_path / "lab.toml").write_text(
        '[[signature]]\nid = "lab"\nbeside = ["gpu-not-listed"]\nphrases = ["login node"]\n'
        'rank = 9\ncauses = ["driver-broken"]\nsummary = "It has no GPU."\nsource = "our test"\n'
    )
    matrix = load_matrix(tmp_path)
    assert diagnose("The login node is down", matrix=matrix).findings == ()
    (finding,) = diagnose("On the login node" + UNSEEN, matrix=matrix).findings
    assert (finding.cause, finding.summary.endswith("It has no GPU.")) == ("driver-broken", True)


def test_every_circumstance_stands_beside_a_row_that_exists(matrix):
    ids = {row.id for table in (SIGNATURE, CLUE) for row in matrix.rows(table)}
    named = {other for row in matrix.rows(SIGNATURE) for other in row.beside}
    assert named and named <= ids


@pytest.mark.parametrize(
    "text", ["Our tests fail with the latest flax.", "Is this an NVIDIA driver problem?"]
)
def test_prose_alone_gets_a_question(text, matrix):
    found = diagnose(text, matrix=matrix)
    assert (found.findings, len(found.questions), found.exit_code) == ((), 1, 3)


def test_an_overlay_may_hold_topics_and_changes_to_rows_that_are_no_longer_shipped(tmp_path):
    (tmp_path / "lab.toml").write_text(
        'source = "our test"\n[[signature]]\nid = "drift-named"\nrank = 1\n'
        '[[signature]]\nid = "lab"\nbeside = ["complaint", "crash"]\nphrases = ["scratch disk"]\n'
        'lesser = ["quota"]\nrank = 2\ncauses = ["not-environment"]\nsummary = "It is full."\n'
    )
    (finding,) = diagnose("It fails on my quota", matrix=load_matrix(tmp_path)).findings
    assert (finding.summary, finding.confidence) == ("It is full.", "possible")


def test_only_the_findings_know_of_the_votes():
    files = (Path(envfit.__file__).parent).rglob("*.py")
    users = [
        path.name
        for path in files
        if re.search(
            (
                r"import .*\bvotes\b"
                r"|\.votes\b"
            ),
            path.read_text("utf-8"),
        )
    ]
    assert users == ["findings.py"]
