"""Each file in cases/ is a small project, the flags for `solve`, and the right answer."""

import json
import shlex
from pathlib import Path

import pytest
import tomli

from envfit.model.versions import package_of

CASES = sorted((Path(__file__).parent / "cases").glob("*.toml"))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def first_framework(plan):
    return "{name} {version}".format(**plan["frameworks"][0])


def check_plan(plan, case):
    found = {
        "frameworks": {one["name"]: one["version"] for one in plan["frameworks"]},
        "python": plan["python"],
        "changes": [f"{change['old']} -> {change['new']}" for change in plan["changes"]],
        "left_out": [line["text"] for line in plan["left_out"]],
        "missing": [f"{m['module']} {m['where']}" for m in plan["missing_imports"]],
        "compiled": {one["name"]: one["source"] for one in plan["compiled"]},
        "plan": {key: plan[key] for key in case.get("plan", ())},
    }
    assert {key: found[key] for key in found if key in case} == {
        key: case[key] for key in found if key in case
    }
    assert set(case.get("pip", ())) <= set(plan["pip"])
    assert set(case.get("absent", ())).isdisjoint(map(package_of, plan["pip"]))


def parameter(path):
    case = tomli.loads(path.read_text("utf-8"))
    # A refusal solves for every alternative.
    return pytest.param(case, id=path.stem, marks=[pytest.mark.slow] if "cause" in case else [])


@pytest.fixture(params=[parameter(path) for path in CASES])
def case(request, tmp_path):
    case = request.param
    write(tmp_path, case.get("files", {}))
    flags = case.get("flags", "--gpu 3090")
    where = "" if "--platform" in flags else "--platform linux-64"
    return case | {"command": f"solve {flags} {where}"}


def test_the_answer(case, envfit, tmp_path):
    before = contents(tmp_path)
    result = envfit(case["command"], "--json")
    assert result.code == (2 if "error" in case else 1 if "cause" in case else 0), result.out
    assert contents(tmp_path) == before
    answer = result.json
    if "error" in case:
        assert case["error"] in answer["error"]["message"]
    elif "cause" in case:
        offered = [first_framework(one["plan"]) for one in answer["alternatives"]]
        assert answer["rejections"][0]["cause"] == case["cause"]
        assert offered == case.get("alternatives", offered)
        assert offered[0] == case.get("first", offered[0])
    else:
        check_plan(answer["plans"][0], case)
    if "says" in case or "never" in case:
        _, out, err = envfit(case["command"])
        text = " ".join(f"{out} {err} {json.dumps(answer)}".split())
        assert [words for words in case.get("says", ()) if words not in text] == []
        assert [words for words in case.get("never", ()) if words in text] == []


@pytest.mark.slow
def test_every_printed_command_gives_the_plan_that_it_promises(case, envfit):
    answer = envfit(case["command"], "--json").json
    promised = [(one["command"], one["plan"]) for one in answer.get("alternatives", ())]
    if answer.get("plans"):
        last = envfit(case["command"]).out.splitlines()[-1]
        promised.append((last.replace("envfit install", "envfit solve"), answer["plans"][0]))
    assert promised or "error" in case
    for command, plan in promised:
        again = envfit("", *shlex.split(command)[1:], "--json")
        assert again.code == 0, command
        for key in ("pip", "conda", "python", "as_of", "changes"):
            assert again.json["plans"][0][key] == plan[key], command
