"""Answer files: an id, then its label or labels, on each line."""

import re
from collections.abc import Container
from pathlib import Path

from relspace.data.files import error_at, quote
from relspace.data.tables import table_rows
from relspace.errors import UserError

ID_HEADERS = {"id", "ids", "index", "row", "sentence_id", "sentence id"}
LABEL_HEADER = re.compile(r"(label|relation)s?[ _]?\d*$|(gold|answer|predicted|prediction)$", re.IGNORECASE)
DECIMAL = re.compile(r"-?\d*[.,]\d+(e-?\d+)?")


def read_answers(path: Path, key: Container[str] | None = None) -> dict[str, tuple[str, ...]]:
    """With a `key`, an id that it lacks is an error."""
    rows = list(table_rows(path))
    header = next((i for i, (_, cells) in enumerate(rows[:10]) if cells[0].lower() in ID_HEADERS), -1)
    titles = rows[header][1][1:] if header >= 0 else []
    named = [column for column, title in enumerate(titles) if LABEL_HEADER.match(title)]
    answers: dict[str, tuple[str, ...]] = {}
    for line, (name, *cells) in rows[header + 1 :]:
        if named:
            cells = [cell for column, cell in enumerate(cells) if column in named]
        elif any(map(DECIMAL.fullmatch, cells[1:])):
            raise error_at(path, line, "further columns are further labels, so remove the column of numbers")
        labels = tuple(dict.fromkeys(filter(None, cells)))
        if not (name and labels):
            raise error_at(path, line, "a line is an id, a tab and a label")
        if name in answers:
            raise error_at(path, line, f"the id {quote(name)} occurs twice")
        if key is not None and name not in key:
            raise error_at(path, line, f"the id {quote(name)} is not in the gold file")
        answers[name] = labels
    if not answers:
        raise UserError(f"{path} holds no id and label")
    return answers
