"""Parts the output of pdsh, clush, dshbak and `srun --label` by the node that wrote each line."""

import re
from collections import defaultdict

_LABEL = re.compile(r" *[A-Za-z0-9][\w.@-]{0,252}", re.ASCII)
# srun pads a task's number, and in a heterogeneous job puts its component first: `P1  7`.
_TASK = re.compile(r" *(?:P(\d{1,3}) +)?(\d{1,9})", re.ASCII)
# The tools' own messages start like a node's line.
_TOOL = re.compile(
    r"(srun|salloc|sbatch|slurmstepd|clush|pdsh(@.*)?|\w{0,2}sh|warning|error)", re.I
)
# A node that could not be reached may have no line of its own.
_FAILED = re.compile(r"^(?:pdsh@\S+|clush): ([\w.-]+): ", re.MULTILINE)
_SRUN_ERROR = re.compile(
    r"^(srun: error: \S{1,999}: tasks? ([\d,-]{1,999}): .*)", re.MULTILINE | re.ASCII
)
# More nodes than any cluster has.
_MOST_TASKS = 100_000
_BANNER = re.compile(r"^-{15,16}\n([\w.,\[\]-]+)(?: \(\d+\))?\n-{15,16}$", re.MULTILINE)


def by_node(text: str) -> tuple[dict[str, str], str]:
    """Each node's own text, in the order of their names, and the lines that have no label."""
    nodes, rest = _gathered(text) or _labelled(text)
    nodes = dict.fromkeys(_FAILED.findall(text), "") | nodes
    # With components, srun's messages don't say whose task a number is.
    if nodes and all(re.fullmatch(r"task-\d+", name) for name in nodes):
        nodes = _failed_tasks(text) | nodes
    # Nodes answer in a different order each time; equal fleets must give equal results.
    return {name: nodes[name] for name in sorted(nodes, key=lambda name: (len(name), name))}, rest


def srun_errors(text: str) -> list[str]:
    """srun's lines about tasks that were killed or that exited with an error."""
    return [line for line, _ in _SRUN_ERROR.findall(text)] if "srun: error" in text else []


def _failed_tasks(text: str) -> dict[str, str]:
    """srun lists them as `tasks 3-5,9`."""
    failed: dict[str, str] = {}
    left = _MOST_TASKS
    for _, listed in _SRUN_ERROR.findall(text):
        for first, last in re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", listed):
            numbers = range(int(first), int(last or first) + 1)[:left]
            failed |= {f"task-{number}": "" for number in numbers}
            left -= len(numbers)
    return failed


def _gathered(text: str) -> tuple[dict[str, str], str] | None:
    """`dshbak -c` and `clush -b` put a banner above the output that a group of nodes shares."""
    if "\n" + "-" * 15 not in text:
        return None
    rest, *parts = _BANNER.split(text)
    return (dict(zip(parts[::2], parts[1::2], strict=True)), rest) if parts else None


def _labelled(text: str) -> tuple[dict[str, str], str]:
    groups = defaultdict(list)
    for line in text.split("\n"):
        label, colon, own = line.partition(":")
        if colon and own[:1] in " ":
            groups[label].append(own)
        else:
            groups[""].append(line)
    nodes, rest = {}, []
    for label, lines in groups.items():
        name = label.strip()
        if task := _TASK.fullmatch(label):
            component = f"{task[1]}." if task[1] else ""
            nodes[f"task-{component}{int(task[2])}"] = "\n".join(lines)
        elif not _LABEL.fullmatch(label):
            rest += [f"{label}:{line}" for line in lines] if label else lines
        elif not _TOOL.fullmatch(name):
            nodes[name] = "\n".join(lines)
    return nodes, "\n".join(rest)
