"""`map` on many cores, with the results in order."""

import gc
import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import chain, islice
from threading import Thread
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from relspace.errors import JobError
from relspace.runtime.resources import available_cpus

Item = TypeVar("Item")
Result = TypeVar("Result")

# Beyond this the one reader cannot feed them, and each holds its own spaCy.
MOST_WORKERS = 16
OBJECTS_BETWEEN_COLLECTIONS = 200_000
# Ray Data repeats the task of a worker that dies, which on a long job is worth its start and its overhead.
BYTES_WITHOUT_RAY = 8 * 2**30

_work: Callable[[Any], Any]


def ordered_map(
    work: Callable[[Item], Result],
    read: Callable[[], Iterable[Item]],
    *,
    size: int = 0,
    ray_address: str | None = None,
) -> Generator[Result, None, None]:
    """`map(work, read())`, in forked processes, which start at once.

    Ray Data takes their place at `ray_address`, and for files whose `size` in bytes is very large. There
    `read` runs on a node too, so both functions must pickle."""
    if ray_address or size > BYTES_WITHOUT_RAY:
        from relspace.runtime.ray_data import map_on_ray

        return map_on_ray(work, read, ray_address)
    return _map_on_cores(work, iter(read()))


def in_order(requests: Iterable[Item], in_flight: int, wait: Callable[[Item], Any]) -> Iterator[Any]:
    """The results of lazily made requests, with at most `in_flight` of them under way."""
    pending: deque[Item] = deque()
    for request in requests:
        pending.append(request)
        if len(pending) >= in_flight:
            yield wait(pending.popleft())
    yield from map(wait, pending)


def _end_with_parent() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)


def _start(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=_end_with_parent, daemon=True).start()
    os.environ["OMP_NUM_THREADS"] = "1"  # for the libraries that load later
    threadpool_limits(1)
    gc.freeze()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)  # rows make many lists and no cycles


def _run(item: Any) -> Any:
    return _work(item)


def _map_on_cores(work: Callable[[Item], Result], items: Iterator[Item]) -> Generator[Result, None, None]:
    """A single item is done in this process."""
    opening = list(islice(items, min(available_cpus(), MOST_WORKERS)))
    if len(opening) < 2 or sys.platform != "linux" or multiprocessing.current_process().daemon:
        yield from map(work, chain(opening, items))
        return
    pool = ProcessPoolExecutor(len(opening), multiprocessing.get_context("fork"), _start, (work,))
    try:
        requests = (pool.submit(_run, item) for item in chain(opening, items))
        yield from in_order(requests, 2 * len(opening) + 1, Future.result)
    except BrokenProcessPool:
        raise JobError("a worker process was killed, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)
