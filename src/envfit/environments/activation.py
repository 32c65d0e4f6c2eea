"""Makes an environment work with no activation: writes what its Python runs as it starts."""

import os
from collections.abc import Iterable
from pathlib import Path

from envfit.builds import toolchain
from envfit.builds.targets import arch_list, targets_for
from envfit.environments.libraries import find
from envfit.environments.standalone import startup
from envfit.files import write_text
from envfit.matrices import Matrix
from envfit.model.machine import Json
from envfit.model.plan import PREFIX, GpuFit, Plan

_MODULE = "_envfit_startup"
STARTUP_FILES = (f"{_MODULE}.py", f"{_MODULE}.pth")
# Where conda's own activation looks for programs and DLLs on Windows.
_WINDOWS = ("", "Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts")


def configure(
    plan: Plan, modules: Iterable[str], folder: Path, site: Path, prefix: Path, matrix: Matrix
) -> Json:
    """The argument of `startup.start`, for the files in `folder` once they are at `prefix`."""
    env = dict(plan.env)
    hiding = {name: env.pop(name) for name in (startup.VISIBLE, startup.ORDER) if name in env}
    amd = {name: env.pop(name) for name in startup.OF_AMD if name in env}
    cards = [
        {
            "uuid": fit.gpu.uuid,
            "capabilities": [str(capability) for capability in fit.gpu.capabilities],
            "hidden": is_hidden(fit),
        }
        for fit in plan.gpus
        if fit.gpu.vendor == "nvidia"
    ]
    flags = {name: value.split() for name, value in env.items() if value.startswith("--")}
    if os.name == "nt":
        path, libraries = [*plan.library_dirs, *_WINDOWS], []
    else:
        ptxas = sorted(site.glob("nvidia/*/bin/ptxas")) or list(folder.glob("bin/ptxas"))
        path = [str(program.parent.relative_to(folder)) for program in ptxas]
        linked = {name for build in plan.builds for name in build.needs}
        libraries = find(folder, site, plan.library_dirs, linked)
    compilers = toolchain.variables(folder, prefix)
    if compilers:
        path = [f"{toolchain.FOLDER}/bin", *dict.fromkeys([*path, "bin"])]
    if "CUDA_HOME" in compilers and plan.capabilities:
        env["TORCH_CUDA_ARCH_LIST"] = arch_list(targets_for(plan, matrix))
    return {
        "compilers": compilers,
        "first": [str(prefix / "lib/libstdc++.so.6")] if compilers else [],
        "env": {n: v.replace(PREFIX, str(prefix)) for n, v in env.items() if n not in flags},
        "flags": {name: [_flag(flag, prefix) for flag in each] for name, each in flags.items()},
        "path": [str(prefix / name) for name in path],
        "cards": cards if any(card["hidden"] for card in cards) else [],
        "hiding": hiding if all(fit.gpu.visible for fit in plan.gpus) else {},
        "modules": sorted(modules),
        **(
            {"amd": {"env": amd, "archs": {f.gpu.arch: f.hidden for f in plan.gpus}}} if amd else {}
        ),
        "libraries": [[str(prefix / file), name, lost] for file, name, lost in libraries],
    }


def is_hidden(fit: GpuFit) -> bool:
    """A card that the user's own variable left out on the day of the install is not so for good."""
    return fit.hidden and (fit.gpu.visible or fit.support == "none")


def _flag(flag: str, prefix: Path) -> str:
    """XLA splits its flags at spaces, other than in a quoted value."""
    name, equals, value = flag.partition("=")
    value = value.replace(PREFIX, str(prefix))
    if " " in value:
        value = '"{}"'.format(value.replace("\\", "\\\\").replace('"', '\\"'))
    return name + equals + value


def write(config: Json, site: Path) -> None:
    write_text(site / f"{_MODULE}.py", Path(startup.__file__).read_text("utf-8"))
    # In ASCII, as old Pythons read a .pth file in the locale's encoding.
    write_text(site / f"{_MODULE}.pth", f"import {_MODULE}; {_MODULE}.start({config!a})\n")


def is_written(site: Path) -> bool:
    return all((site / name).is_file() for name in STARTUP_FILES)


def variables(config: Json, prefix: Path) -> dict[str, str]:
    """This process's variables, as an activated environment would have them."""
    given = {k: v for k, v in os.environ.items() if k not in ("PYTHONHOME", "VIRTUAL_ENV")}
    given["PATH"] = os.pathsep.join([str(prefix / "bin"), given.get("PATH", os.defpath)])
    return given | {"CONDA_PREFIX": str(prefix)} | startup.variables(config, given)
