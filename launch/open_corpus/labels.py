"""From each source's names of relations to one label with one direction."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from launch.open_corpus.originals import Originals
from launch.open_corpus.rows import NO_RELATION, Row
from launch.open_corpus.tables import items, table_rows
from relspace.data.files import open_bytes

# The 16 relations of FewRel's val_wiki, with their inverses folded in, and `father`, the inverse of `child`.
HELD_OUT = frozenset(
    {
        *("child", "competition class", "constellation", "crosses", "father", "follows", "main subject"),
        *("located in or next to body of water", "member of", "military rank", "mother", "part of", "sport"),
        *("original language of film or tv show", "position played on team / speciality", "spouse"),
        "voice type",
    }
)
# Sets whose labels come from a knowledge base, whether or not the sentence states them.
DISTANT = frozenset({"tekgen", "hyperred", "kelm", "knowledgenet", "genwiki"})
# Sets whose own names stand as labels where no table knows them.
OPEN_ENDED = frozenset({"rel2text", "propbank", "carb"})
MAX_CUED_WORDS = 8

_ONE_PLACE = {"place of birth", "place of death", "headquarters location"}
_AFTER_PLACE = re.compile(r"\b(in|at|of) ([A-Z][\w.' -]*, )+$")
_USEFUL_TYPES = {"wikibaseitem", "quantity", "time", "monolingualtext"}
_HOUSEKEEPING = re.compile(
    r"wiki(media|data|pedia| ?project)|^category|template|username|romanization|\b(id|url|property|fips)\b"
)


class Labels:
    def __init__(self, originals: Originals) -> None:
        self.properties: dict[str, dict[str, Any]] = {}
        """Wikidata's properties by their present label."""
        self._present: dict[str, str] = {}
        for name in ("properties.json", "props.json"):  # the newer list first
            with open_bytes(originals.one(f"*/{name}")) as file:
                for entry in json.load(file):
                    spelled = (entry.get("label") or entry["id"]).lower()
                    label = self._present.setdefault(entry["id"].lower(), spelled)
                    self._present.setdefault(spelled, label)
                    self.properties.setdefault(label, entry)
        self._written = {row[0] for row in table_rows("wordings.txt", 4)}
        self._table = {label: (label, False) for label in self._written}
        for label, names in table_rows("labels.txt", 2):
            self._table |= {name: (label, reverse) for name, reverse in items(names)}
        cues = table_rows("cues.txt", 3)
        self._cues = {label: re.compile(cue, re.IGNORECASE) for label, cue, _ in cues}
        self._refinements = [(label, *broad) for label, _, refined in cues for broad in items(refined)]

    def resolve(self, name: str, source: str = "") -> tuple[str, bool] | None:
        """The label that a name or Wikidata id means, and whether head and tail change places."""
        name = name.lower()
        present = self._present.get(name, name)
        for key in (f"{source}:{name}", name, f"{source}:{present}", present):
            if key in self._table:
                return None if self._table[key][0] == "-" else self._table[key]
        if source == "rel2text" and name.endswith((" rating", "rating (russia)")):
            return "content rating", False
        if ":" not in present and _HOUSEKEEPING.search(present):
            return None
        if entry := self.properties.get(present):
            kind = entry.get("dataType", entry.get("datatype", "")).lower().replace("-", "")
            return (present, False) if kind in _USEFUL_TYPES else None
        return (name, False) if source in OPEN_ENDED else None

    def written_properties(self) -> dict[str, str]:
        """The Wikidata ids that mean a label of wordings.txt."""
        ids = (entry["id"] for entry in self.properties.values())
        return {id: found[0] for id in ids if (found := self.resolve(id)) and found[0] in self._written}

    def canonical(self, row: Row, source: str) -> Iterator[Row]:
        """The row under its label, if it is kept, and under each narrower label that its words show."""
        if row.label == NO_RELATION:
            yield row
            return
        if not (resolved := self.resolve(row.label, source)):
            return
        if resolved[0] != row.label.lower() and resolved[0] in self._written:
            row = replace(row, wordings=(), description="")  # a folded name is often narrower than its label
        row = row.relabelled(*resolved)
        cue = self._cues.get(row.label)
        if source in DISTANT and ((cue and not cue.search(row.text)) or _is_wider_place(row)):
            return
        yield row
        for label, broad, reverse in self._refinements:
            if broad == row.label and self._cues[label].search(_near_words(row)):
                yield Row(row.text, row.head, row.tail, label).relabelled(label, reverse)


def _is_wider_place(row: Row) -> bool:
    """Of "born in Sudbury, Ontario" only the first place counts, as in DocRED."""
    return row.label in _ONE_PLACE and bool(_AFTER_PLACE.search(row.text[: row.tail.start]))


def _near_words(row: Row) -> str:
    return row.gap if len(row.gap.split()) <= MAX_CUED_WORDS else ""
