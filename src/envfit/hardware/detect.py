"""Asks the probes in order, and weighs their answers into one machine."""

import os
import platform
from pathlib import Path

from envfit.errors import EnvfitError
from envfit.hardware import visibility
from envfit.hardware.files.smi_failures import NOT_LOADED
from envfit.hardware.probes import nvml, others, system, tools
from envfit.hardware.probes.answer import TIMEOUT, Answer
from envfit.hardware.probes.system import NVIDIA, ROOT, Device
from envfit.matrices import Matrix
from envfit.model.machine import NO_DEVICES, NOT_PASSED, UNKNOWN_GPU, DriverState, Machine
from envfit.model.platforms import Platform

_NO_LIBRARIES = "NVIDIA's kernel module is loaded, but its libraries are not on the library path."
_FROM_WINDOWS = "WSL2 uses the Windows driver. Install the driver in Windows, and none inside WSL2."
_SHADOWED = (
    "A Linux NVIDIA driver hides the one that WSL2 gets from Windows. Remove the Linux driver's "
    "packages."
)


def detect_host(
    matrix: Matrix, assumed: Platform | None = None, root: Path = ROOT, timeout: float = TIMEOUT
) -> Machine:
    """This host. `assumed` stands in for a platform that envfit doesn't know."""
    found = system.host_platform(root) or assumed
    if found is None:
        raise EnvfitError(
            f"envfit knows no builds for {platform.system()} on {platform.machine()}.",
            hint="Describe another machine with --platform and --gpu.",
            cause="unsupported-platform",
        )
    if found == "osx-arm64":
        answer, theirs = Answer("none", state="missing"), [others.apple(matrix, timeout)]
    else:
        answer, devices = _probe(found, matrix, root, timeout)
        theirs = list(others.find(devices, found, root, matrix))
    glibc = system.glibc()
    gpus, notes = visibility.apply(answer.gpus, os.environ) if answer.gpus else ((), ())
    notes += visibility.under_mig(gpus, answer.driver, os.environ)
    if platform.system() == "Linux" and glibc is None:
        notes += ("This Linux has no glibc, which every framework's wheels need.",)
    return Machine(
        platform=found,
        gpus=gpus,
        driver=answer.driver,
        driver_state=answer.state,
        cuda_ceiling=answer.cuda_ceiling,
        glibc=glibc,
        others=tuple(theirs),
        macos=others.macos(timeout) if found == "osx-arm64" else None,
        probe=answer.probe,
        notes=(*answer.notes, *notes),
        stated=(),
        hostname=platform.node() or None,
    )


def _probe(
    found: Platform, matrix: Matrix, root: Path, timeout: float
) -> tuple[Answer, list[Device]]:
    answer = nvml.ask(matrix, timeout)
    # nvidia-smi may bring an NVML of its own; but where one is stuck, so is the other.
    if answer is None or not (answer.gpus or answer.timed_out):
        second = tools.ask_smi(matrix, root, timeout)
        if found == "wsl" and answer and answer.state == "missing" and second and second.gpus:
            second = second._replace(notes=(_SHADOWED,))
        answer = second if answer is None or (second and second.gpus) else answer

    if found in ("win-64", "wsl"):
        # PowerShell takes a second to start.
        devices = [] if answer and answer.gpus else tools.windows_devices(timeout)
    else:
        devices = system.pci_devices(root)
    cards = [device for device in devices if device.vendor == NVIDIA]

    tegra = system.ask_tegra(root, matrix) if found == "linux-aarch64" else None
    if answer and answer.gpus:
        # A Jetson's driver may give no version at all, and the newest must not be assumed.
        if tegra and not answer.cuda_ceiling:
            answer = answer._replace(cuda_ceiling=tegra.cuda_ceiling)
        return _with_unoffered(answer, cards, matrix), devices
    answer = tegra or _without_driver(answer, cards, matrix, root)
    if found == "wsl" and answer.gpus and answer.state == "missing":
        notes = (note for note in answer.notes if note != NOT_LOADED)
        answer = answer._replace(notes=(*notes, _FROM_WINDOWS))
    return answer, devices


def _with_unoffered(answer: Answer, cards: list[Device], matrix: Matrix) -> Answer:
    """Names a card that the driver passes over, as it does one that is too old for it."""
    places = {gpu.bus_id for gpu in answer.gpus}
    kinds = {gpu.pci_id for gpu in answer.gpus}
    if None in places:
        return answer
    # More cards of the same kind are other jobs' or other containers'.
    names = {c.gpu(matrix).name for c in cards if c.bus_id not in places and c.pci_id not in kinds}
    notes = [f"The {name} is on the PCI bus, but the driver does not list it." for name in names]
    return answer._replace(notes=(*answer.notes, *sorted(notes)))


def _without_driver(
    asked: Answer | None, cards: list[Device], matrix: Matrix, root: Path
) -> Answer:
    """The driver listed no GPU: see whether there is one all the same, and say what is wrong."""
    proc = system.ask_proc(root, cards, matrix)
    if proc and proc.gpus:
        answer = proc
    elif cards:
        gpus = tuple(card.gpu(matrix) for card in cards)
        answer = Answer("pci", gpus, proc and proc.driver, state="broken" if proc else "missing")
    elif asked and (asked.timed_out or asked.notes) and asked.state != "missing":
        answer = Answer(asked.probe, (UNKNOWN_GPU,), proc and proc.driver, state="broken")
    else:
        # A login node or a CPU image often has the driver's libraries, and no card.
        return Answer("none", state="missing")

    if asked is not None:
        answer = answer._replace(driver=answer.driver or asked.driver, notes=asked.notes)
        if not asked.timed_out:
            state: DriverState = "missing" if asked.state == "missing" and not proc else "broken"
            answer = answer._replace(state=state, notes=asked.notes or (NO_DEVICES,))
    elif proc and not nvml.loads("libcuda.so.1"):
        note = NOT_PASSED if system.in_container(root) else _NO_LIBRARIES
        answer = answer._replace(state="broken", notes=(note,))
    modules = sorted({card.module for card in cards} - {"", "nvidia"})
    held = [f"The card is using the {module} driver instead of NVIDIA's." for module in modules]
    return answer._replace(notes=(*answer.notes, *held))
