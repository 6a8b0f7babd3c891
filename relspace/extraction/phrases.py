"""A schema as the encoder sees it: a vector for each phrase, and what the schema left unsaid."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from relspace.data.descriptions import describe
from relspace.data.wordings import SYMMETRIC_NAME
from relspace.extraction.schema import RelationType
from relspace.model.builtin import known_relations
from relspace.model.relation_model import RelationModel
from relspace.model.vectors import swapped, unit

# Of the phrase with X and Y shown, which reads more like a sentence.
SHOWN_WEIGHT = 0.5
SAME_RELATION_COSINE = 0.9
ABOUT_DATES = re.compile(r"\b(dates?|years?|when|time|birthday)\b", re.IGNORECASE)
ABOUT_GROUPS = re.compile(
    r"nationalit|citizen|ethnic|descent|origin\b|country|language|speak|religio|party|member of|\bfrom\b",
    re.IGNORECASE,
)
BEFORE_A_DATE = re.compile(r"\b(in|on|since|until|from|during|before|after|born|died)( Y\b|$)", re.IGNORECASE)

_known_vectors: WeakKeyDictionary[RelationModel, np.ndarray] = WeakKeyDictionary()


class EncodedSchema(NamedTuple):
    vectors: np.ndarray
    symmetric: np.ndarray
    takes: dict[str, np.ndarray]
    """For each `attribute_kind`, the relations that it can be the tail of."""


def encode_schema(model: RelationModel, schema: Sequence[RelationType]) -> EncodedSchema:
    """A phrase that means one of the encoder's known relations, or its reverse, is like that one."""
    known = list(known_relations().values())
    if model not in _known_vectors:
        _known_vectors[model] = model.encode_phrases(each.phrase for each in known)
    bare = model.encode_phrases(each.phrase for each in schema)
    cosines = np.maximum(*(each @ _known_vectors[model].T for each in (bare, swapped(bare))))
    symmetric, dates, groups = [], [], []
    for relation, row in zip(schema, cosines, strict=True):
        twin = known[row.argmax()] if row.max() > SAME_RELATION_COSINE else None
        guess = twin.symmetric if twin else False
        guess = guess or SYMMETRIC_NAME.fullmatch(relation.phrase.lower()) is not None
        symmetric.append(guess if relation.symmetric is None else relation.symmetric)
        words = f"{relation.phrase} {relation.description}"
        is_open = not twin and BEFORE_A_DATE.search(relation.phrase)
        dates.append(bool(is_open or ABOUT_DATES.search(f"{words} {twin.description if twin else ''}")))
        groups.append(bool(ABOUT_GROUPS.search(words)))
    described = model.encode_phrases(describe(each.phrase, each.description) for each in schema)
    shown = unit(model.encode(describe(each.phrase) for each in schema))
    amounts = [each.is_about_amounts for each in schema]
    takes = {"DATE": np.array(dates), "NUM": np.array(amounts), "NORP": np.array(groups)}
    return EncodedSchema(unit(described + SHOWN_WEIGHT * shown), np.array(symmetric), takes)
