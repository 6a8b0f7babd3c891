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
    """Columns with the head's start and end and the tail's start and end, separated by commas."""
    offset_unit: Literal["char", "word", "byte", "utf16"] | None = None
    """What offsets count. Found from the data by default."""
    offset_end: Literal["exclusive", "inclusive"] | None = None
    """Whether an end offset lies past the entity or on its last unit. Found from the data by default."""
    offset_start: Literal[0, 1] | None = None
    """The offset of a sentence's first unit. 0 by default, unless the data shows that it is 1."""
    sheet: str | None = None
    """Sheet of an Excel workbook, if several hold sentences."""
    no_relation: str | None = None
    """The label that means no relation, if it has no usual name (NA, Other, ...); `off` if there is none."""
    label_names: Path | None = None
    """JSON file that renames labels as they are read, such as FewRel's pid2name.json."""
    skip_bad_rows: bool = False
    """Leave out and count rows that cannot be read, instead of stopping. Not in files that are scored."""
