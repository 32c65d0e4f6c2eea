"""Each folder of tests/reports is a report and its model-labelled answer."""

import json
import shlex
from functools import cache
from pathlib import Path

import pytest

from envfit.api.doctor import diagnose
from envfit.matrices import load_matrix

FOLDERS = sorted((Path(__file__).parent.parent / "reports").iterdir())
SYSTEMS = dict.fromkeys(("linux-64", "linux-aarch64", "wsl"), "linux")
SYSTEMS |= {"win-64": "windows", None: None}
NOT_AS_LABELLED = {
    # envfit tells these from other facts.
    "gb10-capability-warning": {"os": "linux"},
    "sgl-kernel-gb10-cuda13-table": {"os": "linux"},
    "story-b-tf115-rtx3060-laptop": {"version": "1.15"},
    # It misses a version that stands only in a repository's path.
    "zh-tf115-3070ti-cudart64-101": {"version": None},
    # The label is from the thread, and the report does not say.
    "gaussian-rasterizer-nvcc113-torch-cu121": {"os": None},
    "rocm-rx7600-invalid-device-function": {"os": None},
    "windows-cuda118-vs2022-too-new": {"framework": None},
}
each_report = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
pytestmark = pytest.mark.slow


def label(folder):
    return json.loads((folder / "case.json").read_text("utf-8"))


@cache
def diagnosis(folder):
    return diagnose((folder / "report.txt").read_text("utf-8"), matrix=load_matrix())


@each_report
def test_the_first_finding_is_right_and_none_is_certain_and_wrong(folder):
    right = {label(folder)["cause"], *label(folder)["also_ok"]}
    findings = diagnosis(folder).findings
    assert findings[0].cause in right
    assert {finding.cause for finding in findings if finding.confidence == "certain"} <= right
    assert all(finding.evidence for finding in findings)


@each_report
def test_the_facts_are_those_of_the_label(folder):
    wanted, facts = label(folder), diagnosis(folder).to_json()["facts"]
    other = NOT_AS_LABELLED.get(folder.name, {})
    assert facts["framework"] == other.get("framework", wanted["framework"])
    assert facts["driver"] == wanted["driver"]
    assert facts["version"] == other.get("version", wanted["version"])
    assert SYSTEMS[facts["platform"]] == other.get("os", wanted["os"])
    read = [{gpu["capability"], *gpu["candidates"]} for gpu in facts["gpus"]]
    capabilities = {gpu["cc"] for gpu in wanted["gpus"]}
    assert all(candidates & capabilities for candidates in read)
    assert capabilities <= set().union(*read)


@each_report
def test_every_command_solves(folder, envfit):
    wanted = label(folder)
    gpus = (
        [gpu["cc"] for gpu in wanted["gpus"]]
        or wanted.get("others")
        or ["8.0" if "flash" in folder.name else "7.5"]
    )
    machine = [word for gpu in gpus for word in ("--gpu", gpu)]
    fixes = [fix for finding in diagnosis(folder).findings for fix in finding.fixes]
    for command in {fix.command for fix in fixes if (fix.command or "").startswith("envfit")}:
        # `install` takes the flags of `solve`. Without a machine, it is meant for the reporter's.
        flags = shlex.split(command)[2:]
        result = envfit("solve --json", *flags, *([] if "--gpu" in flags else machine))
        assert result.code == 0, (command, result.out, result.err)


@pytest.mark.parametrize(
    "folder", [one for one in FOLDERS if "first_fix" in label(one)], ids=lambda folder: folder.name
)
def test_the_first_fix_is_the_right_one(folder):
    """`first_fix` holds the parts of a command that does what `right_fix` says."""
    command = diagnosis(folder).findings[0].fixes[0].command
    assert [part for part in label(folder)["first_fix"] if part not in command] == [], command


@each_report
def test_every_finding_has_a_fix_or_asks(folder):
    found = diagnosis(folder)
    assert all(finding.fixes for finding in found.findings)
    assert found.questions or "?" not in found.findings[0].fixes[0].summary
