"""A corpus as chunks of JSON lines, which are cheap to send to workers.

Where the chunks end depends on the files alone. A file that already holds parsed JSON lines is only cut,
so that the workers share the cost of decoding it.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import orjson

from relspace.data.files import MAX_ROW_CHARACTERS, error_at, open_bytes
from relspace.data.inputs import Items
from relspace.data.instance import Instance
from relspace.data.json_lines import from_record, to_record
from relspace.data.options import ReadOptions
from relspace.data.reading import ReadReport, expand_paths, read_instances
from relspace.data.report import ROW_ERRORS, explain
from relspace.errors import UserError
from relspace.glore.paths.parsing import INSTANCES_AT_ONCE
from relspace.glore.paths.shortest import NoPath, Parse

CHUNK_BYTES = 2 * 2**20
CONVERTED = "data"
COLUMNS = ("start", "end", "parent", "dependency")


class Chunk(NamedTuple):
    file: str
    first_line: int
    lines: bytes

    def decode(self, labelled: bool = False) -> tuple[list[Instance], list[str | NoPath]]:
        """The instances, without their words, and the paths in their own parses."""
        instances, paths = list[Instance](), list[str | NoPath]()
        latest, parse = None, None
        for number, line in enumerate(self.lines.split(b"\n"), self.first_line):
            if not line or line.isspace():
                continue
            try:
                record = orjson.loads(line)
                words = record.pop("words", None)  # making a `Word` of each would cost more than the rest
                instance = from_record(record)
                if labelled and not instance.labels:
                    raise UserError("the row has no label")
                if (instance.text, words) != latest:
                    latest = instance.text, words
                    parse = Parse(instance.text, *[words[name] for name in COLUMNS]) if words else None
                paths.append(parse.path(instance.head, instance.tail) if parse else NoPath.unparsed)
            except ROW_ERRORS as error:
                raise error_at(Path(self.file), number, explain(error)) from None
            instances.append(instance)
        return instances, paths


def _is_written_by_parse(path: Path) -> bool:
    with open_bytes(path) as file:
        try:
            keys = orjson.loads(file.readline(MAX_ROW_CHARACTERS)).keys()
        except ROW_ERRORS:
            return False
    return {"text", "h", "t", "words", "path"} <= keys


def _cut(path: Path) -> Iterator[Chunk]:
    line = 1
    with open_bytes(path) as file:
        while lines := file.read(CHUNK_BYTES) + file.readline(MAX_ROW_CHARACTERS):
            yield Chunk(str(path), line, lines)
            line += lines.count(b"\n")


def as_chunks(instances: Iterable[Instance]) -> Iterator[Chunk]:
    remaining = iter(instances)
    while lines := [orjson.dumps(to_record(each)) for each in islice(remaining, INSTANCES_AT_ONCE)]:
        yield Chunk(CONVERTED, 1, b"\n".join(lines))


def read_chunks(
    inputs: Sequence[Path | Items],
    options: ReadOptions,
    report: ReadReport | None = None,
    *,
    labelled: bool = False,
) -> Iterator[Chunk]:
    """As `read_instances`, but the files from `parse` come first."""
    as_written = options == ReadOptions(no_relation=options.no_relation)
    paths = [each for each in inputs if as_written and isinstance(each, Path)]
    cut = [path for path in paths if all(map(_is_written_by_parse, expand_paths(path)))]
    for path in expand_paths(cut):
        yield from _cut(path)
    others = [each for each in inputs if each not in cut]
    yield from as_chunks(read_instances(others, options, report=report, labelled=labelled))
