"""A real `deepspeed launch/pretrain.sh` job, watched from outside."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from relspace.runtime.run_log import METRICS, read_metrics

ROOT = Path(__file__).parents[1]
SECONDS_BETWEEN_LOOKS, LOOKS_BETWEEN_MEMORY_READINGS = 0.002, 250
SHORTEST_STRETCH = 0.4


@dataclass(frozen=True)
class Launch:
    seconds: float
    marks: list[tuple[float, int]]
    """Seconds since the launch and steps done, at moments when the job had just reported."""
    metrics: list[dict[str, float]]
    peak_bytes: int
    """On a GPU, all that the job takes from it, caches included. On a CPU, its largest process."""
    plan: str
    """The job's own line on its batch, ZeRO stage, device and chunks."""


def launch(words: Sequence[object], folder: Path, device: torch.device, **environment: str) -> Launch:
    run, log = folder / "run", folder / "launcher.log"
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths} | environment
    command = [*_launcher(device), ROOT / "launch" / "pretrain.sh", *words, "--out", run]
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0
    marks, size, steps, looks, peak = [], 0, 0, 0, 0
    started = time.perf_counter()
    with log.open("w") as output:
        job = psutil.Popen(list(map(str, command)), env=environment, stdout=output, stderr=subprocess.STDOUT)
    while job.poll() is None:
        time.sleep(SECONDS_BETWEEN_LOOKS)
        with suppress(FileNotFoundError), (run / METRICS).open("rb") as rows:
            rows.seek(size)
            if added := rows.read():
                size, steps = size + len(added), steps + added.count(b"\n")
                if not marks or time.perf_counter() - started - marks[-1][0] > SHORTEST_STRETCH:
                    marks.append((time.perf_counter() - started, steps))
        if (looks := looks + 1) % LOOKS_BETWEEN_MEMORY_READINGS == 0:
            peak = max(peak, free - torch.cuda.mem_get_info(device)[0] if free else _largest_process(job))
    seconds, lines = time.perf_counter() - started, log.read_text(errors="replace").splitlines()
    if job.returncode:
        raise RuntimeError("\n".join([f"the job ended with status {job.returncode}", *lines[-30:]]))
    plan = next(line for line in lines if line.startswith("starting"))
    if f"1 x {device.type}" not in plan:
        raise RuntimeError(f"the job ran on another device: {plan}")
    return Launch(seconds, marks, read_metrics(run), peak, plan.partition(": ")[2])


def _launcher(device: torch.device) -> list[object]:
    """What the `deepspeed` script runs, for one rank. It would ignore CUDA_VISIBLE_DEVICES."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "").partition(",")[0]
    pinned = device.type == "cuda" and first.isdigit()
    rank = ["--include", f"localhost:{first}"] if pinned else ["--num_gpus", 1]
    address = ["--master_addr", "127.0.0.1", "--master_port", port]
    return [sys.executable, "-m", "deepspeed.launcher.runner", *rank, *address]


def _largest_process(job: psutil.Popen) -> int:
    with suppress(psutil.Error):
        return max(each.memory_info().rss for each in [job, *job.children(recursive=True)])
    return 0
