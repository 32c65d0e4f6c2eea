"""TensorFlow 2 in eager mode; TensorFlow 1, with NVIDIA's and DirectML's builds, in a session."""

import importlib
import os
import re
import sys
from pathlib import Path
from typing import Any, Callable, List, Tuple

Answer = Tuple[List[float], str]


def start(cpu: bool) -> "TensorFlow":
    os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
    # From 2.12 or so, only verbose logging names a library that did not load.
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "0"
    os.environ["TF_CPP_VMODULE"] = "dso_loader=1"
    import tensorflow

    return (Graph if tensorflow.__version__.startswith("1.") else Eager)(tensorflow)


class TensorFlow:
    def __init__(self, tf: Any) -> None:
        self.tf = tf
        self.version = tf.__version__
        self.release = tuple(int(number) for number in re.findall(r"\d+", self.version)[:2])
        self.backend = "cuda" if tf.test.is_built_with_cuda() else "cpu"
        if getattr(tf.test, "is_built_with_rocm", bool)():
            self.backend = "rocm"
        elif any(any(Path(folder).glob("tensorflow-plugins/libmetal*")) for folder in sys.path):
            self.backend = "metal"
        built: Any = getattr(tf.sysconfig, "get_build_info", dict)()
        self.cuda = built.get("cuda_version")
        # Until 2.9 it compiled kernels only on request, and Apple's plugin has no compiler.
        self.optional = ("kernel",) if self.release < (2, 9) or self.backend == "metal" else ()

    def own_gpus(self) -> List[Tuple[str, str]]:
        self.gpus = self.tf.config.experimental.list_physical_devices("GPU")
        details: Any = getattr(self.tf.config.experimental, "get_device_details", lambda gpu: {})
        return [(details(gpu).get("device_name", gpu.name), "") for gpu in self.gpus]

    def count(self) -> int:
        return len(self.tf.config.experimental.list_physical_devices("GPU"))

    def use_cpu(self) -> None:
        self.device = "/device:CPU:0"

    def matmul(self, left: Any, right: Any) -> Answer:
        return _answer(*self.run(self.tf.matmul, _array(left), _array(right)))

    def convolution(self, images: Any, filters: Any) -> Answer:
        # Channels go last: the only layout that every CPU build has.
        result, device = self.run(
            lambda x, w: self.tf.nn.conv2d(x, w, [1, 1, 1, 1], "VALID"),
            _array(images).transpose(0, 2, 3, 1),
            _array(filters).transpose(2, 3, 1, 0),
        )
        return _answer(result.transpose(0, 3, 1, 2), device)

    def elementwise(self, left: Any, right: Any) -> Answer:
        def compute(a: Any, b: Any) -> Any:
            if (2, 9) <= self.release < (2, 11):
                # These compile `%` on first use, and no training step would show that they cannot.
                a = (a + 2) % 4 - 2
            return self.tf.nn.relu(a) * b + a

        return _answer(*self.run(compute, _array(left), _array(right)))

    def training(
        self, images: Any, targets: Any, filters: Any, dense: Any, rate: float, steps: int
    ) -> Answer:
        tf = self.tf

        def loss(weights: Any, x: Any, y: Any) -> Any:
            hidden = tf.tanh(tf.nn.conv2d(x, weights[0], [1, 1, 1, 1], "VALID"))
            hidden = tf.reshape(tf.transpose(hidden, [0, 3, 1, 2]), [len(images), -1])
            return tf.reduce_mean(tf.square(tf.matmul(hidden, weights[1]) - y))

        first = [_array(filters).transpose(2, 3, 1, 0), _array(dense)]
        data = [_array(images).transpose(0, 2, 3, 1), _array(targets)]
        losses, device = self.descend(loss, first, data, rate, steps)
        return _answer(_array(losses), device)

    def kernel(self, values: Any) -> Answer:
        wave = self.compiled(lambda x: self.tf.sin(x) * x + self.tf.exp(x))
        return _answer(*self.run(wave, _array(values)))

    def run(self, operation: Callable[..., Any], *arrays: Any) -> Tuple[Any, str]:
        """The result as an array, and the name of the device that made it."""
        raise NotImplementedError

    def descend(
        self, loss: Callable[..., Any], first: List[Any], data: List[Any], rate: float, steps: int
    ) -> Tuple[List[float], str]:
        """`loss(weights, *data)` before each step, and the name of the device that made it."""
        raise NotImplementedError

    def compiled(self, function: Callable[[Any], Any]) -> Any:
        if self.release >= (2, 1):
            flag = "jit_compile" if self.release >= (2, 5) else "experimental_compile"
            return self.tf.function(function, autograph=False, **{flag: True})
        if self.release >= (1, 14):
            xla = self.tf.xla.experimental
        else:
            xla = importlib.import_module("tensorflow.contrib.compiler.xla")
        return lambda x: xla.compile(function, [x])[0]


class Eager(TensorFlow):
    def load(self) -> None:
        self.gpus = self.tf.config.experimental.list_physical_devices("GPU")

    def use_gpu(self, index: int) -> None:
        if not self.gpus:
            raise RuntimeError("TensorFlow lists no GPU")
        self.device = f"/device:GPU:{0 if self.backend == 'cuda' else index}"

    def run(self, operation: Callable[..., Any], *arrays: Any) -> Tuple[Any, str]:
        self.tf.config.set_soft_device_placement(False)
        with self.tf.device(self.device):
            result = operation(*map(self.tf.constant, arrays))
        return result.numpy(), result.backing_device

    def descend(
        self, loss: Callable[..., Any], first: List[Any], data: List[Any], rate: float, steps: int
    ) -> Tuple[List[float], str]:
        tf, losses = self.tf, []
        tf.config.set_soft_device_placement(True)  # as in any program: counters stay on the CPU
        with tf.device(self.device):
            weights, optimizer = list(map(tf.Variable, first)), tf.keras.optimizers.SGD(rate)
            for _ in range(steps):
                with tf.GradientTape() as tape:
                    value = loss(weights, *map(tf.constant, data))
                slopes = tape.gradient(value, weights)
                optimizer.apply_gradients([(s, weights[at]) for at, s in enumerate(slopes)])
                losses.append(float(value))
        return losses, value.backing_device


class Graph(TensorFlow):
    def __init__(self, tf: Any) -> None:
        super().__init__(tf)
        self.config = tf.ConfigProto(allow_soft_placement=False)
        self.config.gpu_options.allow_growth = True
        if getattr(tf.test, "is_built_with_dml", bool)():
            self.backend = "directml"

    def own_gpus(self) -> List[Tuple[str, str]]:
        listing = importlib.import_module("tensorflow.python.client.device_lib")
        devices = listing.list_local_devices(self.config)
        return [(d.physical_device_desc or d.name, "") for d in devices if d.device_type == "DML"]

    def load(self) -> None:
        if self.release >= (1, 14):  # earlier releases link the libraries
            self.tf.config.experimental.list_physical_devices("GPU")

    def use_gpu(self, index: int) -> None:
        if self.backend == "directml":
            self.device = f"/device:DML:{index}"
            return
        if not self.count():
            raise RuntimeError("TensorFlow lists no GPU")
        self.device = "/device:GPU:0"

    def count(self) -> int:
        if self.release >= (1, 14):
            return super().count()
        devices = self.tf.Session(config=self.config).list_devices()
        return sum(device.device_type == "GPU" for device in devices)

    def run(self, operation: Callable[..., Any], *arrays: Any) -> Tuple[Any, str]:
        (result,), device = self._repeat(operation, list(arrays), 1)
        return result, device

    def descend(
        self, loss: Callable[..., Any], first: List[Any], data: List[Any], rate: float, steps: int
    ) -> Tuple[List[float], str]:
        tf = self.tf

        def step(*inputs: Any) -> Any:
            value = loss(list(map(tf.Variable, first)), *inputs)
            with tf.control_dependencies([value]):
                update = tf.train.GradientDescentOptimizer(rate).minimize(value)
            with tf.control_dependencies([update]):
                return tf.abs(value)  # a real operation: an identity may be optimised away

        self.config.allow_soft_placement = True  # as in any program: shapes stay on the CPU
        try:
            return self._repeat(step, data, steps)
        finally:
            self.config.allow_soft_placement = False

    def _repeat(
        self, operation: Callable[..., Any], arrays: List[Any], times: int
    ) -> Tuple[List[Any], str]:
        tf = self.tf
        with tf.Graph().as_default(), tf.device(self.device):
            # Placeholders, since constants would be folded on the CPU.
            inputs = [tf.placeholder(tf.float32, array.shape) for array in arrays]
            output = operation(*inputs)
            ran = tf.RunMetadata()
            with tf.Session(config=self.config) as session:
                session.run(tf.global_variables_initializer())
                feed = {inputs[at]: array for at, array in enumerate(arrays)}
                options = tf.RunOptions(output_partition_graphs=True)
                results = [session.run(output, feed, options, ran) for _ in range(times)]
        placed = {node.name: node.device for graph in ran.partition_graphs for node in graph.node}
        return results, placed.get(output.op.name, output.op.device)


def _array(values: Any) -> Any:
    import numpy

    return numpy.array(values, numpy.float32)


def _answer(array: Any, device: str) -> Answer:
    return array.ravel().tolist(), "gpu" if re.search(r"(GPU|DML):\d+$", device) else "cpu"
