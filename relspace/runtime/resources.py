"""What this job may use, which on a shared node is less than the host has."""

import ctypes
import os
import platform
import sys
from pathlib import Path

CGROUP_CPU_LIMIT = Path("/sys/fs/cgroup/cpu.max")
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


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


def compute_threads() -> int:
    """As many as torch uses, or would if it were imported."""
    if torch := sys.modules.get("torch"):
        return min(torch.get_num_threads(), available_cpus())
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(asked), available_cpus()) if asked.isdecimal() and int(asked) else available_cpus()


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "relspace"


def keep_freed_memory() -> None:
    """For the rest of the process. glibc would return large blocks, for each step to fault in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, -1)
