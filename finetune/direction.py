"""Teaches direction: a row whose head and tail are swapped must not keep a one-way label."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from relspace.data.identity import name_key
from relspace.data.instance import Instance
from relspace.data.labels import in_words
from relspace.finetune.decision import Decision
from relspace.finetune.network import Network
from relspace.metrics.classification import DIRECTION
from relspace.model.inputs.tokenizing import Tokenized

SYMMETRIC_NAME = re.compile(
    r"(is |has )?(spouse|married|marriage|sibling|partner|friend|relative|cousin|neighbou?r|ally|colleague"
    r"|rival|competitor|competes|collaborates|twinned|sister city|(shares )?border|adjacent|merged|alias"
    r"|synonym|alternate name|other family|similar|related|compare|conjunction|interact(ion)?|association"
    r"|opposite|same)s?( of| to| with| as)?"
)
BOTH_WAYS_SHARE = 0.25
# Below 1, so that a label whose direction cannot be told from the sentence stays the likeliest either way.
SWAPPED_SHARE = 0.33
# A swapped row may well state an inverse that the data has under another name, as parent has child.
OTHER_LABEL_WEIGHT = 0.1


def symmetric_labels(rows: Sequence[Instance], decision: Decision) -> list[str]:
    """Those that say so by their name, and those that the rows give to pairs in both orders."""
    facts = defaultdict(set)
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


def _swapped(sentences: Tokenized) -> Tokenized:
    types = None if sentences.types is None else sentences.types[:, ::-1]
    return Tokenized(sentences.tokens, sentences.cuts[:, [0, 3, 4, 1, 2, 5]], types)


class DirectionTraining:
    """A forward pass that adds the loss of the batch's swapped rows."""

    def __init__(
        self, network: Network, decision: Decision, rows: Sequence[Instance], mirrored: bool, seed: int
    ) -> None:
        """With `mirrored`, a swapped row's features are its own with their halves exchanged."""
        self._network, self._mirrored, self._random = network, mirrored, np.random.default_rng(seed)
        self._multi_label = decision.loss == "multi-label"
        outputs = decision.outputs
        columns = {label: column for column, label in enumerate(outputs)}
        self._none = columns.get(decision.no_relation or "")
        self._inverses = np.array([columns.get(inverse_of(label) or "", -1) for label in outputs])
        one_way = np.array([x != decision.no_relation and x not in decision.symmetric for x in outputs])
        one_way &= (self._inverses >= 0) | (decision.no_relation is not None)
        self._forbidden = decision.targets([row.labels for row in rows]) & one_way
        # The data has the last word on a pair that it gives in both orders.
        given = {(row.text, row.head.start, row.tail.start) for row in rows}
        self._forbidden[[(row.text, row.tail.start, row.head.start) in given for row in rows]] = False

    @property
    def has_rows(self) -> bool:
        return bool(self._forbidden.any())

    def forward(self, sentences: Tokenized, batch: np.ndarray) -> tuple[Tensor, dict[str, Tensor]]:
        network, own, places = self._network, sentences[batch], np.flatnonzero(self._forbidden[batch].any(1))
        if self._mirrored:
            features, weight = network.features(own), SWAPPED_SHARE
            rows = torch.from_numpy(places).to(network.device, non_blocking=True)
            logits = network.head(torch.cat([features, features[rows].roll(network.width, 1)]))
        else:
            places, weight = places[self._random.random(len(places)) < SWAPPED_SHARE], 1.0
            more = _swapped(own[places])
            types = None if own.types is None or more.types is None else np.vstack([own.types, more.types])
            logits = network(Tokenized(own.tokens, np.vstack([own.cuts, more.cuts]), types))
        loss = self._loss(logits[len(batch) :], self._forbidden[batch[places]])
        return logits[: len(batch)], {"direction_loss": loss * weight / len(batch)}

    def _loss(self, logits: Tensor, forbidden: np.ndarray) -> Tensor:
        if self._multi_label:
            return (F.softplus(logits) * torch.from_numpy(forbidden).to(logits, non_blocking=True)).sum()
        weights, inverses = np.full(forbidden.shape, OTHER_LABEL_WEIGHT), self._inverses[forbidden.argmax(1)]
        if self._none is not None:
            weights[:, self._none] = 1
        weights[inverses >= 0] = np.arange(len(self._inverses)) == inverses[inverses >= 0, None]
        log_weights = (
            torch.from_numpy(np.where(forbidden, 0, weights) + 1e-9).log().to(logits, non_blocking=True)
        )
        return -(logits.log_softmax(1) + log_weights).logsumexp(1).sum()
