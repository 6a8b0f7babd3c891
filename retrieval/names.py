"""The names of an index's entities, as suggestions for a filter."""

import unicodedata
from collections import Counter

import numpy as np

from relspace.data.json_lines import Record
from relspace.retrieval.keys import NAME_WORD
from relspace.retrieval.rows import Rows

ENDS = {"entity": "ht", "head": "h", "tail": "t"}


def _words(name: str) -> str:
    """Each word after a space, so that a search for one finds only the starts of words."""
    folded = unicodedata.normalize("NFKC", name).casefold().replace(".", "")
    return " " + " ".join(NAME_WORD.findall(folded))


class NameList:
    """Commonest first, in one string, which is searched at the speed of memory."""

    def __init__(self, rows: Rows) -> None:
        self._counts = {end: Counter[str]() for end in "ht"}
        for _, records in rows.record_blocks():
            for end, counts in self._counts.items():
                counts.update(record[end]["name"] for record in records)
        self._names = [name for name, _ in (self._counts["h"] + self._counts["t"]).most_common()]
        lines = [_words(name) + "\n" for name in self._names]
        self._text, self._ends = "".join(lines), np.cumsum([*map(len, lines)])

    def starting(self, typed: str, role: str = "entity", count: int = 10) -> list[Record]:
        """The names that have a word which starts with `typed`, each with its number of `rows`."""
        found, at, wanted = list[Record](), 0, _words(typed)
        while len(found) < count and (at := self._text.find(wanted, at)) >= 0:
            line = int(np.searchsorted(self._ends, at, side="right"))
            if rows := sum(self._counts[end][self._names[line]] for end in ENDS[role]):
                found.append({"name": self._names[line], "rows": rows})
            at = int(self._ends[line])
        return found
