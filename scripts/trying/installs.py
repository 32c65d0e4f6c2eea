"""Install real frameworks under the stand-in driver, and check each as far as no GPU allows.

    scripts/try installs [SPEC...]     default: every case; downloads about 15 GB, 8 GB at a time

Linux only. Each case has its own cache, deleted after it, unless $ENVFIT_CACHE_DIR names one.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import standin

# The request, then the GPUs, driver and CUDA ceiling of a machine that suits it.
CASES = {
    "tensorflow==1.15.5": ([("GeForce GTX 1080", "6.1")], "418.67", "10.1"),
    "tensorflow==2.5.3": ([("GeForce RTX 3090", "8.6")], "455.23.04", "11.1"),
    "tensorflow==2.11.1": ([("GeForce RTX 3090", "8.6")], "455.23.04", "11.1"),
    "tensorflow==2.21.0": ([("NVIDIA GeForce RTX 4090", "8.9")], "550.54.14", "12.4"),
    "torch==1.3.1": ([("GeForce GT 710", "3.5"), ("GeForce RTX 2060", "7.5")], "440.33.01", "10.2"),
    "torch": ([("NVIDIA GeForce RTX 4090", "8.9")], "595.71.05", "13.2"),
    "jax": ([("NVIDIA GeForce RTX 4090", "8.9")], "595.71.05", "13.2"),
}
# TensorFlow lists a GPU only if it has loaded all its libraries. The others ask through CUDA's
# runtime, which needs a real driver.
LIST = "print(len(tensorflow.config.experimental.list_physical_devices('GPU')))"
MAPS = "; print(open('/proc/self/maps').read())"


def run(*words, variables):
    return subprocess.run(words, env=variables, capture_output=True, text=True, check=False)


def stray_cuda(prefix, folder):
    """A folder of empty libraries, named as the environment's own CUDA libraries are."""
    folder.mkdir()
    for _, name, _ in json.loads((prefix / "envfit.json").read_text())["startup"]["libraries"]:
        compiler = ["cc", "-shared", f"-Wl,-soname,{name}", "-xc", os.devnull, "-o", folder / name]
        subprocess.run(compiler, check=True)
    return folder


def checks(spec, folder):
    """Each check's name, whether it held, and what to show if it did not."""
    gpus, driver, cuda = CASES[spec]
    driven = standin.environment(standin.build(folder / "driver"), gpus, driver=driver, cuda=cuda)
    variables = {"ENVFIT_CACHE_DIR": str(folder / "cache"), **os.environ, **driven}
    prefix, name = folder / "an env", spec.partition("=")[0]

    def envfit(*words):
        command = (sys.executable, "-m", "envfit", *words, "--prefix", prefix)
        return run(*command, variables=variables)

    done = envfit("install", "--framework", spec, "--no-verify")
    yield f"installs: {done.stdout.partition(chr(10))[0]}", done.returncode == 0, done
    started = time.perf_counter()
    done = envfit("install", "--framework", spec, "--no-verify")
    seconds = time.perf_counter() - started
    yield f"a rerun changes nothing ({seconds:.1f} s)", "is up to date" in done.stdout, done
    code = f"import {name}; {LIST if name == 'tensorflow' else 'print(1)'}"
    # What cron gives: no activation, and hardly a variable.
    bare = driven | {"PATH": os.defpath}
    if name == "tensorflow":
        done = run(prefix / "bin/python", "-c", code, variables=bare)
        yield "an unactivated Python lists one GPU", done.stdout.split() == ["1"], done
    if len(gpus) > 1:
        shown = "import os; print(os.environ['CUDA_VISIBLE_DEVICES'])"
        done = run(prefix / "bin/python", "-c", shown, variables=bare)
        yield "the old card is hidden", done.stdout.split() == [standin.uuid(1)], done
    stray = stray_cuda(prefix, folder / "stray")
    bare["LD_LIBRARY_PATH"] = f"{stray}:{driven['LD_LIBRARY_PATH']}"
    done = run(prefix / "bin/python", "-c", code + MAPS, variables=bare)
    held = done.stdout.startswith("1\n") and str(stray) not in done.stdout
    yield "a stray CUDA on LD_LIBRARY_PATH is overruled", held, done
    done = envfit("verify", "--cpu")
    yield "verify --cpu passes", done.returncode == 0, done
    done = envfit("verify")
    yield f"verify does not pass (exit {done.returncode})", done.returncode in (1, 3), done


def main(specs):
    if unknown := [spec for spec in specs if spec not in CASES]:
        sys.exit(f"No case {unknown[0]}. Choose from: {', '.join(CASES)}")
    failures = 0
    for spec in specs or CASES:
        print(spec, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            for name, held, done in checks(spec, Path(folder)):
                print(f"  {'ok    ' if held else 'FAILED'} {name}", flush=True)
                if not held:
                    failures += 1
                    print(done.stdout[-1500:], done.stderr[-3000:], sep="\n", flush=True)
                    if name.startswith("installs"):
                        break
    sys.exit(1 if failures else 0)
