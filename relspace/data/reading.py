"""Instances from any supported file or folder."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import orjson

from relspace.data.files import open_text, quote
from relspace.data.folders import check_readable, expand_paths
from relspace.data.formats.detection import open_source
from relspace.data.instance import Instance
from relspace.data.labels import as_labels, spelling_key
from relspace.data.options import NAME_THE_LABEL, ReadOptions
from relspace.data.report import ROW_ERRORS, ReadReport, explain
from relspace.data.spans import compose_accents
from relspace.errors import UserError

__all__ = ["ReadReport", "check_readable", "expand_paths", "read_every_row", "read_instances"]

Labels = tuple[str, ...]

DEFAULT_OPTIONS = ReadOptions()
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")
SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(REF|VALUE|NUM|NULL|DIV/0|SPILL)!)")
# pandas writes whole numbers so once their column has a blank.
WHOLE_DECIMAL = re.compile(r"^(-?\d+)\.0$")


def _label_names(path: Path | None) -> dict[str, str]:
    """Reads `{label: name}`, `{label: [name, description]}` or `{name: number}`."""
    if path is None:
        return {}
    check_readable(path)
    with open_text(path) as file:
        content = file.read()
    try:
        table = orjson.loads(content)
        if all(type(number) is int for number in table.values()):
            return {str(number): name for name, number in table.items()}
        return {label: as_labels(names)[0] for label, names in table.items()}
    except ROW_ERRORS as error:
        raise UserError(f"{path} is not a JSON object from labels to names: {explain(error)}") from None


class _KnownLabels(dict[Labels, Labels]):
    """Checks and renames each distinct set of labels once."""

    def __init__(self, names: dict[str, str], required: bool) -> None:
        self._names, self._required = names, required
        self._spellings: dict[str, str] = {}

    def __missing__(self, labels: Labels) -> Labels:
        if self._required and not labels:
            raise UserError(f"the row has no label ({NAME_THE_LABEL})")
        plain = (WHOLE_DECIMAL.sub(r"\1", label) for label in labels)
        renamed = tuple(dict.fromkeys(self._names.get(label, label) for label in plain))
        for label in renamed:
            if CONTROL_CHARACTER.search(label):
                raise UserError(f"the label {quote(label)} holds a line break or another control character")
            if SPREADSHEET_ERROR.fullmatch(label):
                raise UserError(f"the label {quote(label)} is the error of a spreadsheet's formula")
            if (earlier := self._spellings.setdefault(spelling_key(label), label)) != label:
                raise UserError(
                    f"the label {quote(label)} was spelt {quote(earlier)} before; use one spelling"
                )
        self[labels] = renamed
        return renamed


def _read_file(
    path: Path, options: ReadOptions, report: ReadReport, known: _KnownLabels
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
    names = _label_names(options.label_names)
    notes = report or ReadReport()
    for path, files in groups:
        empty, known = True, _KnownLabels(names, labelled)
        for file in files:
            instances = _read_file(file, options, notes, known)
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
