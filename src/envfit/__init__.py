"""Pick, install and prove a GPU framework stack that fits your GPU and driver.

The names here are the public API; docs/reference.md describes them. Each is imported on first use,
so that a command loads only what it needs.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from envfit.api.grid import grid as grid
    from envfit.api.solve import solve as solve
    from envfit.binaries.inspection import Inspection as Inspection
    from envfit.binaries.targets import inspect as inspect
    from envfit.doctor.diagnose import diagnose as diagnose
    from envfit.errors import EnvfitError as EnvfitError
    from envfit.errors import InputError as InputError
    from envfit.errors import UndecidedError as UndecidedError
    from envfit.explain.solution import Solution as Solution
    from envfit.formats.export import Export as Export
    from envfit.formats.export import export as export
    from envfit.formats.onboard import Onboarding as Onboarding
    from envfit.formats.onboard import onboard as onboard
    from envfit.formats.plans import generate as generate
    from envfit.hardware.describe import detect as detect
    from envfit.hardware.describe import machines as machines
    from envfit.installer.install import Installation as Installation
    from envfit.installer.install import install as install
    from envfit.installer.launch import run as run
    from envfit.locks.team import Team as Team
    from envfit.locks.team import add_machines as add_machines
    from envfit.locks.team import init as init
    from envfit.locks.team import list_machines as list_machines
    from envfit.locks.team import remove_machines as remove_machines
    from envfit.locks.update import Locking as Locking
    from envfit.locks.update import lock as lock
    from envfit.matrices import load_matrix as load_matrix
    from envfit.measure.add import Addition as Addition
    from envfit.measure.add import add_release as add_release
    from envfit.model.diagnosis import Diagnosis as Diagnosis
    from envfit.model.machine import Gpu as Gpu
    from envfit.model.machine import Machine as Machine
    from envfit.model.plan import Plan as Plan
    from envfit.solver.grid import Grid as Grid
    from envfit.verifier.result import Verification as Verification
    from envfit.verifier.verify import verify as verify

_HOMES = {
    "api.doctor": "diagnose",
    "api.export": "Export export",
    "api.grid": "grid",
    "api.inspect": "inspect",
    "api.install": "Installation install",
    "api.lock": "Locking lock",
    "api.machines": "detect machines",
    "api.matrix_add": "Addition add_release",
    "api.onboard": "Onboarding onboard",
    "api.run": "run",
    "api.solve": "solve",
    "api.team": "Team add_machines init list_machines remove_machines",
    "api.verify": "verify",
    "binaries.inspection": "Inspection",
    "errors": "EnvfitError InputError UndecidedError",
    "generator": "generate",
    "matrix": "load_matrix",
    "model.diagnosis": "Diagnosis",
    "model.machine": "Gpu Machine",
    "model.plan": "Plan Solution",
    "solver.grid": "Grid",
    "verifier.result": "Verification",
}
_MODULES = {name: f"envfit.{home}" for home, names in _HOMES.items() for name in names.split()}

if not TYPE_CHECKING:  # a type checker must not take every misspelt name for a lazy one
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'envfit' has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return __all__
