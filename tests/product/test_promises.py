"""What programs were written against, and what users stored. The lock's tests are in tests/team."""

import pytest
import shapes

import envfit as api

PUBLIC = """
Addition Cache Change Check Diagnosis EnvfitError Export Gpu Grid InputError Inspection Installation
Locking Machine Onboarding Pack Plan Repair Solution Team UndecidedError Verification add
add_machines add_release cache check detect diagnose export generate grid init inspect install
list_machines load_matrix lock machines onboard pack prune_cache remove remove_machines repair run
solve verify
"""
COMMANDS = {
    "detect": "detect --machine machine.json",
    "solve": "solve -f torch==2.3.1 -f cupy --gpu 3090 --driver 470.82.01 --platform linux-64",
    "solve-refusal": "solve -f tensorflow==2.2 --machine machine.json --all-gpus",
    "solve-project": "solve --project repo --relax --gpu 3090 --driver 535 --platform linux-64",
    "doctor": "doctor error.txt",
    "inspect": "inspect ops.whl --gpu 8.6 --platform linux-64",
    "matrix": "matrix -f tensorflow==2.5.3 --machine machine.json",
    "check": "check pytorch/pytorch:1.7.1-cuda11.0-cudnn8-runtime --machine envfit.toml",
    "detect-vendors": "detect --gpu 'RX 7900 XTX' --gpu 'Arc B580' --platform linux-64",
    "init": "init -f torch --machine machine.json --force",
    "machines": "machines list",
    "lock": "lock --check",
    "export": "export --format requirements --stack mac",
    "onboard": "onboard --source git+https://git.example/envfit",
    "error": "solve -f nothing --gpu 8.6",
}


@pytest.mark.parametrize("name", PUBLIC.split())
def test_a_public_name_stays(name):
    assert name in dir(api)
    assert getattr(api, name).__name__ == name


def test_the_api_gives_frozen_values():
    (machine,) = api.machines(gpus=["3090"], driver="455.23.04", platform="linux-64")
    (plan,) = api.solve("tensorflow==2.5", machine).plans
    assert "protobuf<3.21" in api.generate(plan, "pip")
    with pytest.raises(AttributeError):
        plan.python = "3.12"
    with pytest.raises(AttributeError):
        _ = api.slove


@pytest.mark.parametrize("name", COMMANDS)
def test_json_keeps_its_keys(envfit, desk, name):
    assert shapes.lost(name, envfit(f"{COMMANDS[name]} --json").json) == []


def test_a_machine_file_and_an_overlay_open_whole(envfit, desk):
    (plan,) = envfit("solve -f torch>=90 --machine machine.json --overlay overlay --json").json[
        "plans"
    ]
    assert plan["pip"] == ["torch==90.0.1+cu118", "numpy<2.2"]
    assert plan["find_links"] == ["https://wheels.example/whl/cu118/torch/"]
    assert [gpu["capability"] for gpu in plan["gpus"]] == ["8.6", "3.5"]
    assert (
        envfit("detect --gpu 'RTX 3099' --overlay overlay --json").json["gpus"][0]["capability"]
        == "8.6"
    )
