"""Instances from any supported file or folder, or from rows in memory."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from relspace.data.folders import check_readable, expand_paths
from relspace.data.formats.detection import open_source
from relspace.data.formats.items import ItemParser, check_instance
from relspace.data.formats.records import OPENNRE, named_format
from relspace.data.formats.source import SAMPLE_ROWS, RowSource
from relspace.data.formats.standoff import lead_files
from relspace.data.inputs import Data, Items, peek, plain, split_inputs
from relspace.data.instance import Instance
from relspace.data.json_lines import parse_record
from relspace.data.label_names import read_label_names
from relspace.data.labels import CONTROL_CHARACTER, LabelBook
from relspace.data.marked_text import parse_marked
from relspace.data.options import ReadOptions
from relspace.data.report import ROW_ERRORS, ReadReport, explain
from relspace.data.spans import compose_accents
from relspace.errors import UserError, flag

__all__ = [
    "CONTROL_CHARACTER",
    "ReadReport",
    "RowBlock",
    "as_instances",
    "check_readable",
    "expand_paths",
    "read_blocks",
    "read_every_row",
    "read_instances",
]

DEFAULT_OPTIONS = ReadOptions()
BLOCK_CHARACTERS = 6_000_000
UNUSABLE = "an entity of the row is not in its text; `relspace convert` writes the usable rows"


def _instances_of(
    source: RowSource,
    options: ReadOptions,
    report: ReadReport,
    book: LabelBook,
    labelled: bool,
    whole: bool = False,
    first: int = 1,
) -> Iterator[Instance]:
    if source.format not in report.formats:
        report.formats.append(source.format)
    parse, counts, left_out = source.parse, report.counts, report.counts["left_out"]
    for ordinal, (line, row) in enumerate(source.rows, first):
        try:
            instances = parse(row, counts)
            if whole and counts["left_out"] > left_out:
                raise UserError(UNUSABLE)
            for instance in instances:
                if labelled and not instance.labels:
                    raise UserError(
                        f"the row has no label (in a table, {flag('label_column')} names the column)"
                    )
                instance.labels, instance.inside_words = book[instance.labels], True
        except ROW_ERRORS as error:
            failure = source.origin.error(line, explain(error), ordinal)
            if not options.skip_bad_rows:
                raise failure from None
            counts["skipped"] += 1
            report.first_skipped = report.first_skipped or str(failure)
        else:
            for instance in instances:
                yield instance if instance.text.isascii() else compose_accents(instance)


def _sources(
    inputs: list[Path | Items], options: ReadOptions
) -> Iterator[tuple[Path | Items, bool, Iterator[RowSource]]]:
    """Each input, whether it must hold an instance, and its files. One of a set of files need not."""
    groups = [(each, expand_paths(each) if isinstance(each, Path) else [each]) for each in inputs]
    leads = lead_files([file for _, files in groups for file in files if isinstance(file, Path)])
    for given, files in groups:
        chosen = filter(None, (leads.get(file, file) if isinstance(file, Path) else file for file in files))
        is_in_set = isinstance(given, Path) and given in leads and len(groups) > 1
        yield given, not is_in_set, filter(None, (open_source(file, options) for file in chosen))


def _no_instance(given: Path | Items, report: ReadReport) -> UserError:
    return UserError(f"{given} holds no instance" + (f" ({report.summary()})" if report.summary() else ""))


def _read(
    data: Data, options: ReadOptions, report: ReadReport | None, labelled: bool, name: str, whole: bool
) -> Iterator[Instance]:
    inputs, notes = split_inputs(data, name), report or ReadReport()
    book = LabelBook(read_label_names(options.label_names), options.no_relation)
    for given, lacks_one, sources in _sources(inputs, options):
        for source in sources:
            instances = _instances_of(source, options, notes, book, labelled, whole)
            if first := next(instances, None):
                lacks_one = False
                yield first
                yield from instances
        if lacks_one:
            raise _no_instance(given, notes)
    notes.counts["unnamed"] += len(book.unnamed)
    if report is None and notes.summary():
        logging.getLogger(__name__).warning(f"{', '.join(map(str, inputs))}: {notes.summary()}")


@dataclass
class RowBlock:
    """Raw rows with their parser, so that Ray's workers can share the cost of reading."""

    source: RowSource
    first: int
    share: float
    """Of a full block, which has about BLOCK_CHARACTERS."""
    options: ReadOptions
    book: LabelBook
    labelled: bool

    def instances(self, report: ReadReport) -> Iterator[Instance]:
        return _instances_of(self.source, self.options, report, self.book, self.labelled, first=self.first)


def read_blocks(paths: Sequence[Path], options: ReadOptions, labelled: bool) -> Iterator[RowBlock]:
    """What `read_instances` would read. Blocks that travel cannot compare their spellings of a label."""
    book = LabelBook(read_label_names(options.label_names), options.no_relation)
    for given, lacks_one, sources in _sources([*paths], options):
        notes = ReadReport()
        for source in sources:
            opening, rows = peek(iter(source.rows), 20)
            size, first = max(1, BLOCK_CHARACTERS * len(opening) // len(str(opening))), 1
            while some := list(islice(rows, size)):
                block = RowBlock(replace(source, rows=some), first, len(some) / size, options, book, labelled)
                lacks_one, first = lacks_one and not any(block.instances(notes)), first + size
                yield block
        if lacks_one:
            raise _no_instance(given, notes)


def read_instances(
    data: Data,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    report: ReadReport | None = None,
    labelled: bool = False,
    name: str = "data",
) -> Iterator[Instance]:
    """Stream instances, each file in whatever format its content shows.

    Args:
        data: Files or folders; or dicts, marked sentences or instances; or a DataFrame or a Dataset.
        options: What the data does not say itself, such as its columns.
        report: Counts what was skipped, repaired or ambiguous. Without one, the counts are logged.
        labelled: Refuse a row that has no label.
        name: Stands for rows in memory in messages, as in "data[3]: the head is empty".

    Example:
        >>> row = {"text": "Ada founded Acme.", "head": "Ada", "tail": "Acme", "relation": "founded"}
        >>> next(read_instances([row])).labels
        ('founded',)
    """
    return _read(data, options, report, labelled, name, whole=False)


def read_every_row(
    data: Data, options: ReadOptions, labelled: bool, *, report: ReadReport | None = None, name: str = "data"
) -> Iterator[Instance]:
    """For rows that are scored or predicted, of which none is lost whatever the options say."""
    try:
        yield from _read(data, replace(options, skip_bad_rows=False), report, labelled, name, whole=True)
    except UserError as error:
        if not options.skip_bad_rows and not str(error).endswith(UNUSABLE):
            raise
        raise UserError(f"{error}; no row of a file that is scored or predicted is skipped") from None


def as_instances(sentences: Iterable[Any], name: str = "sentences") -> list[Instance]:
    """One checked instance for each marked sentence, record or instance.

    A record in our own layout is read as we write it, so that its meaning never depends on its batch."""
    if isinstance(sentences, str | dict | Instance | Path):
        raise UserError("give a list of sentences, even for one; `read_instances` reads them from a file")
    items = Items(name, sentences)
    rows = [item for _, item in items]
    parse, counts = ItemParser(rows[:SAMPLE_ROWS], DEFAULT_OPTIONS), Counter[str]()
    for position, item in enumerate(rows):
        try:
            if isinstance(item, Instance):
                check_instance(item)
            elif type(item) is str:
                rows[position] = parse_marked(item if item.isascii() else plain(item))
            elif (
                type(item) is dict
                and "h" in item
                and named_format(record := plain(item), DEFAULT_OPTIONS) == OPENNRE
            ):
                rows[position] = parse_record(record, counts)
            elif len(instances := parse(item, counts)) == 1:
                rows[position] = replace(instances[0], inside_words=True)
            else:
                raise UserError(f"the row gives {len(instances)} entity pairs; `read_instances` lists them")
        except ROW_ERRORS as error:
            raise items.origin.error(position, explain(error)) from None
    return rows
