"""What reading found besides the instances."""

from collections import Counter
from dataclasses import dataclass, field
from json import JSONDecodeError

from relspace.data.json_stream import explain_broken
from relspace.errors import UserError

LONE_SURROGATE = "the text is not valid Unicode: it holds half of a surrogate pair"
NOTES = {
    "skipped": "bad rows skipped",
    "left_out": "unusable rows of a distant corpus left out",
    "repaired": "rows with wrong offsets repaired by name",
    "ambiguous": "rows with a name that occurs more than once",
    "inexact": "names that differ from their span",
    "appended": "rows with a name appended because the text lacks it",
    "across": "related pairs that lie in different sentences",
    "rejected": "texts left out that their tool marks as rejected, skipped or not done",
    "events": "events left out",
    "unnamed": "labels that the file of names lacks",
    "unpaired": "labels left out because no sentence holds their two entities",
}


@dataclass
class ReadReport:
    """`counts` has keys of NOTES. `first_skipped` is the error that the first skipped row gave."""

    formats: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    first_skipped: str | None = None

    @property
    def format(self) -> str:
        return ", ".join(self.formats)

    def summary(self) -> str:
        """One line with the counts that are not zero; empty if there are none."""
        parts = [f"{note}: {self.counts[key]:,}" for key, note in NOTES.items() if self.counts[key]]
        if self.first_skipped:
            parts.append(f"first skipped: {self.first_skipped}")
        return "; ".join(parts)

    def add(self, later: "ReadReport") -> None:
        self.formats += [name for name in later.formats if name not in self.formats]
        self.counts.update(later.counts)
        self.first_skipped = self.first_skipped or later.first_skipped

    def to_json(self) -> dict[str, object]:
        counts = {key: self.counts[key] for key in NOTES}
        return {"format": self.format, **counts, "first_skipped": self.first_skipped}


ROW_ERRORS = (ValueError, LookupError, TypeError, AttributeError, OverflowError)
"""What taking apart a row of an unexpected shape can raise. Catching these beats checking every field."""


def explain(error: Exception) -> str:
    """The cause behind one of ROW_ERRORS."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, JSONDecodeError):
        return explain_broken(error)
    if isinstance(error, UnicodeEncodeError):
        return LONE_SURROGATE
    if isinstance(error, KeyError):
        return f"the row lacks the key {error}"
    return f"a value is missing or of the wrong kind ({error})"
