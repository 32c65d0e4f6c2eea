import random
import shlex

import pytest
from packaging.specifiers import SpecifierSet
from solver import oracle

from envfit import machines
from envfit.fit import check, host_of
from envfit.matrices import Matrix
from envfit.model.stack import Stack
from envfit.projects.request import request
from envfit.solver.candidates import builds_for, options_of
from envfit.solver.search import search

MATRIX = Matrix()
GPUS = [c for c, row in MATRIX.architectures.items() if not row.jetson]
FRAMEWORKS = ["tensorflow", "torch", "torch", "jax", "cupy", "onnxruntime", "nvidia-tensorflow"]


def draw(seed):
    """A framework, its releases, a machine and flags; most drivers know the first GPU."""
    chance = random.Random(seed)
    name = chance.choice(FRAMEWORKS)
    release = chance.choice(MATRIX.builds(name)).version
    line = f"{release.major}.{release.minor}"
    versions = chance.choice(["", "", f"=={line}.*", f"<{line}", f">={line}"])
    platform = chance.choice(["linux-64"] * 4 + ["win-64", "linux-aarch64"])
    gpus = chance.sample(GPUS, chance.choice([1, 1, 2]))
    row = MATRIX.architectures[gpus[0]]
    known = [
        t for t in MATRIX.toolkits if row.first_cuda <= t.version <= (row.last_cuda or t.version)
    ]
    toolkit = chance.choice(known if known and chance.random() < 0.9 else MATRIX.toolkits)
    driver = (toolkit.driver(platform == "win-64").numbers[0], 99)
    flags = [f for f in ("--strict-driver", "--allow-jit", "--all-gpus") if chance.random() < 0.2]
    python = chance.choice([None, None, None, "3.7", "3.10", "3.13"])
    return name, versions, platform, gpus, driver, flags, python


def agrees(envfit, seed):
    name, versions, platform, gpus, driver, flags, python = draw(seed)
    words = ["-f", name + versions, "--platform", platform, "--driver", "{}.{}".format(*driver)]
    words += [word for gpu in gpus for word in ("--gpu", str(gpu))]
    result = envfit("solve --json", *words, *flags, *(["--python", python] if python else []))
    answer = result.json
    allowed = {"strict": "--strict-driver" in flags, "allow_jit": "--allow-jit" in flags}

    def level(build, cards):
        return oracle.level(MATRIX, build, cards, driver, platform == "win-64", **allowed)

    def pythons(build, cards, *effects):
        faults = oracle.faults(MATRIX, build, cards, *effects)
        wheels = [p for p in map(str, build.python) if python in (None, p)]
        return [p for p in wheels if not any(p in fault.python for fault in faults)]

    asked = SpecifierSet(versions)
    builds = [
        b for b in MATRIX.builds(name) if b.cuda and b.platform == platform and b.version in asked
    ]
    if answer["plans"]:
        (plan,) = answer["plans"]
        served = [gpu for gpu, fit in zip(gpus, plan["gpus"], strict=True) if not fit["hidden"]]
        assert max(gpus) in served
        assert served == gpus or (
            "--all-gpus" not in flags and "CUDA_VISIBLE_DEVICES" in plan["env"]
        )
        (chosen,) = plan["frameworks"]
        same = [
            b
            for b in builds
            if (b.version.public, b.variant) == (chosen["version"], chosen["variant"])
        ]
        (build,) = [
            b for b in same if not b.version.local or plan["pip"][0].endswith(str(b.version))
        ]
        assert level(build, served) != oracle.NONE
        assert plan["python"] in pythons(build, served, "refuse")
        for fault in oracle.faults(MATRIX, build, served, "remedy"):
            for pin in fault.pip if plan["python"] in fault.python else ():
                assert pin.split("<")[0].split("=")[0] in " ".join(plan["pip"])
        newer = [
            b for b in builds if b.version > build.version and b.official and b.trial != "failed"
        ]
        sound = [b for b in newer if level(b, served) >= oracle.JIT]
        assert [b for b in sound if pythons(b, served, "refuse", "avoid")] == []
    else:
        assert result.code == 1
        assert [b for b in builds if level(b, gpus) and pythons(b, gpus, "refuse")] == []

    for alternative in answer["alternatives"]:
        again = envfit("", *shlex.split(alternative["command"])[1:], "--json")
        assert again.code == 0, alternative["command"]
        (plan,) = again.json["plans"]
        assert (plan["pip"], plan["python"]) == (
            alternative["plan"]["pip"],
            alternative["plan"]["python"],
        )


@pytest.mark.parametrize("seed", range(30))
def test_answers_agree_with_the_oracle(envfit, seed):
    agrees(envfit, seed)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(100, 700, 100))
def test_many_more_answers_agree_with_the_oracle(envfit, first):
    for seed in range(first, first + 100):
        agrees(envfit, seed)


@pytest.mark.parametrize("seed", range(60))
def test_each_plan_passes_check(seed):
    """Offered ones too, each on the GPUs that it does not hide; and no build of a refusal does."""
    name, versions, platform, gpus, driver, flags, python = draw(seed)
    switches = {flag[2:].replace("-", "_"): True for flag in flags}
    beside = ["jax"] if seed % 5 == 0 and name != "jax" else []
    asked = request([name + versions, *beside], python=python, matrix=MATRIX, **switches)
    fleet = machines(gpus=map(str, gpus), driver="{}.{}".format(*driver), platform=platform)
    answer = search(asked, fleet, MATRIX)
    solved = [(plan, asked, fleet[0]) for plan in answer.plans]
    solved += [(offer.plan, offer.request, offer.machine) for offer in answer.offers]
    assert len(answer.plans) + len(answer.refusals) == 1
    for plan, wanted, machine in solved:
        host = host_of(machine, MATRIX)
        shown = [c for c, one in zip(host.cards, plan.gpus, strict=True) if not one.hidden]
        fit = check(plan.stack, host.serving(shown), MATRIX, options_of(wanted))
        assert (fit.verdict, fit.reasons, fit.pythons) == ("fits", [], {plan.python})
    if answer.refusals and not beside:
        builds = builds_for(asked.frameworks[0], asked, host_of(fleet[0], MATRIX), MATRIX)
        stacks = (Stack((build,), asked.python) for build in builds)
        assert [s for s in stacks if check(s, fleet[0], MATRIX, options_of(asked)).fits] == []
