"""Real installs on a real GPU, several GB each: `pytest -m gpu`."""

import pytest

from envfit.api.machines import machines

pytestmark = [pytest.mark.gpu, pytest.mark.slow]


@pytest.mark.parametrize("framework", ["tensorflow", "torch", "jax", "cupy", "onnxruntime"])
def test_the_plan_for_this_host_computes_on_its_gpus(envfit, framework):
    (host,) = machines()
    if not host.gpus or host.driver_state != "ok":
        pytest.skip("this host has no NVIDIA GPU with a working driver")
    if envfit("solve -f", framework).code:
        pytest.skip(f"no release of {framework} fits this host")
    assert envfit("install --no-verify --prefix env -f", framework).code == 0

    result = envfit("verify --prefix env --json").json
    assert result["status"] == "passed", result["log"]
    multiplied = {check["gpu"] for check in result["checks"] if check["name"] == "matmul"}
    assert multiplied == set(range(len(result["frameworks"][0]["gpus"]))) != set()
