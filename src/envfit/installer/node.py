"""What `run` knows of an environment on this node before it starts a job there."""

from collections.abc import Iterator
from pathlib import Path

from envfit.environments.nodes import obstacles
from envfit.environments.receipt import Receipt
from envfit.errors import EnvfitError, InputError
from envfit.explain.sentences import sentence
from envfit.fit import host_of, hosts_of, insists, unusable
from envfit.hardware.detect import detect_host
from envfit.indexes.records import Resolution
from envfit.matrices import Matrix
from envfit.model.machine import Machine
from envfit.solver.candidates import has_build
from envfit.workspace import LOCK


def check_node(receipt: Receipt, matrix: Matrix) -> Iterator[str]:
    """Warnings; or an error, if the stack can serve none of the GPUs that the job has here."""
    machine, known = detect_host(matrix), filter(matrix.find_framework, receipt.frameworks)
    host = next((h for h in hosts_of(machine, matrix) if h.vendor == receipt.vendor), None)
    host = host or host_of(machine, matrix)
    # A login node's integrated GPU is not what a job was given.
    cards = [c for c in host.cards if host.vendor == receipt.vendor or not c.gpu.integrated]
    if not any(card.gpu.visible for card in cards):
        return
    if not receipt.uses_gpu:
        if not receipt.cpu and (insists(host) or any(has_build(f, host, matrix) for f in known)):
            yield (
                "This environment has the CPU build, and leaves this node's GPU idle. To get the "
                "GPU build, run 'envfit install' here."
            )
    elif host.archs and (why := unusable(host)):
        yield sentence(why, matrix)
    elif not host.archs and machine.driver_state != "ok":
        yield "This node's NVIDIA driver does not work. To find the cause, run 'envfit doctor'."
    elif all(reasons := obstacles(receipt, machine, matrix)) and (reason := reasons[0]):
        assert reason.artifact
        build = (
            "Run 'envfit install' here to build an environment"
            if receipt.stack
            else "Use another --prefix to build an environment"
        )
        raise EnvfitError(
            f"{matrix.name_of(reason.artifact)} in {receipt.prefix} cannot run on this node.",
            detail=sentence(reason, matrix),
            hint=f"{build} for this node. For work that needs no GPU, set CUDA_VISIBLE_DEVICES to "
            "an empty value.",
            cause=reason.cause,
        )
    elif lacking := _not_compiled_for(receipt, machine):
        yield (
            f"This environment's extensions were not compiled for the {lacking}. Run "
            "'envfit lock --add' here, then install again."
        )


def _not_compiled_for(receipt: Receipt, machine: Machine) -> str | None:
    majors = {capability.partition(".")[0] for capability in receipt.capabilities}
    gpus = (gpu for gpu in machine.gpus if gpu.visible and gpu.capability)
    others = (gpu.name for gpu in gpus if str(gpu.capabilities[0].major) not in majors)
    is_compiled = any(p.get("compiles") == "nvcc" for p in receipt.resolution.get("pip", ()))
    return next(others, None) if is_compiled and receipt.stack else None


def behind_the_lock(receipt: Receipt, path: Path) -> Iterator[str]:
    """Only ever a warning: a job that waited in a queue must outlive a `git pull`."""
    from envfit.locks.text import read_lock

    try:
        stacks = read_lock(path).stacks
    except InputError as error:
        yield f"This environment could not be compared with {LOCK}. {error.message}"
        return
    own = receipt.asked.get("lock") or Resolution.from_json(receipt.resolution).digest
    if all(stack.resolution.digest != own for stack in stacks):
        yield (
            f"This environment is older than {LOCK}, and runs as it is. To update it, run "
            "'envfit install'."
        )
