import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import yaml
from loopback import Loopback
from packaging.version import Version

from envfit.api.solve import solve
from envfit.errors import InputError
from envfit.formats.plans import generate
from envfit.model.machine import Gpu, Machine
from envfit.model.plan import Index, Proven
from envfit.model.versions import Capability, Driver

AMPERE = "--gpu 8.6 --driver 455.23.04 --platform linux-64"
HOSTILE = "a b\"c'd$(touch x)`e`\\f: #g"


def plan_for(framework, name="RTX 3090", platform="linux-64", **options):
    gpus = (Gpu(name, (Capability(8, 6),)),)
    machine = Machine(platform=platform, gpus=gpus, driver=Driver.parse("470.82"))
    return solve(framework, machine, **options).plans[0]


def requirements(text):
    return [line for line in text.splitlines() if line and not line.startswith("#")]


@pytest.mark.parametrize("framework", ["tensorflow==2.5", "tensorflow", "torch", "jax"])
def test_every_format_holds_the_same_stack(framework):
    plan = plan_for(framework, packages=['tqdm; python_version > "3"'])
    lines = requirements(generate(plan, "pip"))
    *conda, pip = yaml.safe_load(generate(plan, "conda"))["dependencies"]
    docker = generate(plan, "docker").splitlines()
    create, install = (json.loads(line[4:]) for line in docker if line.startswith("RUN ["))

    assert [line for line in lines if line in plan.pip] == list(plan.pip)
    named = [re.sub(r" @ .*?-([\d.]+)%2B(\w+)-.*", r"==\1+\2", line) for line in pip["pip"]]
    assert named == [line for line in lines if "/torch/" not in line]
    assert " ".join(install).endswith(" ".join(lines))
    assert {f"python={plan.python}", *plan.conda} <= set(conda) <= set(create)


def test_a_pip_file_says_what_it_cannot_carry():
    top = generate(plan_for("tensorflow==2.11"), "pip").split("\n\n")[0]
    for part in ("python=3.10", "cudatoolkit=11.2", "XLA_FLAGS", "LD_LIBRARY_PATH"):
        assert part in top


@pytest.mark.parametrize("platform", ["linux-64", "win-64"])
def test_users_text_stays_text(platform):
    plan = plan_for("torch", name="RTX\nRUN evil \\", platform=platform)
    plan = replace(plan, env=(("A", HOSTILE), ("B", f"$PREFIX/{HOSTILE}")), library_dirs=("lib",))
    assert requirements(generate(replace(plan, proven=None), "pip"))[1:] == list(plan.pip)
    document = yaml.safe_load(generate(plan, "conda"))
    assert set(document) == {"name", "channels", "dependencies", "variables"}
    assert document["variables"]["A"] == HOSTILE


def test_a_dockerfile_expands_nothing_of_the_users():
    plan = replace(plan_for("torch", name="RTX\nRUN evil"), env=(("A", '$HOME"\\'),))
    lines = generate(plan, "docker").splitlines()
    assert r'ENV A="\$HOME\"\\"' in lines
    assert not any(line.startswith("RUN evil") for line in lines)


def test_an_image_hides_no_card_and_its_shell_has_the_environment(tmp_path):
    gpus = (Gpu("GT 710", (Capability(3, 5),), "GPU-a"), Gpu("3090", (Capability(8, 6),), "GPU-b"))
    plan = solve("torch", Machine(gpus=gpus, driver=Driver.parse("470.82"))).plans[0]
    lines = generate(plan, "docker").splitlines()
    assert [line for line in lines if "CUDA_VISIBLE" in line] == [
        "#   --env CUDA_VISIBLE_DEVICES=1"
    ]
    assert any("build-essential" in line for line in lines)
    assert any("conda activate /opt/envfit" in line for line in lines)


@pytest.mark.parametrize("format", ["pip", "conda", "docker", "uv"])
def test_a_file_holds_the_proven_versions_unless_a_line_wants_newer(format):
    plan = plan_for("torch", packages=["sympy>=99"])
    proven = Proven(portable=(("mpmath", Version("1.3")), ("sympy", Version("1.14"))))
    text = generate(replace(plan, proven=proven), format)
    assert ("mpmath<=1.3" in text, "sympy<=" in text) == (True, False)


@pytest.mark.skipif(os.name == "nt" or not shutil.which("sh"), reason="needs sh")
def test_the_commands_at_the_top_set_the_variables(tmp_path):
    plan = replace(plan_for("torch"), env=(("A", f"$PREFIX/{HOSTILE}"),))
    exports = [line[1:] for line in generate(plan, "pip").splitlines() if "#   export" in line]
    script = "\n".join(["prefix='/my env'", *exports, 'printf %s "$A"'])
    printed = subprocess.check_output(["sh", "-c", script], cwd=tmp_path, text=True)
    assert printed == f"/my env/{HOSTILE}"
    assert list(tmp_path.iterdir()) == []


def test_formats_that_cannot_be():
    with pytest.raises(InputError, match="container runs Linux"):
        generate(plan_for("torch", platform="win-64"), "docker")
    with pytest.raises(InputError, match="Unknown format"):
        generate(plan_for("torch"), "cnda")


def test_output_replaces_only_its_own_file(envfit, tmp_path):
    target = tmp_path / "environment.yml"
    target.write_text("mine")
    assert envfit(f"solve -f torch {AMPERE} -o environment.yml").code == 2
    assert target.read_text() == "mine"
    assert envfit(f"solve -f torch {AMPERE} -o environment.yml --force").code == 0
    assert envfit(f"solve -f tensorflow {AMPERE} -o environment.yml").code == 0
    assert "tensorflow==2.11.1" in yaml.safe_load(target.read_text())["dependencies"][-1]["pip"]
    assert list(tmp_path.iterdir()) == [target]


def test_a_refusal_writes_nothing(envfit, tmp_path):
    printed = envfit(f"solve -f tensorflow==2.2 {AMPERE} --format pip")
    assert (printed.code, printed.out) == (1, "")
    assert "cannot run" in printed.err
    assert envfit(f"solve -f tensorflow==2.2 {AMPERE} -o requirements.txt").code == 1
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "installer", [["pip", "install"], ["uv", "pip", "install"]], ids=["pip", "uv"]
)
def test_a_second_index_serves_only_its_own_packages(tmp_path, installer):
    with Loopback(tmp_path / "server") as server:
        server.wheel("six", "1.0")
        server.wheel("torch", "2.7.1")
        server.wheel("torch", "2.7.1+cu118", page="cu118/torch/", requires=["six"])
        server.wheel("six", "99.0", page="cu118/six/")
        plan = plan_for("torch")
        (index,) = plan.indexes
        plan = replace(plan, indexes=(Index(index.name, server.extra, index.pages),), proven=None)
        (tmp_path / "requirements.txt").write_text(generate(plan, "pip"))
        flags = ["--index-url", server.pypi, "--target", "site", "-r", "requirements.txt"]
        clean = {k: v for k, v in os.environ.items() if not k.startswith(("PIP_", "UV_"))}
        clean |= {"PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1", "UV_PYTHON": sys.executable}
        subprocess.run(
            [sys.executable, "-m", *installer, *flags], cwd=tmp_path, env=clean, check=True
        )
    installed = {path.name for path in (tmp_path / "site").glob("*.dist-info")}
    assert installed == {"torch-2.7.1+cu118.dist-info", "six-1.0.dist-info"}
