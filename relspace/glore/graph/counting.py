"""Counting a corpus: one task reads, many parse and count, and this process adds up."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from relspace.data.inputs import Items, paths_in
from relspace.data.options import ReadOptions
from relspace.data.reading import ReadReport, expand_paths, read_instances
from relspace.glore.graph.chunks import Chunk, read_chunks
from relspace.glore.graph.stored import PathGraph
from relspace.glore.graph.tally import Counting, Tally
from relspace.glore.options import Filters
from relspace.runtime.parallel import ordered_map
from relspace.runtime.progress import Progress
from relspace.runtime.ray_session import check_cluster

log = logging.getLogger(__name__)


def _read(data: list[Path | Items], options: ReadOptions) -> Iterator[Chunk | str]:
    """The reader's notes come last. They travel with the chunks, since the reader may be on another node."""
    report = ReadReport()
    yield from read_chunks(data, options, report)
    if notes := report.summary():
        yield notes


def _count(counting: Counting, chunk: Chunk | str) -> Tally | str:
    return chunk if isinstance(chunk, str) else counting.tally(*chunk.decode())


def count_corpus(
    data: Sequence[Path | Items],
    facts: Path | Items | None,
    exclude: Sequence[Path | Items],
    filters: Filters,
    pipeline: str,
    options: ReadOptions,
    ray_address: str | None,
) -> PathGraph:
    check_cluster(ray_address)
    first = next(read_instances(data, options, report=ReadReport()))
    counting, total = Counting.prepare(first, facts, exclude, filters, pipeline, options), Tally()
    size = sum(file.stat().st_size for file in expand_paths(paths_in(data)))
    read = partial(_read, [each.absolute() if isinstance(each, Path) else each for each in data], options)
    tallies = ordered_map(partial(_count, counting), read, size=size, ray_address=ray_address)
    with closing(tallies), Progress("counting", rate_unit="instances") as progress:
        for tally in tallies:
            if isinstance(tally, str):
                log.warning("the data: %s", tally)
            else:
                total.add(tally)
                progress.advance(tally.instances)
    return PathGraph(*counting.edges(total))
