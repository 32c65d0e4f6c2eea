"""What `envfit verify` answers."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from envfit.model.diagnosis import Diagnosis
from envfit.model.machine import Json

Status = Literal["passed", "failed", "unverified"]
_EXIT_CODES = {"passed": 0, "failed": 1, "unverified": 3}


class Check(NamedTuple):
    """One stage; docs/reference/verify.md lists them."""

    name: str
    status: Status
    framework: str | None = None
    # An index into its framework's GPUs; None for a check that ran on none.
    gpu: int | None = None
    detail: str = ""
    seconds: float = 0.0
    # Whether it is unverified by a limit that the rules accept.
    limit: bool = False


class Device(NamedTuple):
    name: str
    capability: str | None = None
    arch: str | None = None


class Framework(NamedTuple):
    name: str
    title: str
    # Both None if the import failed. The backend is a runtime, or cpu.
    version: str | None = None
    backend: str | None = None
    gpus: tuple[Device, ...] = ()
    # The paths of the CUDA libraries that it loaded, on Linux and Windows.
    libraries: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.title} {self.version}" if self.version else self.title

    def gpu_label(self, index: int) -> str:
        return f"GPU {index} ({self.gpus[index].name})"

    def to_json(self) -> Json:
        gpus = [gpu._asdict() for gpu in self.gpus]
        return self._asdict() | {"gpus": gpus, "libraries": list(self.libraries)}


@dataclass(frozen=True)
class Verification:
    status: Status
    summary: str
    prefix: str
    python: str
    frameworks: tuple[Framework, ...]
    checks: tuple[Check, ...]
    notes: tuple[str, ...] = ()
    # What the frameworks printed in the runs that failed.
    log: str = ""
    # What `doctor` makes of a failure.
    diagnosis: Diagnosis | None = None

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self.status]

    @property
    def is_the_projects_fault(self) -> bool:
        """Whether all works but the imports of the project that it was made for."""
        failed = [check for check in self.checks if check.status == "failed"]
        return bool(failed) and all(
            c.name.startswith("import:") and not c.framework for c in failed
        )

    def moved(self, prefix: Path) -> "Verification":
        """As it reads once the environment that was checked is at `prefix`."""

        def there(text: str) -> str:
            return text.replace(self.prefix, str(prefix))

        return replace(
            self,
            prefix=str(prefix),
            frameworks=tuple(
                one._replace(libraries=tuple(map(there, one.libraries))) for one in self.frameworks
            ),
            checks=tuple(check._replace(detail=there(check.detail)) for check in self.checks),
            log=there(self.log),
        )

    def to_json(self) -> Json:
        return {
            "schema": 1,
            "status": self.status,
            "summary": self.summary,
            "prefix": self.prefix,
            "python": self.python,
            "frameworks": [framework.to_json() for framework in self.frameworks],
            "checks": [check._asdict() for check in self.checks],
            "notes": list(self.notes),
            "log": self.log,
            "diagnosis": self.diagnosis and self.diagnosis.to_json(),
        }
