"""What a reader is given: paths, or rows in memory, which are then read as a JSON file of them would be."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import orjson

from relspace.data.files import quote
from relspace.data.marked_text import is_marked
from relspace.data.report import LONE_SURROGATE
from relspace.errors import UserError

T = TypeVar("T")
Data = str | os.PathLike[str] | Iterable[Any]
"""A path, rows (any iterable, a pandas DataFrame or a Hugging Face Dataset), or a list of those."""

LONGEST_PATH = 4096
_SENTENCE = re.compile(r" .*[.!?]$")


@dataclass(frozen=True)
class Origin:
    """Names a file or a list, and the places in it, for messages."""

    name: str
    place: str = ", line {line}"

    def __str__(self) -> str:
        return self.name

    def at(self, line: int, ordinal: int = 0) -> str:
        return self.name + self.place.format(line=line, ordinal=ordinal)

    def error(self, line: int, cause: object, ordinal: int = 0) -> UserError:
        return UserError(f"{self.at(line, ordinal)}: {cause}")


@dataclass(frozen=True)
class Items:
    """Rows in memory. Neither pandas nor datasets is imported: each is known by its attributes."""

    name: str
    rows: Any
    path = None

    def __str__(self) -> str:
        return self.name

    @property
    def origin(self) -> Origin:
        return Origin(self.name, "[{line}]")

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        rows = self.rows
        if hasattr(rows, "itertuples"):
            return enumerate(self._frame_rows(rows.reset_index() if rows.index.name == "id" else rows))
        if hasattr(rows, "to_batches"):  # an Arrow table
            return enumerate(row for batch in rows.to_batches(1024) for row in batch.to_pylist())
        if hasattr(rows, "with_format"):  # a Dataset that is set to give tensors or frames
            rows = rows.with_format(None)
        if isinstance(rows, Mapping):
            raise UserError(
                f"{self.name} is a mapping with the keys {quote(list(rows))}; give a list of rows, "
                "a DataFrame, or one split of a Dataset"
            )
        if not isinstance(rows, Iterable):
            raise UserError(f"{self.name} must be a path or rows, not {quote(rows)}")
        features = (getattr(rows, "features", None) or {}).items()
        classes = {key: getattr(each, "feature", each) for key, each in features}
        if names := {key: each.names for key, each in classes.items() if hasattr(each, "names")}:
            return enumerate(with_class_names(dict(row), names) for row in rows)
        return enumerate(rows)

    def _frame_rows(self, frame: Any) -> Iterator[Any]:
        columns, rows = list(frame.columns), frame.itertuples(index=False, name=None)
        if columns == list(range(len(columns))):
            return rows
        if len(set(columns)) < len(columns):
            raise UserError(f"{self.name}: two of the columns {quote(columns)} have one name; rename one")
        return (dict(zip(columns, row, strict=True)) for row in rows)


def with_class_names(record: dict[str, Any], classes: Mapping[str, list[str]]) -> dict[str, Any]:
    """Hugging Face keeps a class as its number, and -1 for none."""

    def named(number: Any, names: list[str]) -> Any:
        if getattr(number, "ndim", 0) or isinstance(number, list):
            return [named(each, names) for each in number]
        return None if number is None or number < 0 else names[number] if number < len(names) else number

    return record | {key: named(record[key], names) for key, names in classes.items() if key in record}


def _as_json(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "_asdict"):
        return {key: each for key, each in value._asdict().items() if key != "Index"}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value)
    return None if type(value).__name__ in ("NAType", "NaTType") else str(value)


def plain(item: Any) -> Any:
    """The item in JSON's types: tuples and arrays become lists, and NaN becomes None."""
    try:
        value = orjson.loads(orjson.dumps(item, _as_json, orjson.OPT_NON_STR_KEYS))
    except TypeError as error:
        raise UserError(LONE_SURROGATE if "surrogate" in str(error) else f"not a row: {error}") from None
    if value is None:
        raise UserError(f"the row is {quote(item)}")
    return value


def peek(items: Iterator[T], count: int) -> tuple[list[T], Iterator[T]]:
    """The first `count` items, and an iterator that still has them all."""
    first = list(islice(items, count))
    return first, chain(first, items)


def _is_file(text: object) -> bool:
    return isinstance(text, str) and len(text) < LONGEST_PATH and os.path.isfile(text)  # noqa: PTH113


def split_inputs(data: Data, name: str, *, texts: bool = False) -> list[Path | Items]:
    """In a list, a string is a path unless it marks entities. With `texts` it never is."""

    def is_input(each: object) -> bool:
        if isinstance(each, str):
            return not texts and not is_marked(each) and not _SENTENCE.search(each)
        return (
            isinstance(each, os.PathLike | Items) or hasattr(each, "itertuples") or hasattr(each, "features")
        )

    if isinstance(data, Items):
        return [data]
    if isinstance(data, str) and is_marked(data):
        raise UserError(f"{name} takes a list of sentences, even for one")
    if isinstance(data, str | os.PathLike):
        if len(text := os.fspath(data)) > LONGEST_PATH or max(map(len, Path(text).parts), default=0) > 255:
            raise UserError(f"{name} is too long for a path; give texts as a list")
        return [Path(data)]
    if isinstance(data, Iterator):
        first, data = peek(data, 1)
        data = list(data) if all(map(is_input, first)) else data
    if isinstance(data, list | tuple) and all(map(is_input, data)):
        return [x for n, each in enumerate(data) for x in split_inputs(each, f"{name}[{n}]")]
    if texts and isinstance(data, list | tuple) and all(_is_file(x) and Path(x).suffix for x in data):
        raise UserError(f"{name} lists the names of files; a string here is a text, so give each as a Path")
    return [Items(name, data)]


def one_input(data: Data, name: str) -> Path | Items:
    """For the readers of one table."""
    inputs = split_inputs(data, name, texts=True) or [Items(name, [])]
    if len(inputs) > 1:
        raise UserError(f"{name} takes one file or one set of rows, not {len(inputs)}")
    return inputs[0]


def paths_in(data: Data | None, *, texts: bool = False) -> list[Path]:
    """The paths among `data`. An iterator is left as it is, and counts as rows."""
    inputs = [] if data is None or isinstance(data, Iterator) else split_inputs(data, "data", texts=texts)
    return [each for each in inputs if isinstance(each, Path)]
