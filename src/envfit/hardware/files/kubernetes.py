"""Reads `kubectl get nodes -o json`, by the labels of GPU Feature Discovery or of the cloud."""

import re
from typing import Any

from envfit.errors import InputError
from envfit.hardware.files.machine_json import machine_from_json
from envfit.matrices import Matrix
from envfit.model.machine import Json, Machine

_PLATFORMS = {
    ("linux", "amd64"): "linux-64",
    ("linux", "arm64"): "linux-aarch64",
    ("windows", "amd64"): "win-64",
}
# Time slicing and MIG add to the product's name.
_SHARING = re.compile(r"-MIG-.*|-SHARED$")
_SIGNS_OF_A_GPU = (
    "nvidia.com/gpu.present",
    "feature.node.kubernetes.io/pci-10de.present",
    "feature.node.kubernetes.io/pci-0300_10de.present",
    "feature.node.kubernetes.io/pci-0302_10de.present",
)
# Karpenter's, and those of EKS Auto Mode. They also label AMD's cards.
_AWS = ("karpenter.k8s.aws/instance-gpu", "eks.amazonaws.com/instance-gpu")
# These hold a maker's name, or whatever the cluster's owner chose.
_ACCELERATOR = ("kubernetes.azure.com/accelerator", "k8s.amazonaws.com/accelerator")
# Whole GPUs, replicas of them (gpu.shared) and MIG instances (mig-1g.5gb).
_RESOURCES = ("nvidia.com/gpu", "nvidia.com/mig-")
_GKE = "cloud.google.com"
# What GPU Feature Discovery writes where it has no NVML: on a Jetson, or for a card held by VFIO.
_NO_DRIVER, _NO_CUDA, _NO_CAPABILITY = "unknown.unknown.unknown", "0.0", "-1.-1"
_FOR_GUESTS = "Its GPUs are reserved for virtual machines."
_MOST_GPUS = 64


def read_nodes(document: Json, place: str, matrix: Matrix) -> list[Machine]:
    """The machines of a `List` of nodes, or of one `Node`."""
    items = document.get("items", [document])
    if not isinstance(items, list) or not all(map(_is_node, items)):
        raise InputError(
            f"{place} holds Kubernetes objects other than nodes.",
            hint="Save the output of: kubectl get nodes -o json",
        )
    return [_node(item, place, matrix) for item in items]


def _is_node(item: Any) -> bool:
    return isinstance(item, dict) and item.get("kind", "Node") == "Node" and "metadata" in item


def _table(value: Any, *keys: str) -> Json:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _joined(labels: Json, prefix: str, *parts: str) -> str | None:
    values = (labels.get(f"nvidia.com/{prefix}.{part}") for part in parts)
    return ".".join(str(value) for value in values if value not in (None, "")) or None


def _node(item: Json, place: str, matrix: Matrix) -> Machine:
    labels, name = _table(item, "metadata", "labels"), _table(item, "metadata").get("name")
    place = f"{place}, node {str(name)[:80]!r}"
    system = (
        str(labels.get("kubernetes.io/os", "linux")),
        str(labels.get("kubernetes.io/arch", "amd64")),
    )
    # The last spelling of each is deprecated, and all that older labellers write.
    driver = (
        _joined(labels, "cuda.driver-version", "major", "minor", "revision")
        or _joined(labels, "cuda.driver-version", "full")
        or _joined(labels, "cuda.driver", "major", "minor", "rev")
        or _table(item, "metadata", "annotations").get(f"{_GKE}/cuda.driver-version.full")
    )
    ceiling = (
        _joined(labels, "cuda.runtime-version", "major", "minor")
        or _joined(labels, "cuda.runtime-version", "full")
        or _joined(labels, "cuda.runtime", "major", "minor")
    )
    described = {
        "name": name,
        "platform": _PLATFORMS.get(system, "-".join(system)),
        "driver": None if driver == _NO_DRIVER else driver,
        "cuda_ceiling": ceiling,
        "gpus": _gpus(labels, _table(item, "status", "capacity")),
        "probe": "kubernetes",
    }
    if ceiling == _NO_CUDA:
        described |= {"cuda_ceiling": None, "driver_state": "missing", "notes": [_FOR_GUESTS]}
    if (maker := _on_aws(labels, "manufacturer")) not in ("", "nvidia"):
        described["other_gpus"] = [f"{maker} {_on_aws(labels, 'name')}"]
    return machine_from_json(described, place, matrix)


def _on_aws(labels: Json, key: str) -> str:
    return next((str(labels[f"{a}-{key}"]) for a in _AWS if f"{a}-{key}" in labels), "")


def _product(labels: Json) -> str:
    """From the label that is surest; `nvidia` alone where only the maker is known."""
    names = [
        labels.get("nvidia.com/gpu.product"),
        labels.get(f"{_GKE}/gke-accelerator"),
        _on_aws(labels, "manufacturer") in ("", "nvidia") and _on_aws(labels, "name"),
        *(labels[key] for key in _ACCELERATOR if str(labels.get(key)).startswith("nvidia")),
    ]
    return str(next(filter(None, names), ""))


def _number(value: Any) -> int:
    return int(value) if re.fullmatch(r"[0-9]{1,4}", str(value)) else 0


def _count(labels: Json, capacity: Json, product: str) -> int:
    """Under MIG the count is of instances, and the number of cards isn't given."""
    if "-MIG-" in product:
        return 1
    if count := _number(labels.get("nvidia.com/gpu.count") or _on_aws(labels, "count")):
        return count
    if f"{_GKE}/gke-gpu-partition-size" in labels:
        return 1
    clients = _number(labels.get(f"{_GKE}/gke-max-shared-clients-per-gpu")) or 1
    return _number(capacity.get("nvidia.com/gpu")) // clients or 1


def _gpus(labels: Json, capacity: Json) -> list[Json]:
    product = _product(labels)
    offered = any(key.startswith(_RESOURCES) and str(n) != "0" for key, n in capacity.items())
    capability = _joined(labels, "gpu.compute", "major", "minor")
    present = any(labels.get(sign) == "true" for sign in _SIGNS_OF_A_GPU)
    if not (product or capability or present or offered):
        return []
    gpu = {
        "name": "" if product == "nvidia" else _SHARING.sub("", product).replace("-", " "),
        "capability": None if capability == _NO_CAPABILITY else capability,
    }
    return [gpu] * min(_count(labels, capacity, product), _MOST_GPUS)
