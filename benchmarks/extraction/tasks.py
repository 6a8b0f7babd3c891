"""Labelled sets as extraction tasks: sentences with their entities, relations, and the true triples."""

import json
import random
from collections import defaultdict
from typing import Literal, NamedTuple

from benchmarks.data import DATA
from launch.open_corpus.readers.docred import DEV_DOCUMENTS
from launch.open_corpus.rows import shuffle_key
from relspace.data.files import open_text
from relspace.data.identity import sentence_key
from relspace.data.instance import Instance
from relspace.data.labels import is_no_relation
from relspace.data.reading import read_instances
from relspace.extraction.candidates import Passage
from relspace.extraction.schema import RelationType
from relspace.extraction.triples import reversed_pair

Split = Literal["dev", "test"]

REDOCRED = {
    "P112": "founded by", "P159": "headquartered in", "P19": "born in", "P50": "written by",
    "P108": "works for", "P69": "studied at", "P175": "performed by", "P569": "born on",
}  # fmt: skip
SEMEVAL = {
    "Cause-Effect": ("cause of", "an event or object leads to an effect"),
    "Component-Whole": ("component of", "an object is a component of a larger whole"),
    "Content-Container": ("contained in", "an object is physically stored in a container"),
    "Entity-Destination": ("moves into", "an entity is moving towards a destination"),
    "Entity-Origin": ("originates from", "an entity is coming or is derived from an origin"),
    "Instrument-Agency": ("instrument used by", "an agent uses an instrument"),
    "Member-Collection": ("member of", "a member forms a part of a collection"),
    "Message-Topic": ("has the topic", "a written or spoken message is about a topic"),
    "Product-Producer": ("produced by", "a producer causes a product to exist"),
}
CROSSRE = {
    "artifact": ("artifact of", "a work or product and who made, wrote or performed it"),
    "cause-effect": ("cause of", "an event or object leads to an effect"),
    "compare": ("compared with", "one thing is compared with another"),
    "general-affiliation": ("affiliated with", "the genre, religion or ethnicity that something belongs to"),
    "named": ("another name for", "an alias, abbreviation or nickname"),
    "opposite": ("opposite of", "one thing is contrary or opposed to another"),
    "origin": ("originates from", "who invented something, or what it is derived from"),
    "part-of": ("part of", "one thing is a part or subclass of a larger one"),
    "physical": ("located in", "the place where something is or happens"),
    "related-to": ("related to", "any other semantic link"),
    "role": ("has a role in", "a member, employee, founder, citizen or participant"),
    "social": ("relative or friend of", "a family or personal tie between two people"),
    "temporal": ("happens during", "the event or time at which something takes place"),
    "topic": ("has the topic", "what a work or field is about"),
    "type-of": ("type of", "one thing is an instance or kind of another"),
    "usage": ("uses", "one thing makes use of another"),
    "win-defeat": ("wins", "wins, loses or is nominated for a prize, contest or war"),
}


class LabelledTask(NamedTuple):
    schema: list[RelationType]
    rows: list[Instance]
    """Directed pairs, labelled with the schema's relations or with nothing."""
    train: list[Instance]

    def passages(self) -> list[Passage]:
        found = defaultdict(dict)
        for row in self.rows:
            found[row.text] |= {(each.start, each.end): each for each in (row.head, row.tail)}
        return [
            Passage("", 0, text, [spans[x] for x in sorted(spans)], [str(x) for x in sorted(spans)])
            for text, spans in found.items()
        ]

    def thinned(self, one_in: int) -> "LabelledTask":
        kept = set(list(dict.fromkeys(row.text for row in self.rows))[::one_in])
        return self._replace(rows=[row for row in self.rows if row.text in kept])

    def examples(self, count: int, seed: int) -> list[Instance]:
        """So many of each relation, and of none."""
        by_label = defaultdict(list)
        for row in random.Random(seed).sample(self.train, len(self.train)):
            by_label[row.labels[:1]].append(row)
        return [row for rows in by_label.values() for row in rows[:count]]


def _only(rows: list[Instance], labels: dict) -> list[Instance]:
    for row in rows:
        row.labels = tuple(label for label in row.labels if label in labels)
    return rows


def _schema(described: dict[str, tuple[str, str]]) -> list[RelationType]:
    return [RelationType(label, *words) for label, words in described.items()]


def redocred(split: Split, phrases: dict[str, str] = REDOCRED) -> LabelledTask:
    """`dev` is the documents that the built-in encoder's corpus leaves out."""
    rows = list(read_instances(path := DATA / f"redocred/{split}_revised.json.gz"))
    if split == "dev":
        with open_text(path) as file:
            documents = sorted(json.load(file), key=lambda each: shuffle_key(each["title"]))[:DEV_DOCUMENTS]
        kept = {sentence_key("".join(words)) for each in documents for words in each["sents"]}
        rows = [row for row in rows if sentence_key(row.text) in kept]
    return LabelledTask([RelationType(*each) for each in phrases.items()], _only(rows, phrases), [])


def semeval(split: Split) -> LabelledTask:
    def directed(name: str) -> list[Instance]:
        rows = []
        for row in read_instances(DATA / "semeval" / name):
            label, _, direction = row.labels[0].partition("(")
            row.labels = () if is_no_relation(label) else (label,)
            rows.append(reversed_pair(row) if direction.startswith("e2") else row)
        return rows

    return LabelledTask(_schema(SEMEVAL), directed(f"{split}.txt"), directed("train.txt.gz"))


def crossre(split: Split) -> LabelledTask:
    """Pairs that are unrelated in both directions are the negative examples."""
    rows, train = (
        _only(list(read_instances(sorted(DATA.glob(f"crossre/*-{name}.json")))), CROSSRE)
        for name in (split, "train")
    )
    related = {(row.text, row.tail.start, row.head.start) for row in train if row.labels}
    train = [row for row in train if row.labels or (row.text, row.head.start, row.tail.start) not in related]
    return LabelledTask(_schema(CROSSRE), rows, train)
