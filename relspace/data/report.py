"""What reading found besides the instances."""

from collections import Counter
from dataclasses import dataclass, field

NOTES = {
    "skipped": "bad rows skipped",
    "left_out": "unusable rows of a distant corpus left out",
    "repaired": "rows with wrong offsets repaired by name",
    "ambiguous": "rows with a name that occurs more than once",
    "inexact": "rows with a name that matches its text only loosely",
    "appended": "rows with an argument appended because the text lacks it",
    "cross_sentence": "document labels left out because no sentence holds both entities",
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
