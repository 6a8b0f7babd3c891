"""The relations that an index holds: groups of its rows, each with a phrase and typical sentences."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import orjson

from relspace.data.descriptions import PLACEHOLDER
from relspace.data.json_lines import Record
from relspace.data.labels import no_relation_label
from relspace.model.builtin import KnownRelation, known_relations
from relspace.model.relation_model import RelationModel
from relspace.model.vectors import swapped, unit
from relspace.retrieval.grouping import group
from relspace.retrieval.rows import Rows, as_floats
from relspace.retrieval.votes import labels_of

SAMPLED_ROWS = 20_000
FIRST_ROWS = 1_000
FEWEST_SENTENCES = 3
EXAMPLES = 3
# The mean cosine at which two groups of centred vectors are one, for a model without a bar of its own.
CENTRED_LIKENESS = 0.25
# Among all pairs, the logit that a group's mean vector must reach with some known relation.
LEAST_LOGIT = 2.0
# The cosine between one group's mean, reversed, and another's, above which they are each other's reverse.
REVERSE = 0.9
# The share of a group that must have one wording, for that to name it before the nearest known relation.
COMMON_WORDING = 0.2
LONGEST_WORDING = 40
LONGEST_EXAMPLE = 200


class RowGroup(NamedTuple):
    places: np.ndarray
    nearest: str | None = None
    """The phrase of the nearest known relation."""
    is_known: bool = False
    """Whether its rows state that."""


def discover(model: RelationModel, rows: Rows) -> list[Record]:
    sample = rows.read(np.sort(rows.sample(SAMPLED_ROWS)))
    records, scale = _records(rows, sample), len(rows) / max(1, len(sample))
    no_relation = no_relation_label(label for record in records for label in labels_of(record))
    kept = [at for at, record in enumerate(records) if labels_of(record) != [no_relation]]
    vectors, found = as_floats(sample[kept]), []
    for places, nearest, is_known in find_groups(model, vectors, _holds_all_pairs(rows)) if kept else ():
        typical = places[np.argsort(-vectors[places] @ vectors[places].mean(0), kind="stable")]
        members = [records[kept[at]] for at in typical]
        if len({each["text"] for each in members}) >= FEWEST_SENTENCES:
            examples, phrase = _examples(members), nearest if is_known else _guessed_phrase(members, nearest)
            query = [phrase, *examples] if is_known else examples
            found.append(
                {"phrase": phrase, "size": round(scale * len(places)), "examples": examples, "query": query}
            )
    return found


def find_groups(model: RelationModel, vectors: np.ndarray, all_pairs: bool) -> list[RowGroup]:
    """Largest first. Of `all_pairs` of a text's entities, most are unrelated and each is there both ways."""
    if model.matching is None:
        numbers = group(unit(vectors - vectors.mean(0)), CENTRED_LIKENESS)
        return [RowGroup(np.flatnonzero(numbers == each)) for each, _ in Counter(numbers).most_common()]
    relations, phrases = _known(model, also_reversed=not all_pairs)
    logits = model.match(vectors, phrases)
    if not len(related := np.flatnonzero(logits.max(1) > (0 if all_pairs else -np.inf))):
        return []
    numbers, found = group(vectors[related], model.matching["bar"]), dict[object, RowGroup]()
    for number in range(numbers.max() + 1):
        places = related[numbers == number]
        mean, stated = unit(vectors[places].mean(0)), logits[places].mean(0)
        nearest, is_known = relations[stated.argmax()], bool(stated.max() > 0)
        # The members of a list are alike, and stand to each other in no direction.
        is_list = model.marking.mirrored and mean @ swapped(mean) > REVERSE and not nearest.symmetric
        if all_pairs and (is_list or model.match(mean, phrases).max() < LEAST_LOGIT):
            continue
        key = nearest.phrase if is_known else number
        places = np.union1d(places, found[key].places) if key in found else places
        found[key] = RowGroup(places, nearest.phrase, is_known)
    groups = list(found.values())
    if all_pairs and groups and model.marking.mirrored:
        commonest = [each.phrase for each in relations]
        groups = _one_way(
            sorted(groups, key=lambda x: (not x.is_known, commonest.index(x.nearest or ""))), vectors
        )
    return sorted(groups, key=lambda each: -len(each.places))


def _records(rows: Rows, block: np.ndarray) -> list[Record]:
    return list(map(orjson.loads, rows.records(block)))


def _holds_all_pairs(rows: Rows) -> bool:
    """Whether most of the first rows are also there reversed, as those of raw text are."""
    first = _records(rows, rows.read(np.arange(min(FIRST_ROWS, len(rows)))))
    pairs = {(each["text"], tuple(each["h"]["pos"]), tuple(each["t"]["pos"])) for each in first}
    return 2 * sum((text, tail, head) in pairs for text, head, tail in pairs) > len(pairs)


def _known(model: RelationModel, also_reversed: bool) -> tuple[list[KnownRelation], np.ndarray]:
    relations = list(known_relations().values())
    vectors = model.encode_phrases([each.phrase for each in relations])
    if not (also_reversed and model.marking.mirrored):
        return relations, vectors
    directed = [at for at, each in enumerate(relations) if not each.symmetric]
    relations += [relations[at]._replace(phrase=_reversed(relations[at].phrase)) for at in directed]
    return relations, np.vstack([vectors, swapped(vectors[directed])])


def _reversed(phrase: str) -> str:
    turned, count = PLACEHOLDER.subn(lambda found: "Y" if found[0] == "X" else "X", phrase)
    return turned if count else f"Y {phrase} X"


def _one_way(groups: list[RowGroup], vectors: np.ndarray) -> list[RowGroup]:
    """Without each group that is the reverse of an earlier one."""
    means = np.array([vectors[each.places].mean(0) for each in groups])
    is_reverse = np.tril(unit(swapped(means)) @ unit(means).T > REVERSE, -1)
    kept = np.zeros(len(groups), bool)
    for number in range(len(groups)):
        kept[number] = not (is_reverse[number] & kept).any()
    return list(compress(groups, kept))


def _wording(record: Record) -> str:
    """The words from one entity to the other, with X for the head and Y for the tail."""
    head, tail = record["h"]["pos"], record["t"]["pos"]
    between = re.sub(r"\s+", " ", record["text"][min(head[1], tail[1]) : max(head[0], tail[0])])
    if len(between) > LONGEST_WORDING:
        between = " … " + between[-LONGEST_WORDING:].split(" ", 1)[-1]
    return f"X{between}Y" if head < tail else f"Y{between}X"


def _guessed_phrase(records: Sequence[Record], nearest: str | None) -> str:
    """A wording with words comes before one of punctuation alone."""
    wordings = Counter(map(_wording, records))
    best = max(wordings, key=lambda each: (any(map(str.isalpha, each[1:-1])), wordings[each]))
    is_common = wordings[best] >= max(FEWEST_SENTENCES, COMMON_WORDING * len(records))
    return best if is_common or not nearest else f"akin to “{nearest}”"


def _examples(records: Sequence[Record]) -> list[Record]:
    """The most typical short sentences, with different wordings and heads as far as there are any."""
    chosen: dict[str, Record] = {}
    for strict in (True, False):
        for record in records:
            alike = any(
                _wording(x) == _wording(record) or x["h"]["name"] == record["h"]["name"]
                for x in chosen.values()
            )
            if not (strict and (alike or len(record["text"]) > LONGEST_EXAMPLE)):
                chosen.setdefault(record["text"], record)
            if len(chosen) == EXAMPLES:
                return list(chosen.values())
    return list(chosen.values())
