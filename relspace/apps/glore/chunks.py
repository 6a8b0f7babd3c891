"""A corpus as chunks of JSON lines, which are cheap to send to workers.

Where the chunks end depends on the files alone. A file that already holds parsed JSON lines is only cut,
so that the workers share the cost of decoding it.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import orjson

from relspace.apps.glore.parsing import INSTANCES_AT_ONCE
from relspace.apps.glore.paths import NoPath, Parse
from relspace.apps.glore.tally import Counting, Tally
from relspace.data.files import MAX_ROW_CHARACTERS, error_at, open_bytes
from relspace.data.instance import Instance
from relspace.data.json_lines import from_record, to_record
from relspace.data.options import ReadOptions
from relspace.data.reading import ReadReport, read_instances
from relspace.data.report import ROW_ERRORS, explain

# Over half a second of work, since a worker waits about a tenth of one for its next task.
CHUNK_BYTES = 24 * 2**20
PARSED_BYTES_A_SECOND = 40e6
CONVERTED = "--data"
COLUMNS = ("start", "end", "parent", "dependency")


class Chunk(NamedTuple):
    file: str
    first_line: int
    lines: bytes

    @property
    def seconds(self) -> float:
        """Roughly what counting it costs one core, which is mostly parsing."""
        return 1.5 if self.file == CONVERTED else len(self.lines) / PARSED_BYTES_A_SECOND


def _is_written_by_parse(path: Path) -> bool:
    if path.is_dir():
        return False
    with open_bytes(path) as file:
        try:
            return {"text", "h", "t", "words", "path"} <= orjson.loads(
                file.readline(MAX_ROW_CHARACTERS)
            ).keys()
        except ROW_ERRORS:
            return False


def _cut(path: Path) -> Iterator[Chunk]:
    line = 1
    with open_bytes(path) as file:
        while lines := file.read(CHUNK_BYTES) + file.readline(MAX_ROW_CHARACTERS):
            yield Chunk(str(path), line, lines)
            line += lines.count(b"\n")


def read_chunks(paths: Sequence[Path], options: ReadOptions, report: ReadReport) -> Iterator[Chunk]:
    as_written = options == ReadOptions(no_relation=options.no_relation)
    cut = [path for path in paths if as_written and _is_written_by_parse(path)]
    for path in cut:
        yield from _cut(path)
    instances = read_instances([path for path in paths if path not in cut], options, report=report)
    while lines := [orjson.dumps(to_record(each)) for each in islice(instances, INSTANCES_AT_ONCE)]:
        yield Chunk(CONVERTED, 1, b"\n".join(lines))


def tally_chunk(counting: Counting, chunk: Chunk) -> Tally:
    instances, paths = list[Instance](), list[str | NoPath]()
    latest, parse = None, None
    for number, line in enumerate(chunk.lines.split(b"\n"), chunk.first_line):
        if not line or line.isspace():
            continue
        try:
            record = orjson.loads(line)
            words = record.pop("words", None)  # as columns: making a `Word` of each costs more than the rest
            instance = from_record(record)
            if (instance.text, words) != latest:
                latest = instance.text, words
                parse = Parse(instance.text, *(words[name] for name in COLUMNS)) if words else None
            paths.append(parse.path(instance.head, instance.tail) if parse else NoPath.unparsed)
        except ROW_ERRORS as error:
            raise error_at(Path(chunk.file), number, explain(error)) from None
        instances.append(instance)
    return counting.tally(instances, paths)
