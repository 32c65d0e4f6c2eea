"""Everything that starts from a lock, on the frozen one: no later envfit may fail these."""

import random
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
import tomli
from team import lab
from team.lab import FROZEN, H100, LAPTOP, MAC, OLD, RTX4090, V100, machine

from envfit.api.arguments import fleet_of
from envfit.errors import EnvfitError, InputError
from envfit.explain.commands import machine_flags
from envfit.locks.follow import from_lock, outdating, stale_changes, with_requirements
from envfit.locks.text import dumps, read_lock
from envfit.matrices import Matrix, load_matrix
from envfit.matrices.schema import Document
from envfit.projects.read import read_project

LOCK = FROZEN / "format-1" / "envfit.lock"
NEW, EARLIER = "linux-64-cuda12.6", "linux-64-cuda11.8"


def picked_for(path, machines, matrix=None, **switches):
    matrix = matrix or load_matrix()
    return from_lock(path, fleet_of(machines, matrix), matrix=matrix, **switches)


def refused(one, **switches):
    with pytest.raises(EnvfitError) as caught:
        picked_for(LOCK, one, **switches)
    assert caught.value.exit_code == 1
    return caught.value


def test_nothing_in_the_file_is_lost_by_reading_it():
    assert tomli.loads(dumps(read_lock(LOCK))) == tomli.loads(LOCK.read_text())


@pytest.mark.parametrize(
    ("one", "stack"),
    [
        (V100, NEW),
        (RTX4090, NEW),
        (H100, NEW),
        (OLD, EARLIER),
        (LAPTOP, "win-64-cuda12.6"),
        (MAC, "osx-arm64-cpu"),
        (machine("unlisted", "RTX 3090", "550.54.14"), NEW),
        (machine("wsl", "RTX 3090", "552.22", "wsl"), NEW),
        (machine("updated", "A100", "580.65.06"), NEW),
        (machine("behind", "T4", "470.256.02"), EARLIER),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_machine_gets_the_stack_that_fits_it(one, stack):
    picked = picked_for(LOCK, one)
    assert picked.name == stack and picked.plan.machines == (one.name,)
    older = any("older release than others" in warning for warning in picked.plan.warnings)
    assert older == (one.name == "behind")


def test_a_stack_comes_with_its_remedies_and_build_tools():
    plan, resolution, *_ = picked_for(LOCK, V100)
    assert dict(plan.env) == {"LAB_DATA": "$PREFIX/share"} and plan.library_dirs == ("lib",)
    packages = {package.name: package for package in resolution.pip}
    assert packages["torch"].version == "2.14.1+cu126"
    assert [tool.name for tool in packages["gast"].build] == ["builder"]


def test_cards_are_hidden_on_the_host():
    desk = machine("desk", "K80,RTX 2060", "470.256.02")
    assert dict(picked_for(LOCK, desk).plan.env)["CUDA_VISIBLE_DEVICES"] == "1"
    assert refused(desk, all_gpus=True).cause == "gpu-too-old"


@pytest.mark.parametrize(
    ("one", "cause"),
    [
        (machine("new", "RTX 5090", "580.65.06"), "gpu-too-new"),
        (machine("ancient", "GTX 1080", "418.67"), "driver-too-old"),
        (machine("centos", "A100", "550.54.14", glibc="2.17"), "unsupported-platform"),
        (machine("grace", "GH200", "580.65.06", "linux-aarch64"), "not-in-lock"),
        (machine("ci", "none"), "not-in-lock"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_machine_that_no_stack_fits_is_told_the_command_that_adds_it(one, cause):
    error = refused(one)
    assert error.cause == cause
    if one.name != "ancient":  # no release for its driver has the team's Python
        assert error.hint.endswith(shlex.join(["envfit", "lock", "--add", *machine_flags(one)]))
    else:
        assert "envfit solve" in error.hint


def test_a_fault_in_the_lock_is_heeded_and_a_later_one_is_told():
    turing = machine("t", "T4", "550.54.14", glibc="2.28")
    assert picked_for(LOCK, turing).name == EARLIER
    fault = {"id": "later", "effect": "refuse", "cause": "other", "summary": "Found later."}
    later = Matrix(overlay=[Document("", {"framework": "torch", "source": "-", "fault": [fault]})])
    assert any("Found later." in w for w in picked_for(LOCK, V100, matrix=later).plan.warnings)


def test_a_card_with_no_driver_is_not_given_anything():
    assert refused(machine("broken", "RTX 3090", "none")).cause == "driver-broken"


def test_an_nvidia_host_gets_a_cpu_stack_only_when_it_asks(frozen):
    path = frozen / "envfit.lock"
    path.write_text(LOCK.read_text().replace("osx-arm64", "linux-aarch64"))
    grace = machine("grace", "GH200", "580.65.06", "linux-aarch64")
    with pytest.raises(EnvfitError, match=r"Nothing in envfit\.lock fits") as caught:
        picked_for(path, grace)
    assert "envfit install --cpu" in caught.value.detail
    assert not picked_for(path, grace, cpu=True).plan.uses_gpu
    assert "--add --gpu none" in refused(H100, cpu=True).hint


def test_a_lock_for_the_cpu_says_so_to_a_host_with_a_gpu(frozen):
    text = LOCK.read_text().replace("osx-arm64", "linux-aarch64")
    (frozen / "envfit.lock").write_text(text.replace("[inputs]", "[inputs]\ncpu = true"))
    with pytest.raises(EnvfitError, match="made for the CPU"):
        picked_for(frozen / "envfit.lock", machine("grace", "GH200", "580.65.06", "linux-aarch64"))


def test_machines_that_need_different_stacks_cannot_share_an_environment():
    assert picked_for(LOCK, [V100, H100]).plan.machines == ("v100", "h100")
    with pytest.raises(InputError, match="different environments"):
        picked_for(LOCK, [V100, OLD])


def test_it_opens_whole_with_matrices_that_know_no_framework(tmp_path, matrix):
    (tmp_path / "frameworks").mkdir()
    for name in ("architectures", "toolkits", "gpus", "chips"):
        (tmp_path / f"{name}.toml").write_bytes((matrix.root / f"{name}.toml").read_bytes())
    for one in (V100, OLD, MAC):
        assert picked_for(LOCK, one, matrix=Matrix(tmp_path)) == picked_for(LOCK, one)


def test_check_is_offline_and_minds_only_the_inputs(frozen, envfit, monkeypatch):
    monkeypatch.setenv("ENVFIT_MIRROR", f"pypi={frozen} conda-forge={frozen}")
    Path("later").mkdir()
    Path("later/torch.toml").write_text(
        'framework = "torch"\nsource = "-"\n[[fault]]\nid = "new"\neffect = "refuse"\n'
        'cause = "other"\nsummary = "Found later."\n'
    )
    assert envfit("lock --check").code == envfit("lock --check --overlay later").code == 0
    assert envfit("lock --overlay later --json").json["status"] == "unchanged"

    envfit("machines remove h100")
    result = envfit("lock --check --with scipy --json")
    assert (result.code, result.json["status"]) == (1, "stale")
    assert result.json["changes"] == [
        "dependencies: added scipy",
        "machines: removed h100",
    ]
    assert stale_changes(read_lock(LOCK), frozen, Matrix()) == ["machines: removed h100"]
    assert not any(
        "out of date" in text for text in picked_for(frozen / "envfit.lock", V100).plan.warnings
    )
    assert Path("envfit.lock").read_bytes() == LOCK.read_bytes()


def test_with_no_config_the_lock_stands_in_for_it(frozen, envfit):
    Path("envfit.toml").unlink()
    assert envfit("lock --check").code == 0
    assert envfit("machines remove mac").code == 0
    assert envfit("lock --check --json").json["changes"] == ["machines: removed mac"]
    Path("envfit.lock").unlink()
    assert envfit("lock --check").code == 1


def test_a_machine_that_nothing_fits_stops_the_lock(frozen, envfit):
    config = Path("envfit.toml").read_bytes()
    result = envfit("lock --add --name fermi --gpu 'GTX 480' --driver 390.157")
    assert result.code == 1 and "fermi: " in result.out and "--no-lock" in result.out
    assert (Path("envfit.toml").read_bytes(), Path("envfit.lock").read_bytes()) == (
        config,
        LOCK.read_bytes(),
    )


@pytest.mark.parametrize("command", ["install", "lock --upgrade", "export --format pylock"])
def test_a_newer_format_is_neither_read_nor_replaced(frozen, envfit, command):
    Path("envfit.lock").write_text("format = 3\nstacks = 'other'\n")
    result = envfit(command)
    assert result.code == 2 and "A newer envfit wrote" in result.err
    assert "format = 3" in Path("envfit.lock").read_text()


def test_keys_of_a_later_envfit_and_a_windows_checkout_change_nothing(tmp_path):
    text = LOCK.read_text().replace("]]\n", "]]\nlater = 1\n").replace("\n", "\r\n")
    (tmp_path / "lock").write_bytes(text.encode("utf-8-sig"))
    assert read_lock(tmp_path / "lock") == read_lock(LOCK)


def test_a_lock_that_is_cut_short_or_badly_merged_is_never_followed(tmp_path):
    text, path = LOCK.read_text(), tmp_path / "envfit.lock"
    tables = text.split("\n\n")
    damaged = ["\n\n".join(tables[:count]) for count in range(0, len(tables), 3)]
    damaged += [text.replace("[[stacks.conda]]", "[[stacks.lost]]", 1), text[:-3]]
    damaged += [f"<<<<<<< HEAD\n{text}=======\n{text}>>>>>>> other\n"]
    for one in damaged:
        path.write_text(one)
        with pytest.raises(InputError) as caught:
            read_lock(path)
        assert caught.value.hint.endswith("envfit lock") and "--upgrade" not in caught.value.hint


def test_a_wrong_value_gives_an_error_or_an_answer(tmp_path):
    lines, path, chance = LOCK.read_text().splitlines(), tmp_path / "envfit.lock", random.Random(0)
    keys = [number for number, line in enumerate(lines) if " = " in line and line[-1] != "["]
    outcomes = set()
    for _ in range(60):
        number, value = chance.choice(keys), chance.choice(['""', "[]", "{}", "-1", '"9"', "[1]"])
        changed = f"{lines[number].split(' = ')[0]} = {value}"
        path.write_text("\n".join([*lines[:number], changed, *lines[number + 1 :]]))
        try:
            outcomes.add(picked_for(path, V100).name)
        except EnvfitError as error:
            assert "envfit.lock" in error.message, changed
            outcomes.add(error.cause)
    assert outcomes == {picked_for(LOCK, V100).name, "bad-input"}


EXPORT = "dependencies:\n- pytorch=2.0.1=py3.9_0\n- python-tzdata=2023.3=pyhd8ed1ab_0\n"


@pytest.mark.parametrize(
    ("files", "then"),
    [
        (
            {
                "requirements.txt": "torch",
                "requirements-dev.txt": "pytest",
                "Pipfile": "[packages]\nsix='*'",
            },
            ("torch", "pytest"),
        ),
        (
            {"environment.yml": EXPORT},
            ("pytorch=2.0.1=py3.9_0", "python-tzdata=2023.3=pyhd8ed1ab_0"),
        ),
        ({"requirements.txt": "torch", "README.md": "pip install torch==2.6.0"}, ("torch",)),
    ],
)
def test_a_lock_whose_writer_read_a_project_otherwise_is_stale_only_after_an_edit(
    frozen, matrix, files, then
):
    for name, text in files.items():
        (frozen / name).write_text(text)
    lock = read_lock(frozen / "envfit.lock")
    lock = replace(lock, inputs=replace(lock.inputs, requirements=then))

    def changes():
        project = read_project(frozen, matrix)
        return outdating(lock, with_requirements(lock.inputs, project), project, matrix)

    assert changes() == []
    name, text = next(iter(files.items()))
    (frozen / name).write_text(text + ("- tqdm" if name.endswith(".yml") else "\ntqdm"))
    assert changes() == ["requirements: added tqdm"]


def test_a_lock_of_format_2_opens_whole():
    path = lab.FROZEN / "format-2" / "envfit.lock"
    lock = read_lock(path)
    (stack,) = lock.stacks
    (own,) = (package for package in stack.resolution.pip if package.editable)
    assert (own.name, own.against, own.compiles, own.url) == ("tiny", "torch", "nvcc", ".")
    assert ([str(one) for one in stack.plan.capabilities], lock.inputs.without) == (
        ["8.9"],
        ("six",),
    )


def test_a_lock_for_several_vendors_opens_whole():
    path = lab.FROZEN / "format-2" / "vendors" / "envfit.lock"
    lock = read_lock(path)
    assert {stack.plan.machines: stack.versions["torch"] for stack in lock.stacks} == {
        ("v100",): "2.13.0+cu126",
        ("radeon",): "2.13.0+rocm7.2",
        ("small",): "2.13.0+rocm10.0.0",
        ("arc",): "2.13.0+xpu",
        ("mac",): "2.13.0",
    }
    assert tomli.loads(dumps(lock)) == tomli.loads(path.read_text())
