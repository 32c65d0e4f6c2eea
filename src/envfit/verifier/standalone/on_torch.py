"""PyTorch 1.0 and later."""

import os
from typing import Any, List, Tuple

Answer = Tuple[List[float], str]
_KERNEL = "template <typename T> T wave(T x) { return ::sin(x) * x + ::exp(x); }"


def start(cpu: bool) -> "Torch":
    os.environ["USE_PYTORCH_KERNEL_CACHE"] = "0"  # compile now, not on an earlier day
    import torch

    return Torch(torch)


class Torch:
    optional = ()

    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.version = torch.__version__
        self.cuda = torch.version.cuda
        self.backend = "cuda" if self.cuda else "cpu"

    def load(self) -> None:
        self.torch.backends.cudnn.version()  # raises if another cuDNN was loaded in its place

    def use_gpu(self, index: int) -> None:
        if not self.torch.cuda.is_available():
            self.torch.cuda.init()  # for its error, which says why
            raise RuntimeError("torch.cuda.is_available() is False")
        self.device = "cuda:0"

    def count(self) -> int:
        return int(self.torch.cuda.device_count())

    def use_cpu(self) -> None:
        self.device = "cpu"

    def matmul(self, left: Any, right: Any) -> Answer:
        return _answer(self._put(left) @ self._put(right))

    def convolution(self, images: Any, filters: Any) -> Answer:
        return _answer(self.torch.nn.functional.conv2d(self._put(images), self._put(filters)))

    def elementwise(self, left: Any, right: Any) -> Answer:
        a, b = self._put(left), self._put(right)
        return _answer(a.relu() * b + a)

    def training(
        self, images: Any, targets: Any, filters: Any, dense: Any, rate: float, steps: int
    ) -> Answer:
        x, y, functional = self._put(images), self._put(targets), self.torch.nn.functional
        weights = [self._put(values).requires_grad_() for values in (filters, dense)]
        optimizer, losses = self.torch.optim.SGD(weights, lr=rate), []
        for _ in range(steps):
            hidden = functional.conv2d(x, weights[0]).tanh().reshape(len(images), -1)
            loss = functional.mse_loss(hidden @ weights[1], y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return losses, "gpu" if loss.is_cuda else "cpu"

    def kernel(self, values: Any) -> Answer:
        x = self._put(values)
        jiterator = getattr(self.torch.cuda, "jiterator", None)
        if jiterator and x.is_cuda:
            return _answer(jiterator._create_jit_fn(_KERNEL)(x))
        # Before 1.12, NVRTC is reached through the fuser, which first profiles a few runs.
        traced = self.torch.jit.trace(_wave, (x,)) if x.is_cuda or not jiterator else _wave
        return _answer([traced(x) for _ in range(5)][-1])

    def _put(self, values: Any) -> Any:
        return self.torch.tensor(values, dtype=self.torch.float32, device=self.device)


def _wave(x: Any) -> Any:
    return x.sin() * x + x.exp()


def _answer(tensor: Any) -> Answer:
    return tensor.cpu().reshape(-1).tolist(), "gpu" if tensor.is_cuda else "cpu"
