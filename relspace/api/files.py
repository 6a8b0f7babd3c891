"""Looking into data, and converting it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from relspace.data.inputs import Data, paths_in, peek
from relspace.data.json_lines import Record, to_record
from relspace.data.marked_text import to_marked
from relspace.data.options import ReadOptions
from relspace.data.reading import ReadReport, read_instances
from relspace.data.writing import output_format, write_rows
from relspace.runtime.arguments import check_inputs, given, require, take_all
from relspace.runtime.atomic import check_output_file
from relspace.runtime.result import Result


def inspect(data: Data, other: Data | None = None, **options: Any) -> Result:
    """Show how rows are read: their format, counts, lengths, labels and repeats.

    Args:
        data: A path, marked texts, dicts, a DataFrame or a Dataset.
        other: More rows, such as a test set, to count what the two share.
        **options: The fields of `ReadOptions`.

    Returns:
        `format`, `instances`, the count of each of the `relations`, the first row as an `example`, and more.
        With `other`, also the same for those under `other`, and their `overlap`.

    Example:
        >>> relspace.inspect("train.csv", "test.csv").overlap["sentences"]
    """
    read = take_all(ReadOptions, options)
    require(data=data)
    check_inputs(data, other)
    from relspace.data.statistics import Statistics

    def describe(rows: Data, name: str) -> tuple[Statistics, dict[str, Any]]:
        report = ReadReport()
        (first,), instances = peek(read_instances(rows, read, report=report, name=name), 1)
        statistics, path = Statistics(instances), ", ".join(map(str, paths_in(rows))) or None
        found = {"path": path, **report.to_json(), "notes": report.summary(), "example": to_marked(first)}
        return statistics, found | statistics.to_json(read.no_relation)

    statistics, found = describe(data, "data")
    if given(other):
        others, found["other"] = describe(other, "other")
        found["overlap"] = statistics.overlap(others, read.no_relation)
    return Result(found)


def convert(data: Data, out: str | Path | None = None, *, overwrite: bool = False, **options: Any) -> Result:
    """Turn any readable layout into one record for each entity pair, with character offsets.

    Args:
        data: A path or a list of paths, marked texts, dicts, a DataFrame or a Dataset.
        out: A file for the records, in the format that its name gives. Without one, they are returned.
        overwrite: Replace `out` if it exists. An input is never replaced.
        **options: The fields of `ReadOptions`.

    Returns:
        The `format`, the number of `instances`, and what was left out. Without `out`, the attribute `rows`
        has the records.

    Example:
        >>> pandas.json_normalize(relspace.convert("label-studio.json").rows)
    """
    read, report, counts = take_all(ReadOptions, options), ReadReport(), {"instances": 0, "unlabelled": 0}
    require(data=data)

    def records() -> Iterator[Record]:
        for instance in read_instances(data, read, report=report):
            counts["instances"] += 1
            counts["unlabelled"] += not instance.labels
            yield to_record(instance)

    rows = None
    if out is None:
        rows = list(records())
    else:
        output_format(Path(out))
        check_output_file(Path(out), [*paths_in(data), read.label_names], overwrite)
        write_rows(Path(out), records())
    return Result(
        {"out": out and str(out), **counts, **report.to_json(), "notes": report.summary()}, rows=rows
    )
