"""JAX 0.4 and later."""

import os
import sys
from pathlib import Path
from typing import Any, List, Optional, Tuple

Answer = Tuple[List[float], str]
# GPU support is a plugin, or was part of jaxlib.
_FILES = (
    ("cuda", "jax_plugins/xla_cuda*/*.so"),
    ("cuda", "jaxlib/cuda/*.so"),
    ("cuda", "jaxlib/*cusolver*.so"),
    ("rocm", "jax_plugins/xla_rocm*/*.so"),
)


def start(cpu: bool) -> "Jax":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    if cpu:
        os.environ["JAX_PLATFORMS"] = "cpu"
    import jax

    return Jax(jax)


class Jax:
    optional = ()
    error: Optional[Exception] = None

    def __init__(self, jax: Any) -> None:
        self.jax = jax
        self.version = jax.__version__
        found = (b for b, name in _FILES for folder in sys.path if any(Path(folder).glob(name)))
        self.backend = next(found, "cpu")

    def own_gpus(self) -> List[Tuple[str, str]]:
        devices = self.jax.local_devices(backend="gpu")
        return [(d.device_kind, getattr(d, "compute_capability", "")) for d in devices]

    def load(self) -> None:
        # One call loads the libraries and starts the GPU, and only its first error says why not.
        try:
            self.device = self.jax.devices("gpu")[0]
        except RuntimeError as error:
            self.error = error

    def use_gpu(self, index: int) -> None:
        if self.error:
            raise self.error
        if self.backend != "cuda":
            self.device = self.jax.local_devices(backend="gpu")[index]

    def count(self) -> int:
        return len(self.jax.local_devices(backend="gpu"))

    def use_cpu(self) -> None:
        self.device = self.jax.devices("cpu")[0]

    def matmul(self, left: Any, right: Any) -> Answer:
        return _answer(self._put(left) @ self._put(right))

    def convolution(self, images: Any, filters: Any) -> Answer:
        return _answer(self.jax.lax.conv(self._put(images), self._put(filters), (1, 1), "VALID"))

    def elementwise(self, left: Any, right: Any) -> Answer:
        a, b = self._put(left), self._put(right)
        return _answer(self.jax.numpy.maximum(a, 0) * b + a)

    def training(
        self, images: Any, targets: Any, filters: Any, dense: Any, rate: float, steps: int
    ) -> Answer:
        jax = self.jax

        def loss(weights: Any, x: Any, y: Any) -> Any:
            hidden = jax.numpy.tanh(jax.lax.conv(x, weights[0], (1, 1), "VALID"))
            return ((hidden.reshape(len(x), -1) @ weights[1] - y) ** 2).mean()

        def step(weights: Any, x: Any, y: Any) -> Any:
            value, slopes = jax.value_and_grad(loss)(weights, x, y)
            return value, [weights[at] - rate * slope for at, slope in enumerate(slopes)]

        weights, compiled, losses = [self._put(filters), self._put(dense)], jax.jit(step), []
        for _ in range(steps):
            value, weights = compiled(weights, self._put(images), self._put(targets))
            losses.append(float(value))
        return losses, _answer(value)[1]

    def kernel(self, values: Any) -> Answer:
        jnp = self.jax.numpy
        return _answer(self.jax.jit(lambda x: jnp.sin(x) * x + jnp.exp(x))(self._put(values)))

    def _put(self, values: Any) -> Any:
        import numpy

        return self.jax.device_put(numpy.array(values, numpy.float32), self.device)


def _answer(array: Any) -> Answer:
    import numpy

    (device,) = array.devices() if hasattr(array, "devices") else [array.device_buffer.device()]
    return numpy.asarray(array).ravel().tolist(), "cpu" if device.platform == "cpu" else "gpu"
