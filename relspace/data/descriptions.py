"""Relations put into words, and the sentences that stand for them."""

import json
from collections.abc import Iterable
from pathlib import Path

from relspace.data.files import open_text
from relspace.data.instance import Entity, Instance
from relspace.data.reading import check_readable
from relspace.data.tables import table_rows
from relspace.errors import UserError

HEADER_NAMES = {"id", "label", "relation"}
# Wikidata's filler, in FewRel's pid2name.json.
NO_DESCRIPTION = "No description defined"


def describe(name: str, description: str = "", label: str | None = None) -> Instance:
    """The sentence "X name Y . description". Encode it with both names hidden."""
    text = f"X {name} Y . {description}".rstrip()
    return Instance(text, Entity(0, 1), Entity(len(name) + 3, len(name) + 4), (label or name,))


def read_descriptions(path: Path) -> dict[str, Instance]:
    """From JSON, `{label: name}` or `{label: [name, description]}`, or a table with those columns."""
    check_readable([path])
    rows = _json_rows(path) if ".json" in map(str.lower, path.suffixes) else _table_rows(path)
    described: dict[str, Instance] = {}
    for label, *words in rows:
        if not all(isinstance(each, str) for each in words) or len(words) > 2:
            raise UserError(f"{path}: relation {label!r} needs a name and at most one description, as text")
        if label in described:
            raise UserError(f"{path}: relation {label!r} is described twice")
        name, description = [*(each.strip() for each in words), "", ""][:2]
        described[label] = describe(name or label, description.removeprefix(NO_DESCRIPTION), label)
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


def _json_rows(path: Path) -> list[list[str]]:
    with open_text(path) as file:
        try:
            value = json.load(file)
        except (json.JSONDecodeError, RecursionError) as error:
            raise UserError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise UserError(f"{path} must hold one JSON object, from label to [name, description]")
    return [[label, *(words if isinstance(words, list) else [words])] for label, words in value.items()]


def _table_rows(path: Path) -> list[list[str]]:
    rows = [[cell.strip() for cell in cells] for _, cells in table_rows(path)]
    header = next((i for i, cells in enumerate(rows[:10]) if cells[0].lower() in HEADER_NAMES), -1)
    return [cells[:3] + [cell for cell in cells[3:] if cell] for cells in rows[header + 1 :]]
