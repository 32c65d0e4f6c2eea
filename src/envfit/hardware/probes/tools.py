"""Asks programs: nvidia-smi, and on Windows PowerShell for the cards that NVML does not list."""

import os
import re
import shutil
import sys
from pathlib import Path

from envfit.hardware.probes.answer import Answer, no_answer
from envfit.hardware.probes.nvml import WSL_FOLDER
from envfit.hardware.probes.system import Device
from envfit.matrices import Matrix
from envfit.tracing import Trace

_FIELDS = "index,name,uuid,pci.bus_id,pci.device_id,memory.total,driver_version"
_LIST_CARDS = (
    "Get-CimInstance Win32_PnPEntity -Filter \"DeviceID LIKE 'PCI%'\""
    " | Where-Object { $_.CompatibleID -match 'CC_03' }"
    " | ForEach-Object { $_.DeviceID + '|' + $_.Name }"
)


def _run(command: list[str], timeout: float) -> str:
    """What a program prints, whatever its exit code. Raises `TimeoutError`."""
    import subprocess
    import tempfile

    trace = Trace(command)
    # A file and no wait after the kill: a process stuck in the driver can't die or close a pipe.
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        except OSError as error:
            trace.note(f"did not start: {error.strerror}")
            return ""
        try:
            process.wait(timeout)
        except subprocess.TimeoutExpired as error:
            process.kill()
            raise TimeoutError from error
        finally:
            output.seek(0)
            trace.output(text := output.read())
            trace.ended(process.returncode)
        return text


def ask(command: list[str], timeout: float) -> str:
    """Nothing, from a program that is absent or stuck."""
    try:
        return _run(command, timeout)
    except TimeoutError:
        return ""


def ask_smi(matrix: Matrix, root: Path, timeout: float) -> Answer | None:
    """None if there is no nvidia-smi, or it prints nothing that is known."""
    if sys.platform == "win32":
        folders = [None, os.path.expandvars(r"%ProgramFiles%\NVIDIA Corporation\NVSMI")]
    else:
        # In WSL2, one on the PATH may be from a Linux driver's package, which can't work there.
        folders = [str(root / WSL_FOLDER.lstrip("/")), None]
    tool = next(filter(None, (shutil.which("nvidia-smi", path=f) for f in folders)), None)
    if tool is None:
        return None

    from envfit.hardware.files.smi import read_smi

    try:
        # One unknown field fails a whole query, and tools before 510 don't know compute_cap.
        for fields in (f"{_FIELDS},compute_cap", _FIELDS):
            query = [tool, f"--query-gpu={fields}", "--format=csv,noheader"]
            text = f"{fields}\n{_run(query, timeout)}"
            if read_smi(text, matrix).gpus:
                break
        # Only the table has the CUDA ceiling, and only the list has the MIG instances.
        smi = read_smi(
            "\n".join([text, _run([tool, "-L"], timeout), _run([tool], timeout)]), matrix
        )
    except TimeoutError:
        return no_answer("nvidia-smi", "nvidia-smi", timeout)
    if smi.failure:
        return Answer("nvidia-smi", state=smi.failure[0], notes=(smi.failure[1],))
    return Answer("nvidia-smi", smi.gpus, smi.driver, smi.cuda_ceiling) if smi.gpus else None


def windows_devices(timeout: float) -> list[Device]:
    """The display cards on the PCI bus, from Windows or from inside WSL2."""
    shell = shutil.which("powershell.exe")
    text = ask([shell, "-NoProfile", "-Command", _LIST_CARDS], timeout) if shell else ""
    found = re.findall(r"VEN_([0-9A-F]{4})&DEV_([0-9A-F]{4})[^|\n]*\|(.*)", text)
    return [Device(vendor.lower(), card.lower(), name=name.strip()) for vendor, card, name in found]
