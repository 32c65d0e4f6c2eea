"""torch's plans, held against a stand-in for PyTorch's index that was not made from its rows."""

import random

import pytest
import pytorch_index
from loopback import Loopback
from packaging.version import Version
from pytorch_index import plans

from envfit.api.solve import solve
from envfit.errors import MatrixError
from envfit.matrices import load_matrix
from envfit.model.machine import Gpu, Machine
from envfit.model.versions import Capability

SAMPLE = 60
NO_DIGITS = str.maketrans("", "", "0123456789")


def machine(platform, capability):
    return Machine(platform=platform, gpus=(Gpu("GPU", (Capability.parse(capability),)),))


@pytest.mark.slow
def test_plans_get_the_wheels_of_their_own_variant(matrix, tmp_path):
    """One plan for each way that a pin is written, and a sample.

    `scripts/sweep resolve --stand-in` takes them all.
    """
    cases = list(plans.cases(matrix))
    random.Random(0).shuffle(cases)
    solved = {case: case.plan(matrix) for case in cases if case.python == case.build.python[1]}
    solved |= {case: case.plan(matrix) for case in cases[:SAMPLE]}
    assert [case.name for case, plan in solved.items() if not plan] == []
    shapes = {
        (case.build.platform, str([plan.pip, plan.indexes]).translate(NO_DIGITS)): case
        for case, plan in solved.items()
    }
    with Loopback(tmp_path) as server:
        known = pytorch_index.serve(server)
        settings = server.settings(f"pytorch={server.extra}")
        reasons = {
            case.name: plans.failure(solved[case], case, settings, known)
            for case in {*shapes.values(), *cases[:SAMPLE]}
        }
    assert len(reasons) > SAMPLE
    assert {name: reason for name, reason in reasons.items() if reason} == {}


@pytest.mark.slow
def test_a_companion_is_offered_exactly_where_it_has_wheels(matrix):
    there = {}
    for wheel in pytorch_index.wheels():
        key = (wheel.torch, wheel.variant or wheel.folder, wheel.folder == "pypi")
        there.setdefault((*key, wheel.platform, wheel.python), set()).add(wheel.name)
    wrong = []
    for build in plans.builds(matrix):
        platform = pytorch_index.PLATFORMS[build.platform]
        # From 2.12 on, companions made for an earlier torch serve too.
        for python in build.python if build.version < Version("2.12") else ():
            lts = f"lts/1.8/{build.variant}"
            places = (build.variant, lts) if build.index else (build.variant, "pypi")
            keys = [(build.version, p, not build.index, platform, python.minor) for p in places]
            names = set().union(*(there.get(key, ()) for key in keys))
            if build.version < Version("1.1"):  # its torchvision is pure Python, on PyPI
                names.add("torchvision")
            offered = {"torch", *plans.offered(build, python, matrix)}
            if differ := (names ^ offered) & {"torch", "torchvision", "torchaudio"}:
                wrong.append(plans.Case(build, python, tuple(differ)).name)
    assert wrong == []


@pytest.mark.parametrize(
    ("framework", "package", "platform", "capability", "line"),
    [
        ("torch==1.10.1", "torchvision", "win-64", "8.6", "torchvision==0.11.2+cu113"),
        ("torch==2.13.0+cu132", "torchaudio", "win-64", "8.6", "torchaudio==2.11.1+cu132"),
        ("torch==2.13.0", "torchaudio==2.11.0", "win-64", "8.6", "torchaudio==2.11.0+cu130"),
        ("torch==2.13.0", "torchaudio==2.11.1", "linux-64", "8.6", "torchaudio==2.11.1+cu132"),
        ("torch==2.7.1", "triton", "linux-aarch64", "9.0", "triton==3.3.1"),
        ("torch==2.7.1+cu118", "torchvision[scipy]", "linux-64", "8.6", "[scipy]==0.22.1+cu118"),
    ],
)
def test_the_build_is_one_that_the_companion_has(
    matrix, framework, package, platform, capability, line
):
    solution = solve(framework, machine(platform, capability), packages=[package], matrix=matrix)
    assert any(text.endswith(line) for text in solution.plans[0].pip), solution.plans[0].pip


def test_a_companion_with_no_wheel_is_refused_with_a_way_out(matrix):
    windows = machine("win-64", "8.6")
    solution = solve("torch==1.10.1+cu111", windows, packages=["torchvision"], matrix=matrix)
    assert not solution.fits
    assert any(any("torchvision" in line for line in a.plan.pip) for a in solution.alternatives)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('versions = "<1"', "either 'pip' or 'absent"),
        ("absent = true", "the key 'versions' is missing"),
        ('versions = "<1", absent = true, colour = "red"', "unknown key 'colour'"),
        ('versions = "<1", pip = "--index-url x"', "is not like"),
    ],
)
def test_a_wrong_exception_in_an_overlay(tmp_path, keys, said):
    row = f'[[companion]]\nname = "torchvision"\nexceptions = [{{ source = "us", {keys} }}]\n'
    (tmp_path / "a.toml").write_text(f'framework = "torch"\n{row}')
    with pytest.raises(MatrixError, match=said):
        load_matrix(tmp_path)
