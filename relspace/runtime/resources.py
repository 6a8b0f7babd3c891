"""What this job may use, which on a shared node is less than the host has."""

import os
from pathlib import Path

CGROUP_CPU_LIMIT = Path("/sys/fs/cgroup/cpu.max")


def available_cpus() -> int:
    """The smallest of the CPU affinity, Slurm's allocation and the container's quota."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    if allocation := os.environ.get("SLURM_CPUS_ON_NODE"):
        limits.append(int(allocation))
    if CGROUP_CPU_LIMIT.exists():
        quota, period = CGROUP_CPU_LIMIT.read_text().split()
        if quota != "max":
            limits.append(int(quota) // int(period))
    return max(1, min(limits))


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "relspace"
