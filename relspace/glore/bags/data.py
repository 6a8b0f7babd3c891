"""Sentences grouped by ordered entity pair. No torch, so that bad input is refused quickly."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from relspace.data.formats.entity_pairs import docred_pair
from relspace.data.identity import name_key
from relspace.data.instance import Instance
from relspace.data.overlap import Exclusion
from relspace.glore.options import DEFAULT_PIPELINE
from relspace.glore.paths.parsing import with_parses
from relspace.glore.paths.shortest import shortest_path
from relspace.model.inputs.packing import bounds_of


@dataclass(frozen=True)
class Bags:
    sentences: list[Instance]
    """Bag after bag."""
    sizes: np.ndarray
    labels: list[tuple[str, ...]]
    """For each bag, the labels of all its rows."""
    paths: list[str | None] | None = None
    """Each sentence's dependency path, if paths were asked for."""

    @classmethod
    def of(cls, instances: Iterable[Instance], paths: bool = False, pipeline: str = DEFAULT_PIPELINE) -> Self:
        """A repeated sentence counts once: NYT10 repeats it for each label, which would give labels away.

        For `paths`, the spaCy `pipeline` parses the sentences that have no parse."""
        bags: dict[object, tuple[dict[object, tuple[Instance, str | None]], dict[str, None]]] = {}
        for each in with_parses(instances, pipeline) if paths else instances:
            head, tail = each.head, each.tail
            sentences, labels = bags.setdefault(_pair(each), ({}, {}))
            labels.update(dict.fromkeys(each.labels))
            if (key := (each.text, head.start, head.end, tail.start, tail.end)) not in sentences:
                plain = Instance(each.text, head, tail, id=each.id, inside_words=each.inside_words)
                sentences[key] = plain, shortest_path(each) if paths else None
        rows = [row for sentences, _ in bags.values() for row in sentences.values()]
        return cls(
            [sentence for sentence, _ in rows],
            np.array([len(sentences) for sentences, _ in bags.values()], np.int64),
            [tuple(labels) for _, labels in bags.values()],
            [path for _, path in rows] if paths else None,
        )

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def bounds(self) -> np.ndarray:
        return bounds_of(self.sizes)

    @cached_property
    def owners(self) -> np.ndarray:
        """Each sentence's bag."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def label_names(self) -> set[str]:
        return {label for labels in self.labels for label in labels}

    def only(self, chosen: np.ndarray) -> Self:
        """The bags for which `chosen` is true."""
        rows = chosen[self.owners].tolist()
        return type(self)(
            list(compress(self.sentences, rows)),
            self.sizes[chosen],
            list(compress(self.labels, chosen.tolist())),
            self.paths and list(compress(self.paths, rows)),
        )

    def apart_from(self, held_out: Iterable[Instance]) -> Self:
        """Without the bags that share a sentence or their entity pair, in either order, with `held_out`."""
        exclusion = Exclusion(held_out)
        leaks = [exclusion.reason(each) is not None for each in self.sentences]
        return self.only(np.bincount(self.owners, leaks, len(self)) == 0)


def _pair(instance: Instance) -> tuple[object, ...]:
    """By ids, or else by names, each in a tuple so that it equals no id."""
    return docred_pair(instance) or tuple(
        (name_key(instance.name(each)),) if each.id is None else each.id
        for each in (instance.head, instance.tail)
    )
