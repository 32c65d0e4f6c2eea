"""Which GPUs `CUDA_VISIBLE_DEVICES` leaves to a framework. NVML and nvidia-smi ignore it."""

import re
from collections.abc import Mapping
from dataclasses import replace

from envfit.model.machine import Gpu
from envfit.model.versions import Driver

# By NVIDIA's MIG user guide, the first branch on which a process can use several instances.
_MIG_BESIDE_OTHERS = Driver.parse("570")


def apply(
    gpus: tuple[Gpu, ...], variables: Mapping[str, str]
) -> tuple[tuple[Gpu, ...], tuple[str, ...]]:
    """The GPUs with `visible` set, and notes on those that aren't."""
    listed = variables.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return gpus, ()
    order = list(range(len(gpus)))
    by_speed = variables.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
    guessed = by_speed and len({gpu.capabilities for gpu in gpus}) > 1
    if guessed:
        # CUDA puts the GPU that it takes for the fastest first, and doesn't say how it picks.
        newest = max(order, key=lambda index: gpus[index].capabilities[::-1])
        order.sort(key=lambda index: index != newest)

    entries = [entry.strip() for entry in listed.split(",")]
    shown = set()
    for entry in entries:
        named = _named(entry, gpus, order)
        if len(named) != 1:
            break  # an invalid entry hides itself and all that follow
        shown.update(named)

    hidden = [f"GPU {i} ({gpu.name})" for i, gpu in enumerate(gpus) if i not in shown]
    notes = [f"CUDA_VISIBLE_DEVICES={listed!r} hides {', '.join(hidden)}."] if hidden else []
    if listed == "NoDevFiles":
        notes.append("Slurm sets this for a job that asked for no GPU; add --gres=gpu:1.")
    if guessed and shown and hidden and any(entry.isdigit() for entry in entries):
        notes.append(
            "CUDA numbers the fastest GPU first, and envfit assumes that is the newest. To be "
            "sure, use UUIDs or set CUDA_DEVICE_ORDER=PCI_BUS_ID."
        )
    return tuple(replace(g, visible=i in shown) for i, g in enumerate(gpus)), tuple(notes)


def under_mig(
    gpus: tuple[Gpu, ...], driver: Driver | None, variables: Mapping[str, str]
) -> tuple[str, ...]:
    """A note where an old driver shows a framework fewer devices than are visible."""
    if re.fullmatch(r"MIG-[^,]+", variables.get("CUDA_VISIBLE_DEVICES", "")):
        return ()
    instances = [len(gpu.mig_uuids) for gpu in gpus if gpu.visible]
    several = sum(count or 1 for count in instances) > 1
    if not (driver and any(instances) and several) or driver.reaches(_MIG_BESIDE_OTHERS):
        return ()
    return (
        f"Before driver {_MIG_BESIDE_OTHERS}, a process that sees a MIG instance sees no other"
        " instance or GPU. Choose one by its UUID in CUDA_VISIBLE_DEVICES.",
    )


def _named(entry: str, gpus: tuple[Gpu, ...], order: list[int]) -> list[int]:
    if re.fullmatch(r"[0-9]{1,4}", entry):
        return order[int(entry) :][:1]
    if not entry.startswith(("GPU-", "MIG-")):
        return []
    # Before driver 470 an instance was written MIG-GPU-uuid/1/0.
    start = entry.removeprefix("MIG-").partition("/")[0] if "/" in entry else entry
    return [
        index
        for index, gpu in enumerate(gpus)
        if any(uuid.startswith(start) for uuid in (gpu.uuid or "", *gpu.mig_uuids))
    ]
