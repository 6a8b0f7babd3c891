"""What every reader yields: a sentence, two mentions and one label."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from xxhash import xxh3_64_intdigest

from relspace.data.identity import letters_key
from relspace.data.instance import Entity, Instance
from relspace.data.mentions import occurrences
from relspace.data.spans import join_words, word_span

NO_RELATION = "no_relation"

# The spaces that a tokeniser adds, and runs of them.
_ADDED_SPACE = re.compile(
    r"\s(?=\s|[,.;:!?%)\]](?:\s|$)|['’](?:s|re|ve|ll|d|m)\b|n't\b|'' )|(?<=[(\[$])\s|(?<=``)\s"
    r"|(?<=\w)\s(?=- \w|' s\b)|(?<=\w -)\s(?=\w)|(?<=\w ')\s(?=s\b)"
)
_QUOTED = re.compile(r'"( )[^"]+?( )"')


@dataclass(frozen=True, slots=True)
class Row:
    text: str
    head: Entity
    tail: Entity
    label: str
    wordings: tuple[str, ...] = ()
    """Ways to say the label that the source gives with this row."""
    description: str = ""

    @property
    def names(self) -> tuple[str, str]:
        head, tail = (letters_key(self.text[e.start : e.end]) for e in (self.head, self.tail))
        return head, tail

    @property
    def in_order(self) -> tuple[Entity, Entity]:
        return (self.head, self.tail) if self.head.start < self.tail.start else (self.tail, self.head)

    @property
    def gap(self) -> str:
        first, second = self.in_order
        return self.text[first.end : second.start]

    def relabelled(self, label: str, reverse: bool = False) -> "Row":
        if not reverse:
            return replace(self, label=label)
        wordings = tuple(map(reversed_wording, self.wordings))
        return Row(self.text, self.tail, self.head, label, wordings, self.description)

    def instance(self, labels: Iterable[str] = ()) -> Instance:
        return Instance(self.text, self.head, self.tail, tuple(labels))


def reversed_wording(wording: str) -> str:
    return " ".join({"X": "Y", "Y": "X"}.get(word, word) for word in wording.split())


def shuffle_key(*parts: object) -> int:
    """Sorting by it gives an order that looks random and is the same everywhere."""
    return xxh3_64_intdigest(repr(parts).encode())


def from_words(words: list[str], head: Sequence[int], tail: Sequence[int], label: str) -> Row:
    """`head` and `tail` are half-open ranges of words."""
    text, joined = join_words(words)
    first, second = (Entity(*word_span(joined, start, end, "entity")) for start, end in (head, tail))
    return Row(text, first, second, label)


def from_names(text: str, heads: Iterable[str], tails: Iterable[str], label: str) -> Iterator[Row]:
    """The row, if one spelling of each name is in the text, at the two places that lie closest."""
    places = (next(filter(None, (occurrences(text, n) for n in names if n)), []) for names in (heads, tails))
    apart = [(head, tail) for head, tail in product(*places) if head[1] <= tail[0] or tail[1] <= head[0]]
    if apart:
        head, tail = min(apart, key=lambda pair: max(pair)[0] - min(pair)[1])
        yield Row(text, Entity(*head), Entity(*tail), label)


def from_marks(marked: str, mark: re.Pattern[str], label: str) -> Iterator[Row]:
    """The row, if `mark` finds one head and one tail. Its groups are `head` or `tail`, and `name`."""
    text, entities, at = "", {}, 0
    for found in mark.finditer(marked):
        text += marked[at : found.start()]
        name = found["name"]
        entities[bool(found["head"])] = Entity(len(text), len(text + name), found.groupdict().get("id"))
        text, at = text + name, found.end()
    if len(entities) == 2:
        yield Row(text + marked[at:], entities[True], entities[False], label)


def detokenised(row: Row) -> Row:
    text = re.sub(r"\s", " ", row.text)
    cuts = {found.start() for found in _ADDED_SPACE.finditer(text)}
    cuts.update(found.start(group) for found in _QUOTED.finditer(text) for group in (1, 2))
    cuts.update(range(len(text) - len(text.lstrip())), range(len(text.rstrip()), len(text)))
    cuts.update(found.start() for found in re.finditer("``|''", text))
    ordered = sorted(cuts)
    text = re.sub("``|''", '""', text).replace("`", "'")
    text = "".join(text[start + 1 : end] for start, end in zip([-1, *ordered], [*ordered, None], strict=True))

    def moved(entity: Entity) -> Entity:
        start, end = (place - bisect_left(ordered, place) for place in (entity.start, entity.end))
        name = text[start:end]
        return replace(entity, start=end - len(name.lstrip()), end=start + len(name.rstrip()))

    return replace(row, text=text, head=moved(row.head), tail=moved(row.tail))
