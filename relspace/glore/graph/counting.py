"""Counting a corpus: one task reads, many parse and count, and this process adds up."""

import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from threadpoolctl import threadpool_limits

from relspace.data.options import ReadOptions
from relspace.data.reading import DEFAULT_OPTIONS, ReadReport, expand_paths, read_instances
from relspace.glore.graph.chunks import Chunk, read_chunks
from relspace.glore.graph.stored import NO_FILTERS, PathGraph
from relspace.glore.graph.tally import Counting, Tally
from relspace.glore.options import DEFAULT_PIPELINE, Filters
from relspace.glore.workers import on_all_cores
from relspace.runtime.progress import Progress
from relspace.runtime.ray_data import rows_on_ray
from relspace.runtime.ray_session import check_cluster, ray_session

# Ray Data repeats the task of a worker that dies, which on a long job is worth its start and its overhead.
BYTES_WITHOUT_RAY = 8 * 2**30
# Over half a second of work, since Ray's worker waits about a tenth of one for its next task.
RAY_CHUNK_BYTES = 24 * 2**20
BLOCK_BYTES = 2**18
NOTES = ""
"""The file name of a last chunk, which holds the reader's notes."""


def _read_task(_: pa.Table, data: list[Path], options: ReadOptions) -> Iterator[pa.Table]:
    def table(chunk: Chunk) -> pa.Table:
        return pa.table({name: [value] for name, value in chunk._asdict().items()})

    report = ReadReport()
    yield from map(table, read_chunks(data, options, report, size=RAY_CHUNK_BYTES))
    yield table(Chunk(NOTES, 0, report.summary().encode()))


@lru_cache(maxsize=1)
def _shared(reference: Any) -> Counting:
    import ray

    threadpool_limits(1)  # a worker has one core, and NumPy may have loaded before Ray said so
    return ray.get(reference)


def _count_task(table: pa.Table, counting: Any) -> pa.Table:
    total, notes = Tally(), ""
    for chunk in (Chunk(**row) for row in table.to_pylist()):
        if chunk.file == NOTES:
            notes = chunk.lines.decode()
        else:
            total.add(_shared(counting).tally(*chunk.decode()))
    return pa.Table.from_pylist([{**total.to_row(), "notes": notes}])


def tallies_on_ray(
    counting: Counting, data: Sequence[Path], options: ReadOptions
) -> Generator[Tally, None, None]:
    """Needs a Ray session."""
    import ray

    read = partial(_read_task, data=[path.absolute() for path in data], options=options)
    with closing(rows_on_ray(read, partial(_count_task, counting=ray.put(counting)), BLOCK_BYTES)) as rows:
        for row in rows:
            _print_notes(row["notes"])
            yield Tally.from_row(row)


def _print_notes(notes: str) -> None:
    if notes:
        print(f"--data: {notes}", file=sys.stderr)


def count_paths(
    data: Path | Sequence[Path],
    facts: Path | None = None,
    *,
    exclude: Sequence[Path] = (),
    filters: Filters = NO_FILTERS,
    pipeline: str = DEFAULT_PIPELINE,
    options: ReadOptions = DEFAULT_OPTIONS,
    ray_address: str | None = None,
) -> PathGraph:
    """The graph of a corpus of any size. Ray Data counts a very large one, or any at `ray_address`."""
    check_cluster(ray_address)
    data, report = [Path(data)] if isinstance(data, Path | str) else list(map(Path, data)), ReadReport()
    first = next(read_instances(data, options, report=ReadReport()))
    counting, total = Counting.prepare(first, facts, exclude, filters, pipeline, options), Tally()
    with ExitStack() as stack:
        if ray_address or sum(file.stat().st_size for file in expand_paths(data)) > BYTES_WITHOUT_RAY:
            stack.enter_context(ray_session(ray_address))
            tallies = tallies_on_ray(counting, data, options)
        else:
            chunks = read_chunks(data, options, report)
            tallies = on_all_cores(lambda chunk: counting.tally(*chunk.decode()), chunks)
        stack.enter_context(closing(tallies))
        progress = stack.enter_context(Progress("counting", rate_unit="instances"))
        for tally in tallies:
            total.add(tally)
            progress.advance(tally.instances)
    _print_notes(report.summary())
    return PathGraph(*counting.edges(total))
