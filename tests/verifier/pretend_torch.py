"""As much of PyTorch as the probe uses, in plain Python, with faults to order.

PRETEND is JSON: {"cuda": "12.1" or null, "faults": {"matmul": "nan", "matmul on 1": "crash"}}.
"rocm" and "xpu" list the GPUs of such a build, and "metal" makes it a Mac's.
A GPU that computes wrongly cannot be had otherwise. It has no gradients: "losses" lists what
training is to give.
"""

import ctypes
import json
import math
import os
import sys
import time
from itertools import product
from operator import add, mul
from types import SimpleNamespace as Namespace

_SETTINGS = json.loads(os.environ["PRETEND"])
_VISIBLE = os.environ.get("CUDA_VISIBLE_DEVICES", "all")
__version__, float32 = "2.1.0", "float32"
_OTHERS = _SETTINGS.get("rocm") or _SETTINGS.get("xpu") or []
version = Namespace(cuda=_SETTINGS["cuda"], hip="rocm" in _SETTINGS, xpu="xpu" in _SETTINGS)


def _stage(name):
    faults = _SETTINGS["faults"]
    fault = faults.get(f"{name} on {_VISIBLE}") or faults.get(name) or ""
    if fault == "crash":
        ctypes.string_at(0)
    if fault == "hang":
        time.sleep(600)
    if fault == "slow":
        time.sleep(0.5)
    if fault == "quit":
        os._exit(0)
    if fault == "noisy":
        sys.stdout.buffer.write(b"\xff\x1b[2J" * 50_000)
        sys.stdout.flush()
    if fault.startswith("raise "):
        raise RuntimeError(fault.removeprefix("raise "))
    return fault


class Tensor:
    def __init__(self, values, device):
        self.values, self.device, self.is_cuda = values, device, device != "cpu"

    def _result(self, name, values):
        fault = _stage(name)
        values[7] += {"wrong": 0.5, "nan": math.nan}.get(fault, 0)
        return Tensor(values, "cuda" if self.is_cuda and fault != "fallback" else "cpu")

    def relu(self):
        return self._result("elementwise", [max(x, 0) for x in self.values])

    def __mul__(self, other):
        return Tensor(list(map(mul, self.values, other.values)), self.device)

    def __add__(self, other):
        return Tensor(list(map(add, self.values, other.values)), self.device)

    def requires_grad_(self):
        return Weights(self.values, self.device)

    def __matmul__(self, other):
        columns = list(zip(*other.values, strict=True))
        return self._result("matmul", [sum(map(mul, r, c)) for r in self.values for c in columns])

    def conv2d(self, filters):
        if isinstance(filters, Weights):
            return filters

        def windows(image):
            corners = product(range(len(image[0]) - 2), range(len(image[0][0]) - 2))
            return [[c[y + i][x + j] for c in image for i, j in taps] for y, x in corners]

        taps = list(product(range(3), range(3)))
        weights = [windows(one)[0] for one in filters.values]
        pairs = (pair for image in self.values for pair in product(weights, windows(image)))
        sums = [sum(map(mul, *pair)) for pair in pairs]
        return self._result("convolution", sums)

    def wave(self):
        return self._result("kernel", [math.sin(x) * x + math.exp(x) for x in self.values])

    def cpu(self):
        return self

    def reshape(self, shape):
        return self

    def tolist(self):
        return self.values


class Weights(Tensor):
    """Also all that is computed from them, and their optimizer."""

    steps = 0

    def _same(self, *_):
        return self

    tanh = reshape = __matmul__ = zero_grad = _same

    def backward(self):
        self.stuck = _stage("training") == "stuck"

    def step(self):
        self.steps += not self.stuck
        self.loss = _SETTINGS["losses"][max(self.steps - 1, 0)]

    def item(self):
        return self.loss


def _count():
    if version.hip or version.xpu:
        return len(_OTHERS)
    visible = len(os.environ["STANDIN_GPUS"].split(";")) - 1
    return 0 if _stage("count") == "none" else visible if _VISIBLE == "all" else 1


def tensor(values, dtype, device):
    return Tensor(values, device)


def empty(size, device):
    raise RuntimeError(f"CUDA out of memory. Tried to allocate {size * 4 >> 30} GiB.")


nn = Namespace(functional=Namespace(conv2d=Tensor.conv2d, mse_loss=lambda x, y: x))
optim = Namespace(SGD=lambda weights, lr: weights[0])
jit = Namespace(trace=lambda function, example: Tensor.wave)
_mps = Namespace(is_built=lambda: "metal" in _SETTINGS, is_available=lambda: True)
backends = Namespace(cudnn=Namespace(version=lambda: _stage("libraries")), mps=_mps)
cuda = xpu = Namespace(
    is_available=lambda: _stage("devices") != "none",
    init=lambda: None,
    device_count=_count,
    get_device_properties=lambda index: Namespace(name=_OTHERS[index]),
)
_stage("import")
