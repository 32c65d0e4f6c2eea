import subprocess
import sys
from dataclasses import replace
from datetime import date

import pytest
import tomli
from loopback import PYTHON, Loopback
from packaging.version import Version
from uv import find_uv_bin

from envfit.api.solve import solve
from envfit.formats.plans import generate
from envfit.indexes.settings import Settings
from envfit.indexes.uv import variables
from envfit.model.machine import Gpu, Machine
from envfit.model.versions import Capability, Driver


def plan_for(framework, capability=(8, 6), **options):
    machine = Machine(gpus=(Gpu("GPU", (Capability(*capability),)),), driver=Driver.parse("470.82"))
    return solve(framework, machine, **options).plans[0]


def test_what_uv_cannot_carry_is_said_at_the_top():
    plan = plan_for("tensorflow==1.15", (6, 1), packages=["tqdm"])
    text = generate(replace(plan, pip=(*plan.pip, "git+https://example.org/a.git")), "uv")
    top = text.split("\n\n")[0]
    assert "cudatoolkit=10.0" in top
    assert "uv add git+https://example.org/a.git" in top
    assert tomli.loads(text)["project"]["dependencies"] == list(plan.pip)


@pytest.mark.parametrize("format", ["pip", "conda", "docker"])
def test_other_formats_say_what_pip_cannot_be_told(format):
    plan = replace(plan_for("tensorflow==1.15", (6, 1), packages=["tqdm"]), constraints=("a<2",))
    comments = " ".join(line for line in generate(plan, format).splitlines() if line[:1] == "#")
    for part in (f"as of {plan.as_of}", "a<2", "Plain tensorflow"):
        assert part in comments


def test_a_page_of_many_packages_is_a_find_link():
    plan = plan_for("jax==0.4.20")
    links = tomli.loads(generate(plan, "uv"))["tool"]["uv"]["find-links"]
    assert links == list(plan.indexes[0].links)


@pytest.mark.slow
def test_uv_locks_the_same_stack(tmp_path):
    plan = plan_for("torch==2.7.1", packages=["torchvision", "tool"], as_of=date(2025, 7, 1))
    with Loopback(tmp_path) as server:
        server.wheel(
            "torch", "2.7.1+cu118", page="cu118/torch/", day="2030-01-01", requires=["six"]
        )
        server.wheel("torchvision", "0.22.1+cu118", page="cu118/torchvision/", day="2030-01-01")
        server.wheel("six", "99", page="cu118/six/")
        for name, version in [("six", "1"), ("six", "2"), ("other", "1"), ("torch", "2.7.1")]:
            server.wheel(name, version)
        server.wheel("tool", "1", requires=["other"])
        server.wheel("tool", "2", day="2025-08-01")
        plan = replace(
            plan,
            python=Version(PYTHON),
            indexes=(plan.indexes[0]._replace(url=server.extra),),
            constraints=("six<2",),
            excluded=("other",),
        )
        (tmp_path / "pyproject.toml").write_text(generate(plan, "uv"))
        environment = variables(Settings.load(server.mirrors)) | {"UV_CACHE_DIR": "cache"}
        del environment["UV_NO_CONFIG"]
        command = [find_uv_bin(), "lock", "--python", sys.executable]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    locked = tomli.loads((tmp_path / "uv.lock").read_text())["package"]
    assert {package["name"]: package["version"] for package in locked} == {
        "envfit-stack": "0",
        "six": "1",
        "tool": "1",
        "torch": "2.7.1+cu118",
        "torchvision": "0.22.1+cu118",
    }
