"""Counting a corpus on Ray Data: one task reads, many parse and count, and this process adds up."""

import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import lru_cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa
from threadpoolctl import threadpool_limits

from relspace.apps.glore.chunks import Chunk, read_chunks, tally_chunk
from relspace.apps.glore.graph import NO_FILTERS, PathGraph
from relspace.apps.glore.options import DEFAULT_PIPELINE, Filters
from relspace.apps.glore.tally import Counting, Tally
from relspace.data.options import ReadOptions
from relspace.data.reading import DEFAULT_OPTIONS, ReadReport, read_instances
from relspace.runtime.progress import Progress
from relspace.runtime.ray_data import rows_on_ray
from relspace.runtime.ray_session import check_cluster, ray_session

# So little work is done before Ray would have paid for its start.
SECONDS_WITHOUT_RAY = 20
BLOCK_BYTES = 2**18
NOTES = ""
"""The file name of a last chunk, which holds the reader's notes."""


def _read_task(_: pa.Table, data: list[Path], options: ReadOptions) -> Iterator[pa.Table]:
    def table(chunk: Chunk) -> pa.Table:
        return pa.table({name: [value] for name, value in chunk._asdict().items()})

    report = ReadReport()
    yield from map(table, read_chunks(data, options, report))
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
            total.add(tally_chunk(_shared(counting), chunk))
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
    """The graph of a corpus of any size. Without `ray_address`, a small one is counted in this process."""
    check_cluster(ray_address)
    data, report = [Path(data)] if isinstance(data, Path | str) else list(map(Path, data)), ReadReport()
    first = next(read_instances(data, options, report=ReadReport()))
    counting, total = Counting.prepare(first, facts, exclude, filters, pipeline, options), Tally()
    work = accumulate(chunk.seconds for chunk in read_chunks(data, options, ReadReport()))
    tallies: Iterable[Tally] = map(partial(tally_chunk, counting), read_chunks(data, options, report))
    with ExitStack() as stack:
        if ray_address or any(seconds > SECONDS_WITHOUT_RAY for seconds in work):
            stack.enter_context(ray_session(ray_address))
            tallies = stack.enter_context(closing(tallies_on_ray(counting, data, options)))
        progress = stack.enter_context(Progress("counting", rate_unit="instances"))
        for tally in tallies:
            total.add(tally)
            progress.advance(tally.instances)
    _print_notes(report.summary())
    return PathGraph(*counting.edges(total))
