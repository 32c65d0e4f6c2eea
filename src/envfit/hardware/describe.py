"""The machines that a command is about: this host, a typed description, or files."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from envfit import files as text_files
from envfit.errors import InputError
from envfit.hardware.detect import detect_host
from envfit.hardware.other_gpus import identify, maker_of, parse_other
from envfit.matrices import Matrix
from envfit.model.fields import like, one_of
from envfit.model.machine import Gpu, Machine, Statement
from envfit.model.platforms import PLATFORMS, Platform, has_windows_driver, is_linux
from envfit.model.versions import Driver, version

T = TypeVar("T")
FILE_LIMIT = 200 * text_files.MB


def describe(
    matrix: Matrix,
    paths: Sequence[str] = (),
    names: Sequence[str] = (),
    driver: str | None = None,
    platform: str | None = None,
    glibc: str | None = None,
    macos: str | None = None,
    listed: Callable[[str], list[Machine]] = lambda path: [],
) -> tuple[Machine, ...]:
    """Those in `paths`, else one with the GPUs of these `names`, else this host.

    `listed` is asked first for each path: a team's files and names are not read here.
    """
    if paths and names:
        raise InputError(
            "--gpu and --machine each describe a machine; give one or the other.",
            hint="To combine a --gpu machine with others, first save it to a file: envfit detect "
            "--gpu NAME --json",
        )
    system = _flag("--platform", platform, lambda text: one_of(PLATFORMS, text))
    if paths:
        found = [
            machine
            for path in dict.fromkeys(paths)
            for machine in listed(path) or _read(path, matrix)
        ]
    elif names:
        found = [_typed(names, driver, matrix)]
    else:
        found = [detect_host(matrix, system)]
        if driver is not None and _driver(driver) and not found[0].gpus:
            raise InputError(
                "--driver needs an NVIDIA GPU, and this machine has none.",
                hint="Name the GPU too, as in: --gpu 'RTX 3090'",
            )
    if system == "osx-arm64" and not names:
        found = [overridden(machine, None, system) for machine in found]
        found = [replace(m, others=m.others or (_apples(matrix),)) for m in found]
    if (driver, platform, glibc, macos) != (None, None, None, None):
        found = [overridden(machine, driver, system, glibc, macos) for machine in found]
    return _named_apart(found)


def _apples(matrix: Matrix) -> Gpu:
    """Every Mac has it."""
    gpu = identify("Apple GPU", matrix)
    assert gpu
    return gpu


def _with_macos(machine: Machine, macos: str) -> Machine:
    check = like(r"[1-9][0-9](\.[0-9]{1,2}){0,2}", "14.5")
    release = _flag("--macos", macos, lambda text: version(check(text)))
    if machine.platform != "osx-arm64":
        raise InputError("--macos needs a Mac.", hint="Name its GPU too, as in: --gpu 'Apple M4'")
    return replace(machine, macos=release).restated("macos", macos)


def _flag(flag: str, text: str | None, parse: Callable[[str], T]) -> T | None:
    try:
        return None if text is None else parse(text.strip().lower())
    except ValueError as error:
        raise InputError(f"{flag}: {error}.") from error


def _driver(text: str) -> Driver | None:
    """None for `none`. NVIDIA's documents write a branch as R535."""
    return _flag(
        "--driver", text, lambda text: None if text == "none" else Driver.parse(text.lstrip("rv"))
    )


def _read(path: str, matrix: Matrix) -> list[Machine]:
    from envfit.hardware.files.read import read_machines
    from envfit.hardware.gpu_names import one_line

    place, name = ("Standard input", "stdin") if path == "-" else (path, one_line(Path(path).stem))
    found = read_machines(text_files.read_text(path, FILE_LIMIT, log=True), place, name, matrix)
    # A pipe can't be read again, and a fleet's file names more than one of its machines.
    if len(found) == 1 and Path(path).is_file():
        return [replace(found[0], stated=(("file", path),))]
    return found


def _typed(names: Sequence[str], driver: str | None, matrix: Matrix) -> Machine:
    from envfit.hardware.gpu_names import needs_arm, one_line

    every: list[Gpu] = []
    for name in (name for name in map(one_line, names) if name.lower() != "none"):
        count, rest = re.findall(r"^(?:([1-9]|1[0-6]) ?[xX*] ?(?=\w\w))?(.*)", name)[0]
        every += [_named(rest, matrix)] * int(count or 1)
    gpus = [gpu for gpu in every if gpu.vendor == "nvidia"]
    others = [gpu for gpu in every if gpu.vendor != "nvidia"]
    if not gpus and driver is not None and _driver(driver):
        raise InputError("--driver needs an NVIDIA GPU, and --gpu names none.")
    arm = any(needs_arm(gpu, matrix) for gpu in gpus)
    return Machine(
        platform="linux-aarch64" if arm else _usual_platform(bool(gpus), others, driver),
        gpus=tuple(gpus),
        driver_state="ok" if gpus else "missing",
        others=tuple(others),
        stated=tuple(("gpu", name) for name in names),
    )


def _named(name: str, matrix: Matrix) -> Gpu:
    """A name with no maker in it is NVIDIA's if it can be: an M4 is also a Tesla."""
    from envfit.hardware.gpu_names import parse_gpu

    if (maker_of(name) or "=" in name) and (other := parse_other(name, matrix)):
        return other
    try:
        return parse_gpu(name, matrix)
    except InputError:
        if other := parse_other(name, matrix):
            return other
        raise


def _usual_platform(nvidia: bool, others: list[Gpu], driver: str | None) -> Platform:
    """This host's, unless the GPU or the driver's number shows that another machine is meant."""
    from envfit.hardware.probes.system import ROOT, host_platform

    if not nvidia and any(gpu.vendor == "apple" for gpu in others):
        return "osx-arm64"
    own = host_platform(ROOT) or "linux-64"
    linux_number = (driver or "").count(".") == 2
    if ((nvidia or others) and own == "osx-arm64") or (linux_number and has_windows_driver(own)):
        return "linux-64"
    return own


def overridden(
    machine: Machine,
    driver: str | None,
    platform: Platform | None,
    glibc: str | None = None,
    macos: str | None = None,
) -> Machine:
    if platform and platform != machine.platform:
        linux = is_linux(platform)
        machine = replace(machine, platform=platform, glibc=machine.glibc if linux else None)
        if machine.probe != "flags":
            others = (replace(gpu, trouble="") for gpu in machine.others if gpu.vendor != "apple")
            machine = replace(machine, others=tuple(others), macos=None)
        if platform == "osx-arm64" and machine.probe != "flags":
            machine = Machine(machine.name, platform, driver_state="missing", stated=machine.stated)
    if driver is not None and machine.gpus:
        typed = _driver(driver)
        machine = replace(
            machine,
            driver=typed,
            driver_state="ok" if typed else "missing",
            cuda_ceiling=None,
            probe="flags",
            notes=machine.notes if machine.driver_state == "ok" else (),
        )
    if glibc is not None:
        check = like(r"2\.[0-9]{1,2}", "2.31")
        machine = replace(machine, glibc=_flag("--glibc", glibc, lambda text: version(check(text))))
    given: dict[Statement, str | None] = {"driver": driver, "platform": platform, "glibc": glibc}
    for key, value in given.items():
        machine = machine.restated(key, value) if value else machine
    return machine if macos is None else _with_macos(machine, macos)


def _named_apart(found: list[Machine]) -> tuple[Machine, ...]:
    taken = {machine.name for machine in found}
    if len(taken) == len(found):
        return tuple(found)
    seen: Counter[str] = Counter()
    named = []
    for machine in found:
        name = machine.name
        seen[machine.name] += 1
        while seen[machine.name] > 1 and (name := f"{machine.name}-{seen[machine.name]}") in taken:
            seen[machine.name] += 1
        taken.add(name)
        named.append(replace(machine, name=name))
    return tuple(named)
