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
        mps = getattr(torch.backends, "mps", None)
        built = {
            "cuda": self.cuda,
            "rocm": getattr(torch.version, "hip", None),
            "xpu": getattr(torch.version, "xpu", None) or "+xpu" in self.version,
            "metal": mps and mps.is_built(),
        }
        self.backend = next((name for name, holds in built.items() if holds), "cpu")

    def own_gpus(self) -> List[Tuple[str, str]]:
        torch = self.torch
        if self.backend == "metal":
            return [("Apple GPU", "")] if torch.backends.mps.is_available() else []
        api = torch.xpu if self.backend == "xpu" else torch.cuda
        cards = map(api.get_device_properties, range(api.device_count()))
        return [(c.name, getattr(c, "gcnArchName", "").partition(":")[0]) for c in cards]

    def load(self) -> None:
        self.torch.backends.cudnn.version()  # raises if another cuDNN was loaded in its place

    def use_gpu(self, index: int) -> None:
        if self.backend != "cuda":  # ROCm's build calls its GPUs by CUDA's name
            self.device = {"rocm": f"cuda:{index}", "xpu": f"xpu:{index}"}.get(self.backend, "mps")
            return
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
        return losses, _place(loss)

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
    return tensor.cpu().reshape(-1).tolist(), _place(tensor)


def _place(tensor: Any) -> str:
    return "cpu" if str(tensor.device) == "cpu" else "gpu"
