"""`envfit detect`"""

import json
import sys
from typing import Any

import click

from envfit.cli import base, options, output
from envfit.explain import names
from envfit.matrices import Matrix
from envfit.model.machine import Gpu, Machine

_PROBES = {
    "nvml": "NVML",
    "proc": "/proc/driver/nvidia",
    "pci": "the PCI bus",
    "tegra": "Jetson's system files",
    "kubernetes": "Kubernetes labels",
    "none": "no probe found a GPU",
}


@click.command(
    cls=base.Command,
    epilog=options.examples(
        "envfit detect",
        "srun -N 40 envfit detect --json > fleet.jsonl",
        "envfit detect --json > node.json  # to solve for this machine elsewhere",
        "envfit detect --machine nvidia-smi.txt  # see how a file is read",
    ),
)
@options.where
@options.overlay
@options.as_json
def command(as_json: bool, **flags: Any) -> None:
    """Show this machine's GPUs, driver and platform."""
    matrix = options.take_matrix(flags)
    machines = options.take_machines(flags, matrix)
    for number, machine in enumerate(machines):
        if not as_json:
            if len(machines) > 1:
                output.line("\n" * bool(number) + machine.name, bold=True)
            show(machine, matrix)
        elif sys.stdout.isatty():
            output.json(machine.to_json())
        else:
            # One line, which can't interleave with those of other nodes.
            output.line(json.dumps(machine.to_json()))


def show(machine: Machine, matrix: Matrix) -> None:
    """A machine as a short table, then its notes."""
    rows = [(f"GPU {n}", _gpu(gpu, matrix)) for n, gpu in enumerate(machine.every_gpu)]
    rows = rows or [("GPU", "none")]
    if machine.gpus:
        rows.append(("driver", _driver(machine)))
    glibc = f", glibc {machine.glibc}" if machine.glibc else ""
    macos = f", macOS {machine.macos}" if machine.macos else ""
    rows.append(("platform", machine.platform + glibc + macos))
    if machine.gpus or not machine.others:
        rows.append(("source", _PROBES.get(machine.probe, machine.probe)))
    output.table(rows)
    troubles = (names.trouble(gpu, machine.platform) for gpu in machine.others if gpu.trouble)
    for note in dict.fromkeys((*machine.notes, *troubles)):
        output.paragraph(note, "  note: ")


def _gpu(gpu: Gpu, matrix: Matrix) -> str:
    kinds = [
        f"{row.name} ({capability})" if row else f"capability {capability}"
        for capability in gpu.capabilities
        for row in [matrix.architectures.get(capability)]
    ]
    if gpu.vendor != "nvidia":
        kinds = [names.arch(gpu, matrix) if gpu.arch else "no framework is known to support it"]
    parts = [
        gpu.name,
        " or ".join(kinds) or "capability unknown",
        gpu.integrated and "integrated",
        gpu.memory_mib and f"{gpu.memory_mib} MiB",
        gpu.mig_uuids and f"MIG instances: {len(gpu.mig_uuids)}",
        not gpu.visible and "hidden",
        gpu.uuid,
    ]
    return ", ".join(part for part in parts if isinstance(part, str))


def _driver(machine: Machine) -> str:
    if machine.driver_state == "missing":
        return "missing"
    text = str(machine.driver or "version unknown")
    if machine.driver_state == "broken":
        return f"{text}, not working"
    return f"{text}, for CUDA up to {machine.cuda_ceiling}" if machine.cuda_ceiling else text
