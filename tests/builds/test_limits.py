import os

import pytest

from envfit.builds.limits import jobs

GIB = 1 << 30
V2 = {"proc/self/cgroup": "0::/slurm/job_7/step_0"}
V1 = {"proc/self/cgroup": "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a"}


@pytest.mark.parametrize(
    ("files", "variables", "expected"),
    [
        ({}, {}, 64),
        ({"proc/meminfo": "MemTotal: 99999999 kB\nMemAvailable: 16000000 kB"}, {}, 4),
        (V2 | {"sys/fs/cgroup/slurm/job_7/memory.max": 24 * GIB}, {}, 6),
        (V2 | {"sys/fs/cgroup/slurm/job_7/step_0/memory.max": "max"}, {}, 64),
        (V2 | {"sys/fs/cgroup/slurm/cpu.max": "250000 100000"}, {}, 3),
        (V2 | {"sys/fs/cgroup/cpu.max": "max 100000"}, {}, 64),
        (V1 | {"sys/fs/cgroup/memory/memory.limit_in_bytes": 8 * GIB}, {}, 2),
        (
            V1
            | {
                "sys/fs/cgroup/cpu,cpuacct/docker/a/cpu.cfs_quota_us": 500000,
                "sys/fs/cgroup/cpu,cpuacct/docker/a/cpu.cfs_period_us": 100000,
            },
            {},
            5,
        ),
        ({}, {"SLURM_CPUS_PER_TASK": "8"}, 8),
        ({}, {"SLURM_CPUS_PER_TASK": "8", "SLURM_MEM_PER_CPU": "1024"}, 2),
        ({}, {"SLURM_MEM_PER_NODE": "1024"}, 1),
        ({}, {"SLURM_MEM_PER_NODE": "1024", "MAX_JOBS": "12"}, 12),
    ],
)
def test_jobs_stay_within_what_the_process_may_use(
    tmp_path, monkeypatch, files, variables, expected
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert jobs(4, variables, tmp_path) == expected
