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
    assert (facts["framework"], facts["driver"]) == (wanted["framework"], wanted["driver"])
    other = NOT_AS_LABELLED.get(folder.name, {})
    assert facts["version"] == other.get("version", wanted["version"])
    assert SYSTEMS[facts["platform"]] == other.get("os", wanted["os"])
    read = [{gpu["capability"], *gpu["candidates"]} for gpu in facts["gpus"]]
    capabilities = {gpu["cc"] for gpu in wanted["gpus"]}
    assert all(candidates & capabilities for candidates in read)
    assert capabilities <= set().union(*read)


@each_report
def test_every_command_solves(folder, envfit):
    wanted = label(folder)
    machine = [word for gpu in wanted["gpus"] or [{"cc": "7.5"}] for word in ("--gpu", gpu["cc"])]
    fixes = [fix for finding in diagnosis(folder).findings for fix in finding.fixes]
    for command in {fix.command for fix in fixes if (fix.command or "").startswith("envfit")}:
        # `install` takes the flags of `solve`. Without a machine, it is meant for the reporter's.
        flags = shlex.split(command)[2:]
        result = envfit("solve --json", *flags, *([] if "--gpu" in flags else machine))
        assert result.code == 0, (command, result.out, result.err)
