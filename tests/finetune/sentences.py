"""Sentences whose relation is given by one word, in the tiny models' vocabulary."""

import random
import string
from dataclasses import replace

from relspace.data.instance import Entity, Instance

CUES = {"founded": "founded", "married": "married", "wrote": "wrote", "NA": "of"}


def sentence(head, middle, tail, labels=(), types=("PER", "ORG")):
    text = f"{head} {middle} {tail} ."
    start = len(text) - 2 - len(tail)
    entities = Entity(0, len(head), type=types[0]), Entity(start, start + len(tail), type=types[1])
    return Instance(text, *entities, tuple(labels))


def cued(count, seed=0, cues=CUES, types=("PER", "ORG")):
    draw, labels = random.Random(seed), list(cues)

    def name():
        return "".join(draw.choices(string.ascii_lowercase, k=2))

    chosen = [labels[row % len(labels)] for row in range(count)]
    return [sentence(name(), cues[label], name(), [label], types) for label in chosen]


def annotated(row):
    """With the words between the mentions as its trigger, unless it has no relation."""
    return row if row.labels == ("NA",) else replace(row, trigger=(row.head.end + 1, row.tail.start - 1))
