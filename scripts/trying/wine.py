"""Run envfit for Windows under Wine: `scripts/try wine [PART...] [--keep FOLDER]`.

  tests         the quick tests
  lock          install from a lock, verify, run, rebuild, repair, doctor and prune
  project       install a project that lies on another drive
  certificates  a mirror with a private certificate, and the hint that it earns
  powershell    setup.ps1, under PowerShell for Windows
  gpu           detect the stand-in driver, install its plan, and load CUDA's DLLs; 6 GB

With no PART, all run. --keep leaves the Windows in FOLDER, to be used again. It needs Linux on
x86-64, micromamba, openssl, and Debian's wine, wine64 and gcc-mingw-w64-x86-64-win32.
Wine is not Windows: it lets open files be moved, and has no limit on a path's length.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from plumbing.checkout import ROOT
from plumbing.timing import verdict
from plumbing.wine import MINGW, Wine, windows

ODD = "Zoë's thèse (v2)"
PROJECT = """
[project]
name = "lab"
version = "1"
description = ""
requires-python = "==3.11.*"
dependencies = ["jax"]
scripts = { train = "lab:main" }
[build-system]
requires = ["flit_core<4"]
build-backend = "flit_core.buildapi"
"""
# Under Wine, PowerShell runs nothing unless it has a console.
IN_CONSOLE = """import subprocess as s, sys
sys.exit(s.call(sys.argv[1:], stdout=1, stderr=2, creationflags=s.CREATE_NO_WINDOW))
"""
CARDS = [("NVIDIA GeForce RTX 4090", "8.9"), ("Tesla K40c", "3.5")]
Aims = Iterator[tuple[str, bool]]


@dataclass
class Desk:
    """A new folder to type commands in."""

    wine: Wine
    folder: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    # Of the last command.
    out: str = ""
    said: str = ""

    def __post_init__(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)

    def run(self, *words: str | Path) -> int:
        done = self.wine.run(*words, cwd=self.folder, env=self.variables)
        self.out, self.said = done.stdout, " ".join((done.stdout + done.stderr).split())
        return done.returncode

    def envfit(self, line: str, *more: str | Path) -> int:
        return self.run(self.wine.envfit, *line.split(), *more)

    def json(self, line: str) -> dict:
        self.envfit(f"{line} --json")
        return json.loads(self.out)

    def python(self, code: str) -> str:
        """What the environment's own Python prints, started with no activation."""
        self.run(self.folder / ".envfit/python.exe", "-c", code)
        return self.out.strip()


def tests(wine: Wine) -> Aims:
    desk = Desk(wine, wine.drive / "checkout")
    listed = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listed, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (desk.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, desk.folder / name)
    set_up = "from plumbing.checkout import set_up; set_up('dev')"
    wine.run(wine.base, "-c", set_up, cwd=desk.folder / "scripts", check=True)
    pytest = ["-q", "-rfE", "--tb=short", "--color=no", "-n2", "-m", "not slow"]
    code = desk.run(desk.folder / ".venv/Scripts/pytest.exe", *pytest)
    yield f"the quick tests pass ({desk.out.splitlines()[-1]})", code == 0


def lock(wine: Wine) -> Aims:
    desk = Desk(wine, wine.drive / ODD, {"ENVFIT_CACHE_DIR": r"C:\caché"})
    prefix = desk.folder / ".envfit"
    machine = desk.json("detect")
    yield (
        "detect finds Windows and no GPU",
        (machine["platform"], machine["gpus"]) == ("win-64", []),
    )
    (plan,) = desk.json("solve -f tensorflow --gpu 3090 --driver 560.94")["plans"]
    yield "solve stops at TensorFlow 2.10", plan["frameworks"][0]["version"] == "2.10.1"
    locked = desk.envfit("init -f onnxruntime --python 3.11") or desk.envfit("lock")
    yield "ONNX Runtime installs from a lock", not (locked or desk.envfit("install"))
    yield "verify --cpu passes", desk.json("verify --cpu")["status"] == "passed"
    yield "a second install has nothing to do", not desk.envfit("install") and "up to" in desk.said
    code = desk.envfit("run -- python -c", "import sys; print(sys.prefix); sys.exit(7)")
    yield "run passes on output and status", (code, desk.out.strip()) == (7, wine.name(prefix))
    yield "uv's and conda's launchers run", not any(map(desk.envfit, ("run f2py -v", "run pip -V")))
    yield "Python alone sets PATH", "Library\\bin" in desk.python("import os; os.system('path')")

    (prefix / "nötes.txt").write_text("mine")
    rebuilt = desk.envfit("run pip install tabulate") or desk.envfit("add six")
    kept = (prefix / "nötes.txt").exists() and not desk.envfit("run tabulate --help")
    added = desk.python("import six; print(six.__name__)") == "six"
    yield "a rebuild keeps the user's file and package", not rebuilt and kept and added
    yield "it leaves nothing beside the prefix", not list(desk.folder.glob("..envfit*"))

    yield "doctor finds no fault", not desk.envfit("doctor") and "No fault" in desk.said
    shutil.rmtree(prefix / "Lib/site-packages/numpy/_core")
    broken = desk.json("verify --cpu")["status"] == "failed"
    yield "verify and doctor see a broken NumPy", broken and bool(desk.json("doctor")["findings"])
    yield (
        "install repairs it offline",
        not desk.envfit("install --offline") and "Passed" in desk.said,
    )
    yield "check accepts the lock", not desk.envfit("check envfit.lock")
    pruned = not desk.envfit("cache prune --all")
    yield "it outlives its cache", pruned and not desk.envfit("verify --cpu")


def project(wine: Wine) -> Aims:
    source = Desk(wine, wine.folder / ODD).folder
    (source / "pyproject.toml").write_text(PROJECT)
    # It leaves JAX to verify: outside that, JAX has been seen to corrupt Wine's heap.
    (source / "lab.py").write_text("def main(): print(__file__)")
    desk = Desk(wine, wine.drive / "work")
    code = desk.envfit("install --cpu --project", source)
    yield "a JAX project on another drive installs", code == 0 and "computes correctly" in desk.said
    yield "its command runs", not desk.envfit("run train") and wine.name(source) in desk.out


def certificates(wine: Wine) -> Aims:
    from loopback import Loopback, private_authority

    desk = Desk(wine, wine.drive / "mirror")
    desk.variables = {"SSL_CERT_FILE": wine.name(desk.folder / "ca.pem")}
    with Loopback(desk.folder, private_authority(desk.folder)) as server:
        line = "lock -f onnxruntime --python 3.11 --mirror"
        desk.envfit(line, f"pypi={server.pypi}")
        yield "SSL_CERT_FILE serves for PyPI", "/simple/onnxruntime/" in server.requests
        code = desk.envfit(line, f"conda-forge={server.channel}")
        yield "for conda-forge the hint is Windows' store", code == 3 and "certutil" in desk.said


def powershell(wine: Wine) -> Aims:
    shell = wine.conda("PowerShell", "powershell") / "powershell/pwsh.exe"
    quiet = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    desk = Desk(
        wine, wine.drive / f"{ODD} [team]", quiet | {"WINEPATH": wine.name(wine.base.parent)}
    )
    shutil.copy(wheel := wine.wheel(), desk.folder)
    desk.envfit("lock -f onnxruntime --python 3.11")
    desk.envfit("onboard --prefix", "our énv\\", "--source", wheel.name)

    def setup(words: str) -> int:
        # As Windows PowerShell 5.1 quotes a program's arguments.
        line = (
            f"$PSNativeCommandArgumentPassing = 'Legacy'; ./setup.ps1 {words}; exit $LASTEXITCODE"
        )
        return desk.run(wine.base, "-c", IN_CONSOLE, shell, "-NoProfile", "-Command", line)

    code, report = setup("--cpu"), desk.folder / "envfit-report.txt"
    built = (desk.folder / "our énv/python.exe").exists()
    yield "setup.ps1 builds and proves", code == 0 and built and "computes correctly" in desk.said
    yield "it runs again, and fetches nothing", not setup("--cpu") and "Fetching" not in desk.said
    text = report.read_text("utf-8") if setup("--gpu Zoë") and report.exists() else ""
    yield "a failure leaves a report, with its accents", "Zoë" in text and '"win-64"' in text


def gpu(wine: Wine) -> Aims:
    import standin

    def driver(cards: list[tuple[str, str]]) -> dict[str, str]:
        return standin.environment(wine.system, cards, "576.02", "12.9")

    desk = Desk(wine, wine.drive / f"{ODD} on a GPU", driver(CARDS))
    standin.build_dlls(wine.system, MINGW)
    try:
        found = [(gpu["name"], gpu["capability"]) for gpu in desk.json("detect")["gpus"]]
        yield "detect lists the stand-in's GPUs", found == CARDS
        code = desk.envfit("install -f onnxruntime --python 3.11 --no-verify")
        yield "their plan installs", code == 0 and "on CUDA 12" in desk.said
        visible = desk.python("import os; print(os.environ['CUDA_VISIBLE_DEVICES'])")
        yield "Python alone hides the card that is too old", visible == "0"
        desk.variables = driver(CARDS[:1])
        result = desk.json("verify")
        loaded = result["frameworks"][0]["libraries"]
        own = all(name.startswith(wine.name(desk.folder)) for name in loaded)
        yield f"it loads its own {len(loaded)} CUDA DLLs", own and "cudnn64" in "".join(loaded)
        yield "it stops where a real driver is needed", "CUDA failure 801" in result["log"]
        next(desk.folder.glob(".envfit/Lib/site-packages/nvidia/*/bin/cublasLt*.dll")).unlink()
        desk.envfit("verify")
        yield "a DLL that is gone is named", "It cannot load cublasLt64_12.dll" in desk.said
    finally:
        for name in ("nvcuda.dll", "nvml.dll"):
            (wine.system / name).unlink()


PARTS = {part.__name__: part for part in (tests, lock, project, certificates, powershell, gpu)}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("try wine")
    parser.add_argument("parts", nargs="*", choices=[[], *PARTS], metavar="PART")
    parser.add_argument("--keep", type=Path)
    asked, missed = parser.parse_args(arguments), 0
    with (
        tempfile.TemporaryDirectory() as name,
        windows((asked.keep or Path(name)).resolve()) as wine,
    ):
        for part in asked.parts or PARTS:
            for aim, met in PARTS[part](wine):
                print("" if met else wine.transcript, end="")
                missed += verdict(f"{part}: {aim}", met)
                wine.transcript = ""
    return int(missed > 0)
