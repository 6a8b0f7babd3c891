"""Time, memory and the hardware's limit, on a CPU or a GPU."""

import ctypes
import functools
import gc
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Event, Thread
from typing import Any, NamedTuple, Self

import numpy as np
import psutil
import torch

from relspace.kernels.products import linear

CPU = torch.device("cpu")
SECONDS_BETWEEN_SAMPLES = 0.5
LARGE_PRODUCT = {"cpu": 2048, "cuda": 8192}


class Timing(NamedTuple):
    seconds: float
    """The median of the rounds."""
    rounds: int
    start_up: float
    value: Any
    """What the last round returned."""


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def clocked(work: Callable[[], Any], device: torch.device = CPU) -> tuple[float, Any]:
    synchronize(device)
    started = time.perf_counter()
    value = work()
    synchronize(device)
    return time.perf_counter() - started, value


def rate_of(count: int, work: Callable[[], Any], device: torch.device = CPU) -> float:
    return count / clocked(work, device)[0]


def cpu_clocked(work: Callable[[], Any]) -> tuple[float, Any]:
    """This process's CPU seconds, which other work on the machine disturbs less."""
    started, value = time.process_time(), work()
    return time.process_time() - started, value


def median_time(
    work: Callable[[], Any],
    device: torch.device,
    budget: float,
    warm_up: Callable[[], Any] | None = None,
    fewest: int = 3,
) -> Timing:
    """Repeats `work` until the budget of seconds is spent, after one untimed round or `warm_up`."""
    start_up, value = clocked(warm_up or work, device)
    times: list[float] = []
    while len(times) < fewest or sum(times) < budget:
        seconds, value = clocked(work, device)
        times.append(seconds)
    return Timing(statistics.median(times), len(times), start_up, value)


def seconds_per_step(marks: Sequence[tuple[float, int]]) -> tuple[float, float, int]:
    """The median, mean and count of the stretches between (clock, steps done) in a job's last two thirds."""
    late = [mark for mark in marks if mark[1] >= marks[-1][1] / 3]
    seconds, steps = np.diff(late if len(late) > 1 else marks[-2:], axis=0).T
    return float(np.median(seconds / steps)), float(seconds.sum() / steps.sum()), len(steps)


@functools.cache
def limit_flops(device: torch.device, dtype: torch.dtype) -> float:
    """The best rate of a large matrix product."""
    size = LARGE_PRODUCT[device.type]
    matrix = torch.randn(size, size, device=device, dtype=dtype)
    return 2 * size**3 / min(clocked(lambda: linear(matrix, matrix), device)[0] for _ in range(8))


class PeakMemory:
    """The most bytes in use beyond those at the start: a GPU's tensors, or this process's resident set."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._over, self.bytes = device, Event(), 0

    def __enter__(self) -> Self:
        gc.collect()
        if self._device.type == "cuda":
            torch.cuda.init()  # the allocator's statistics do not start CUDA by themselves
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(self._device)
            self._before = torch.cuda.memory_allocated(self._device)
        else:
            with suppress(AttributeError):  # glibc keeps what earlier work has freed
                ctypes.CDLL(None).malloc_trim(0)
            self._before = psutil.Process().memory_info().rss
            Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        if self._device.type == "cuda":
            self.bytes = torch.cuda.max_memory_allocated(self._device) - self._before

    def _watch(self) -> None:
        process = psutil.Process()
        while not self._over.wait(0.02):
            self.bytes = max(self.bytes, process.memory_info().rss - self._before)


def peak_resident_bytes() -> int:
    """Of this process, since it began."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


class ProgramUse(NamedTuple):
    """Memory is the peak proportional set size, in bytes."""

    seconds: float
    output: str
    cpu_seconds: float = 0
    """Of the program and all its workers."""
    cpu_seconds_alone: float = 0
    """Until it had workers."""
    own_memory: int = 0
    total_memory: int = 0


def run_module(
    *words: object, watch: bool = True, reached: Callable[[], object] = lambda: False
) -> ProgramUse:
    """`python -m WORDS`, measured until it has `reached` a point or ends. A `watch` costs time."""
    with tempfile.TemporaryFile("w+") as output:
        started, cpu, alone, own, total = time.perf_counter(), dict[int, float](), 0.0, 0, 0
        program = psutil.Popen(
            [sys.executable, "-m", *map(str, words)], stdin=subprocess.DEVNULL, stdout=output
        )
        while program.poll() is None and not reached():
            sizes = []
            for process in [program, *program.children(recursive=True)] if watch else ():
                with suppress(psutil.Error):
                    cpu[process.pid] = sum(process.cpu_times()[:2])
                    sizes.append(process.memory_full_info().pss)
            if sizes:
                own, total = max(own, sizes[0]), max(total, sum(sizes))
                alone = sum(cpu.values()) if len(cpu) == 1 else alone
            with suppress(psutil.TimeoutExpired):
                program.wait(SECONDS_BETWEEN_SAMPLES)
        seconds = time.perf_counter() - started
        if program.wait():
            sys.exit(f"{' '.join(map(str, words))} failed")
        output.seek(0)
        return ProgramUse(seconds, output.read(), sum(cpu.values()), alone, own, total)
