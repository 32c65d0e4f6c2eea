"""Pick, install and prove a GPU framework stack that fits your GPU and driver.

The names here are the public API; docs/reference/output.md describes them. Each is imported on
first use, so that a command loads only what it needs.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from envfit.api.add_release import add_release as add_release
    from envfit.api.cache import cache as cache
    from envfit.api.cache import prune_cache as prune_cache
    from envfit.api.change import add as add
    from envfit.api.change import remove as remove
    from envfit.api.check import check as check
    from envfit.api.doctor import diagnose as diagnose
    from envfit.api.doctor import repair as repair
    from envfit.api.export import export as export
    from envfit.api.grid import grid as grid
    from envfit.api.inspect import inspect as inspect
    from envfit.api.install import install as install
    from envfit.api.lock import lock as lock
    from envfit.api.machines import detect as detect
    from envfit.api.machines import machines as machines
    from envfit.api.onboard import onboard as onboard
    from envfit.api.pack import pack as pack
    from envfit.api.run import run as run
    from envfit.api.solve import solve as solve
    from envfit.api.team import add_machines as add_machines
    from envfit.api.team import init as init
    from envfit.api.team import list_machines as list_machines
    from envfit.api.team import remove_machines as remove_machines
    from envfit.api.verify import verify as verify
    from envfit.binaries.inspection import Inspection as Inspection
    from envfit.checker.result import Check as Check
    from envfit.errors import EnvfitError as EnvfitError
    from envfit.errors import InputError as InputError
    from envfit.errors import UndecidedError as UndecidedError
    from envfit.explain.solution import Solution as Solution
    from envfit.formats.export import Export as Export
    from envfit.formats.onboard import Onboarding as Onboarding
    from envfit.formats.plans import generate as generate
    from envfit.indexes.cache import Cache as Cache
    from envfit.installer.change import Change as Change
    from envfit.installer.install import Installation as Installation
    from envfit.installer.repair import Repair as Repair
    from envfit.locks.team import Team as Team
    from envfit.locks.update import Locking as Locking
    from envfit.matrices import load_matrix as load_matrix
    from envfit.measure.add import Addition as Addition
    from envfit.model.diagnosis import Diagnosis as Diagnosis
    from envfit.model.machine import Gpu as Gpu
    from envfit.model.machine import Machine as Machine
    from envfit.model.plan import Plan as Plan
    from envfit.packs.pack import Pack as Pack
    from envfit.solver.grid import Grid as Grid
    from envfit.verifier.result import Verification as Verification

_HOMES = {
    "api.add_release": "add_release",
    "api.cache": "cache prune_cache",
    "api.change": "add remove",
    "api.check": "check",
    "api.doctor": "diagnose repair",
    "api.export": "export",
    "api.grid": "grid",
    "api.inspect": "inspect",
    "api.install": "install",
    "api.lock": "lock",
    "api.machines": "detect machines",
    "api.onboard": "onboard",
    "api.pack": "pack",
    "api.run": "run",
    "api.solve": "solve",
    "api.team": "add_machines init list_machines remove_machines",
    "api.verify": "verify",
    "binaries.inspection": "Inspection",
    "checker.result": "Check",
    "errors": "EnvfitError InputError UndecidedError",
    "explain.solution": "Solution",
    "formats.export": "Export",
    "formats.onboard": "Onboarding",
    "formats.plans": "generate",
    "indexes.cache": "Cache",
    "installer.change": "Change",
    "installer.install": "Installation",
    "installer.repair": "Repair",
    "locks.team": "Team",
    "locks.update": "Locking",
    "matrices": "load_matrix",
    "measure.add": "Addition",
    "model.diagnosis": "Diagnosis",
    "model.machine": "Gpu Machine",
    "model.plan": "Plan",
    "packs.pack": "Pack",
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
