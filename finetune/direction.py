"""Teaches direction: a row whose head and tail are swapped must not keep a one-way label."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from relspace.data.identity import name_key
from relspace.data.instance import Instance
from relspace.data.labels import in_words
from relspace.data.wordings import SYMMETRIC_NAME
from relspace.finetune.decision import Decision
from relspace.finetune.network import Network
from relspace.metrics.classification import DIRECTION
from relspace.model.devices import upload
from relspace.model.inputs.tokenizing import Tokenized

BOTH_WAYS_SHARE = 0.25
# Below 1, so that a label whose direction cannot be told from the sentence stays the likeliest either way.
SWAPPED_SHARE = 0.5


def symmetric_labels(rows: Sequence[Instance], decision: Decision) -> list[str]:
    """Those that say so by their name, and those that the rows give to pairs in both orders."""
    facts = defaultdict[tuple[str, str], set[str]](set)
    for row in rows:
        head, tail = (each.id or name_key(row.name(each)) for each in (row.head, row.tail))
        if head != tail:
            facts[head, tail].update(row.labels)
    pairs = Counter(label for labels in facts.values() for label in labels)
    both = Counter(x for (a, b), labels in facts.items() for x in labels.intersection(facts.get((b, a), ())))
    return [
        label
        for label in decision.labels
        if label != decision.no_relation
        and not DIRECTION.search(label)
        and (
            both[label] > BOTH_WAYS_SHARE * pairs[label] or SYMMETRIC_NAME.fullmatch(in_words(label).lower())
        )
    ]


def inverse_of(label: str) -> str | None:
    """Of a label such as SemEval's Cause-Effect(e1,e2)."""
    if suffix := DIRECTION.search(label):
        return label[: suffix.start()] + suffix[0].translate(str.maketrans("12", "21"))
    return None


def _with_swapped(sentences: Tokenized, places: np.ndarray) -> Tokenized:
    cuts, types = sentences.cuts, sentences.types
    types = None if types is None else np.vstack([types, types[places, ::-1]])
    return Tokenized(sentences.tokens, np.vstack([cuts, cuts[places][:, [0, 3, 4, 1, 2, 5]]]), types)


class DirectionTraining:
    """A forward pass that adds the loss of the batch's swapped rows."""

    def __init__(
        self, network: Network, decision: Decision, rows: Sequence[Instance], mirrored: bool, seed: int
    ) -> None:
        """With `mirrored`, a swapped row's features are its own with their halves exchanged."""
        self._network, self._mirrored, self._random = network, mirrored, np.random.default_rng(seed)
        self._multi_label = decision.loss == "multi-label"
        outputs, has_none = decision.outputs, decision.no_relation is not None
        # Each row's swapped twin must not get these outputs.
        self._forbidden = np.zeros((len(rows), len(outputs)), bool)
        self._shares = np.zeros(len(rows))
        columns = {label: column for column, label in enumerate(outputs)}
        one_way = columns.keys() - {decision.no_relation, *decision.symmetric}
        # The data has the last word on a pair that it gives in both orders.
        given = {(row.text, row.head.start, row.tail.start) for row in rows}
        for number, row in enumerate(rows):
            labels = one_way.intersection(row.labels)
            if not labels or (row.text, row.tail.start, row.head.start) in given:
                continue
            inverses = [columns[x] for x in map(inverse_of, labels) if x in columns]
            if len(inverses) == len(labels):
                self._forbidden[number], self._shares[number] = True, 1
                self._forbidden[number, inverses] = False
            elif has_none:
                self._forbidden[number, [columns[x] for x in labels]] = True
                self._shares[number] = SWAPPED_SHARE

    @property
    def has_rows(self) -> bool:
        return bool(self._forbidden.any())

    def forward(self, sentences: Tokenized, batch: np.ndarray) -> tuple[Tensor, dict[str, Tensor]]:
        network, own, weights = self._network, sentences[batch], self._shares[batch]
        if not self._mirrored:  # each swapped row costs a pass, so its share is its chance
            weights = (self._random.random(len(batch)) < weights).astype(float)
        places = np.flatnonzero(weights)
        if self._mirrored:
            features = network.features(own)
            swapped = features[upload(places, network.device)].roll(network.width, 1)
            logits = network.head(torch.cat([features, swapped]))
        else:
            logits = network(_with_swapped(own, places))
        forbidden = upload(self._forbidden[batch[places]], network.device)
        losses = self._losses(logits[len(batch) :], forbidden)
        loss = (losses * upload(weights[places], network.device)).sum().float() / len(batch)
        return logits[: len(batch)], {"direction_loss": loss}

    def _losses(self, logits: Tensor, forbidden: Tensor) -> Tensor:
        """Any other answer will do, since the labels may hold an inverse, as child is of parent."""
        if self._multi_label:
            return (F.softplus(logits) * forbidden).sum(1)
        return -logits.log_softmax(1).masked_fill(forbidden, -1e4).logsumexp(1)
