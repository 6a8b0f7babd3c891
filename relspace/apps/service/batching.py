"""Joins the requests that arrive while the model is busy into one call."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple

Work = Callable[[list[Any]], Sequence[Any]]
"""Gives one result an item."""

ITEMS_AT_ONCE = 64


class Submission(NamedTuple):
    work: Work
    items: list[Any]
    done: "asyncio.Future[list[Any]]"


class Batcher:
    """All work runs on one thread. A lone request starts at once; none waits for a batch to fill."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "relspace-model")
        self._waiting: deque[Submission] = deque()
        self._draining: asyncio.Task[None] | None = None

    async def submit(self, work: Work, items: list[Any]) -> list[Any]:
        job = Submission(work, items, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if not self._draining or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await job.done

    def close(self) -> None:
        self._thread.shutdown()

    async def _drain(self) -> None:
        while self._waiting:
            batch = [self._waiting.popleft()]
            room, others = ITEMS_AT_ONCE - len(batch[0].items), deque[Submission]()
            for job in self._waiting:
                if job.work == batch[0].work and len(job.items) <= room:
                    batch.append(job)
                    room -= len(job.items)
                else:
                    others.append(job)
            self._waiting = others
            await self._run(batch)

    async def _run(self, batch: list[Submission]) -> None:
        items = [item for job in batch for item in job.items]
        try:
            results = iter(
                await asyncio.get_running_loop().run_in_executor(self._thread, batch[0].work, items)
            )
        except Exception as error:
            if len(batch) > 1:  # one request's failure is not the others'
                for job in batch:
                    await self._run([job])
            elif not batch[0].done.cancelled():
                batch[0].done.set_exception(error)
            return
        for job in batch:
            own = list(islice(results, len(job.items)))
            if not job.done.cancelled():
                job.done.set_result(own)
