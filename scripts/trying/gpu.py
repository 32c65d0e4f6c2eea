"""Try envfit on this machine's GPU, and write a report: `scripts/try gpu [--prefix DIR]`.

It holds detect against nvidia-smi and CUDA, runs every check of verify, holds inspect against
what really ran, and gives doctor real failures. It changes no environment of yours, and stops
after nine minutes. Only a Python that lacks envfit needs the network, once, to set up `.venv`.
The report names no user, host or login: attach it to a bug report.

  --prefix DIR   the environment with the frameworks. Default: this Python's, else as for verify
  --output FILE  default: envfit-gpu-report.json
  --bundle FILE  try nothing; write this script and envfit as one file. On a machine with no
                 network, run it with any Python from 3.10 on: python3 FILE [--prefix DIR]

Exit codes: 0 all was as envfit said, 1 something was not, 3 nothing ran on a GPU.
"""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import envfit
from envfit.environments.find import Environment, find_environment
from envfit.errors import EnvfitError
from envfit.matrices import load_matrix
from envfit.verifier.activation import activate
from envfit.verifier.problems import problems
from envfit.verifier.runner import probed_modules
from plumbing import bundle
from plumbing.anonymous import anonymous
from plumbing.checkout import STARTED_BY

BUDGET, LONGEST = 540, 240
# Not through PYTHONPATH, which would reach the frameworks too.
START = "import sys; sys.path[0] = sys.argv.pop(1); from envfit.__main__ import main; main()"
ENVFIT = [sys.executable, "-c", START, str(Path(envfit.__file__).parent.parent)]
# Each asks a GPU for 16 TB, which is refused at once and disturbs no other job.
GREEDY = {
    "torch": "import torch; torch.empty(2**42, device='cuda')",
    "jax": "import jax; jax.numpy.zeros((2**21, 2**21), device=jax.devices('gpu')[0]).sum().item()",
    "cupy": "import cupy; cupy.empty(2**42, 'float32')",
}
KERNEL = """
__global__ void nothing() {}
extern "C" const char *launch() {
    nothing<<<1, 1>>>();
    cudaError_t error = cudaGetLastError();
    return cudaGetErrorString(error ? error : cudaDeviceSynchronize());
}
"""
LAUNCH = """import ctypes, sys
launch = ctypes.CDLL(sys.argv[1]).launch
launch.restype = ctypes.c_char_p
if (said := launch().decode()) != "no error":
    raise RuntimeError(f"CUDA error: {said}")
"""
HAS_ANY = "import sys, importlib.util as u; sys.exit(not any(map(u.find_spec, sys.argv[1:])))"
# What was claimed, and whether it held. None if it could not be tried.
Results = Iterator[tuple[str, bool | None]]
WORDS = {True: "Met", False: "MISSED", None: "Not tried"}


@dataclass
class Bench:
    environment: Environment
    folder: Path
    deadline: float
    commands: list[dict] = field(default_factory=list)
    machine: dict = field(default_factory=dict)
    verified: dict = field(default_factory=dict)

    def run(self, *words: str | Path, **variables: str) -> dict:
        """Its record in the report. The code is None if it ran out of time."""
        began = time.monotonic()
        shown = " ".join(map(str, words)).replace(" ".join(ENVFIT), "envfit")
        record = {"command": shown, "code": None, "out": "", "err": "It ran out of time."}
        self.commands.append(record)
        if (limit := min(LONGEST, self.deadline - began)) <= 0:
            return record
        # Files and no wait: a process that is stuck in the driver closes no pipe, and cannot die.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            how = {"cwd": self.folder, "env": os.environ | variables, "stdin": subprocess.DEVNULL}
            process = subprocess.Popen(words, stdout=out, stderr=err, **how)
            try:
                record["code"] = process.wait(limit)
            except subprocess.TimeoutExpired:
                process.kill()
            for name, stream in (("out", out), ("err", err)):
                stream.seek(0)
                record[name] = stream.read().decode(errors="replace")
        record["seconds"] = round(time.monotonic() - began, 1)
        return record

    def envfit(self, *words: str | Path, **variables: str) -> dict:
        """Its JSON. A command that gives no answer ends its trial."""
        record = self.run(*ENVFIT, *words, "--json", **variables)
        if record["code"] is None:
            raise EnvfitError(f"envfit {words[0]} ran out of time")
        record["out"] = answer = json.loads(record["out"] or '{"error": {"message": "a crash"}}')
        if "error" in answer:
            raise EnvfitError(f"envfit {words[0]} gave no answer: {answer['error']['message']}")
        return answer

    def cause(self, error: str, *flags: str | Path, **variables: str) -> str:
        (self.folder / "error.txt").write_text(error, "utf-8")
        findings = self.envfit("doctor", "error.txt", "--here", *flags, **variables)["findings"]
        return findings[0]["cause"] if findings else "no cause"

    def computed(self, framework: str) -> list[dict]:
        """Its checks that ran on a GPU, well or not."""
        tried = (c for c in self.verified.get("checks", ()) if c["status"] != "unverified")
        own = (check for check in tried if check["framework"] == framework)
        return [c for c in own if c["gpu"] is not None and c["name"] in problems()]


def detect(bench: Bench) -> Results:
    bench.machine = machine = bench.envfit("detect")
    names = [gpu["name"] for gpu in machine["gpus"] + machine["others"]]
    yield f"it finds {', '.join(names) or 'no GPU'}", bool(names) or None
    if not (smi := shutil.which("nvidia-smi")):
        yield "there is no nvidia-smi to compare it with", None
        return
    listed = bench.run(smi, "--query-gpu=uuid,driver_version", "--format=csv,noheader")["out"]
    found = {(gpu["uuid"], machine["driver"]) for gpu in machine["gpus"] if gpu["uuid"]}
    yield (
        "nvidia-smi has the same GPUs and driver",
        found == {*re.findall(r"(GPU-\S+), (\S+)", listed)},
    )


def verify(bench: Bench) -> Results:
    flags = ("verify", "--prefix", bench.environment.prefix, "--timeout", "120")
    bench.verified = result = bench.envfit(*flags)
    detected = {gpu["capability"] for gpu in bench.machine.get("gpus", ())}
    for one in result["frameworks"]:
        name = f"{one['title']} {one['version']}"
        if one["backend"] == "cuda" and one["gpus"]:
            seen = {gpu["capability"] for gpu in one["gpus"]}
            yield f"CUDA shows {name} the GPUs that detect found", seen <= detected
        for check in (check for check in result["checks"] if check["framework"] == one["name"]):
            place = "" if check["gpu"] is None else f" on GPU {check['gpu']}"
            # To fail a CPU build that leaves a GPU idle is verify's job.
            idle = one["backend"] == "cpu" and check["name"] == "devices"
            met = None if idle else {"passed": True, "failed": False}.get(check["status"])
            yield f"{name}{place}, {check['name']}: {check['status']}. {check['detail']}", met
    for check in (check for check in result["checks"] if not check["framework"]):
        yield f"{check['name']}: {check['detail']}", check["status"] == "passed"


def inspect(bench: Bench) -> Results:
    read = bench.envfit("inspect", bench.environment.prefix)
    del read["libraries"]  # thousands of lines
    for one in bench.verified.get("frameworks", ()):
        own = load_matrix().framework(one["name"]).packages
        said = {s for p in read["packages"] if p["name"] in own for s in p["support"]}
        ran = [c["status"] == "passed" for c in bench.computed(one["name"])]
        claim = f"it says {', '.join(sorted(said)) or 'nothing'} of {one['title']}"
        if said - {"unknown"} and ran:
            yield (
                f"{claim}, and {sum(ran)} of {len(ran)} checks ran",
                all(ran) == ("none" not in said),
            )
        else:
            yield f"{claim}{'' if ran else ', which ran on no GPU'}", None


def kernels(bench: Bench) -> Results:
    """A framework that works shows only one side of inspect, so build a kernel for each side."""
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    nvcc = shutil.which("nvcc") or shutil.which(f"{toolkit}/bin/nvcc")
    gpu = next((gpu for gpu in bench.machine.get("gpus", ()) if gpu["visible"]), None)
    if not (nvcc and gpu and gpu["capability"] and sys.platform == "linux"):
        yield "this needs Linux, an NVIDIA GPU and nvcc", None
        return
    own = int(gpu["capability"].replace(".", ""))
    known = sorted(
        map(int, re.findall(r"compute_(\d+)", bench.run(nvcc, "--list-gpu-arch")["out"]))
    )
    wanted = [("sm", own)] if own in known else []
    wanted += [("compute", number) for number in known[:1]]
    wanted += [("sm", number) for number in known if number // 10 != own // 10][:1]
    (bench.folder / "kernel.cu").write_text(KERNEL)
    alone = {"CUDA_VISIBLE_DEVICES": next(iter(gpu["mig_uuids"]), gpu["uuid"] or "0")}
    for kind, number in wanted:
        target, library = f"{kind}_{number}", bench.folder / f"{kind}_{number}.so"
        flags = f"-shared -Xcompiler -fPIC -gencode arch=compute_{number},code={target} kernel.cu"
        if bench.run(nvcc, *flags.split(), "-o", library)["code"] != 0:
            yield f"nvcc cannot build {target}", None
            continue
        said = bench.envfit("inspect", library, "--gpu", gpu["capability"])["gpus"][0]["support"]
        real = bench.run(sys.executable, "-c", LAUNCH, library, **alone)
        if real["code"] == 0:
            yield f"inspect says {said} of {target}, which runs", said in ("native", "jit")
        elif "no kernel image" in real["err"]:
            yield f"inspect says {said} of {target}, which has no kernel image", said == "none"
            cause = bench.cause(real["err"], **alone)
            yield f"doctor says {cause} of that", cause in ("gpu-too-new", "gpu-too-old")
        else:
            why = real["err"].strip().rpartition("\n")[2]
            yield f"inspect says {said} of {target}, which cannot start: {why}", None


def doctor(bench: Bench) -> Results:
    prefix, python = bench.environment
    variables = activate(bench.environment).variables | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    works = bench.verified.get("status") == "passed"
    causes = [
        finding["cause"] for finding in bench.envfit("doctor", "--prefix", prefix)["findings"]
    ]
    claim = f"in the environment it finds {', '.join(causes) or 'no fault'}"
    yield claim, not causes if works else None
    for one in (one for one in bench.verified.get("frameworks", ()) if one["name"] in GREEDY):
        if one["backend"] == "cpu" and bench.machine.get("gpus"):
            what, expected = "a CPU build that is asked for a GPU", "cpu-only-build"
        elif one["backend"] in ("cuda", "rocm") and bench.computed(one["name"]):
            what, expected = "running out of memory", "not-environment"
        else:
            yield f"{one['title']} has no GPU to fail on", None
            continue
        real = bench.run(python, "-c", GREEDY[one["name"]], **variables)
        if real["code"]:
            cause = bench.cause(real["err"], "--prefix", prefix)
            yield f"it says {cause} of {what} in {one['title']}", cause == expected
        else:
            yield f"{one['title']} did not fail", None


def _environment(prefix: str | None) -> Environment:
    python = os.environ.get(STARTED_BY, sys.executable)
    has_one = not subprocess.call([python, "-c", HAS_ANY, *probed_modules()])
    return find_environment(prefix or (python if has_one else None))


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("try gpu", description=__doc__.split("\n\n")[1])
    parser.add_argument("--prefix")
    parser.add_argument("--output", type=Path, default=Path("envfit-gpu-report.json"))
    parser.add_argument("--bundle", type=Path)
    asked = parser.parse_args(arguments)
    if asked.bundle:
        bundle.write("gpu", asked.bundle)
        print(f"Copy {asked.bundle} to the machine, and run: python3 {asked.bundle.name}")
        return 0
    try:
        environment = _environment(asked.prefix)
        asked.output.touch()
    except (EnvfitError, OSError) as error:
        parser.error(str(error))
    began, results = time.monotonic(), []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        bench = Bench(environment, Path(name), began + BUDGET)
        for trial in (detect, verify, inspect, kernels, doctor):
            for claim, met in _surviving(trial(bench)):
                results.append(f"{WORDS[met]}: {trial.__name__}: {claim.rstrip('. ')}.")
                print(results[-1], flush=True)
    frameworks = [one["name"] for one in bench.verified.get("frameworks", ())]
    on_gpu = any(c["status"] == "passed" for one in frameworks for c in bench.computed(one))
    report = {
        "envfit": version("envfit"),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "computed_on_a_gpu": on_gpu,
        "seconds": round(time.monotonic() - began),
        "results": results,
        "commands": bench.commands,
    }
    folders = {Path.cwd(): "CWD", Path(sys.prefix): "PYTHON", Path(ENVFIT[-1]): "ENVFIT"}
    folders |= {bench.folder: "TEMP", environment.prefix: "PREFIX"}
    asked.output.write_text(json.dumps(anonymous(report, folders), indent=1) + "\n", "utf-8")
    missed = sum(line.startswith(WORDS[False]) for line in results)
    print(f"\n{missed} missed.", "" if on_gpu else "Nothing was computed on a GPU.")
    print(f"Read {asked.output}, and attach it to a bug report.")
    return 1 if missed else 0 if on_gpu else 3


def _surviving(results: Results) -> Results:
    """The report matters most when a trial breaks."""
    try:
        yield from results
    except Exception as error:
        yield f"it ended early: {error!r}", False
