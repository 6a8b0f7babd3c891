"""Calls a function in a new process, where a crash or a spoilt CUDA state harms nobody else."""

import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from relspace.errors import JobError


class IsolatedError(JobError):
    """The message reads on from a subject: "the check" + "ended with status 1 (...)"."""


def call_isolated(function: str, *calls: dict[str, Any], seconds: float) -> list[Any]:
    """Calls `module:name` once for each dict of keywords, all at the same time. Values travel as JSON.

    The first failure ends the other calls, which may be waiting for that one.
    """
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with ExitStack() as stack:
        folder, running = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        results = [folder / f"{number}.json" for number in range(len(calls))]
        for keywords, result in zip(calls, results, strict=True):
            command = [sys.executable, "-P", "-m", __name__, function, json.dumps(keywords), str(result)]
            with (log := result.with_suffix(".log")).open("wb") as file:
                running[log] = stack.enter_context(
                    subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL, stderr=file)
                )
            stack.callback(running[log].kill)
        _wait_for_all(running, seconds)
        return [json.loads(result.read_bytes()) for result in results]


def _wait_for_all(running: dict[Path, subprocess.Popen[bytes]], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while {process.poll() for process in running.values()} != {0}:
        for log in (log for log, process in running.items() if process.returncode):
            lines = log.read_text(errors="replace").strip().splitlines() or ["no message"]
            cause = next((line for line in reversed(lines) if "Error" in line), lines[-1])
            raise IsolatedError(f"ended with status {running[log].returncode} ({cause.strip()})")
        if time.monotonic() > deadline:
            raise IsolatedError(f"did not end within {seconds:g} seconds")
        time.sleep(0.02)


if __name__ == "__main__":
    _, name, arguments, answer = sys.argv
    Path(answer).write_text(json.dumps(pkgutil.resolve_name(name)(**json.loads(arguments))))
    os._exit(0)  # torch's teardown is slow, and NCCL's can hang
