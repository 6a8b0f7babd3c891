"""Work on all of this machine's cores. Forked processes start at once, where Ray takes seconds."""

import gc
import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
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

_work: Callable[[Any], Any]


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


def on_all_cores(work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
    """`map`, with a few items under way for each core. A single item is done in this process."""
    remaining = iter(items)
    opening = list(islice(remaining, min(available_cpus(), MOST_WORKERS)))
    if len(opening) < 2 or sys.platform != "linux" or multiprocessing.current_process().daemon:
        yield from map(work, chain(opening, remaining))
        return
    pool = ProcessPoolExecutor(len(opening), multiprocessing.get_context("fork"), _start, (work,))
    pending: deque[Future[Result]] = deque()
    try:
        for item in chain(opening, remaining):
            pending.append(pool.submit(_run, item))
            if len(pending) > 2 * len(opening):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool:
        raise JobError("a worker process was killed, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)
