"""Runs in the environment under test, on Python 3.6 or later: `python probe.py JOB.json`.

It only reports, one JSON object per line: when a stage begins, and what the stage gave or
raised. envfit does the judging. What is particular to a framework is in `on_MODULE.py`, whose
`start()` imports the framework and gives an object with:

    version, backend      `backend` is "cuda", "rocm", "xpu", "metal", "directml" or "cpu"
    cuda                  if it has kernels of its own, the toolkit that it was built with
    optional              the checks that ordinary use of this release doesn't depend on
    own_gpus()            for a GPU backend other than CUDA: each GPU's name, and arch if it tells
    load()                loads the CUDA libraries that the import didn't
    use_gpu(index)        raises if the framework lists no GPU
    count()               the CUDA GPUs that it lists; absent if it has no such list
    use_cpu()             absent if the framework has no CPU mode
    matmul, convolution, elementwise, training, kernel
                          those that it has: nested lists -> (flat list, "gpu" or "cpu")
"""

import ast
import contextlib
import ctypes
import faulthandler
import importlib
import importlib.util
import json
import os
import platform
import re
import sys
import traceback
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional, TextIO

MARK = "envfit-probe "
Json = Dict[str, Any]
_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
_CAPABILITY = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, _MINOR


class Reporter:
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def send(self, **fields: Any) -> None:
        self.stream.write("\n" + MARK + json.dumps(fields) + "\n")
        self.stream.flush()

    def stage(self, name: str, work: Callable[[], Any]) -> bool:
        self.send(begin=name)
        try:
            value = work()
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            self.send(end=name, error=f"{type(error).__name__}: {error}", mapped=mapped())
            return False
        self.send(end=name, value=value, mapped=mapped())
        return True


def mapped() -> List[str]:
    """The shared libraries in this process, on Linux and Windows."""
    if sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32")
        modules, size = (ctypes.c_void_p * 4096)(), ctypes.c_uint()
        own, name = ctypes.c_void_p(-1), ctypes.create_unicode_buffer(32768)
        kernel.K32EnumProcessModules(own, modules, ctypes.sizeof(modules), ctypes.byref(size))
        found = map(ctypes.c_void_p, filter(None, modules))
        return sorted(name.value for m in found if kernel.GetModuleFileNameW(m, name, len(name)))
    maps = Path("/proc/self/maps")
    lines = os.fsdecode(maps.read_bytes()).splitlines() if maps.exists() else []
    return sorted({line.split(None, 5)[-1] for line in lines if ".so" in line})


def installed(modules: List[str]) -> Json:
    # A folder that an uninstall left behind is a namespace package, which has no location.
    specs = [importlib.util.find_spec(name) for name in modules]
    return {
        "python": platform.python_version(),
        "modules": [spec.name for spec in specs if spec and spec.has_location],
    }


def driver_gpus() -> List[Json]:
    """The GPUs that CUDA shows this process, whatever a framework makes of them."""
    try:
        cuda = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return []
    code = cuda.cuInit(0)
    if code == _NO_DEVICE:
        return []
    count = ctypes.c_int()
    code = code or cuda.cuDeviceGetCount(ctypes.byref(count))
    if code:
        name = ctypes.c_char_p()
        cuda.cuGetErrorName(code, ctypes.byref(name))
        known = (name.value or b"unknown").decode()
        raise RuntimeError(f"the NVIDIA driver does not start: CUDA error {code} ({known})")
    return [describe(cuda, index) for index in range(count.value)]


def describe(cuda: ctypes.CDLL, index: int) -> Json:
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    numbers = [ctypes.c_int(), ctypes.c_int()]
    if not cuda.cuDeviceGet(ctypes.byref(device), index):
        cuda.cuDeviceGetName(name, len(name), device)
        for at, attribute in enumerate(_CAPABILITY):
            cuda.cuDeviceGetAttribute(ctypes.byref(numbers[at]), attribute, device)
    major, minor = (number.value for number in numbers)
    return {
        "name": name.value.decode(errors="replace") or "unknown GPU",
        "capability": f"{major}.{minor}" if major else None,
    }


def show_only(index: int) -> None:
    """Narrow CUDA's view to one GPU: frameworks start on all that they see, or on none."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    chosen = str(index) if visible is None else "".join(visible.split(",")[index : index + 1])
    os.environ["CUDA_VISIBLE_DEVICES"] = chosen.strip() or "-1"


def check(job: Json, report: Reporter) -> None:
    adapter = importlib.import_module("on_" + job["module"])
    if job["cpu"]:
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    elif job["cuda_gpus"] > 1 and job["gpu"] is not None:
        show_only(job["gpu"])
    framework: Any = None

    def start() -> Json:
        nonlocal framework
        framework = adapter.start(job["cpu"])
        return {
            "version": str(framework.version),
            "backend": framework.backend,
            "cuda": getattr(framework, "cuda", None),
            "has_cpu": hasattr(framework, "use_cpu"),
            "checks": [name for name in job["inputs"] if hasattr(framework, name)],
            "optional": framework.optional,
        }

    if report.stage("import", start) and place(framework, job, report):
        for name, arguments in job["inputs"].items():
            if hasattr(framework, name):
                report.stage(name, lambda: getattr(framework, name)(*arguments))  # noqa: B023


def place(framework: Any, job: Json, report: Reporter) -> bool:
    """Whether the framework now has a device to compute on."""
    if job["cpu"] or framework.backend == "cpu":
        return hasattr(framework, "use_cpu") and report.stage("cpu", framework.use_cpu)
    if framework.backend == "cuda":
        ready = job["cuda_gpus"] and report.stage("libraries", framework.load)
    else:
        ready = report.stage("libraries", framework.own_gpus) and framework.own_gpus()

    def devices() -> Optional[int]:
        framework.use_gpu(job["gpu"] or 0)
        counts = framework.backend == "cuda" and hasattr(framework, "count")
        return framework.count() if counts else None

    return bool(ready) and report.stage("devices", devices)


def imports_of(script: str) -> None:
    """Carry out a script's imports, and what it does to `sys.path` for them, and no more of it."""
    path = Path(script).resolve()
    names = {"__file__": str(path), "__name__": "envfit_probe"}
    if path.with_name("__init__.py").exists() and path.parent != Path.cwd():
        parts = path.parent.relative_to(Path.cwd()).parts
        names["__package__"] = ".".join(parts[1:] if parts[0] == "src" else parts)
    else:
        sys.path.insert(0, str(path.parent))
    sys.argv = [str(path)]
    tree = ast.parse(path.read_bytes(), str(path))
    for node in list(tree.body):
        tree.body, words = [node], ast.dump(node)
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            exec(compile(tree, str(path), "exec"), names)
        elif isinstance(node, (ast.Expr, ast.Assign)) and _is_about_paths(words):
            with contextlib.suppress(Exception):
                exec(compile(tree, str(path), "exec"), names)


def _is_about_paths(dump: str) -> bool:
    """A statement that only names places, or adds one to `sys.path`."""
    attributes = set(re.findall(r"attr='(\w+)'", dump))
    called = set(re.findall(r"func=Name\(id='(\w+)'", dump))
    places = "path join dirname abspath realpath getcwd parent parents resolve absolute Path"
    adds = {"append", "insert"} if "id='sys'" in dump else set()
    return attributes | called <= set(places.split()) | adds | {"str"}


def import_all(job: Json, report: Reporter) -> None:
    """Each subject is a stage. An extension loads only after its framework."""
    operations = importlib.import_module("operations")
    if "folder" in job:  # as if it had been started there, where it must leave nothing
        os.chdir(job["folder"])
        sys.path[0], sys.dont_write_bytecode = job["folder"], True
        del sys.modules["operations"]

    def attempt(name: str, modules: List[str]) -> bool:
        for module in (*job["first"], *modules):
            (imports_of if module.endswith(".py") else importlib.import_module)(module)
        has_operation = job["device"] and "torch" in job["first"] and "folder" not in job
        return bool(has_operation and operations.run(name, job["device"]))

    for name, modules in job["imports"].items():
        report.stage(name, lambda: attempt(name, modules))  # noqa: B023


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text("utf-8"))
    # Frameworks print as they please: from here on, all of that goes to the log.
    report = Reporter(os.fdopen(os.dup(1), "w"))
    os.dup2(2, 1)
    faulthandler.enable()
    if "CUDA_VISIBLE_DEVICES" not in os.environ:
        os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # number the GPUs as nvidia-smi does
    if "imports" in job:
        import_all(job, report)
    elif "module" in job:
        check(job, report)
    elif report.stage("python", lambda: installed(job["modules"])) and not job["cpu"]:
        report.stage("driver", driver_gpus)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # a framework's teardown is slow, and can hang on a broken GPU


if __name__ == "__main__":
    main()
