"""The machines that a `--machine` file describes, whichever tool wrote it."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from envfit.errors import InputError
from envfit.hardware.files import fleet, smi_csv
from envfit.hardware.files.kubernetes import read_nodes
from envfit.hardware.files.machine_json import machine_from_json
from envfit.hardware.files.smi import ROUND_BRANCHES_FROM, Smi, read_smi, summary, windows_only
from envfit.hardware.gpu_names import needs_arm, one_line
from envfit.matrices import Matrix
from envfit.model.machine import UNKNOWN_GPU, Machine
from envfit.model.platforms import Platform

_OPENING = re.compile(r"(?:^|(?<=\}))[ \t]*(?=\{\s{0,99}(?:[\"'}]|$)|\[\s{0,99}\{)", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}m")
_NO_TOOL = re.compile(
    r"nvidia-smi(?:: (?:command )?not found|: no such file|'? (?:is not recognized|not found))"
    r"|command not found: nvidia-smi",
    re.IGNORECASE,
)
# A driver's version is never a float: 418.40 isn't 418.4.
_JSON = json.JSONDecoder(parse_float=str)
_HINT = "Save the output of 'envfit detect --json' or of 'nvidia-smi' on that machine."
_CUT_SHORT = "The table cuts a GPU's name short; add the output of 'nvidia-smi -L' to the file."
_UNTOLD = (
    "A machine without nvidia-smi may still have a GPU: run 'envfit detect --json' there. If it "
    "has none, use '--gpu none'."
)
_AGAIN = "Collect their output again, or delete their lines."


def read_machines(text: str, place: str, name: str, matrix: Matrix) -> list[Machine]:
    """At least one machine. One that the text gives no name is called `name`."""
    text = _COLOUR.sub("", text)
    if "machines]]" in text:
        hint = "Give --machine that file, under a name that ends in .toml or .lock."
        raise InputError(f"{place} is a team's list of machines.", hint=hint)
    nodes, rest = ({}, "") if text.lstrip().startswith("{") else fleet.by_node(text)
    # In one machine's output, a stray `Name: value` line is no node.
    if not nodes or _OPENING.search(rest) or _smi(rest, matrix).gpus:
        if found := _read(text, place, name, matrix):
            # `envfit detect` exits with 0 whatever it finds, so a task that failed gave no answer.
            if (failed := fleet.srun_errors(text)) and _OPENING.search(text):
                raise InputError(
                    f"{place} says nothing of the nodes on which srun's task failed.",
                    detail="\n".join(map(one_line, failed[:10])),
                    hint=_AGAIN,
                )
            return found
        if _NO_TOOL.search(text):
            raise InputError(f"{place} says only that nvidia-smi is missing.", hint=_UNTOLD)
        what = "describes no machine" if text.strip() else "is empty"
        raise InputError(f"{place} {what}.", hint=_HINT)

    machines, silent = [], []
    for node, own in nodes.items():
        found = _read(own, f"{place}, node {node}", node, matrix, labelled=True)
        machines += found
        if not found:
            silent.append(one_line(f"{node}: {own.strip() or 'no output'}"))
    untold = _UNTOLD if any(map(_NO_TOOL.search, silent)) else ""
    if not machines:
        raise InputError(f"{place} describes no machine.", detail=silent[0], hint=untold or _HINT)
    if silent:
        raise InputError(
            f"{place} says nothing of the GPUs of {len(silent)} of its {len(nodes)} nodes.",
            detail="\n".join(silent[:10]),
            hint=f"{untold} {_AGAIN}".strip(),
        )
    return machines


def _read(
    text: str, place: str, name: str, matrix: Matrix, labelled: bool = False
) -> list[Machine]:
    if "{" not in text or not _OPENING.search(text):
        machine = _from_smi(text, place, name, matrix)
        return [machine] if machine else []
    machines = []
    for line, document in _documents(text, place):
        where = f"{place}, line {line}" if line > 1 else place
        if isinstance(document, dict) and ("items" in document or "metadata" in document):
            machines += read_nodes(document, where, matrix)
        else:
            items = document if isinstance(document, list) else [document]
            machines += [machine_from_json(item, where, matrix) for item in items]
    # A file or a node is named by its user; a line of a list, or a task's number, is not.
    by_hostname = len(machines) > 1 or name == "stdin" or (labelled and name.startswith("task-"))
    return [
        replace(m, name=(by_hostname and m.hostname) or name) if m.name == "host" else m
        for m in machines
    ]


def _documents(text: str, place: str) -> Iterator[tuple[int, Any]]:
    """JSON values that follow one another, with prompts and messages between them skipped."""
    start, end, line = 0, 0, 1
    while opening := _OPENING.search(text, end):
        line += text.count("\n", start, opening.end())
        start = opening.end()
        try:
            document, end = _JSON.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{place} is not valid JSON, or was cut short: {error}.") from error
        yield line, document


def _smi(text: str, matrix: Matrix) -> Smi:
    smi = read_smi(text, matrix)
    if not smi.gpus and (rows := smi_csv.without_header(text, matrix)):
        listed = summary([rows], [smi.driver.text] if smi.driver else [], matrix)
        return smi._replace(gpus=listed.gpus, driver=listed.driver, mixed=listed.mixed)
    return smi


def _from_smi(text: str, place: str, name: str, matrix: Matrix) -> Machine | None:
    smi = _smi(text, matrix)
    if smi.mixed:
        raise InputError(
            f"{place} has the output of several machines, with nothing to separate them.",
            hint="Give one file per machine, or collect them with pdsh or 'srun --label'.",
        )
    if smi.failure and not smi.gpus:
        state, note = smi.failure
        gpus, notes = (UNKNOWN_GPU,), (note,)
        return Machine(name, gpus=gpus, driver_state=state, probe="nvidia-smi", notes=notes)
    if smi.driver and not smi.gpus:
        raise InputError(f"{place} gives a driver's version but no GPU.", hint=_HINT)
    if smi.gpus:
        platform, note = _platform(smi, matrix)
        cut = any(gpu.name.endswith("...") and not gpu.capability for gpu in smi.gpus)
        return Machine(
            name,
            platform,
            smi.gpus,
            smi.driver,
            cuda_ceiling=smi.cuda_ceiling,
            probe="nvidia-smi",
            notes=tuple(filter(None, (note, _CUT_SHORT if cut else ""))),
        )
    return None


def _platform(smi: Smi, matrix: Matrix) -> tuple[Platform, str]:
    """With a note where the text leaves it open."""
    if smi.platform:
        return smi.platform, ""
    if needs_arm(smi.gpus[0], matrix):
        return "linux-aarch64", ""
    # Windows numbers its drivers in two parts; Linux mostly in three.
    if smi.driver and len(smi.driver.numbers) == 2:
        if windows_only(smi.driver):
            return "win-64", f"Driver {smi.driver} is a Windows one; for WSL2, add --platform wsl."
        if smi.driver.numbers[0] > ROUND_BRANCHES_FROM and not smi.cuda_ceiling:
            return (
                "linux-64",
                f"Driver {smi.driver} is assumed to be a Linux one; if it is not, add --platform.",
            )
    return "linux-64", ""
