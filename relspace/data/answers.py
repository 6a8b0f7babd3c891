"""Answer files: an id, then its label or labels, on each line."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path

from relspace.data.cells import listed
from relspace.data.containers import Row
from relspace.data.files import quote
from relspace.data.inputs import Data, Items, one_input
from relspace.data.labels import LabelBook, Labels, tidy, without_zero_fraction
from relspace.data.tables import bare, open_table, trimmed
from relspace.errors import UserError

_KIND = "(label|relation|class)"
ID = re.compile(r"(sent(ence)?|row|example|instance|doc)?(ids?|index|idx)|g?uid|row")
PLAIN = re.compile(rf"{_KIND}s?\d*")
GOLD = re.compile(rf"y?(gold|true|(ground)?truth|target|actual|expected|reference){_KIND}?s?\d*")
PREDICTED = re.compile(rf"y?(pred(icted|iction)?|answer|output|system|guess){_KIND}?s?\d*")
PART_OF_INSTANCE = re.compile(r"text|sentence|tokens?|h|t|head|tail|score")
DECIMAL = re.compile(r"-?\d*[.,]\d+(e-?\d+)?")

Answers = dict[str, Labels]


def _fit(cells: list[str]) -> int:
    return sum(any(kind.fullmatch(bare(cell)) for kind in (ID, PLAIN, GOLD, PREDICTED)) for cell in cells)


def _is_unknown_header(rows: list[Row]) -> bool:
    """Its id is the only one without a digit, and no other row has its label."""
    first, *others = (cells for _, cells in rows)
    numbered = [any(map(str.isdigit, cells[0])) for cells in (first, *others)]
    return (
        bool(others and first[0])
        and numbered == [False] + [True] * len(others)
        and all(x[1:2] != first[1:2] for x in others)
    )


def _label_columns(header: list[str], ids: int | None, rows: list[Row], key: Answers | None) -> list[int]:
    """Those of the file's own side. Another column that also holds labels is refused."""
    names = {n: bare(name) for n, name in enumerate(header) if n != ids}
    own, other = (GOLD, PREDICTED) if key is None else (PREDICTED, GOLD)
    kinds = [[n for n in names if kind.fullmatch(names[n])] for kind in (own, PLAIN, other)]
    free = [n for n, name in names.items() if name and not PART_OF_INSTANCE.fullmatch(name)]
    chosen = next(filter(None, kinds), free[:1])

    def values(n: int) -> list[str]:
        return [without_zero_fraction(cells[n]) for _, cells in rows if n < len(cells) and cells[n]]

    labels = {*(x for n in chosen for x in values(n)), *(x for row in (key or {}).values() for x in row)}
    rest = [] if kinds[0] else [n for n in free if n not in chosen and n not in kinds[2]]
    rivals = [n for n in rest if 2 * sum(value in labels for value in values(n)) > len(values(n))]
    if not chosen or rivals or len({names[n].rstrip("s0123456789") for n in chosen}) > 1:
        seen = quote([header[n] for n in sorted(chosen + rivals)] or header)
        name = "gold" if key is None else "predicted"
        raise UserError(f"it is not clear which of the columns {seen} to score; call only that one {name!r}")
    return chosen


def read_answers(
    data: Data, key: Answers | None = None, *, encoding: str | None = None, name: str = "answers"
) -> Answers:
    """With a `key`, these are predictions, and an id that it lacks is an error.

    Rows without ids count from 1. In memory, `data` may also be a mapping from ids, or just the labels."""
    if isinstance(data, Mapping):
        data = [{"id": each, "label": labels} for each, labels in data.items()]
    source = one_input(data, name)
    origin, header, line, unread, _ = open_table(source, _fit, encoding, titles=True)
    rows = list(unread)
    if rows and header is None and isinstance(source, Path) and _is_unknown_header(rows):
        header = trimmed(rows.pop(0)[1])
        logging.getLogger(__name__).warning(f"{origin.at(line)}: {quote(header)} is taken as the header")
    widest = max((len(trimmed(cells)) for _, cells in rows), default=0)
    ids: int | None = None if isinstance(source, Items) and widest == 1 else 0
    columns = list(range(ids is not None, widest))
    if header:
        is_id = not _fit(header[:1]) and not PART_OF_INSTANCE.fullmatch(bare(header[0]))
        named = sorted((bare(x) != "id", n) for n, x in enumerate(header) if ID.fullmatch(bare(x)))
        ids = named[0][1] if named else 0 if is_id and len(header) > 1 else None
        try:
            columns = _label_columns(header, ids, rows, key)
        except UserError as error:
            raise origin.error(line, error) from None
    elif any(DECIMAL.fullmatch(without_zero_fraction(x)) for _, cells in rows for x in cells[2:]):
        raise origin.error(line, "further columns are further labels, so remove the column of numbers")
    elif key and max(map(len, key.values())) == 1 < min((len(trimmed(x)) - 1 for _, x in rows), default=0):
        raise origin.error(line, "every row has further columns; add a header that calls one 'predicted'")
    answers, book = Answers(), LabelBook()
    for number, (line, cells) in enumerate(rows, 1):
        given = [without_zero_fraction(x) for n in columns if n < len(cells) for x in listed(cells[n], "")]
        row = without_zero_fraction(cells[ids]) if ids is not None and ids < len(cells) else ""
        row = row or (str(number) if header or ids is None else "")
        try:
            if header and any(cells[len(header) :]):
                given += cells[len(header) :] if columns[-1] == len(header) - 1 else ()
            if not (row and any(given)):
                raise UserError("a line is an id, a tab and a label")
            if row in answers:
                raise UserError(f"the id {quote(row)} occurs twice")
            if key is not None and row not in key:
                raise UserError(f"the id {quote(row)} is not in the gold file")
            answers[row] = book[tuple(filter(None, map(tidy, given)))]
        except UserError as error:
            raise origin.error(line, error) from None
    if not answers:
        raise UserError(f"{origin} holds no id and label")
    if ids is None and key is not None and len(answers) != len(key):
        raise UserError(f"{origin} has no ids, and {len(answers):,} rows for the {len(key):,} gold ones")
    return answers
