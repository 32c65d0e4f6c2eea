"""ONNX Runtime. It does not train, compiles no kernels at run time, and counts no GPUs."""

import json
from pathlib import Path
from typing import Any, List, Tuple, Union

Answer = Tuple[List[float], str]
_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def start(cpu: bool) -> "OnnxRuntime":
    import onnxruntime

    return OnnxRuntime(onnxruntime)


class OnnxRuntime:
    optional = ()

    def __init__(self, ort: Any) -> None:
        self.ort = ort
        self.version = ort.__version__
        self.backend = "cuda" if _CUDA in ort.get_available_providers() else "cpu"

    def load(self) -> None:
        # Not by preload_dlls(): the user's program may not call it.
        self.provider = _CUDA
        self.started = self._session(["y MatMul a b"], [(2, 2), (2, 2)]).get_providers()

    def use_gpu(self, index: int) -> None:
        if _CUDA not in self.started:
            raise RuntimeError(f"ONNX Runtime could not start its {_CUDA}{self._advice()}")

    def _advice(self) -> str:
        if hasattr(self.ort, "preload_dlls"):
            self.ort.preload_dlls()
            self.load()
        if _CUDA in self.started:
            return ". It does start in a program that first calls onnxruntime.preload_dlls()"
        return ""

    def use_cpu(self) -> None:
        self.provider = _CPU

    def matmul(self, left: Any, right: Any) -> Answer:
        return self._run(["y MatMul a b"], left, right)

    def convolution(self, images: Any, filters: Any) -> Answer:
        return self._run(["y Conv a b"], images, filters)

    def elementwise(self, left: Any, right: Any) -> Answer:
        return self._run(["r Relu a", "m Mul r b", "y Add m a"], left, right)

    def _session(self, nodes: List[str], shapes: List[Any]) -> Any:
        options = self.ort.SessionOptions()
        options.enable_profiling = True
        session = self.ort.InferenceSession(model(nodes, shapes), options, [self.provider])
        session.disable_fallback()
        return session

    def _run(self, nodes: List[str], *inputs: Any) -> Answer:
        import numpy

        a, b = (numpy.array(values, numpy.float32) for values in inputs)
        session = self._session(nodes, [a.shape, b.shape])
        (result,) = session.run(None, {"a": a, "b": b})
        # A session hands to the CPU, in silence, any node that its provider doesn't take.
        events = json.loads(Path(session.end_profiling()).read_text("utf-8"))
        providers = {event.get("args", {}).get("provider") for event in events} - {None}
        return result.ravel().tolist(), "gpu" if providers == {_CUDA} else "cpu"


def model(nodes: List[str], shapes: List[Any]) -> bytes:
    """From `a` and `b` to `y`, by onnx.proto's field numbers: the `onnx` package may be absent.

    A node is its output, its operator and its inputs: `y Add a b`.
    """
    graph = _field(2, "check")
    for output, operator, *inputs in map(str.split, nodes):
        node = _field(2, output) + _field(3, output) + _field(4, operator)
        graph += _field(1, b"".join(_field(1, name) for name in inputs) + node)
    graph += _field(11, _tensor("a", shapes[0])) + _field(11, _tensor("b", shapes[1]))
    graph += _field(12, _tensor("y", [None] * len(shapes[0])))
    ir_version, opset = 6, 11
    return _field(1, ir_version) + _field(7, graph) + _field(8, _field(1, "") + _field(2, opset))


def _tensor(name: str, shape: Any) -> bytes:
    dimensions = b"".join(_field(1, _field(1, size) if size else b"") for size in shape)
    float32 = 1
    return _field(1, name) + _field(2, _field(1, _field(1, float32) + _field(2, dimensions)))


def _field(number: int, value: Union[int, str, bytes]) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
