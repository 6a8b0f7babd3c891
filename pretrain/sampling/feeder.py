"""The Ray driver of one rank: it keeps a bounded queue of batches under way and hands them on in order."""

import signal
import time
from collections import deque
from contextlib import ExitStack, suppress
from itertools import islice
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from relspace.errors import JobError, UserError
from relspace.pretrain.sampling.sampler import Sampler
from relspace.runtime.ray_session import is_reachable, ray_session

BATCHES_AHEAD_PER_SAMPLER = 3
STALL_SECONDS = 120
HEAD_CHECKS_TO_FAIL = 3


def feed(rank: Connection, address: str | None, log_folder: Path | None) -> None:
    """Sends the cluster's address, takes an order, and sends batches or an error until the rank hangs up."""
    for number in (signal.SIGINT, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)  # they are meant for the rank; Ray's processes inherit this
    with suppress(EOFError, ConnectionError), ExitStack() as stack:
        try:
            address = stack.enter_context(ray_session(address, log_folder))
            rank.send(address)
            _send_batches(rank, address, *rank.recv())
        except (UserError, JobError) as error:
            rank.send(error)
        rank.recv()  # the node's other ranks may still need this cluster


def _send_batches(
    rank: Connection, address: str, arguments: tuple[Any, ...], steps: range, count: int
) -> None:
    """A killed sampler is restarted and its batches are drawn again, equal to the lost ones."""
    import ray

    options = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": -1, "scheduling_strategy": "SPREAD"}
    stored = [ray.put(each) for each in arguments]  # held, or a restart would not find them
    samplers = [ray.remote(**options)(Sampler).remote(*stored) for _ in range(count)]
    requests = (samplers[step % count].batch.remote(step) for step in steps)
    queue = deque(islice(requests, BATCHES_AHEAD_PER_SAMPLER * count))
    checked = delivered = time.monotonic()
    while queue and not rank.poll():
        if time.monotonic() - checked > 1:
            _check_head(address)
            checked = time.monotonic()
        try:
            batch = ray.get(queue[0], timeout=1)
        except ray.exceptions.GetTimeoutError:
            if time.monotonic() - delivered > STALL_SECONDS:
                raise JobError(f"the Ray samplers gave no batch for {STALL_SECONDS} seconds") from None
            continue
        except ray.exceptions.RayError as error:
            raise JobError("a Ray sampler failed: " + str(error).strip().splitlines()[-1]) from None
        queue.popleft()
        queue.extend(islice(requests, 1))
        rank.send(batch)
        delivered = time.monotonic()


def _check_head(address: str) -> None:
    """Without its head, Ray goes on for a minute but can restart no sampler."""
    for _ in range(HEAD_CHECKS_TO_FAIL):
        if is_reachable(address):
            return
        time.sleep(1)
    raise JobError(f"the Ray head at {address} is gone")
