"""From the readers' rows to the instances of each set: cleaned, free of leaks, merged and capped."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from launch.open_corpus.labels import Labels
from launch.open_corpus.originals import Originals
from launch.open_corpus.readers.docred import dev_sentences
from launch.open_corpus.rows import NO_RELATION, Row, detokenised, shuffle_key
from launch.open_corpus.wordings import WordingTable
from relspace.data.identity import letters_key
from relspace.data.instance import Entity, Instance
from relspace.data.overlap import Exclusion
from relspace.data.reading import read_instances
from relspace.data.report import ReadReport

MAX_WORDS = 90
MAX_UNRELATED_IN_SENTENCE = 12


class Leaks:
    """Sentences of any test or development set, and the entity pairs of val_wiki and Wiki80 dev."""

    def __init__(self, originals: Originals) -> None:
        def read(*patterns: str) -> Iterator[Instance]:
            return read_instances([p for each in patterns for p in originals.all(each)], report=ReadReport())

        self._with_pairs = Exclusion(read("fewrel/val_wiki*", "wiki80/dev*"))
        others = read("fewrel/val_pubmed*", "semeval/*", "chemprot/*", "crossre/*", "redocred/test*")
        texts = {instance.text for instance in others} | dev_sentences(originals)
        self._sentences = Exclusion(Instance(text, Entity(0, 0), Entity(0, 0)) for text in texts)

    def __contains__(self, row: Row) -> bool:
        # Without ids a pair is compared by name, which also finds it where another set links it differently.
        unlinked = Instance(row.text, replace(row.head, id=None), replace(row.tail, id=None))
        if self._with_pairs.reason(row.instance()) or self._with_pairs.reason(unlinked):
            return True
        return self._sentences.reason(unlinked) == "sentence"


def cleaned(rows: Iterable[Row], source: str, labels: Labels, wordings: WordingTable) -> Iterator[Row]:
    for row in map(detokenised, rows):
        (first, second), (head, tail) = row.in_order, row.names
        if (
            head
            and tail
            and head != tail
            and first.end <= second.start
            and len(row.text.split()) <= MAX_WORDS
        ):
            if source == "carb" and (meaning := wordings.meaning(row.wordings[0])):
                row = row.relabelled(*meaning)
            for each in labels.canonical(row, source):
                # A pair is listed once if its order does not matter, and either way round as often.
                unordered = each.label == NO_RELATION or each.label in wordings.symmetric
                names = each.names
                turn = unordered and shuffle_key(*names) < shuffle_key(*names[::-1])
                yield each.relabelled(each.label, turn)


def merged(rows: Iterable[Row]) -> list[Instance]:
    """One instance for each ordered pair of names in a sentence, with all its labels, in a fixed shuffle."""
    groups: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
    for row in rows:
        groups[letters_key(row.text), *row.names].append(row)
    return [
        groups[key][0].instance(sorted({row.label for row in groups[key]}))
        for key in sorted(groups, key=shuffle_key)
    ]


def capped(instances: Iterable[Instance], cap: int) -> Iterator[Instance]:
    """A row stays while any of its labels is under the cap. No long list fills a set with unrelated pairs."""
    labels: Counter[str] = Counter()
    unrelated: Counter[str] = Counter()
    for instance in instances:
        if instance.labels == (NO_RELATION,):
            unrelated[instance.text] += 1
            if unrelated[instance.text] <= MAX_UNRELATED_IN_SENTENCE:
                yield instance
        elif any(labels[label] < cap for label in instance.labels):
            labels.update(instance.labels)
            yield instance
