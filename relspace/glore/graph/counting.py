"""Counting a corpus: one task reads, many parse and count, and this process adds up."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from relspace.data.options import ReadOptions
from relspace.data.reading import DEFAULT_OPTIONS, ReadReport, expand_paths, read_instances
from relspace.glore.graph.chunks import Chunk, read_chunks
from relspace.glore.graph.stored import NO_FILTERS, PathGraph
from relspace.glore.graph.tally import Counting, Tally
from relspace.glore.options import DEFAULT_PIPELINE, Filters
from relspace.runtime.parallel import ordered_map
from relspace.runtime.progress import Progress
from relspace.runtime.ray_session import check_cluster

log = logging.getLogger(__name__)


def _read(data: list[Path], options: ReadOptions) -> Iterator[Chunk | str]:
    """The reader's notes come last. They travel with the chunks, since the reader may be on another node."""
    report = ReadReport()
    yield from read_chunks(data, options, report)
    if notes := report.summary():
        yield notes


def _count(counting: Counting, chunk: Chunk | str) -> Tally | str:
    return chunk if isinstance(chunk, str) else counting.tally(*chunk.decode())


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
    data = [Path(data)] if isinstance(data, Path | str) else list(map(Path, data))
    first = next(read_instances(data, options, report=ReadReport()))
    counting, total = Counting.prepare(first, facts, exclude, filters, pipeline, options), Tally()
    size = sum(file.stat().st_size for file in expand_paths(data))
    read = partial(_read, [path.absolute() for path in data], options)
    tallies = ordered_map(partial(_count, counting), read, size=size, ray_address=ray_address)
    with closing(tallies), Progress("counting", rate_unit="instances") as progress:
        for tally in tallies:
            if isinstance(tally, str):
                log.warning("the data: %s", tally)
            else:
                total.add(tally)
                progress.advance(tally.instances)
    return PathGraph(*counting.edges(total))
