"""Relations put into words, and the sentences that stand for them."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from relspace.data.files import open_text, plain_suffix, quote, text_sample
from relspace.data.instance import Entity, Instance
from relspace.data.reading import check_readable
from relspace.data.tables import container_of, table_rows
from relspace.errors import UserError

Row = tuple[str, list[object]]
"""Where in the file, and the label, name and description."""

# The headers of the label, the name and the description, likeliest first.
HEADERS = (
    ("id", "pid", "relation id", "label", "relation", "property", "class"),
    ("name", "relation name", "label", "relation", "title"),
    ("description", "definition", "meaning", "desc"),
)
# Wikidata's filler, in FewRel's pid2name.json.
NO_DESCRIPTION = "No description defined"


def describe(name: str, description: str = "", label: str | None = None) -> Instance:
    """The sentence "X name Y . description". Encode it with both names hidden."""
    text = f"X {name} Y . {description}".rstrip()
    return Instance(text, Entity(0, 1), Entity(len(name) + 3, len(name) + 4), (label or name,))


def read_descriptions(path: Path) -> dict[str, Instance]:
    """From JSON, `{label: name}` or `{label: [name, description]}`, or a table with those columns."""
    check_readable([path])
    is_json = container_of(path) == "text" and text_sample(path).lstrip().startswith("{")
    described: dict[str, Instance] = {}
    for place, cells in _json_rows(path) if is_json or plain_suffix(path) == ".json" else _table_rows(path):
        words = [" ".join((each or "").split()) for each in cells if isinstance(each, str | None)]
        if len(words) < len(cells) or any(words[3:]):
            raise UserError(f"{place}: {quote(cells[0])} needs a name and at most one description, as text")
        label, name, description = [*words, "", ""][:3]
        if not label or label in described:
            raise UserError(
                f"{place}: " + (f"{quote(label)} is described twice" if label else "the row has no label")
            )
        described[label] = describe(
            name or label.replace("_", " "), description.removeprefix(NO_DESCRIPTION), label
        )
    if not described:
        raise UserError(f"{path} describes no relation")
    return described


def match_descriptions(described: dict[str, Instance], labels: Iterable[str]) -> dict[str, Instance]:
    """Where the data calls a relation by its name, or in other letter case, its entry takes that label."""
    keys = {each.text[2 : each.tail.start - 1].casefold(): key for key, each in reversed(described.items())}
    keys |= {key.casefold(): key for key in described}
    wanted = set(labels)
    found = ((keys.get(label.casefold()), label) for label in sorted(wanted - described.keys()))
    renamed = {key: label for key, label in found if key not in wanted}
    return {renamed.get(key, key): each for key, each in described.items()}


def _json_rows(path: Path) -> Iterator[Row]:
    with open_text(path) as file:
        try:
            value = json.load(file)
        except (json.JSONDecodeError, RecursionError) as error:
            raise UserError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise UserError(f"{path} must hold one JSON object, from label to [name, description]")
    for label, words in value.items():
        if isinstance(words, dict) and (
            named := {key.lower(): each for key, each in words.items()}
        ).keys() & {"name", "description"}:
            words = [named.get("name"), named.get("description")]
        yield str(path), [label, *(words if isinstance(words, list) else [words])]


def _header_columns(cells: list[str]) -> list[int | None] | None:
    """Where the label, the name and the description are, if `cells` are a header."""
    free = {" ".join(cell.lower().replace("_", " ").split()): column for column, cell in enumerate(cells)}
    columns = [next((free.pop(name) for name in names if name in free), None) for names in HEADERS]
    if sum(column is not None for column in columns) < min(2, sum(map(bool, cells))) or columns[:2] == [
        None,
        None,
    ]:
        return None
    return [columns[1] if columns[0] is None else columns[0], *columns[1:]]


def _table_rows(path: Path) -> Iterator[Row]:
    rows = list(table_rows(path))
    headers = [(i, found) for i, (_, cells) in enumerate(rows[:10]) if (found := _header_columns(cells))]
    header, columns = max(headers, key=lambda each: -each[1].count(None), default=(-1, None))
    wide = any(any(cells[1:]) for _, cells in rows)
    for line, cells in rows[header + 1 :]:
        if wide and not any(cells[1:]) and (len(cells) == 1 or not columns):
            raise UserError(f"{path}, line {line}: {quote(cells[0])} has no name or description beside it")
        if columns and any(cells[len(rows[header][1]) :]):
            raise UserError(f"{path}, line {line}: the row has more cells than the header")
        chosen = (
            [dict(enumerate(cells)).get(-1 if column is None else column, "") for column in columns]
            if columns
            else cells
        )
        yield f"{path}, line {line}", [*chosen]
