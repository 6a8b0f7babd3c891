"""Ray samplers that work ahead of one rank, through a bounded queue. Import inside a Ray session."""

import time
from collections import deque
from threading import Event, Thread
from typing import Any, Self

import ray

from relspace.pretrain.sampling import Sampler, Share
from relspace.runtime.ray_session import is_reachable

BATCHES_AHEAD_PER_SAMPLER = 3
POLL_SECONDS = 0.5
STALL_SECONDS = 120
HEAD_CHECKS_TO_FAIL = 3


class BatchStream:
    """A killed sampler is restarted and its batches are drawn again, equal to the lost ones."""

    def __init__(self, arguments: tuple[Any, ...], steps: range, samplers: int, address: str) -> None:
        """`arguments` are those of `Sampler`."""
        options = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": -1, "scheduling_strategy": "SPREAD"}
        actor = ray.remote(**options)(Sampler)
        self._arguments = [ray.put(each) for each in arguments]  # held, or a restart would not find them
        self._samplers = [actor.remote(*self._arguments) for _ in range(samplers)]
        self._steps = iter(steps)
        self._queue: deque[Any] = deque()
        self._waited = 0.0
        self._closed = Event()
        self.failure: str | None = None
        for _ in range(BATCHES_AHEAD_PER_SAMPLER * samplers):
            self._request()
        Thread(target=self._watch_head, args=(address,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    def poll(self) -> Share | None:
        """The next batch, or None after a short wait, so that the caller can heed a stop."""
        started = time.monotonic()
        try:
            share = ray.get(self._queue[0], timeout=POLL_SECONDS)
        except ray.exceptions.GetTimeoutError:
            self._waited += time.monotonic() - started
            if self._waited > STALL_SECONDS:
                self.failure = f"the Ray samplers gave no batch for {STALL_SECONDS} seconds"
            return None
        except ray.exceptions.RayError as error:
            self.failure = "a Ray sampler failed: " + str(error).strip().splitlines()[-1]
            return None
        self._waited = 0.0
        self._queue.popleft()
        self._request()
        return share

    def _request(self) -> None:
        if (step := next(self._steps, None)) is not None:
            self._queue.append(self._samplers[step % len(self._samplers)].share.remote(step))

    def _watch_head(self, address: str) -> None:
        """Ray would end this process, unsaved, a minute after losing its head."""
        misses = 0
        while not self._closed.wait(1):
            misses = 0 if is_reachable(address) else misses + 1
            if misses >= HEAD_CHECKS_TO_FAIL:
                self.failure = f"the Ray head at {address} is gone"
