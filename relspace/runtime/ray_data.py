"""A corpus on Ray Data: one task reads, many work, and the caller takes their rows in order."""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from relspace.errors import JobError, UserError


@contextmanager
def _settings(block_bytes: int) -> Iterator[None]:
    import ray.data

    context = ray.data.DataContext.get_current().copy()
    context.target_max_block_size = block_bytes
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


def rows_on_ray(
    read: Callable[[Any], Iterator[pa.Table]], work: Callable[[pa.Table], Any], block_bytes: int
) -> Generator[dict[str, Any], None, None]:
    """Needs a Ray session. `read` ignores its argument, and `work` gets about `block_bytes` at a time."""
    import ray.data

    with _settings(block_bytes):
        # The reader asks for no CPU: it mostly waits, and would otherwise keep one from working.
        blocks = ray.data.from_items([0]).map_batches(read, batch_size=None, num_cpus=0)
        results = blocks.map_batches(work, batch_size=None, batch_format="pyarrow", num_cpus=1)
        try:
            for table in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                yield from table.to_pylist()
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            if isinstance(cause, UserError):
                raise UserError(str(cause)) from None
            hint = "; every node needs the input at the same path" * isinstance(cause, FileNotFoundError)
            raise JobError(f"a Ray task failed: {str(cause).strip().splitlines()[0]}{hint}") from None
