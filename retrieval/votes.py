"""The relation labels among a query's neighbours."""

from collections import Counter
from collections.abc import Sequence

from relspace.data.json_lines import Record


def labels_of(record: Record) -> list[str]:
    labels = record.get("relation", [])
    return [labels] if isinstance(labels, str) else labels


def count_votes(hits: Sequence[Record]) -> list[Record]:
    """Most votes first; among equals, the label with the nearest row."""
    votes = Counter(label for hit in hits for label in labels_of(hit))
    return [
        {"label": label, "votes": count, "share": round(count / len(hits), 4)}
        for label, count in votes.most_common()
    ]
