"""CuPy. It has no CPU mode, no gradients, and no convolution that goes through cuDNN."""

import os
from pathlib import Path
from typing import Any, List, Tuple

Answer = Tuple[List[float], str]


def start(cpu: bool) -> "CuPy":
    os.environ["CUPY_CACHE_DIR"] = str(Path.cwd())  # compile now, not on an earlier day
    import cupy

    return CuPy(cupy)


class CuPy:
    optional = ()

    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy
        self.version = cupy.__version__
        self.backend = "rocm" if getattr(cupy.cuda.runtime, "is_hip", False) else "cuda"

    def own_gpus(self) -> List[Tuple[str, str]]:
        cards = map(self.cupy.cuda.runtime.getDeviceProperties, range(self.count()))
        return [(card["name"].decode(), "") for card in cards]

    def load(self) -> None:
        # From 13 on, these are loaded when first named.
        self.cupy.cuda.nvrtc.getVersion()
        self.cupy.cuda.cublas  # noqa: B018

    def use_gpu(self, index: int) -> None:
        self.cupy.cuda.runtime.getDeviceCount()  # raises if there is none
        if self.backend != "cuda":
            self.cupy.cuda.Device(index).use()

    def count(self) -> int:
        return int(self.cupy.cuda.runtime.getDeviceCount())

    def matmul(self, left: Any, right: Any) -> Answer:
        return _answer(self._put(left).dot(self._put(right)))

    def elementwise(self, left: Any, right: Any) -> Answer:
        a, b = self._put(left), self._put(right)
        return _answer(self.cupy.maximum(a, 0) * b + a)

    def kernel(self, values: Any) -> Answer:
        wave = self.cupy.ElementwiseKernel("T x", "T y", "y = sin(x) * x + exp(x)", "wave")
        return _answer(wave(self._put(values)))

    def _put(self, values: Any) -> Any:
        return self.cupy.array(values, "float32")


def _answer(array: Any) -> Answer:
    return array.get().ravel().tolist(), "gpu"
