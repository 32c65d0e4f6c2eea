"""A small operation for each compiled package that has a known one, held against plain PyTorch.

Each is named for its package, takes the device, and gives what the package and PyTorch computed.
"""

import importlib
from typing import Any, Tuple

Answers = Tuple[Any, Any]
# The others have no kernels for the CPU.
ON_CPU = ("torch_scatter", "torch_sparse", "torch_cluster", "torchvision", "mmcv", "mmcv_full")
_BOXES = [[0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 30]]
_load = importlib.import_module


def _attention(device: str, attend: Any) -> Answers:
    torch = _load("torch")
    q, k, v = (torch.randn(1, 64, 2, 32, device=device, dtype=torch.float16) for _ in range(3))
    weights = (torch.einsum("bqhd,bkhd->bhqk", q.float(), k.float()) / 32**0.5).softmax(-1)
    return attend(q, k, v), torch.einsum("bhqk,bkhd->bqhd", weights, v.float())


def flash_attn(device: str) -> Answers:
    # Version 1 has another function under this name, which takes packed sequences.
    attend = getattr(_load("flash_attn"), "flash_attn_func", None)
    return _attention(device, attend) if attend else (None, None)


def xformers(device: str) -> Answers:
    attend = getattr(_load("xformers.ops"), "memory_efficient_attention", None)
    return _attention(device, attend) if attend else (None, None)


def bitsandbytes(device: str) -> Answers:
    functional = _load("bitsandbytes.functional")
    x = _load("torch").linspace(-1, 1, 4096, device=device)
    return functional.dequantize_blockwise(*functional.quantize_blockwise(x)), x


def causal_conv1d(device: str) -> Answers:
    torch = _load("torch")
    x, weight = torch.randn(1, 8, 16, device=device), torch.randn(8, 3, device=device)
    plain = torch.nn.functional.conv1d(x, weight[:, None], padding=2, groups=8)[..., :16]
    return _load("causal_conv1d").causal_conv1d_fn(x, weight), plain


def mamba_ssm(device: str) -> Answers:
    torch, scans = _load("torch"), _load("mamba_ssm.ops.selective_scan_interface")
    u, delta, b, c = (torch.rand(1, 4, 16, device=device) for _ in range(4))
    arguments = (u, delta, -torch.rand(4, 4, device=device), b, c)
    return scans.selective_scan_fn(*arguments), scans.selective_scan_ref(*arguments)


def torch_scatter(device: str) -> Answers:
    tensor = _load("torch").tensor
    values, groups = tensor([1.0, 5, 2], device=device), tensor([0, 0, 1], device=device)
    return _load("torch_scatter").scatter_max(values, groups)[0], tensor([5.0, 2])


def torch_sparse(device: str) -> Answers:
    dense = _load("torch").eye(4, device=device) * 3
    return _load("torch_sparse").SparseTensor.from_dense(dense) @ dense, dense @ dense


def torch_cluster(device: str) -> Answers:
    tensor = _load("torch").tensor
    points, near = tensor([[0.0], [5], [9]], device=device), tensor([[6.0]], device=device)
    return _load("torch_cluster").knn(points, near, 1)[1], tensor([1])


def _suppressed(device: str, suppress: Any) -> Answers:
    tensor = _load("torch").tensor
    boxes, scores = tensor(_BOXES, device=device).float(), tensor([0.9, 0.8, 0.7], device=device)
    return suppress(boxes, scores, 0.5), tensor([0, 2])


def torchvision(device: str) -> Answers:
    return _suppressed(device, _load("torchvision.ops").nms)


def mmcv(device: str) -> Answers:
    return _suppressed(device, lambda *arguments: _load("mmcv.ops").nms(*arguments)[1])


mmcv_full = mmcv


def run(package: str, device: str) -> bool:
    """Whether there was one to run. Raises if its answer is wrong."""
    name = package.replace("-", "_")
    if name not in globals() or name == "run" or (device == "cpu" and name not in ON_CPU):
        return False
    found, expected = globals()[name](device)
    if found is not None and not found.float().cpu().allclose(expected.float().cpu(), 0.03, 0.03):
        raise ArithmeticError("its answer differs from PyTorch's own")
    return found is not None
