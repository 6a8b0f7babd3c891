"""The many ways to say a relation, which a descriptions file may list beside its name."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from relspace.data.descriptions import is_json_object, json_entries, read_descriptions
from relspace.data.files import quote
from relspace.data.instance import Instance
from relspace.errors import UserError


@dataclass(frozen=True)
class Wordings:
    phrases: tuple[str, ...]
    """As `describe` takes them."""
    specific: int = 1
    """So many of them, at the front, are this relation's own. The rest are a broader one's."""
    description: str = ""
    symmetric: bool = False


def read_wordings(path: Path, encoding: str | None = None) -> dict[str, tuple[Instance, Wordings]]:
    """Any descriptions file. A JSON entry may add `wordings`, `specific` and `symmetric`."""
    described = read_descriptions(path, encoding=encoding)
    is_json = is_json_object(path, encoding)
    entries = [entry for _, entry in json_entries(path, encoding)] if is_json else [None] * len(described)
    return {
        label: (
            instance,
            _wordings(instance, entry if isinstance(entry, dict) else {}, f"{path}: {quote(label)}"),
        )
        for (label, instance), entry in zip(described.items(), entries, strict=True)
    }


def _wordings(instance: Instance, entry: dict[str, Any], place: str) -> Wordings:
    entry = {key.lower(): value for key, value in entry.items()}
    end = instance.text.index(" .", max(instance.head.end, instance.tail.end))
    phrases, symmetric = entry.get("wordings") or [instance.text[:end]], entry.get("symmetric", False)
    if not (isinstance(phrases, list) and all(isinstance(each, str) and each.strip() for each in phrases)):
        raise UserError(f"{place}: wordings must be a list of texts")
    if not isinstance(specific := entry.get("specific", len(phrases)), int) or not isinstance(
        symmetric, bool
    ):
        raise UserError(f"{place}: specific must be a count, and symmetric true or false")
    return Wordings(tuple(phrases), min(max(specific, 1), len(phrases)), instance.text[end + 3 :], symmetric)
