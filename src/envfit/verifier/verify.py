"""Proving an environment on this host's GPUs."""

import os
from collections.abc import Iterable
from pathlib import Path

from envfit.environments.find import find_environment
from envfit.environments.receipt import Receipt
from envfit.errors import InputError, did_you_mean
from envfit.fit import hosts_of
from envfit.hardware.detect import detect_host
from envfit.matrices import Matrix
from envfit.verifier.activation import Activation, activate
from envfit.verifier.result import Verification
from envfit.verifier.runner import probed_modules
from envfit.verifier.trial import Progress, Trial

TIMEOUT = 300.0
_LONGEST = 86_400


def run_checks(
    prefix: str | Path | None,
    *,
    frameworks: Iterable[str] = (),
    cpu: bool = False,
    on_gpu: bool = True,
    timeout: float = TIMEOUT,
    progress: Progress,
    matrix: Matrix,
) -> Verification:
    """`verify`, with no search for a failure's cause."""
    if not 0 < timeout <= _LONGEST:
        raise InputError(f"The timeout must be above 0 and at most {_LONGEST} seconds.")
    environment = find_environment(prefix)
    if receipt := Receipt.read(environment.prefix):
        frameworks, cpu = list(frameworks) or receipt.frameworks, cpu or not receipt.uses_gpu
    named = [matrix.framework(name) for name in frameworks]
    probed = [about for about in matrix.frameworks.values() if about.module in probed_modules()]
    if unknown := next((about for about in named if about not in probed), None):
        hint = did_you_mean(unknown.framework, (about.framework for about in probed))
        raise InputError(f"envfit has no checks for {unknown.title}.", hint=hint)
    # Forks share a module with the original, which stands for them unless they are named.
    candidates = list(dict.fromkeys(named)) or [a for a in probed if a.framework == a.module]
    # What envfit built must work with no activation.
    activation = Activation(dict(os.environ)) if receipt else activate(environment)
    if not on_gpu:
        # On Windows, an empty variable is the same as none.
        activation.variables["CUDA_VISIBLE_DEVICES"] = "-1"
    promised = _promised(receipt, matrix) if receipt and on_gpu and not cpu else None
    hosts = hosts_of(detect_host(matrix), matrix) if on_gpu and not cpu else []
    others = [h for h in hosts if h.archs and any(card.gpu.visible for card in h.cards)]
    archs = receipt.archs if receipt else []
    trial = Trial(environment, activation, cpu, timeout, progress, matrix, promised, others, archs)
    return trial.run(candidates, named=bool(named))


def _promised(receipt: Receipt, matrix: Matrix) -> int | None:
    """How many GPUs the plan serves, if this is its machine and nothing else chooses among them."""
    if not receipt.gpus or "CUDA_VISIBLE_DEVICES" in os.environ:
        return None

    gpus = [gpu for gpu in detect_host(matrix).gpus if gpu.uuid]
    same = {gpu.uuid for gpu in gpus} == set(receipt.gpus)
    # How many MIG instances CUDA shows one process depends on the driver.
    return sum(receipt.gpus.values()) if same and not any(g.mig_uuids for g in gpus) else None
