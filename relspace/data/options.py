"""What a user can say about a data file when its content does not."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

NAME_THE_LABEL = "in a table, --label-column names the column"


@dataclass(frozen=True)
class ReadOptions:
    """How data files are read."""

    text_column: str | None = None
    """Column or JSON key with the sentence."""
    head_column: str | None = None
    """Column with the head's name."""
    tail_column: str | None = None
    """Column with the tail's name."""
    label_column: str | None = None
    """Column with the relation."""
    offset_columns: str | None = None
    """The head's start and end columns and the tail's, with commas between; or one column each; or `off`."""
    offset_unit: Literal["char", "word", "byte", "utf16"] | None = None
    """What offsets count. Found from the data by default."""
    offset_end: Literal["exclusive", "inclusive"] | None = None
    """Whether an end offset lies past the entity or on its last unit. Found from the data by default."""
    offset_start: Literal[0, 1] | None = None
    """The offset of a sentence's first unit. Found from the data by default."""
    sheet: str | None = None
    """Sheet of an Excel workbook, if several hold rows."""
    no_relation: str | None = None
    """The label that means no relation, if it has no usual name (NA, Other, ...); `off` if there is none."""
    label_names: Path | None = None
    """JSON file that renames labels as they are read, such as FewRel's pid2name.json."""
    skip_bad_rows: bool = False
    """Leave out and count rows that cannot be read, instead of stopping. Not in files that are scored."""
    trust_offsets: bool = False
    """Where a name differs from the text at its offsets, follow the offsets."""
    swap_column: str | None = None
    """Column that says which rows have their head and tail the other way round; `off` if none does."""
    encoding: str | None = None
    """Of the text files, such as cp1252 or utf-16. UTF-8 by default."""
