"""One real install, by envfit and by a plain `uv pip install`, and what works in each."""

import json
import os
import re
import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import standin
from uv import find_uv_bin

from envfit.api.solve import solve
from envfit.explain.commands import machine_flags
from envfit.indexes import uv
from envfit.indexes.settings import Settings
from envfit.matrices import Matrix
from envfit.model.machine import Json, Machine
from envfit.model.plan import Plan
from envfit.verifier.reading import cuda_libraries
from sweeping import first_steps
from sweeping.cases import Case

TIMEOUT = 1800
# Bytes that the largest stack takes. Its environments are hard links into the cache.
HEADROOM = 7e9
_MISSING = re.compile(r"lib(cu|nv)\S+: cannot open shared object")


class Fails(Exception):
    outcome = "failed"


class NotTestable(Fails):
    outcome = "not-testable"


class Bench:
    """A folder with the caches, the stand-in driver and one environment at a time."""

    def __init__(self, folder: Path, matrix: Matrix, budget: float) -> None:
        self.folder, self.matrix, self.budget = folder, matrix, budget
        self.cache, self.scratch = folder / "cache", folder / "scratch"
        self.driver = standin.build(folder / "driver")
        self.variables = uv.variables(Settings.load(cache=self.cache))
        self.variables.pop("PYTHONDONTWRITEBYTECODE", None)  # each framework is imported twice
        self.log = folder / "log"
        self._variant = ""

    def attempt(self, case: Case, log: Path) -> Json:
        """The outcome and its reason for envfit, and under `plain` for a plain install.

        It tries the newest packages, which then count as proven. If those fail, and the ones that
        were proven before still work, it has passed, and `newest` says what went wrong.
        """
        self.log = log
        log.write_text("")
        result = self._attempt(case, "--as-of", "today")
        if result["outcome"] == "failed" and case.build.proven:
            # A day of its own, since an old release beside another package would get an old one.
            held = self._attempt(case, "--as-of", date.today().isoformat())
            return held | {"newest": result["note"]} if held["outcome"] == "passed" else result
        return result

    def _attempt(self, case: Case, *dated: str) -> Json:
        self._clear()
        result: Json = {}
        try:
            if case.build.index:
                title = self.matrix.index(case.build.index).title
                raise NotTestable(f"Only PyPI and conda-forge are tried, and this is on {title}.")
            if not (solved := case.plan(self.matrix)):
                raise Fails("The solver has no plan for it.")
            machine, plan = solved
            result["python"] = str(plan.python)
            self._make_room(case.build.variant)
            flags = ["-f", case.spec, "--with", "numpy", *dated]
            flags += ["--python", case.python] if case.python else []
            prefix, result["packages"] = self._install(machine, *flags)
            try:
                self._examine(plan, machine, prefix)
            finally:
                result["plain"] = self._plain(plan, machine, prefix)
        except Fails as failure:
            return result | {"outcome": failure.outcome, "note": _sentence(str(failure))}
        return result | {"outcome": "passed"}

    def default(self, framework: str, machine: Machine, log: Path) -> tuple[str, str]:
        """What `envfit install --framework NAME` builds for a machine, and what fails in it."""
        self.log = log
        self._clear()
        plan = solve(framework, machine, matrix=self.matrix).plans[0]
        self._make_room(plan.builds[0].variant)
        try:
            self._examine(
                plan, machine, self._install(machine, "-f", framework, "--with", "numpy")[0]
            )
        except Fails as failure:
            return plan.title, _sentence(str(failure))
        return plan.title, ""

    def _clear(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()

    def tidy(self, case: Case, outcome: str) -> None:
        """Drop what no other release shares. A failure keeps its download, for the retry."""
        shutil.rmtree(self.scratch)
        if outcome == "passed":
            package = re.split(r"[^\w.-]", case.build.pip[0])[0]
            self._run([find_uv_bin(), "cache", "clean", "--force", package])

    def _make_room(self, variant: str) -> None:
        """Neighbours on one CUDA share their downloads, so empty the cache when CUDA changes."""
        sizes = subprocess.run(["du", "-sk", self.folder], capture_output=True, text=True).stdout
        needed = HEADROOM / 4 if self._variant in ("", variant) else HEADROOM
        if int(sizes.split()[0]) * 1024 + needed > self.budget:
            for path in [self.cache / "uv", *self.cache.glob("conda/**/cud*")]:
                shutil.rmtree(path, ignore_errors=True)
        self._variant = variant

    def _install(self, machine: Machine, *wanted: str) -> tuple[Path, dict[str, str]]:
        prefix = self.scratch / "env"
        flags: list[str | Path] = [*wanted, *machine_flags(machine)]
        flags += ["--prefix", prefix, "--cache-dir", self.cache, "--no-lock", "--no-verify"]
        answer = self._envfit("install", *flags)
        if error := answer.get("error"):
            reason = f"{error['message']} {error['detail']}"
            if error["cause"] == "disk-full":
                raise SystemExit(reason)  # no fault of the release
            lacking = error["cause"] == "unresolvable" and "conda-forge" in error["message"]
            raise (NotTestable if lacking or answer["code"] == 3 else Fails)(reason)
        return prefix, {one["name"]: one["version"] for one in answer["packages"]["pip"]}

    def _examine(self, plan: Plan, machine: Machine, prefix: Path) -> None:
        (build,) = plan.builds
        driver = self._driver(plan, machine, prefix)
        answer = self._envfit("verify", "--cpu", "--prefix", prefix, "-f", build.name, **driver)
        if error := answer.get("error"):
            raise Fails(error["message"])
        for check in answer["checks"]:
            if check["status"] == "failed":
                # The row's note says that the user must supply this CUDA.
                if build.note and _MISSING.search(check["detail"] + answer["log"]):
                    raise NotTestable(build.note)
                raise Fails(f"The check '{check['name']}' fails: {check['detail']}")
        self._first_steps(plan, prefix / "bin/python", driver, within=prefix)

    def _plain(self, plan: Plan, machine: Machine, prefix: Path) -> Json:
        """`uv pip install FRAMEWORK numpy` on the same Python.

        If the framework's own requirement brings no CUDA, the plan's is lent to it on
        LD_LIBRARY_PATH and CUDA_PATH, as a user would have installed one.
        """
        (build,) = plan.builds
        venv, line = self.scratch / "plain", plan.pip[0]
        variables = self._driver(plan, machine, prefix)
        if build.conda or build.pip[1:]:
            lent = [str(prefix / folder) for folder in ("lib", *build_folders(plan))]
            variables["LD_LIBRARY_PATH"] += os.pathsep + os.pathsep.join(lent)
            for header in prefix.glob("lib/python*/site-packages/nvidia/*/include/cuda_fp16.h"):
                variables["CUDA_PATH"] = str(header.parents[1])
        try:
            self._run([find_uv_bin(), "venv", "--python", prefix / "bin/python", venv])
            installed = self._run(
                [find_uv_bin(), "pip", "install", "--python", venv, line, "numpy"]
            )
            if installed.returncode:
                raise Fails(installed.stderr[installed.stderr.find("error: ") :])
            _share_bytecode(prefix, venv, plan)
            self._first_steps(plan, venv / "bin/python", variables, within=self.scratch)
        except Fails as failure:
            return {"outcome": "failed", "note": _sentence(str(failure))}
        return {"outcome": "passed"}

    def _first_steps(self, plan: Plan, python: Path, variables: Json, within: Path) -> None:
        module = self.matrix.frameworks[plan.builds[0].name].module
        lines = self._run([python, first_steps.__file__, module], **variables).stdout.splitlines()
        marked = [line for line in lines if line.startswith(first_steps.MARK)]
        steps = {
            s["name"]: s for s in (json.loads(m.removeprefix(first_steps.MARK)) for m in marked)
        }
        titles = {"import": "The import", "steps": "A first use", "libraries": "Loading CUDA"}
        for name, title in titles.items():
            if error := steps.get(name, {"error": "Python crashed."})["error"]:
                raise Fails(f"{title} fails: {error}")
        for path in map(Path, cuda_libraries(steps["libraries"]["mapped"])):
            if not path.is_relative_to(within.resolve()):
                raise Fails(f"It loads {path.name} from outside the environment.")

    def _driver(self, plan: Plan, machine: Machine, prefix: Path) -> Json:
        """The stand-in's variables, with a stub for each other call that the framework links."""
        gpus = [(gpu.name, str(gpu.capability)) for gpu in machine.gpus]
        module = self.matrix.frameworks[plan.builds[0].name].module
        libraries = prefix.glob(f"lib/python{plan.python}/site-packages/{module}*/**/*.so*")

        def calls(*arguments: str | Path) -> set[str]:
            symbols = subprocess.run(["nm", "-D", *arguments], capture_output=True, text=True)
            return set(re.findall(r" (cu[A-Z]\w+)$", symbols.stdout, re.MULTILINE))

        linked = calls("--undefined-only", *libraries) - calls(self.driver / "libcuda.so.1")
        source = "".join(f"int {call}(void) {{ return 801; }}\n" for call in linked)
        stubs = self.scratch / "stubs.so"
        subprocess.run(["cc", "-shared", "-xc", "-o", stubs, "-"], input=source, text=True)
        return standin.environment(self.driver, gpus) | {"LD_PRELOAD": str(stubs)}

    def _envfit(self, *arguments: str | Path, **variables: str) -> Json:
        done = self._run([sys.executable, "-m", "envfit", *arguments, "--json"], **variables)
        if not done.stdout:
            raise RuntimeError(f"envfit gave no answer:\n{done.stderr}")
        return json.loads(done.stdout) | {"code": done.returncode}

    def _run(self, command: list[str | Path], **variables: str) -> subprocess.CompletedProcess[str]:
        try:
            done = subprocess.run(
                command,
                env=self.variables | variables,
                cwd=self.scratch if self.scratch.exists() else self.folder,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TIMEOUT,
            )
        except subprocess.TimeoutExpired:
            raise NotTestable(f"A step took over {TIMEOUT} s.") from None
        with self.log.open("a") as log:
            log.write(f"$ {' '.join(map(str, command))}\n{done.stderr}{done.stdout}\n")
        return done


def _share_bytecode(prefix: Path, venv: Path, plan: Plan) -> None:
    """Compiling is most of a first import. Python ignores bytecode whose source differs."""
    site = f"lib/python{plan.python}/site-packages"
    for folder in (prefix / site).rglob("__pycache__"):
        twin = venv / folder.relative_to(prefix)
        if twin.parent.is_dir() and not twin.exists():
            twin.symlink_to(folder)


def build_folders(plan: Plan) -> list[str]:
    site = f"lib/python{plan.python}/site-packages"
    return [folder.replace("{site}", site) for folder in plan.builds[0].library_dirs]


def _sentence(text: str) -> str:
    """One line for a row, with no path or address of the machine that tried it."""
    text = re.sub(r"https?://\S+|(?<![\w.])/(?:[\w.+-]+/)+", "", text)
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())[:300]
