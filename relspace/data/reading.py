"""Instances from any supported file or folder."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import orjson

from relspace.data.files import error_at, numbered_lines
from relspace.data.instance import Instance
from relspace.data.json_lines import from_record
from relspace.data.marked_text import parse_marked
from relspace.data.options import ReadOptions
from relspace.data.report import ReadReport
from relspace.errors import UserError

__all__ = ["ReadReport", "check_readable", "expand_paths", "read_instances"]


def expand_paths(paths: Path | Sequence[Path]) -> list[Path]:
    files = []
    for path in [paths] if isinstance(paths, Path) else paths:
        found = sorted(path.iterdir()) if path.is_dir() else [path]
        files += [file for file in found if file == path or "2" not in file.stem]
    return files


def check_readable(paths: Sequence[Path]) -> None:
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist")
        if not (any(path.iterdir()) if path.is_dir() else path.stat().st_size):
            raise UserError(f"{path} is empty")


def _parse(line: str) -> Iterator[Instance]:
    if line[0] not in "[{":
        yield parse_marked(line.strip())
        return
    value = orjson.loads(line)
    if isinstance(value, list):
        yield from map(from_record, value)
    elif "h" in value:
        yield from_record(value)
    else:
        for label, records in value.items():
            yield from (from_record({**record, "relation": label}) for record in records)


def read_instances(
    paths: Path | Sequence[Path],
    options: ReadOptions = ReadOptions(),  # noqa: B008
    *,
    report: ReadReport | None = None,
    labelled: bool = False,
) -> Iterator[Instance]:
    check_readable([paths] if isinstance(paths, Path) else paths)
    for path in expand_paths(paths):
        for number, line in numbered_lines(path):
            try:
                for instance in _parse(line):
                    if labelled and not instance.labels:
                        raise UserError("the row has no label")
                    yield instance
            except (ValueError, KeyError) as error:
                raise error_at(path, number, error) from None
