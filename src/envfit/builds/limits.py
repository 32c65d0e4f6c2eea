"""The cores and the memory that this process may really use."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

_GB = 10**9


def jobs(gigabytes: int, variables: Mapping[str, str], root: Path = Path("/")) -> int:
    """How many compilers to run at once, if each may take `gigabytes`. MAX_JOBS overrules it."""
    if asked := _number(variables.get("MAX_JOBS", "")):
        return asked
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = min(filter(None, (own, *_cores(variables, root))), default=1)
    memory = min(filter(None, _memory(cores, variables, root)), default=None)
    return max(1, min(cores, memory // (gigabytes * _GB)) if memory else cores)


def _cores(variables: Mapping[str, str], root: Path) -> Iterator[int]:
    yield _number(variables.get("SLURM_CPUS_PER_TASK") or variables.get("SLURM_CPUS_ON_NODE", ""))
    for group in _groups(root):
        quota, _, period = _read(group / "cpu.max").partition(" ")
        quota = quota or _read(group / "cpu.cfs_quota_us")
        if length := _number(period or _read(group / "cpu.cfs_period_us")):
            yield -(-_number(quota) // length)


def _memory(cores: int, variables: Mapping[str, str], root: Path) -> Iterator[int]:
    yield _number(variables.get("SLURM_MEM_PER_NODE", "")) << 20
    yield cores * _number(variables.get("SLURM_MEM_PER_CPU", "")) << 20
    for line in _read(root / "proc/meminfo").splitlines():
        if line.startswith("MemAvailable:"):
            yield _number(line.split()[1]) << 10
    for group in _groups(root):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            yield _number(_read(group / name))


def _groups(root: Path) -> Iterator[Path]:
    """This process's control groups and those above them, whose limits hold too."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        yield from (root / "sys/fs/cgroup" / controllers / one for one in (group, *group.parents))


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text("ascii", "replace").strip()
    return ""


def _number(text: str) -> int:
    """0 for `max`, `-1` and nothing, which all mean no limit."""
    return int(text) if text.isdecimal() else 0
