"""`solve` against what public threads and binaries say, which was gathered apart from the rows."""

from pathlib import Path

import pytest
import tomli

from envfit.model.versions import package_of

CASES = tomli.loads((Path(__file__).parent / "threads.toml").read_text("utf-8"))["case"]


def title(case):
    return f"{case['package']}-{case['gpu']}-{case['kind']}"


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=title)
def test_the_answer_is_the_threads(case, envfit):
    platform = "win-64" if case["kind"] == "windows" else "linux-64"
    flags = ["--with", case["package"], "--gpu", case["gpu"], "--platform", platform]
    release = f"torch=={case['torch']}" if "torch" in case else "torch"
    result = envfit("solve --json -f", release, *flags)
    assert result.code in (0, 1)
    compiled = [one for plan in result.json["plans"] for one in plan["compiled"]]
    source = {one["name"]: one["source"] for one in compiled}.get(package_of(case["package"]))
    agrees = source and source == case.get("how", source) if case["works"] else result.code == 1
    assert bool(agrees) == ("differs" not in case), source


def test_each_package_meets_each_kind_of_machine():
    kinds = {}
    for case in CASES:
        kinds.setdefault(package_of(case["package"]), set()).add(case["kind"])
    whole = [name for name in kinds if kinds[name] == {"old", "current", "newest", "windows"}]
    assert len(whole) >= 10, kinds
