import shlex
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from team.lab import H100, LAPTOP, MAC, OLD, RTX4090, TEAM, TORCH, V100, machine

from envfit.api.solve import solve
from envfit.fit import check, host_of
from envfit.matrices import Matrix, load_matrix
from envfit.matrices.schema import Document
from envfit.projects.request import request
from envfit.solver.fleet.groups import Earlier
from envfit.solver.history import releases
from envfit.solver.search import search

BLACKWELL = machine("b", "RTX 5090", "580.65.06")
TENSORFLOW = "tensorflow<=2.22.0"


def stacks(solution):
    return {
        " ".join(plan.machines): " ".join(f"{b.version}+{b.variant}" for b in plan.builds)
        for plan in solution.plans
    }


def faulty(**fault):
    row = {"id": "test", "cause": "dependency-drift", "summary": "It is so.", **fault}
    content = {"framework": "torch", "source": "this test", "fault": [row]}
    return Matrix(overlay=[Document("overlay", content)])


def test_a_lab_shares_one_release_one_python_and_one_linux_build():
    solution = solve(TORCH, TEAM)
    assert stacks(solution) == {
        "v100 ws h100": "2.14.1+cu126",
        "laptop": "2.14.1+cu126",
        "mac": "2.14.1+cpu",
    }
    assert len({plan.python for plan in solution.plans}) == 1
    assert "Held back by v100. The Tesla V100 is Volta" in " ".join(solution.plans[0].reasons)
    assert not any("split" in warning for plan in solution.plans for warning in plan.warnings)


def test_cards_that_no_build_spans_get_two_builds_of_one_release():
    assert stacks(solve(TORCH, [V100, H100, BLACKWELL])) == {
        "v100": "2.14.1+cu126",
        "h100 b": "2.14.1+cu130",
    }


def test_past_a_year_the_fleet_splits_and_names_the_driver_that_would_join_it(envfit):
    solution = solve(TORCH, [*TEAM, OLD])
    assert solution.fits and stacks(solution)["old"] == "2.7.1+cu118"
    warnings = " ".join(solution.plans[-1].warnings)
    assert "Held back by old." in warnings and "Install driver 525.60.13" in warnings

    offer = solution.alternatives[0]
    assert (offer.kind, offer.plan.machines) == ("driver", ("old",))
    (plan,) = envfit(shlex.join(["solve", *offer.arguments, "--json"])).json["plans"]
    assert plan["frameworks"][0]["version"] == "2.14.1"
    freed = machine("old", "A100", "525.60.13")
    assert {b.version for p in solve(TORCH, [*TEAM, freed]).plans for b in p.builds} == {
        offer.plan.builds[0].version
    }


def test_a_driver_that_brings_a_machine_within_a_year_is_named_too():
    solution = solve(TORCH, [H100, machine("v100", "V100", "470.256.02")])
    assert stacks(solution) == {"h100": "2.16.0+cu132", "v100": "2.7.1+cu118"}
    assert "Then: PyTorch 2.14.1" in solution.alternatives[0].summary


def test_no_driver_is_promised_to_a_card_that_is_too_old():
    solution = solve(TORCH, [H100, machine("k80", "K80", "470.256.02")])
    assert stacks(solution)["k80"] == "2.3.1+cu118" and not solution.alternatives
    assert "Kepler" in " ".join(solution.plans[1].warnings)


def test_windows_holds_tensorflow_back_until_it_uses_wsl():
    solution = solve(TENSORFLOW, TEAM)
    assert stacks(solution)["laptop"].startswith("2.10.1")
    assert [one.kind for one in solution.alternatives] == ["wsl"]


def test_an_old_cards_cap_on_cudnn_is_shared():
    (plan,) = solve(TENSORFLOW, [H100, V100]).plans
    assert "nvidia-cudnn-cu12<9.11" in plan.pip
    assert V100.driver.reaches(plan.min_driver)
    assert any(reason.startswith("On h100: It needs driver") for reason in plan.reasons)


def test_a_remedy_that_one_card_needs_goes_to_those_that_share_its_build():
    matrix = faulty(effect="remedy", gpus="<7.5", pip=["numpy<2"])
    (plan,) = solve(TORCH, [H100, V100], matrix=matrix).plans
    assert "numpy<2" in plan.pip


def test_a_python_that_one_platform_cannot_have_is_given_up_by_all():
    matrix = faulty(effect="refuse", platforms=["win-64"], python=">=3.13")
    assert {str(plan.python) for plan in solve(TORCH, TEAM, matrix=matrix).plans} == {"3.12"}


def test_no_machine_takes_a_faulty_release_for_the_sake_of_sharing():
    matrix = faulty(effect="avoid", gpus=">=9.0", versions="<2.15")
    solution = solve(TORCH, [H100, V100], matrix=matrix)
    assert stacks(solution) == {"h100": "2.16.0+cu132", "v100": "2.14.1+cu126"}
    assert "last resort" not in " ".join(solution.plans[0].warnings)


def test_each_kind_that_nothing_fits_is_named_with_what_would_work(envfit, saved):
    twins = [replace(BLACKWELL, name=name) for name in ("b1", "b2")]
    broken = machine("broken", "RTX 3090", "none")
    result = envfit(f"solve -f tensorflow==2.20 {saved(V100, *twins, broken)} --json")
    assert result.code == 1
    assert [plan["machines"] for plan in result.json["plans"]] == [["v100"]]
    assert [(one["machines"], one["cause"]) for one in result.json["rejections"]] == [
        (["b1", "b2"], "gpu-too-new"),
        (["broken"], "driver-broken"),
    ]
    alternatives = result.json["alternatives"]
    assert {tuple(one["plan"]["machines"]) for one in alternatives} == {("b1", "b2"), ("broken",)}
    for one in alternatives:
        (plan,) = envfit(one["command"].removeprefix("envfit ") + " --json").json["plans"]
        assert plan["pip"] == one["plan"]["pip"]


def test_equal_machines_hide_a_card_by_its_place_and_not_by_one_machines_uuid():
    def desk(name):
        found = machine(name, "RTX 2060,GT 710", "470.256.02")
        gpus = (replace(g, uuid=f"GPU-{name}-{n}") for n, g in enumerate(found.gpus))
        return replace(found, gpus=tuple(gpus))

    desks, other = solve(TORCH, [desk("a"), desk("b"), OLD]).plans
    assert dict(desks.env) == {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": "0"}
    assert (other.env, other.pip) == ((), desks.pip)


def test_explaining_names_the_machines():
    passed_over = solve(TORCH, [V100, H100], explain=True).passed_over
    assert any(one.message.startswith("On v100: PyTorch 2.16.0") for one in passed_over)


def test_files_are_named_in_the_next_command(envfit, saved):
    flags = f"{saved(V100, name='a.json')} {saved(MAC, name='b.json')}"
    assert f"envfit lock --framework torch {flags}" in envfit(f"solve -f torch {flags}").out


@pytest.mark.parametrize(
    ("before", "fleet", "freed", "expected"),
    [
        ("torch==2.9.1", [H100, RTX4090], (), {"2.9.1"}),
        ("torch==2.9.1", [H100, OLD], (), {"2.7.1"}),
        ("torch==2.9.1", [H100], ("torch",), {"2.16.0"}),
        ("torch==2.16.0", [H100, V100], (), {"2.14.1"}),
        ("torch==2.15.0", [H100, OLD], (), {"2.15.0", "2.7.1"}),
        ("torch==2.4.1", [H100, BLACKWELL], (), {"2.16.0"}),
    ],
)
def test_an_earlier_release_stays_unless_a_machine_would_lose_by_it(before, fleet, freed, expected):
    (old,) = solve(before, H100, python="3.11").plans
    matrix, earlier = load_matrix(), Earlier((old,), frozenset(freed))
    plans = search(request(TORCH, matrix=matrix), fleet, matrix, earlier=earlier).plans
    assert {str(plan.builds[0].version) for plan in plans} == expected
    assert {plan.python for plan in plans} == {old.python}


POOL = [
    *(V100, RTX4090, H100, LAPTOP, MAC, OLD, BLACKWELL),
    machine("pascal", "GTX 1080", "418.67"),
    machine("turing", "RTX 2060,GT 710", "440.33.01"),
    machine("centos", "T4", "535.161.08", glibc="2.17"),
    machine("wsl", "RTX 4090", "591.86", "wsl"),
    machine("grace", "GH200", "580.65.06", "linux-aarch64"),
    machine("ci", "none"),
]
REQUESTS = [["torch"], ["torch<2"], ["tensorflow"], ["jax"], ["torch>=2.6", "onnxruntime>=1.20"]]


@pytest.mark.slow
@settings(max_examples=20)
@given(
    st.sampled_from(REQUESTS), st.lists(st.sampled_from(POOL), min_size=2, max_size=4, unique=True)
)
def test_every_machine_gets_a_stack_that_fits_and_costs_it_under_a_year(wanted, fleet):
    matrix, solution = load_matrix(), solve(wanted, fleet)
    named = [name for part in (*solution.plans, *solution.rejections) for name in part.machines]
    assert sorted(named) == sorted(m.name for m in fleet)
    backwards = solve(wanted, fleet[::-1])
    for one in fleet:
        plan, again = (
            next((p for p in s.plans if one.name in p.machines), None)
            for s in (solution, backwards)
        )
        alone = solve(wanted, one).plans
        assert bool(plan) == bool(alone)
        if not plan:
            continue
        assert (plan.builds, plan.python, plan.pip) == (again.builds, again.python, again.pip)
        host = host_of(one, matrix)
        cards = [c for c, fit in zip(host.cards, alone[0].gpus, strict=True) if not fit.hidden]
        fit = check(plan.stack, host.serving(cards), matrix)
        assert not fit.conflicts
        for part, best in zip(fit.parts, alone[0].builds, strict=True):
            assert part.fits and plan.python in part.pythons
            assert all(str(c.cap) in plan.pip for c in part.libraries if c.cap)
            days = releases(best.name, matrix)
            assert (days[best.version] - days[part.artifact.version]).days <= 365


def test_a_fleet_of_equal_machines_gets_the_answer_for_one():
    for one in POOL[5:11]:
        alone, both = solve(TORCH, one), solve(TORCH, [one, replace(one, name="twin")])
        (plan,) = both.plans
        assert (replace(plan, machines=(one.name,)),) == alone.plans
