"""Runs the probe for each framework and each GPU, in a process of its own, and sums up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from envfit.environments.find import Environment
from envfit.environments.receipt import Receipt
from envfit.errors import InputError
from envfit.matrices import Matrix
from envfit.matrices.tables.frameworks import About
from envfit.model.machine import Host, Json
from envfit.verifier import verdict
from envfit.verifier.activation import Activation
from envfit.verifier.extensions import Subject, import_checks, subjects
from envfit.verifier.problems import problems
from envfit.verifier.project import own_names, own_subjects
from envfit.verifier.reading import cuda_libraries, read_count, read_run, within_limits
from envfit.verifier.result import Check, Device, Framework, Verification
from envfit.verifier.runner import Run, Stage, run_probe

Progress = Callable[[str], None]
_SLOW = "is slow: the driver may be compiling kernels for this GPU, which can take many minutes"


@dataclass
class Trial:
    environment: Environment
    activation: Activation
    cpu: bool
    timeout: float
    progress: Progress
    matrix: Matrix
    # How many GPUs the plan serves, if this is the machine that it was made for.
    promised: int | None = None
    # This host's other vendors' GPUs; and the archs that the environment was made for, if known.
    hosts: Sequence[Host] = ()
    archs: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    logs: list[str] = field(default_factory=list)

    def run(self, candidates: Sequence[About], named: bool) -> Verification:
        """Verify those of `candidates` that are installed, which all must be if `named`."""
        survey = self._probe({"modules": [about.module for about in candidates]}, "The driver")
        python = survey.stages["python"]
        if python.error:
            raise InputError(
                f"{self.environment.python} cannot run the checks, which need Python 3.6 or later.",
                detail="\n".join([python.error, *survey.log.splitlines()[-5:]]),
            )
        present = [about for about in candidates if about.module in python.value["modules"]]
        if not present or (named and len(present) < len(candidates)):
            *others, last = (about.title for about in candidates if about not in present)
            absent = " or ".join(filter(None, [", ".join(others), last]))
            raise InputError(
                f"{self.environment.prefix} has no {absent}.",
                hint="Name another environment with --prefix, or build one with 'envfit install'.",
            )
        driver = survey.stages.get("driver")
        if driver and driver.error:
            self._record(survey, [Check("driver", "failed", detail=driver.error)])
        gpus = tuple(Device(**gpu) for gpu in (driver and driver.value) or ())
        if driver and not driver.error and self.promised not in (None, len(gpus)):
            detail = (
                f"CUDA shows {len(gpus)} of the GPUs, but the environment was built for "
                f"{self.promised}."
            )
            self._record(survey, [Check("devices", "failed", detail=detail)])
        frameworks = tuple(self._framework(about, gpus) for about in present)
        self._extensions(present, gpus)

        checks = self.checks + verdict.idle_gpus(frameworks, gpus, named)
        checks += verdict.other_vendors(frameworks, gpus, self.hosts, self.matrix) * (not self.cpu)
        status, summary = verdict.conclude(frameworks, checks)
        notes = self.notes + verdict.notes(
            frameworks, checks, gpus, self.environment.prefix.resolve()
        )
        if status != "passed" and self.activation.unrun_scripts:
            notes.append(
                "The environment's activation scripts were not run. To include them, activate it "
                "first."
            )
        return Verification(
            status,
            summary,
            str(self.environment.prefix),
            python.value["python"],
            frameworks,
            tuple(checks),
            tuple(notes),
            "\n".join(self.logs),
        )

    def _framework(self, about: About, cuda_gpus: tuple[Device, ...]) -> Framework:
        def probe(index: int | None) -> Run:
            """With no `index`, it sees every GPU, and only counts them."""
            inputs = {name: one.inputs for name, one in problems().items() if index is not None}
            job = {"module": about.module, "gpu": index, "cuda_gpus": len(cuda_gpus)}
            where = f" on GPU {index}" if len(cuda_gpus) > 1 or index else ""
            title = about.title + (" on all GPUs" if index is None else where)
            return self._probe(job | {"inputs": inputs}, title)

        runs = [probe(0)]
        facts = ("import" in runs[0].stages and runs[0].stages["import"].value) or {}
        gpus = cuda_gpus if facts.get("backend") != "cpu" else ()
        if facts.get("backend", "cuda") not in ("cuda", "cpu") and not self.cpu:
            listed = runs[0].stages.get("libraries", Stage(0)).value or ()
            gpus = tuple(Device(name, None, arch or None) for name, arch in listed)
        numbers = self._served(about, gpus) if facts else [0]
        runs = [runs[0] if index == 0 else probe(index) for index in numbers]
        for index, run in zip(numbers, runs, strict=True):
            checks = read_run(run, about.framework, index if gpus else None, self.cpu)
            if gpus:
                checks = [within_limits(one, run, gpus[index], self.matrix) for one in checks]
            self._record(run, checks)
        if all(run.stages.get("devices", Stage(0)).value is not None for run in runs):
            whole = runs[0] if len(runs) == 1 else probe(None)
            self._record(whole, read_count(whole, about.framework, len(gpus)))
        libraries = cuda_libraries(path for run in runs for path in run.mapped)
        version, backend = facts.get("version"), facts.get("backend")
        return Framework(about.framework, about.title, version, backend, gpus, libraries)

    def _served(self, about: About, gpus: Sequence[Device]) -> list[int]:
        """On Windows an integrated GPU cannot be hidden beforehand, and is no one's failure."""
        own = [number for number, gpu in enumerate(gpus) if gpu.arch in self.archs]
        if own and own[0]:
            self.notes.append(
                f"{about.title} picks the {gpus[0].name} first, but this environment was not "
                f"built for it. Set HIP_VISIBLE_DEVICES={','.join(map(str, own))}."
            )
        return own or list(range(len(gpus) or 1))

    def _extensions(self, present: Sequence[About], gpus: Sequence[Device]) -> None:
        """Where a framework cannot be imported, neither can they."""
        imported = {c.framework for c in self.checks if (c.name, c.status) == ("import", "passed")}
        about = min(present, key=lambda one: one.module != "torch")
        if about.framework not in imported:
            return
        works = not any(check.status == "failed" for check in self.checks)
        device = "cpu" if self.cpu or not gpus else "cuda" if works else None
        prefix, receipt = self.environment.prefix, Receipt.read(self.environment.prefix)
        own, job = own_names(receipt), {"first": [about.module], "device": device}
        found = subjects(prefix, gpus, self.cpu, self.matrix)
        # The import of a project's own extension is the project's affair; its kernels are not.
        self._import(
            [one for one in found if one.fault or one.name not in own], about.framework, job
        )
        if receipt and receipt.project:
            faulty = {one.name for one in found if one.fault}
            theirs = (s for s in own_subjects(prefix, receipt, self.matrix) if s.name not in faulty)
            job = {"first": [about.module] * (about.module == "torch"), "device": device}
            self._import(list(theirs), None, job | {"folder": receipt.project})

    def _import(self, found: Sequence[Subject], framework: str | None, job: Json) -> None:
        if found:
            self.progress(f"Importing {', '.join(one.name for one in found)}...")
        for check, run in import_checks(found, framework, job, lambda j: self._probe(j, "Python")):
            self._record(run or Run({}, ""), [check])

    def _record(self, run: Run, checks: list[Check]) -> None:
        seen = {(check.framework, check.name, check.gpu, check.status) for check in self.checks}
        self.checks += [c for c in checks if (c.framework, c.name, c.gpu, c.status) not in seen]
        if any(check.status == "failed" for check in checks):
            self.logs += [run.log] if run.log not in self.logs else []

    def _probe(self, job: Json, title: str) -> Run:
        def watch(stage: str, slow: bool) -> None:
            if slow:
                why = _SLOW if stage in ("devices", *problems()) and not self.cpu else "is slow"
                self.progress(f"{title}: the stage '{stage}' {why}.")
            elif stage == "import":
                self.progress(f"Checking {title}...")

        python, variables = self.environment.python, self.activation.variables
        return run_probe(python, variables, job | {"cpu": self.cpu}, self.timeout, watch)
