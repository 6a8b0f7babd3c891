"""Instances from any supported file or folder."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from relspace.data.folders import check_readable, expand_paths
from relspace.data.formats.detection import open_source
from relspace.data.instance import Instance
from relspace.data.label_names import read_label_names
from relspace.data.labels import LabelBook
from relspace.data.options import NAME_THE_LABEL, ReadOptions
from relspace.data.report import ROW_ERRORS, ReadReport, explain
from relspace.data.spans import compose_accents
from relspace.errors import UserError

__all__ = ["ReadReport", "check_readable", "expand_paths", "read_every_row", "read_instances"]

DEFAULT_OPTIONS = ReadOptions()
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


def _read_file(
    path: Path, options: ReadOptions, report: ReadReport, known: LabelBook, labelled: bool
) -> Iterator[Instance]:
    source = open_source(path, options)
    if source is None:
        return
    if source.format not in report.formats:
        report.formats.append(source.format)
    parse, counts = source.parse, report.counts
    for ordinal, (line, row) in enumerate(source.rows, 1):
        try:
            instances = parse(row, counts)
            for instance in instances:
                if labelled and not instance.labels:
                    raise UserError(f"the row has no label ({NAME_THE_LABEL})")
                instance.labels = known[instance.labels]
        except ROW_ERRORS as error:
            message = f"{path}, {source.place.format(line=line, ordinal=ordinal)}: {explain(error)}"
            if not options.skip_bad_rows:
                raise UserError(message) from None
            counts["skipped"] += 1
            report.first_skipped = report.first_skipped or message
        else:
            for instance in instances:
                yield instance if instance.text.isascii() else compose_accents(instance)


def read_instances(
    paths: Path | Sequence[Path],
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    report: ReadReport | None = None,
    labelled: bool = False,
) -> Iterator[Instance]:
    """Stream the instances of files and folders, each in whatever format its content shows.

    With `labelled`, a row without a label is an error. What was skipped, repaired or ambiguous is counted
    in `report`; without one, the counts go to standard error at the end.
    """
    given = [paths] if isinstance(paths, Path | str) else paths
    groups = [(path, expand_paths(path)) for path in given]
    notes = report or ReadReport()
    known = LabelBook(read_label_names(options.label_names), options.no_relation)
    for path, files in groups:
        empty = True
        for file in files:
            instances = _read_file(file, options, notes, known, labelled)
            if first := next(instances, None):
                empty = False
                yield first
                yield from instances
        if empty:
            raise UserError(
                f"{path} holds no instance" + (f" ({notes.summary()})" if notes.summary() else "")
            )
    if report is None and notes.summary():
        print(f"{', '.join(map(str, given))}: {notes.summary()}", file=sys.stderr)


def read_every_row(paths: Path | Sequence[Path], options: ReadOptions, labelled: bool) -> Iterator[Instance]:
    """For files that are scored or predicted, which lose no row whatever the options say."""
    try:
        yield from read_instances(paths, replace(options, skip_bad_rows=False), labelled=labelled)
    except UserError as error:
        if not options.skip_bad_rows:
            raise
        raise UserError(f"{error}; no row of a file that is scored or predicted is skipped") from None
