"""What only a detected machine can hold: UUIDs, hidden cards, a broken driver."""

from dataclasses import replace

import pytest

from envfit.api.solve import solve
from envfit.errors import InputError
from envfit.model.machine import Gpu, Machine
from envfit.model.versions import Capability, Driver

AMPERE = Gpu("A100", (Capability(8, 0),), uuid="GPU-a")
KEPLER = Gpu("K40", (Capability(3, 5),), uuid="GPU-k")
PASCAL = Gpu("P100", (Capability(6, 0),), uuid="GPU-p")


def host(*gpus, driver="470.82.01", **more):
    return Machine(gpus=gpus, driver=Driver.parse(driver), probe="nvml", **more)


def test_a_card_is_hidden_by_the_numbers_of_the_others():
    (plan,) = solve("torch", host(KEPLER, AMPERE)).plans
    assert dict(plan.env) == {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": "1"}


def test_mig_instances_stand_for_their_gpu():
    (plan,) = solve("torch", host(KEPLER, replace(AMPERE, mig_uuids=("MIG-1", "MIG-2")))).plans
    assert dict(plan.env) == {"CUDA_VISIBLE_DEVICES": "MIG-1,MIG-2"}


def test_a_card_that_the_user_hid_holds_nothing_back():
    (plan,) = solve("torch", host(AMPERE, replace(PASCAL, visible=False), driver="580.82")).plans
    assert plan.cuda.major == 13
    assert [fit.hidden for fit in plan.gpus] == [False, True]


def test_a_card_that_a_scheduler_hid_today_stays_usable_tomorrow():
    (plan,) = solve("torch", host(AMPERE, replace(AMPERE, uuid="GPU-b", visible=False))).plans
    assert plan.env == ()


def test_hiding_every_card_is_no_reason_for_a_cpu_build():
    (plan,) = solve("torch", host(replace(AMPERE, visible=False))).plans
    assert plan.uses_gpu
    assert any("CUDA_VISIBLE_DEVICES hides" in warning for warning in plan.warnings)


@pytest.mark.parametrize("gpus", [(), (PASCAL,)])
def test_a_broken_driver_is_not_no_gpu(gpus):
    solution = solve("torch", host(*gpus, driver_state="broken", notes=("Versions differ.",)))
    assert solution.rejections[0].cause == "driver-broken"
    assert "Versions differ." in solution.rejections[0].message


def test_an_unknown_chip_is_a_question():
    solution = solve("torch", host(Gpu("Mystery", ())))
    assert (solution.rejections[0].cause, solution.exit_code) == ("unknown-gpu", 3)


def test_a_card_that_the_rows_lack_is_named():
    (plan,) = solve("torch", Machine(others=(Gpu("Radeon R9 290", (), vendor="amd"),))).plans
    assert not plan.uses_gpu
    assert "does not know the Radeon R9 290" in plan.warnings[0]


@pytest.mark.parametrize("hidden", [[0], [3]])
def test_hiding_the_only_card_or_an_absent_one_is_bad_input(hidden):
    with pytest.raises(InputError):
        solve("torch", host(AMPERE), hide_gpus=hidden)
