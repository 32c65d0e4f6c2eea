"""What `run` knows of an environment on this node before it starts a job there."""

from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

from envfit.environments.receipt import Receipt
from envfit.errors import EnvfitError, InputError
from envfit.explain.sentences import sentence
from envfit.fit import Options, check, host_of
from envfit.hardware.detect import detect_host
from envfit.indexes.records import Resolution
from envfit.matrices import Matrix
from envfit.model.machine import Machine
from envfit.model.stack import Artifact, Stack
from envfit.model.versions import package_of
from envfit.workspace import LOCK

# What no choice of Python or packages gets around.
_DECISIVE = ("driver", "glibc", "libraries", "kernels", "branch")


def check_node(receipt: Receipt, matrix: Matrix) -> Iterator[str]:
    """Warnings; or an error, if the stack can serve none of the GPUs that the job has here."""
    machine = detect_host(matrix)
    if not any(gpu.visible for gpu in machine.gpus):
        return
    if not receipt.uses_gpu:
        if not receipt.cpu:
            yield (
                "This environment has the CPU build, and leaves this node's GPU idle. "
                "'envfit install' here builds one for the GPU."
            )
    elif machine.driver_state != "ok":
        yield "This node's NVIDIA driver does not work. 'envfit doctor' looks for the cause."
    else:
        for name in filter(matrix.find_framework, receipt.frameworks):
            _refuse_unserved(_builds(name, receipt, machine, matrix), machine, receipt, matrix)


def _builds(framework: str, receipt: Receipt, machine: Machine, matrix: Matrix) -> list[Artifact]:
    """The one that was installed; or, if the receipt does not name it, those that it can be."""
    rows = (b for b in matrix.builds(framework) if b.cuda and b.built_for(machine.platform))
    if receipt.builds:
        return [b for b in rows if [b.name, str(b.version), b.variant] in receipt.builds]
    has = {
        p.name: Version(p.version)
        for p in Resolution.from_json(receipt.resolution).pip
        if p.version
    }
    return [
        build
        for build in rows
        if (found := has.get(package_of(build.pip[0]))) and found.public == build.version.public
        if not (found.local and found.local.startswith("cu") and found.local != build.variant)
    ]


def _refuse_unserved(
    builds: list[Artifact], machine: Machine, receipt: Receipt, matrix: Matrix
) -> None:
    host = host_of(machine, matrix)
    fits = (
        check(Stack((build,)), host.serving([card]), matrix, Options(allow_jit=True))
        for build in builds
        for card in host.cards
        if card.gpu.visible
    )
    reasons = [next((r for r in fit.reasons if r.rule in _DECISIVE), None) for fit in fits]
    if reasons and all(reasons) and (reason := reasons[0]):
        raise EnvfitError(
            f"{matrix.name_of(builds[0])} in {receipt.prefix} cannot run on this node.",
            detail=sentence(reason, matrix),
            hint="Build one for this node in another --prefix. For work that needs no GPU, set "
            "CUDA_VISIBLE_DEVICES to nothing.",
            cause=reason.cause,
        )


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
        yield f"This environment is behind {LOCK}, and runs as it is. 'envfit install' updates it."
