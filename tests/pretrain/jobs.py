"""Real pre-training processes, for tests and the fault benchmark."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import torch
from safetensors.torch import load_file

from relspace.runtime.run_log import read_metrics

LAUNCH = Path(__file__).parents[2] / "launch"
PROGRAMS = Path(sys.executable).parent
PATIENCE = 400
TIMINGS = ("sentences_per_second", "data_wait")
CPU_SETTINGS = {"CUDA_VISIBLE_DEVICES": "", "DS_ACCELERATOR": "cpu"}
GPU_SETTINGS = {"DS_ACCELERATOR": "cuda"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def launcher(ranks):
    options = ["--num_gpus", ranks, "--master_addr", "127.0.0.1", "--master_port", free_port()]
    return [sys.executable, "-m", "deepspeed.launcher.runner", *options, LAUNCH / "pretrain.sh"]


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while (asked := time.monotonic()) < deadline:
        if found := condition():
            return found
        time.sleep(0.005 + 4 * (time.monotonic() - asked))  # leaves most of the core to the job
    raise TimeoutError(f"gave up waiting for {what}")


class Process:
    """A command in its own process group. Its descendants are known by a mark in their environment."""

    def __init__(self, *words, gpu=False, **environment):
        self.mark = secrets.token_hex(8)
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        settings = {"PATH": f"{PROGRAMS}:{os.environ['PATH']}", "OMP_NUM_THREADS": "1", "TEST_JOB": self.mark}
        # Ray rewrites its workers' titles over their environment unless told not to.
        settings |= {"SPT_NOENV": "1"} | (GPU_SETTINGS if gpu else CPU_SETTINGS)
        self.popen = subprocess.Popen(
            list(map(str, words)),
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            env=os.environ | settings | environment,
            process_group=0,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.family():
            with suppress(psutil.Error):
                process.kill()
        self.popen.wait()

    @property
    def output(self):
        return os.pread(self._output.fileno(), 10**7, 0).decode()

    def family(self, word=""):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TEST_JOB") == self.mark and word in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def rank(self, number):
        (process,) = self.family(f"--local_rank={number}")
        return process

    def signal_group(self, number):
        os.killpg(self.popen.pid, number)

    def wait_for(self, condition, what):
        def check():
            found = condition()
            assert found or self.popen.poll() is None, f"ended before {what}:\n{self.output}"
            return found

        return wait_until(check, what)

    def finish(self):
        """The exit status, once every process of the job has gone by itself."""
        status = self.popen.wait(PATIENCE)
        wait_until(lambda: time.sleep(0.2) or not self.family(), "the job's processes to end")
        return status


def steps_logged(run):
    path = run / "metrics.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def saved_steps(run):
    return sorted(int(path.name.removeprefix("step-")) for path in run.glob("checkpoints/step-*"))


def history(run):
    return [{name: value for name, value in row.items() if name not in TIMINGS} for row in read_metrics(run)]


def weights(run):
    return load_file(run / "model" / "model.safetensors")


def assert_same_run(run, reference):
    assert history(run) == history(reference)
    torch.testing.assert_close(weights(run), weights(reference), rtol=0, atol=0)


def caught_saving(rank, run):
    """Leaves the rank suspended if it is inside a save."""
    if any(run.glob("checkpoints/.partial-*")):
        rank.suspend()
        if any(run.glob("checkpoints/.partial-*")):
            return True
        rank.resume()
    return False
