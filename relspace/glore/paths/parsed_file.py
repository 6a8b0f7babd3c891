"""Writing instances with their parses and shortest paths."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import orjson

from relspace.data.conllu import Treebank
from relspace.data.instance import Instance
from relspace.data.json_lines import from_record, to_record
from relspace.data.writing import json_line, row_writer
from relspace.glore.graph.chunks import Chunk, as_chunks
from relspace.glore.options import DEFAULT_PIPELINE
from relspace.glore.paths.parsing import with_parses
from relspace.glore.paths.shortest import NoPath, find_path
from relspace.runtime.parallel import ordered_map
from relspace.runtime.progress import Progress


def _lines(chunk: Chunk, pipeline: str, treebank: Treebank | None) -> tuple[list[bytes], Counter[str]]:
    instances = [from_record(orjson.loads(line)) for line in chunk.lines.split(b"\n")]
    if treebank:
        for instance in instances:
            instance.words = treebank.words(instance.text)
    lines, skipped = [], Counter[str]()
    for instance in with_parses(instances, pipeline):
        path = find_path(instance)
        if isinstance(path, NoPath):
            skipped[path.name] += 1
        record = to_record(instance) | {"path": path if isinstance(path, str) else None}
        lines.append(json_line(record))
    return lines, skipped


def write_parsed(
    out: Path, instances: Iterable[Instance], pipeline: str = DEFAULT_PIPELINE, conllu: Path | None = None
) -> tuple[int, Counter[str]]:
    """Whole or not at all. Returns the number of rows, and of those without a path by cause."""
    work = partial(_lines, pipeline=pipeline, treebank=Treebank(conllu) if conllu else None)
    count, without_path = 0, Counter[str]()
    with row_writer(out) as file, Progress("parsing", rate_unit="instances") as progress:
        for lines, skipped in ordered_map(work, partial(as_chunks, instances)):
            file.writelines(lines)
            without_path.update(skipped)
            count += len(lines)
            progress.advance(len(lines))
    return count, without_path
