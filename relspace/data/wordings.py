"""The many ways to say a relation, which a descriptions file may list beside its name."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from relspace.data.descriptions import column_cells, is_json_object, json_entries, read_descriptions
from relspace.data.files import quote
from relspace.data.instance import Instance
from relspace.errors import UserError

SYMMETRIC_NAME = re.compile(
    r"(is |has )?(spouse|married|marriage|sibling|partner|friend|relative|cousin|neighbou?r|ally|colleague"
    r"|rival|competitor|competes|collaborates|twinned|sister city|(shares )?border|adjacent|merged|alias"
    r"|synonym|alternate name|other family|similar|related|compare|conjunction|interact(ion)?|association"
    r"|opposite|same)s?( of| to| with| as)?"
)
YES, NO = ("true", "yes", "y", "1", "x", "symmetric"), ("false", "no", "n", "0", "asymmetric", "directed")
ANSWERS = dict.fromkeys(YES, True) | dict.fromkeys(NO, False) | {"": None}


@dataclass(frozen=True)
class Wordings:
    phrases: tuple[str, ...]
    """As `describe` takes them."""
    specific: int = 1
    """So many of them, at the front, are this relation's own. The rest are a broader one's."""
    description: str = ""
    symmetric: bool = False


def wordings_of(label: str) -> Wordings:
    """For a relation that no file describes."""
    return Wordings((name := label.replace("_", " "),), symmetric=_sounds_symmetric(name))


def read_wordings(path: Path, encoding: str | None = None) -> dict[str, tuple[Instance, Wordings]]:
    """Any descriptions file. It may say what is `symmetric`, and in JSON add `wordings` and `specific`."""
    described = read_descriptions(path, encoding=encoding)
    if is_json_object(path, encoding):
        entries = [entry if isinstance(entry, dict) else {} for _, entry in json_entries(path, encoding)]
    else:
        entries = [
            {"symmetric": ANSWERS.get(x.lower(), x)} for x in column_cells(path, "symmetric", encoding)
        ]
    return {
        label: (instance, _wordings(instance, entry, f"{path}: {quote(label)}"))
        for (label, instance), entry in zip(described.items(), entries, strict=True)
    }


def _wordings(instance: Instance, entry: dict[str, Any], place: str) -> Wordings:
    entry = {key.lower(): value for key, value in entry.items()}
    end = instance.text.index(" .", max(instance.head.end, instance.tail.end))
    name = instance.text[2 : end - 2] if (instance.head.start, instance.tail.end) == (0, end) else None
    phrases = entry.get("wordings") or [name or instance.text[:end]]
    if not (isinstance(phrases, list) and all(isinstance(each, str) and each.strip() for each in phrases)):
        raise UserError(f"{place}: wordings must be a list of texts")
    if (symmetric := entry.get("symmetric")) is None:
        symmetric = _sounds_symmetric(name or "") or wordings_of(instance.labels[0]).symmetric
    specific = entry.get("specific", len(phrases))
    if not (isinstance(specific, int) and isinstance(symmetric, bool)):
        raise UserError(f"{place}: specific must be a count, and symmetric true or false")
    return Wordings(tuple(phrases), min(max(specific, 1), len(phrases)), instance.text[end + 3 :], symmetric)


def _sounds_symmetric(name: str) -> bool:
    return SYMMETRIC_NAME.fullmatch(name.lower()) is not None
