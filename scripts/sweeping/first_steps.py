"""A user's first steps with a framework, in Python 3.6 or later: `python first_steps.py MODULE`.

Run it under the stand-in driver. After the import, a forked child loads every CUDA library that
the framework needs, and the parent trains on the CPU. Each prints one line of JSON.
"""

import contextlib
import ctypes
import importlib
import json
import os
import re
import subprocess
import sys
import traceback
from pathlib import Path

MARK = "first-steps "


def release(module):
    return tuple(int(number) for number in re.findall(r"\d+", module.__version__)[:2])


def close(a, b):
    import numpy

    numpy.testing.assert_allclose(numpy.asarray(a), numpy.asarray(b), rtol=1e-4, atol=1e-5)


def samples():
    import numpy

    x = numpy.random.RandomState(0).rand(8, 4, 3).astype("float32")
    return x, x.sum(axis=(1, 2)).reshape(8, 1)


def tensorflow_libraries(tf):
    if release(tf) >= (1, 14) and tf.test.is_built_with_cuda():  # earlier ones link them
        assert tf.config.experimental.list_physical_devices("GPU"), "TensorFlow lists no GPU"


def tensorflow_steps(tf):
    x, y = samples()
    keras = tf.keras
    inputs = keras.layers.Input(shape=(4, 3))
    model = keras.models.Model(inputs, keras.layers.Dense(1)(keras.layers.LSTM(2)(inputs)))
    model.compile("adam", keras.losses.MeanSquaredError() if release(tf) >= (2, 0) else "mse")
    before = model.predict(x)
    model.fit(x, y, verbose=0)
    assert (model.predict(x) != before).any(), "a training step changed nothing"
    model.save("model.h5")
    close(keras.models.load_model("model.h5", compile=False).predict(x), model.predict(x))
    tensor = tf.constant(x)
    close(tensor.numpy() if release(tf) >= (2, 0) else keras.backend.eval(tensor), x)


def torch_libraries(torch):
    if torch.version.cuda:
        assert torch.backends.cudnn.version(), "PyTorch finds no cuDNN"
        # The parts that it loads on first use.
        for pattern in ("lib/*nvrtc.so", "lib/libtorch_cuda_linalg.so"):
            for path in Path(torch.__file__).parent.glob(pattern):
                ctypes.CDLL(str(path))
        compile_with_nvrtc()


def compile_with_nvrtc():
    """NVRTC opens its builtins only when it compiles, and some wheels leave them out of reach."""
    for path in set(re.findall(r"/\S*/libnvrtc(?:-[0-9a-f]{8})?\.so\S*", mapped_text())):
        nvrtc, program = ctypes.CDLL(path), ctypes.c_void_p()
        nvrtc.nvrtcCreateProgram(
            ctypes.byref(program), b"__global__ void k() {}", None, 0, None, None
        )
        code, log = nvrtc.nvrtcCompileProgram(program, 0, None), ctypes.create_string_buffer(9999)
        nvrtc.nvrtcGetProgramLog(program, log)
        assert not code, log.value.decode()


def mapped_text():
    return Path("/proc/self/maps").read_text()


def torch_steps(torch):
    x, y = samples()
    close(torch.from_numpy(x).numpy(), x)
    x, y = torch.from_numpy(x).reshape(8, 12), torch.from_numpy(y)
    model, copy = torch.nn.Linear(12, 1), torch.nn.Linear(12, 1)
    optimizer = torch.optim.Adam(model.parameters())
    before = torch.nn.functional.mse_loss(model(x), y)
    before.backward()
    optimizer.step()
    assert torch.nn.functional.mse_loss(model(x), y) < before, "a training step did not help"
    torch.save(model.state_dict(), "model.pt")
    copy.load_state_dict(torch.load("model.pt"))
    close(copy(x).detach().numpy(), model(x).detach().numpy())


def jax_libraries(jax):
    # JAX's own check calls CUPTI, its profiler, which needs a real driver from CUDA 13 on.
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    try:
        jax.devices("gpu")  # starts the plugin, which the stand-in driver then turns away
    except RuntimeError as error:
        print(error)
    names = [name for name in sys.modules if re.match(r"(jax_cuda|jaxlib\.cuda).*_versions", name)]
    for versions in map(sys.modules.get, names):
        for library in ("cudnn", "cublas", "cufft", "cusolver", "cusparse"):
            getattr(versions, library + "_get_version", int)()


def jax_steps(jax):
    import pickle

    importlib.import_module("jax.scipy.linalg")
    jax.config.update("jax_platforms", "cpu")
    x, y = samples()
    close(jax.numpy.asarray(x), x)

    def loss(weights):
        return ((x.reshape(8, 12) @ weights - y) ** 2).mean()

    weights = jax.random.normal(jax.random.PRNGKey(0), (12, 1))
    trained = weights - 0.01 * jax.jit(jax.grad(loss))(weights)
    assert loss(trained) < loss(weights), "a training step did not help"
    close(pickle.loads(pickle.dumps(trained)), trained)


def cupy_libraries(cupy):
    for name in ("cublas", "cufft", "curand", "cusolver", "cusparse", "nvrtc"):
        if not hasattr(cupy.cuda, name):
            importlib.import_module("cupy.cuda." + name)
    cupy.cuda.nvrtc.getVersion()


def cupy_steps(cupy):
    """It computes nothing without a GPU, but it can compile its own headers for one."""
    importlib.import_module("cupyx.scipy.sparse")
    core = sys.modules.get("cupy._core.core") or sys.modules["cupy.core.core"]
    compiler = cupy.cuda.compiler
    target = "-arch=compute_" + ("75" if cupy.cuda.nvrtc.getVersion() >= (10, 0) else "70")

    def compile_only(source, options=(), *arguments, **keywords):
        # The options that the function that this replaces would add.
        options = (*options, "--device-as-default-execution-space")
        options = (*options, *getattr(compiler, "_get_extra_include_dir_opts", tuple)())
        for add in ("add_runtime_include_dirs", "add_cupy_include_dirs"):
            options = getattr(core, add, tuple)(options)
        assert compiler._NVRTCProgram(source).compile((*options, target)), "NVRTC gave no code"

    compiler.compile_with_cache = compiler._compile_module_with_cache = compile_only
    cupy.cuda.compile_with_cache = compile_only
    kernel = 'extern "C" __global__ void k(%s* x) { x[0] = sin(1.f); }'
    half = "#include <cupy/float16.cuh>\n" if release(cupy) >= (14, 0) else ""
    try:
        core.compile_with_cache(half + kernel % "float16")
    except cupy.cuda.runtime.CUDARuntimeError:  # some releases ask the GPU which headers to use
        compile_only(kernel % "float")


def onnxruntime_libraries(ort):
    """What its CUDA provider links. Starting a recent provider needs a real driver."""
    for provider in Path(ort.__file__).parent.glob("capi/*providers_cuda.so"):
        ldd = subprocess.run(["ldd", str(provider)], stdout=subprocess.PIPE)
        if ldd.returncode:  # early wheels have their links cut out, so only a start can tell
            with contextlib.suppress(Exception):  # the stand-in turns it away, once it has loaded
                ort.InferenceSession(onnx_model(), providers=["CUDAExecutionProvider"])
            assert provider.name in mapped_text(), "no CUDA provider"
        for name, path in re.findall(r"(lib(?:cu|nv)\S+) => (/\S+)?", ldd.stdout.decode()):
            try:
                ctypes.CDLL(name, os.RTLD_NOLOAD)
            except OSError:
                ctypes.CDLL(path or name)


def onnxruntime_steps(ort):
    """It does not train: load a model, save it optimized, and run that."""
    x, y = samples()
    options = ort.SessionOptions()
    options.optimized_model_filepath = "saved.onnx"
    ort.InferenceSession(onnx_model(), options, ["CPUExecutionProvider"])
    session = ort.InferenceSession("saved.onnx", providers=["CPUExecutionProvider"])
    a = x.reshape(12, 8)
    close(session.run(None, {"a": a, "b": y})[0], a @ y)


def onnx_model():
    sys.path.append(str(Path(__file__).parents[2] / "src/envfit/verifier/standalone"))
    return importlib.import_module("on_onnxruntime").model(["y MatMul a b"], [(12, 8), (8, 1)])


def attempt(name, work, *arguments):
    result = error = None
    try:
        result = work(*arguments)
    except Exception as problem:
        traceback.print_exc()
        error = f"{type(problem).__name__}: {problem}"
    lines = mapped_text().splitlines()
    mapped = sorted({line.split(None, 5)[-1] for line in lines if ".so" in line})
    print("\n" + MARK + json.dumps({"name": name, "error": error, "mapped": mapped}), flush=True)
    return result


def main(name):
    module = attempt("import", importlib.import_module, name)
    if module and not os.fork():
        attempt("libraries", globals()[name + "_libraries"], module)
    elif module:
        os.wait()
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
        attempt("steps", globals()[name + "_steps"], module)
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
