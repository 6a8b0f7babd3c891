"""A few sentences of many kinds, on which a model's quicker forms are fitted and checked."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from relspace.data.instance import Instance
from relspace.data.marked_text import parse_marked
from relspace.model.inputs.marking import Marking, mark
from relspace.model.inputs.packing import PackedBatch, bounds_of
from relspace.model.inputs.tokenizing import SentenceTokenizer


class Probe(NamedTuple):
    fitting: PackedBatch
    checking: PackedBatch


def _halves() -> tuple[list[Instance], list[Instance]]:
    lines = Path(__file__).with_name("probe_sentences.txt").read_text(encoding="utf-8").splitlines()[1:]
    instances = [*map(parse_marked, lines)]
    return instances[: len(lines) // 2], instances[len(lines) // 2 :]


def marked_probe(tokenizer: SentenceTokenizer, marking: Marking, config: dict[str, Any]) -> Probe:
    """Reads the start token and the opening markers. Every fourth sentence has its names hidden."""
    positions = config.get("max_position_embeddings", 512) - 2  # RoBERTa keeps two for itself
    marking = replace(marking, max_length=min(marking.max_length, positions))

    def batch(instances: list[Instance]) -> PackedBatch:
        hidden = np.repeat(np.arange(len(instances))[:, None] % 4 == 0, 2, axis=1)
        marked = mark(tokenizer(instances), marking, hidden)
        return PackedBatch(marked.ids, marked.bounds, np.append(marked.bounds[:-1], marked.packed().rows))

    return Probe(*map(batch, _halves()))


def plain_probe(ids_of: Callable[[str], Sequence[int]]) -> Probe:
    """Reads every token, as a tagger does."""

    def batch(instances: list[Instance]) -> PackedBatch:
        sentences = [ids_of(each.text) for each in instances]
        bounds = bounds_of(np.array([*map(len, sentences)]))
        return PackedBatch(np.concatenate(sentences), bounds, np.arange(bounds[-1]))

    return Probe(*map(batch, _halves()))
