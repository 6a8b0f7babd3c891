"""`ordered_map` on Ray Data: one task reads, many work, and the caller takes their results in order."""

import logging
import pickle
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa
from threadpoolctl import threadpool_limits

from relspace.errors import JobError, UserError
from relspace.runtime.ray_session import ray_session

# Over half a second of work, since Ray's worker waits about a tenth of one for its next task.
BLOCK_BYTES = 2**24


@contextmanager
def _settings() -> Iterator[None]:
    import ray.data

    context = ray.data.DataContext.get_current().copy()
    context.target_max_block_size = BLOCK_BYTES
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_options.preserve_order = context.raise_original_map_exception = True
    logger = logging.getLogger("ray.data")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with ray.data.DataContext.current(context):
            yield
    finally:
        logger.setLevel(level)


def _table(items: Iterable[Any]) -> pa.Table:
    return pa.table({"item": pa.array(map(pickle.dumps, items), pa.large_binary())})


def _items(table: pa.Table) -> Iterator[Any]:
    return map(pickle.loads, table["item"].to_pylist())


def _read_task(_: object, read: Callable[[], Iterable[Any]]) -> Iterator[pa.Table]:
    yield from (_table([item]) for item in read())


@lru_cache(maxsize=1)
def _fetched(work: Any) -> Callable[[Any], Any]:
    import ray

    threadpool_limits(1)  # a worker has one core, and NumPy may have loaded before Ray said so
    return ray.get(work)


def _work_task(table: pa.Table, work: Any) -> pa.Table:
    return _table(map(_fetched(work), _items(table)))


def map_on_ray(
    work: Callable[[Any], Any], read: Callable[[], Iterable[Any]], address: str | None
) -> Generator[Any, None, None]:
    with ray_session(address), _settings():
        import ray.data

        # The reader asks for no CPU: it mostly waits, and would otherwise keep one from working.
        reading, working = partial(_read_task, read=read), partial(_work_task, work=ray.put(work))
        blocks = ray.data.from_items([0]).map_batches(reading, batch_size=None, num_cpus=0)
        results = blocks.map_batches(working, batch_size=None, batch_format="pyarrow", num_cpus=1)
        try:
            for table in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                yield from _items(table)
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            if isinstance(cause, UserError):
                raise UserError(str(cause)) from None
            hint = "; every node needs the input at the same path" * isinstance(cause, FileNotFoundError)
            raise JobError(f"a Ray task failed: {str(cause).strip().splitlines()[0]}{hint}") from None
