"""What holds for any project, on any card."""

from collections import defaultdict

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envfit.api.solve import solve
from envfit.errors import InputError
from envfit.matrices.companions import needs
from envfit.model.machine import Gpu, Machine
from envfit.model.versions import Capability

FRAMEWORKS = """
torch torch==1.4.0 torch==1.10.0+cu113 torch>=2 torch==9 tensorflow tensorflow==1.14 tensorflow<2.4
tensorflow-gpu==2.2.0 jax==0.4.13 jax[cuda12] cupy-cuda102==8.0.0 onnxruntime-gpu
"""
OTHERS = """
numpy numpy==1.16.4 numpy>=1.26 numpy<1.19 scipy==1.3.1 h5py==3.1.0 protobuf==4.21.1 gast==0.2.2
python==3.6 python>=3.10 torchvision torchvision==0.5.0 torchvision>=0.15 torchaudio==0.12.1
xformers keras==2.2.4 keras tensorflow-addons tensorflow-probability<0.9 tqdm==4.40.0 sklearn
cudatoolkit==10.1
"""
LINES = st.tuples(
    st.sampled_from(FRAMEWORKS.split()), st.lists(st.sampled_from(OTHERS.split()), max_size=4)
)
MACHINES = st.builds(
    Machine,
    platform=st.sampled_from(["linux-64", "win-64"]),
    gpus=st.sampled_from([(6, 1), (8, 6), (12, 0)]).map(lambda c: (Gpu("GPU", (Capability(*c),)),)),
)


@pytest.mark.slow
@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(lines=LINES, machine=MACHINES, relax=st.booleans())
def test_plans_agree_with_themselves_and_lose_no_line(tmp_path, matrix, lines, machine, relax):
    (tmp_path / "requirements.txt").write_text("\n".join([lines[0], *lines[1]]))
    try:
        solution = solve(machines=machine, project=tmp_path, relax=relax, matrix=matrix)
    except InputError as error:  # two of the lines contradict each other
        assert "requirements.txt:" in error.message + error.detail
        return
    assert len(solution.plans) + len(solution.rejections) == 1
    for plan in [*solution.plans, *(one.plan for one in solution.alternatives)]:
        limits = defaultdict(SpecifierSet)
        for requirement in map(Requirement, plan.pip):
            limits[requirement.name] &= requirement.specifier
        for pin in (p for build in plan.builds for p in needs(build, plan.python, matrix)):
            assert not (limits.get(pin.name, pin.specifier) & pin.specifier).is_unsatisfiable()
        assert not any(versions.is_unsatisfiable() for versions in limits.values())
    for plan in solution.plans:
        moved = {change.old for change in plan.changes}
        named = moved | {line.written for line in plan.left_out}
        for line in set(lines[1]) - named:
            assert line.startswith("python") or Requirement(line).name in " ".join(plan.pip)
        assert relax or moved <= {"sklearn", "torch==1.10.0+cu113"}
