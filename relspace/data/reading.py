"""Instances from any supported file or folder, or from rows in memory."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from relspace.data.folders import check_readable, expand_paths
from relspace.data.formats.detection import open_source
from relspace.data.formats.items import ItemParser, check_instance
from relspace.data.formats.records import OPENNRE, named_format
from relspace.data.formats.source import SAMPLE_ROWS, RowSource
from relspace.data.formats.standoff import lead_files
from relspace.data.inputs import Data, Items, plain, split_inputs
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
    "as_instances",
    "check_readable",
    "expand_paths",
    "read_every_row",
    "read_instances",
]

DEFAULT_OPTIONS = ReadOptions()
UNUSABLE = "an entity of the row is not in its text; `relspace convert` writes the usable rows"


def _instances_of(
    source: RowSource, options: ReadOptions, report: ReadReport, book: LabelBook, labelled: bool, whole: bool
) -> Iterator[Instance]:
    if source.format not in report.formats:
        report.formats.append(source.format)
    parse, counts, left_out = source.parse, report.counts, report.counts["left_out"]
    for ordinal, (line, row) in enumerate(source.rows, 1):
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


def _read(
    data: Data, options: ReadOptions, report: ReadReport | None, labelled: bool, name: str, whole: bool
) -> Iterator[Instance]:
    inputs = split_inputs(data, name)
    groups = [(each, expand_paths(each) if isinstance(each, Path) else [each]) for each in inputs]
    notes = report or ReadReport()
    book = LabelBook(read_label_names(options.label_names), options.no_relation)
    leads = lead_files([file for _, files in groups for file in files if isinstance(file, Path)])
    for given, files in groups:
        empty = not (given in leads and len(groups) > 1) if isinstance(given, Path) else True
        for file in files:
            lead = leads.get(file, file) if isinstance(file, Path) else file
            if lead and (source := open_source(lead, options)):
                instances = _instances_of(source, options, notes, book, labelled, whole)
                if first := next(instances, None):
                    empty = False
                    yield first
                    yield from instances
        if empty:
            raise UserError(
                f"{given} holds no instance" + (f" ({notes.summary()})" if notes.summary() else "")
            )
    notes.counts["unnamed"] += len(book.unnamed)
    if report is None and notes.summary():
        logging.getLogger(__name__).warning(f"{', '.join(map(str, inputs))}: {notes.summary()}")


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
